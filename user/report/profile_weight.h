/* What --weight and --function make of a profile. */
#pragma once

#include "report/profile.h"

/* Each does nothing special for NULL. */
bool profile_choose_weight(struct profile *profile, const char *weight, GError **error);
bool profile_pick_functions(struct profile *profile, const GPtrArray *patterns, GError **error);

/* Adds to those that are picked. Fails when no function matches. */
bool profile_pick_function(struct profile *profile, const char *typed, GError **error);

/* Whether its members are perf counters that were read together. */
bool metric_is_of_counters(const struct trace_metric *metric);

/* What one thread has counted since its last sample. */
struct counter_follower {
    uint16_t *members; /* by metric: the counter's position in it, plus one */
    double last;
    double pending;
};

void counter_follower_init(struct counter_follower *follower, const struct trace *trace, const char *name);
void counter_follower_clear(struct counter_follower *follower);
void counter_follower_read(struct counter_follower *follower, const struct trace_metric *metric,
                           const double *values, bool in_range);

static inline double counter_follower_take(struct counter_follower *follower)
{
    double taken = follower->pending;
    follower->pending = 0;
    return taken;
}

/* Returns what no sample took. */
static inline double counter_follower_end_thread(struct counter_follower *follower)
{
    follower->last = 0;
    return counter_follower_take(follower);
}

/* The names of the events that drove sampling. Only a merged archive has several. */
char *profile_sampled_events(const struct trace *trace, const char *separator);
