/* Who runs on each CPU, and what interrupts it. It stays balanced whichever records are missing. */
#pragma once

#include "convert/tracks.h"

#define NO_CPU UINT32_MAX

enum {
    ACTIVITIES_MAX = 8
};

/* An idle state or an interrupt that is entered. */
struct cpu_activity {
    uint64_t key; /* its replayer's name for it */
    uint32_t pending;
};

struct timeline_cpu {
    struct track track;

    /* The rest belongs to the replay. */
    uint32_t context; /* NO_REFERENCE when idle */
    bool known;
    uint64_t switched_at;
    struct cpu_activity activities[ACTIVITIES_MAX]; /* inside the occupant, outermost first */
    uint32_t depth;
    GArray *held; /* track events that one which is not yet known may come before */
    /* Called once, and cleared, before the next event that is not held. It may add events of the past. */
    void (*before_next)(void *context, struct timeline_cpu *cpu, bool switching);
    void *before_next_context;
};

struct timeline;
struct timeline_thread;

struct timeline_cpu *timeline_find_cpu(struct timeline *timeline, uint32_t number);

/* Each thread is NULL when it is not known by its tid. */
void cpus_switch(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t from_tid,
                 struct timeline_thread *from, uint64_t to_tid, struct timeline_thread *to);
/* A hint from just after the start. */
void cpus_found_running(struct timeline *timeline, struct timeline_cpu *cpu, struct timeline_thread *thread);
void cpus_saw_running(struct timeline *timeline, struct timeline_cpu *cpu, struct timeline_thread *thread);
void cpus_saw_idle(struct timeline *timeline, struct timeline_cpu *cpu);
/* A sample of the idle task. False when there is no place for it. */
bool cpus_add_sample(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event sample);

/* The task was running there a moment ago. Only the first sign of a CPU's occupant counts. */
void cpus_settle(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t kernel_tid);
/* `time` may be in the past, as far back as the CPU's last event. The depth must leave room. */
void cpus_enter(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time, uint64_t key,
                uint32_t site);
/* Leaves the activities that are deeper than `depth`. */
void cpus_leave(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time, uint32_t depth);
/* Of the next cpus_enter() or cpus_leave(). */
void cpus_add_attribute(struct timeline *timeline, struct timeline_cpu *cpu, uint64_t time,
                        uint32_t attribute, uint64_t value);
/* A metric, or any other event that has no context, with its operands and attributes before it. */
void cpus_add_event(struct timeline *timeline, struct timeline_cpu *cpu, struct track_event event);

void cpus_end_thread(struct timeline *timeline, struct timeline_thread *thread);
void cpus_end(struct timeline *timeline, struct timeline_cpu *cpu);
