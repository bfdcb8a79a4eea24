/* The perf events of each CPU, kept in place while CPUs go offline and come back. */
#pragma once

#include <sched.h>

#include "record/side_band.h"
#include "record/tracer.h"

/* The numbers in a list such as "0-3,8". */
GArray *cpu_list_parse(const char *text);
/* Online or not; never empty. */
GArray *cpu_list_present(void);

struct cpu_mask {
    cpu_set_t sets[(1 << STREAM_CPU_BITS) / CPU_SETSIZE];
};

/* Where a child of ours starts out, and where it could go. */
struct cpu_mask cpu_mask_of_own_affinity(void);
struct cpu_mask cpu_mask_of_own_cpuset(void);
bool cpu_mask_has(const struct cpu_mask *mask, unsigned cpu);

/* Where it sits in the machine. */
void cpu_describe(unsigned cpu, struct journal_stream *session);

struct cpus;

/* NULL on failure. */
struct cpus *cpus_new(struct tracer *tracer, const struct record_config *config, const GArray *present,
                      int poller, GError **error);
void cpus_free(struct cpus *cpus);

/* Reads every side band, and follows CPUs that came or went. True when one came. */
bool cpus_read(struct cpus *cpus, const struct side_band_listener *listener);

/* Those that are online. */
void cpus_describe(const struct cpus *cpus, struct journal_stream *session);
