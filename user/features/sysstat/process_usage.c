#include "features/sysstat/process_usage.h"

#include <math.h>

#define M STAT_BIT

const struct stat_column process_usage_columns[] = {
    STAT_SECONDS("usr_s", NULL, M(USAGE_USER_TIME)),
    STAT_SECONDS("system_s", NULL, M(USAGE_SYSTEM_TIME)),
    STAT_TIME_PCT("usr_pct", "%usr", M(USAGE_USER_TIME)),
    STAT_TIME_PCT("system_pct", "%system", M(USAGE_SYSTEM_TIME)),
    STAT_TIME_PCT("guest_pct", NULL, M(USAGE_GUEST_TIME)),
    STAT_TIME_PCT("wait_pct", "%wait", M(USAGE_WAIT_TIME)),
    STAT_TIME_PCT("cpu_pct", "%CPU", USAGE_CPU_TIME),
    STAT_RATE("minflt_per_s", "minflt/s", M(USAGE_MINOR_FAULTS)),
    STAT_RATE("majflt_per_s", "majflt/s", M(USAGE_MAJOR_FAULTS)),
    STAT_KB("vsz_kb", NULL, M(USAGE_VIRTUAL)),
    STAT_KB("rss_kb", "RSS", M(USAGE_RESIDENT)),
    STAT_LAST_PEAK_KB("peak_rss_kb", "peak", M(USAGE_PEAK_RESIDENT)),
    {"mem_pct", NULL, FIGURE_MEAN, M(USAGE_MEMORY_SHARE), 0, 100},
    STAT_KB_RATE("rd_kb_per_s", "kB_rd/s", M(USAGE_READ_BYTES)),
    STAT_KB_RATE("wr_kb_per_s", "kB_wr/s", M(USAGE_WRITE_BYTES)),
    STAT_KB_RATE("ccwr_kb_per_s", NULL, M(USAGE_CANCELLED_BYTES)),
    STAT_SECONDS("iodelay_s", NULL, M(USAGE_IO_DELAY)),
    STAT_RATE("cswch_per_s", "cswch/s", M(USAGE_SWITCHES)),
    STAT_RATE("nvcswch_per_s", "nvcswch/s", M(USAGE_FORCED_SWITCHES)),
    STAT_COUNT("minor_faults", NULL, M(USAGE_MINOR_FAULTS)),
    STAT_COUNT("major_faults", NULL, M(USAGE_MAJOR_FAULTS)),
    STAT_COUNT("read_bytes", NULL, M(USAGE_READ_BYTES)),
    STAT_COUNT("write_bytes", NULL, M(USAGE_WRITE_BYTES)),
    STAT_COUNT("rchar_bytes", NULL, M(USAGE_READ_CHARACTERS)),
    STAT_COUNT("wchar_bytes", NULL, M(USAGE_WRITE_CHARACTERS)),
    {0},
};

void process_usage_init(struct process_usage *usage, const struct trace *trace)
{
    *usage = (struct process_usage){0};
    stat_follower_init(&usage->processes, &process_table, trace);
    stat_follower_init(&usage->memory, &memory_table, trace);
}

void process_usage_clear(struct process_usage *usage)
{
    stat_follower_clear(&usage->processes);
    stat_follower_clear(&usage->memory);
}

bool process_usage_step(struct process_usage *usage, uint64_t time, const struct trace_metric *metric,
                        const double *values, struct stat_step *step)
{
    if (stat_follower_step(&usage->memory, time, metric, values, step))
        usage->host_memory = step->values[MEMORY_TOTAL];
    bool is_usage = stat_follower_step(&usage->processes, time, metric, values, step);
    usage->was_recorded |= is_usage;
    return is_usage;
}

void process_usage_add(struct stat_step *step, uint64_t start, struct interval_sums *sums, uint32_t row)
{
    /* As in pidstat, an idle process has no row in an interval. */
    if (!step->has_counted && sums->interval_count > 1)
        return;
    if (step->is_first)
        step->stretch.from = start;
    /* It has ended, or is the kernel's. */
    if (step->values[USAGE_VIRTUAL] == 0)
        step->values[USAGE_VIRTUAL] = step->values[USAGE_RESIDENT] = NAN;
    stat_step_add(step, &process_table, sums, row);
}

void process_usage_complete(const struct process_usage *usage, struct interval_sums *sums)
{
    for (guint i = 0; usage->host_memory > 0 && i < sums->all->len; i++) {
        struct member_sum *members = ((struct sums *)sums->all->pdata[i])->members;
        members[USAGE_MEMORY_SHARE] = members[USAGE_RESIDENT];
        members[USAGE_MEMORY_SHARE].total /= usage->host_memory;
    }
}
