/* What the CPUs' locations say about idle states and frequencies, within a range of time. */
#pragma once

#include "report/view.h"

#define AWAKE_NAME "[awake]"

/* A CPU in one state, or awake. */
struct idle_residency {
    int64_t cpu;
    const char *state;
    uint64_t periods;
    uint64_t time_ns;
    uint64_t shallow_periods;
    uint64_t shallow_ns;
    uint64_t clocked_ns; /* the part in which the frequency is known */
    double cycles;
};

/* A CPU at one frequency, rounded to 100 MHz. */
struct idle_frequency {
    int64_t cpu;
    uint32_t megahertz;
    uint64_t time_ns;
    uint64_t awake_ns;
};

struct idle_cause {
    int64_t cpu;
    const char *ended_by;
    uint64_t periods;
    uint64_t time_ns;
    uint64_t shallow_periods;
};

/* A long one in a shallow state. The last three texts may be NULL. */
struct idle_period {
    uint64_t duration_ns;
    uint64_t start;
    int64_t cpu;
    const char *state;
    const char *deeper_state;
    bool deeper_disabled;
    const char *ran_before;
    const char *ended_by;
    const char *ran_after;
};

struct idle_sums {
    uint64_t span_ns; /* of the range, as far as the archive goes */
    GArray *residencies;
    GArray *frequencies;
    GArray *causes;
    GArray *periods; /* the longest, sorted */
};

/* Clear it even on failure. Its texts are the reader's. */
bool idle_sums_read(struct idle_sums *scan, struct reader *reader, struct time_range range, GError **error);
void idle_sums_clear(struct idle_sums *scan);
