/* What the view `processes` takes from --sysstat, in the terms of pidstat. */
#pragma once

#include "features/sysstat/stat_figures.h"
#include "usage_records.h"

#define USAGE_CPU_TIME (STAT_BIT(USAGE_USER_TIME) | STAT_BIT(USAGE_SYSTEM_TIME))

/* They read the members of enum usage_member, and this one. */
extern const struct stat_column process_usage_columns[];
enum {
    USAGE_MEMORY_SHARE = USAGE_MEMBERS,
    USAGE_VIEW_MEMBERS
};

struct process_usage {
    struct stat_follower processes;
    struct stat_follower memory;
    double host_memory; /* 0 when unknown */
    bool was_recorded;
};

void process_usage_init(struct process_usage *usage, const struct trace *trace);
void process_usage_clear(struct process_usage *usage);

/* Show it every metric. True for a process's. */
bool process_usage_step(struct process_usage *usage, uint64_t time, const struct trace_metric *metric,
                        const double *values, struct stat_step *step);

/* `start` is the process's. */
void process_usage_add(struct stat_step *step, uint64_t start, struct interval_sums *sums, uint32_t row);

/* After the last step. */
void process_usage_complete(const struct process_usage *usage, struct interval_sums *sums);
