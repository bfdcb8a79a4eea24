#include "tools/advice/counters.h"

#include <math.h>

static const char *const member_names[COUNTER_NAME_COUNT] = {
    [COUNTER_CPU_IDLE] = "cpu::idle",
    [COUNTER_CPU_IOWAIT] = "cpu::iowait",
    [COUNTER_THROTTLED_TIME] = "cgroup::throttled_time",
    [COUNTER_THROTTLED_PERIODS] = "cgroup::throttled_periods",
    [COUNTER_PERIODS] = "cgroup::periods",
    [COUNTER_CPU_LIMIT] = "cgroup::cpu_limit",
    [COUNTER_DISK_BUSY] = "disk::busy_time",
    [COUNTER_DISK_REQUEST_TIME] = "disk::request_time",
    [COUNTER_DISK_READ_BYTES] = "disk::read_bytes",
    [COUNTER_DISK_WRITE_BYTES] = "disk::write_bytes",
    [COUNTER_SWAP_IN] = "swap::in",
    [COUNTER_SWAP_OUT] = "swap::out",
    [COUNTER_IO_PRESSURE] = "pressure::io_some",
    [COUNTER_MEMORY_PRESSURE] = "pressure::memory_some",
};

void counters_init(struct host_counters *counters, const struct trace *trace)
{
    *counters = (struct host_counters){g_ptr_array_new_with_free_func(g_free),
                                       g_new0(GPtrArray *, trace->metrics->len + 1), trace->metrics->len};
}

void counters_clear(struct host_counters *counters)
{
    for (guint i = 0; i < counters->metric_count; i++)
        g_clear_pointer(&counters->of_metric[i], g_ptr_array_unref);
    g_free((void *)counters->of_metric);
    g_ptr_array_unref(counters->all);
}

static GPtrArray *start_following(struct host_counters *counters, const char *host,
                                  const struct trace_metric *metric)
{
    GPtrArray *followed = g_ptr_array_new();
    for (uint32_t member = 0; member < metric->member_count; member++) {
        for (enum counter_name name = 0; name < COUNTER_NAME_COUNT; name++) {
            if (!g_str_equal(metric->members[member]->name, member_names[name]))
                continue;
            struct host_counter *counter = g_new(struct host_counter, 1);
            *counter = (struct host_counter){.name = name, .metric = metric, .host = host, .member = member};
            g_ptr_array_add(counters->all, counter);
            g_ptr_array_add(followed, counter);
        }
    }
    return followed;
}

void counters_read(struct host_counters *counters, const struct bin_scale *scale, const char *host,
                   uint64_t time, const struct trace_metric *metric, const double *values)
{
    if (!metric->scope)
        return;
    GPtrArray **followed = &counters->of_metric[metric->index];
    if (!*followed)
        *followed = start_following(counters, host, metric);
    for (guint i = 0; i < (*followed)->len; i++) {
        struct host_counter *counter = (*followed)->pdata[i];
        double value = values[counter->member];
        if (!isfinite(value))
            continue;
        if (counter->has_reading && value > counter->last && time >= counter->last_time)
            counter->growth += time_bins_add(
                &counter->bins, scale, (struct time_range){counter->last_time, time}, value - counter->last);
        counter->last = value;
        counter->last_time = time;
        counter->has_reading = true;
    }
}

const struct host_counter *counters_sibling(const struct host_counters *counters,
                                            const struct host_counter *counter, enum counter_name name)
{
    static const struct host_counter none;
    for (guint i = 0; i < counters->all->len; i++) {
        const struct host_counter *other = counters->all->pdata[i];
        if (other->name == name && other->host == counter->host &&
            g_str_equal(other->metric->scope, counter->metric->scope))
            return other;
    }
    return &none;
}

const struct host_counter *counters_find(const struct host_counters *counters, const char *host,
                                         enum counter_name name)
{
    for (guint i = 0; i < counters->all->len; i++) {
        const struct host_counter *counter = counters->all->pdata[i];
        if (counter->name == name && (!host || counter->host == host))
            return counter;
    }
    return NULL;
}
