/*
 * The intervals of one recording with --rotate. Each ends where the next begins, and together they become
 * what an unrotated recording would be: one group for each process, and one location for each thread, CPU
 * and source of metrics.
 */
#pragma once

#include "tools/merge/input_scan.h"

struct rotated_process {
    char *comm; /* the last that it had */
    uint32_t pid;
    uint32_t index;
    bool is_joined;  /* it is in several intervals */
    uint64_t number; /* its attribute `process` in the merged archive; UNDEFINED until it is copied */
};

struct rotated_location {
    uint32_t index;                   /* those of threads come first, as readers expect */
    uint32_t last_interval;           /* that writes to it */
    const struct rotated_thread *own; /* the joined thread that it is for, or NULL */
    uint64_t words[LOCATION_WORDS];   /* its merged definition, once `is_defined` */
    bool is_defined;
    struct location_copy *copy; /* NULL until its first event */
};

struct rotated_thread {
    char *comm; /* the last that it had */
    uint32_t tid;
    struct rotated_process *process;
    uint32_t last_interval;
    struct rotated_location *location; /* NULL unless it is in several intervals */
    uint64_t cpu_ns;                   /* of all intervals; UNDEFINED when unknown */
    bool has_cpu_time;                 /* some interval has the kernel's count */
};

/* A call that a thread was in at the start of an interval. */
struct earlier_call {
    uint64_t region;
    uint64_t position; /* of its enter, among the events of the location */
};

/* What the definitions and threads of one input are in the whole. */
struct rotated_interval {
    struct rotation *rotation;
    uint32_t number;
    uint32_t input;
    GPtrArray *locations;        /* by location; NULL for a placeholder */
    GPtrArray *threads;          /* by location: an array, in the order of their begins */
    GPtrArray *group_processes;  /* by location group; NULL unless it is one process */
    GPtrArray *metric_processes; /* by metric; NULL unless it is of one process */
    GHashTable *earlier_calls;   /* by thread: an array of struct earlier_call, innermost first */
    GHashTable *processes;       /* by the attribute `process` */
};

struct rotation {
    uint64_t salt; /* tells its definitions from those of other inputs */
    GPtrArray *intervals;
    GPtrArray *processes;
    GPtrArray *threads;
    GPtrArray *locations; /* by index */
    uint32_t thread_location_count;

    /* While it is copied: */
    uint64_t first_location;
    uint64_t thread_groups[2]; /* OTF2's lists of all threads' locations, and of their ranks */
    GArray *deferred;          /* definitions that must follow those of the locations */
};

/* Reads the threads of the input and of all that follow it. `on_reading` is told of each input first. */
struct rotation *rotation_read(const struct input_scan *scan, uint32_t first_input,
                               void (*on_reading)(void *self, uint32_t input), void *self, GError **error);
void rotation_free(struct rotation *rotation);

/* The process that an attribute `process` of the interval names, or NULL. */
static inline struct rotated_process *interval_process(const struct rotated_interval *interval,
                                                       uint32_t number)
{
    return g_hash_table_lookup(interval->processes, GUINT_TO_POINTER(number));
}
