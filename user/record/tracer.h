/* The sources that the configuration asks for, and our BPF object in the kernel. */
#pragma once

#include "record/source.h"

struct active_source {
    const struct source *source;
    void *state;
};

struct tracer {
    struct tracer_bpf *bpf; /* NULL, like the next two, in a recording without BPF */
    struct control *control;
    volatile struct ring_counters *counters; /* by CPU, then by class */
    unsigned cpu_count;
    size_t ring_bytes;
    struct active_source *sources;
    size_t source_count;
    GArray **call_counts; /* by CPU, a uint64_t for each function; the ring of calls adds to them */
};

#define FOR_SOURCES_WITH(hook, active, tracer)                              \
    for (const struct active_source *(active) = (tracer)->sources;          \
         (active) < (tracer)->sources + (tracer)->source_count; (active)++) \
        if ((active)->source->hook)

struct tracer_scope {
    const GArray *pids; /* the roots of a tree */
    uint32_t launched_pid;
    uint64_t cgroup_id;
    char *cgroup_name; /* in its place, for a container */
};

/* Loads and attaches; nothing is in scope before the first visit. On failure, close it all the same. */
bool tracer_open(struct tracer *tracer, const struct record_config *config, const struct tracer_scope *scope,
                 const struct source_host *host, unsigned cpu_count, GError **error);
/* Only the sources, which must be of those that can do without BPF. */
bool tracer_open_without_bpf(struct tracer *tracer, const struct record_config *config,
                             const struct source_host *host, unsigned cpu_count, GError **error);
void tracer_close(struct tracer *tracer);

bool tracer_start_sources(struct tracer *tracer, GError **error);

/* NULL unless that source is active. */
void *tracer_state_of(const struct tracer *tracer, const struct source *source);

/* Shorter calls are only counted. It is never lowered within a journal. */
void tracer_reset_least_call(struct tracer *tracer, uint64_t duration_ns);
void tracer_raise_least_call(struct tracer *tracer, uint64_t duration_ns);

bool tracer_visit_tasks(struct tracer *tracer, enum visit_purpose purpose, GError **error);
/* Takes one more process into scope, which is recorded from its exec on. One at a time. */
bool tracer_admit(struct tracer *tracer, uint32_t pid, GError **error);
void tracer_set_recording(struct tracer *tracer, bool recording);

/* Times that the kernel skipped one of our tracepoint programs. */
uint64_t tracer_skipped_runs(const struct tracer *tracer);

static inline volatile struct ring_counters *tracer_counters(const struct tracer *tracer, unsigned cpu,
                                                             enum ring_class class)
{
    return &tracer->counters[(size_t)cpu * RING_CLASSES + class];
}
