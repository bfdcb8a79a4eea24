/* Keeping a recording's cost within --max-overhead: what to turn down, and when. */
#pragma once

#include "format/overhead.h"
#include "record/tracer.h"

/* In nanoseconds. */
struct overhead_costs {
    double parts[OVERHEAD_PARTS];
};

struct probe_cost {
    uint32_t function;
    uint64_t calls;
    double cost_ns;
};

/* A stretch of the recording, and what the target lost in it. */
struct overhead_window {
    double length_ns;
    struct overhead_costs costs;
    GArray *probes; /* a probe_cost for each that was called */
};

static inline double overhead_costs_sum(const struct overhead_costs *costs)
{
    double all = 0;
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        all += costs->parts[part];
    return all;
}

struct overhead_budget;

struct overhead_budget *budget_new(const struct tracer *tracer, const struct record_config *config);
void budget_free(struct overhead_budget *budget);

/* Books the window, and turns down what it must. That is journalled, and said at once. */
void budget_spend(struct overhead_budget *budget, const struct overhead_window *window,
                  struct journal_stream *session);

/* Tells a new journal of the probes that are off. */
void budget_describe(const struct overhead_budget *budget, struct journal_stream *session);
