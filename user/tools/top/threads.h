/* The threads that `top` shows, and what each did in the current interval. */
#pragma once

#include "base/table.h"
#include "tools/top/functions.h"

enum thread_column {
    THREADS_FUNCTION,
    THREADS_CPU_PCT,
    THREADS_WAIT_PCT,
    THREADS_SWITCHES,
    THREADS_CPU_S,
    THREADS_PID,
    THREADS_TID,
    THREADS_COMMAND,
    THREADS_COLUMNS
};

struct threads;

/* Without switches, CPU time is told by the samples. */
struct threads *threads_new(bool has_switches);
void threads_free(struct threads *threads);

/* Any entry of the streams of tasks and of scheduling, in time order. */
void threads_read(struct threads *threads, const struct journal_entry *entry);
/* `cpu_ns` is 0 unless the event is a clock. */
void threads_add_sample(struct threads *threads, const struct journal_entry *entry, struct top_function *leaf,
                        uint64_t cpu_ns);
/* Switches were lost, so nobody is known to be running. */
void threads_forget_states(struct threads *threads, uint64_t time);

/* A row for each that lived in the interval, which thereby ends. */
struct table *threads_end_interval(struct threads *threads, uint64_t from, uint64_t to, uint64_t *cpu_ns);
