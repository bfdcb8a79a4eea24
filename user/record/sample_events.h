/* The perf events that drive sampling: on each CPU, with a BPF program in place of a sample buffer. */
#pragma once

#include "record/config.h"

struct bpf_program;
struct sample_events;

/* `on_idle`: also while a CPU has nothing to run. */
struct sample_events *sample_events_new(const struct sampling_config *config,
                                        const struct bpf_program *program, unsigned cpu_count, bool on_idle);
void sample_events_free(struct sample_events *events);

bool sample_events_open(struct sample_events *events, unsigned cpu, int side_band, GError **error);
void sample_events_close(struct sample_events *events, unsigned cpu);
void sample_events_set_enabled(struct sample_events *events, bool enabled);
/* Once a round, with the times that recorded threads fell asleep there: see sample_timers.h. */
void sample_events_follow_sleeps(struct sample_events *events, unsigned cpu, uint64_t sleeps);
/* Halves the rate, also for CPUs that come later. A tracepoint's is left to its program. */
bool sample_events_slow_down(struct sample_events *events);

/* Opens and closes the event, to refuse it before anything else is set up. */
bool sample_events_check(const struct sampling_config *config, GError **error);

/* 0 when the kernel adjusts it to reach a frequency. */
uint64_t sample_events_period(const struct sampling_config *config);
