/* The system statistics that advice rests on, each as its growth over the range. */
#pragma once

#include "tools/advice/time_bins.h"

enum counter_name {
    COUNTER_CPU_IDLE,
    COUNTER_CPU_IOWAIT,
    COUNTER_THROTTLED_TIME,
    COUNTER_THROTTLED_PERIODS,
    COUNTER_PERIODS,
    COUNTER_CPU_LIMIT, /* a level: only `last` means anything */
    COUNTER_DISK_BUSY,
    COUNTER_DISK_REQUEST_TIME,
    COUNTER_DISK_READ_BYTES,
    COUNTER_DISK_WRITE_BYTES,
    COUNTER_SWAP_IN,
    COUNTER_SWAP_OUT,
    COUNTER_IO_PRESSURE,
    COUNTER_MEMORY_PRESSURE,
    COUNTER_NAME_COUNT,
};

struct host_counter {
    enum counter_name name;
    const struct trace_metric *metric;
    const char *host;
    uint32_t member;
    double growth;
    struct time_bins bins;
    double last;
    uint64_t last_time;
    bool has_reading;
};

struct host_counters {
    GPtrArray *all;
    GPtrArray **of_metric; /* by its index; NULL until it is seen */
    guint metric_count;
};

void counters_init(struct host_counters *counters, const struct trace *trace);
void counters_clear(struct host_counters *counters);

void counters_read(struct host_counters *counters, const struct bin_scale *scale, const char *host,
                   uint64_t time, const struct trace_metric *metric, const double *values);

/* Of the same device or cgroup; all zeros if that was not recorded. */
const struct host_counter *counters_sibling(const struct host_counters *counters,
                                            const struct host_counter *counter, enum counter_name name);

/* The first; a NULL `host` stands for any. NULL for none. */
const struct host_counter *counters_find(const struct host_counters *counters, const char *host,
                                         enum counter_name name);
