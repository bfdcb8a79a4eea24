#include "tools/advice/cpusets.h"

#include <math.h>

#include "format/cpu_limit_names.h"
#include "record/cpus.h"
#include "report/interval_sums.h"

struct idle_span {
    struct time_range span;
    double idle_s;
};

/* A merged archive has several of one set. */
struct cpuset_series {
    struct cpuset *cpuset;
    bool has_reading;
    uint64_t time;
    double idle_s;
};

struct cpusets cpusets_new(void)
{
    return (struct cpusets){rows_new(sizeof(struct cpuset)), rows_new(sizeof(struct cpuset_series))};
}

void cpusets_clear(struct cpusets *cpusets)
{
    for (guint i = 0; i < cpusets->all.all->len; i++) {
        struct cpuset *cpuset = cpusets->all.all->pdata[i];
        g_hash_table_unref(cpuset->cpus);
        g_array_unref(cpuset->idle_spans);
    }
    rows_clear(&cpusets->all);
    rows_clear(&cpusets->series);
}

static struct cpuset *find_or_add(struct cpusets *cpusets, const char *host, const char *list)
{
    struct cpuset *cpuset = rows_find(&cpusets->all, (uintptr_t)host, g_quark_from_string(list));
    if (cpuset->list)
        return cpuset;
    *cpuset = (struct cpuset){host, list, g_hash_table_new(NULL, NULL),
                              g_array_new(FALSE, FALSE, sizeof(struct idle_span)), false};
    g_autoptr(GArray) numbers = cpu_list_parse(list);
    for (guint i = 0; i < numbers->len; i++)
        g_hash_table_add(cpuset->cpus, GUINT_TO_POINTER(g_array_index(numbers, unsigned, i)));
    return cpuset;
}

/* The count falls where the next archive of a rotation begins. */
static void take_idle_time(struct cpuset_series *series, uint64_t time, double idle_s)
{
    if (series->has_reading && time > series->time && idle_s >= series->idle_s)
        g_array_append_val(series->cpuset->idle_spans,
                           ((struct idle_span){{series->time, time}, idle_s - series->idle_s}));
    *series = (struct cpuset_series){series->cpuset, true, time, idle_s};
}

void cpusets_read(struct cpusets *cpusets, const char *host, uint64_t time, const struct trace_metric *metric,
                  const double *values)
{
    if (!metric->scope || !g_str_has_prefix(metric->scope, CPUSET_SCOPE_PREFIX))
        return;
    struct cpuset_series *series = rows_find(&cpusets->series, metric->index, 0);
    if (!series->cpuset)
        series->cpuset = find_or_add(cpusets, host, metric->scope + strlen(CPUSET_SCOPE_PREFIX));
    for (uint32_t i = 0; i < metric->member_count; i++) {
        if (g_str_equal(metric->members[i]->name, CPUSET_QUOTAS_KNOWN))
            series->cpuset->hides_quotas |= values[i] == 0;
        if (g_str_equal(metric->members[i]->name, CPUSET_IDLE_TIME) && isfinite(values[i]))
            take_idle_time(series, time, values[i]);
    }
}

bool cpuset_has(const struct cpuset *cpuset, uint32_t cpu)
{
    return g_hash_table_contains(cpuset->cpus, GUINT_TO_POINTER(cpu));
}

const struct cpuset *cpusets_find(const struct cpusets *cpusets, const char *host, uint32_t cpu)
{
    const struct cpuset *smallest = NULL;
    for (guint i = 0; i < cpusets->all.all->len; i++) {
        const struct cpuset *cpuset = cpusets->all.all->pdata[i];
        if (cpuset->host == host && cpuset_has(cpuset, cpu) &&
            (!smallest || g_hash_table_size(cpuset->cpus) < g_hash_table_size(smallest->cpus)))
            smallest = cpuset;
    }
    return smallest;
}

bool cpusets_know_quotas(const struct cpusets *cpusets, const char *host)
{
    bool has_any = false;
    for (guint i = 0; i < cpusets->all.all->len; i++) {
        const struct cpuset *cpuset = cpusets->all.all->pdata[i];
        if (cpuset->host == host && cpuset->hides_quotas)
            return false;
        has_any |= cpuset->host == host;
    }
    return has_any;
}

/* Readings are seconds apart, so `known` is taken off each as a whole, and not bin by bin. */
bool cpuset_other_idle_time(const struct cpuset *cpuset, const struct bin_scale *scale,
                            const struct time_bins *known, struct time_bins *other)
{
    struct time_bins covered = {0};
    *other = covered;
    for (guint i = 0; i < cpuset->idle_spans->len; i++) {
        const struct idle_span *idle = &g_array_index(cpuset->idle_spans, struct idle_span, i);
        struct time_range inside = {MAX(idle->span.from, scale->range.from),
                                    MIN(idle->span.to, scale->range.to)};
        if (inside.from >= inside.to)
            continue;
        double idle_s = idle->idle_s * time_range_seconds(inside) / time_range_seconds(idle->span);
        time_bins_add(other, scale, inside, MAX(idle_s - time_bins_within(known, scale, inside), 0));
        time_bins_add(&covered, scale, inside, time_range_seconds(inside));
    }
    double covered_s = time_bins_sum(&covered);
    if (covered_s <= 0)
        return false;
    /* Before the first reading, and after the last one of a recorder that was killed, the mean stands in. */
    double mean = time_bins_sum(other) / covered_s;
    for (int bin = 0; bin < BIN_COUNT; bin++)
        other->of[bin] += (float)(mean * MAX(scale->bin_s - covered.of[bin], 0));
    return true;
}
