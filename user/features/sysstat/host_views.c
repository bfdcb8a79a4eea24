/* The views `cpu` and `memory`, in the terms of mpstat and sar. */
#include "features/sysstat/stat_report.h"

#define M STAT_BIT
#define CPU_PCT(name, heading, members)                               \
    {                                                                 \
        name, heading, FIGURE_SHARE, members, M(CPU_MEMBERS) - 1, 100 \
    }

static const struct stat_column cpu_columns[] = {
    CPU_PCT("usr_pct", "%usr", M(CPU_USER)),
    CPU_PCT("nice_pct", "%nice", M(CPU_NICE)),
    CPU_PCT("sys_pct", "%sys", M(CPU_SYSTEM)),
    CPU_PCT("iowait_pct", "%iowait", M(CPU_IOWAIT)),
    CPU_PCT("irq_pct", "%irq", M(CPU_IRQ)),
    CPU_PCT("soft_pct", "%soft", M(CPU_SOFTIRQ)),
    CPU_PCT("steal_pct", "%steal", M(CPU_STEAL)),
    CPU_PCT("guest_pct", "%guest", M(CPU_GUEST)),
    CPU_PCT("gnice_pct", "%gnice", M(CPU_GUEST_NICE)),
    CPU_PCT("idle_pct", "%idle", M(CPU_IDLE)),
    STAT_SECONDS("busy_s", "busy_s", (M(CPU_MEMBERS) - 1) & ~(M(CPU_IDLE) | M(CPU_IOWAIT) | M(CPU_STEAL))),
    {0},
};

static const struct stat_column load_columns[] = {
    STAT_MEAN("runq_sz", "runq-sz", M(LOAD_RUNNABLE)),
    {"plist_sz", "plist-sz", FIGURE_WHOLE_MEAN, M(LOAD_TASKS), 0, 1},
    STAT_MEAN("ldavg_1", "ldavg-1", M(LOAD_1)),
    STAT_MEAN("ldavg_5", "ldavg-5", M(LOAD_5)),
    STAT_MEAN("ldavg_15", "ldavg-15", M(LOAD_15)),
    STAT_MEAN("blocked", "blocked", M(LOAD_BLOCKED)),
    STAT_RATE("proc_per_s", "proc/s", M(LOAD_FORKS)),
    STAT_RATE("cswch_per_s", "cswch/s", M(LOAD_SWITCHES)),
    STAT_RATE("intr_per_s", "intr/s", M(LOAD_INTERRUPTS)),
    STAT_RATE("softirq_per_s", "softirq/s", M(LOAD_SOFTIRQS)),
    {0},
};

static const struct stat_column pressure_columns[] = {
    STAT_TIME_PCT("scpu_pct", "%scpu", M(PRESSURE_CPU_SOME)),
    STAT_TIME_PCT("sio_pct", "%sio", M(PRESSURE_IO_SOME)),
    STAT_TIME_PCT("fio_pct", "%fio", M(PRESSURE_IO_FULL)),
    STAT_TIME_PCT("smem_pct", "%smem", M(PRESSURE_MEMORY_SOME)),
    STAT_TIME_PCT("fmem_pct", "%fmem", M(PRESSURE_MEMORY_FULL)),
    {0},
};

static const struct stat_column throttling_columns[] = {
    STAT_TIME_PCT("usr_pct", "%usr", M(CGROUP_USER_TIME)),
    STAT_TIME_PCT("system_pct", "%system", M(CGROUP_SYSTEM_TIME)),
    STAT_TIME_PCT("cpu_pct", "%CPU", M(CGROUP_USER_TIME) | M(CGROUP_SYSTEM_TIME)),
    {"limit_pct", "%limit", FIGURE_MEAN, M(CGROUP_CPU_LIMIT), 0, 100},
    STAT_SECONDS("cpu_s", "cpu_s", M(CGROUP_USER_TIME) | M(CGROUP_SYSTEM_TIME)),
    STAT_COUNT("periods", "periods", M(CGROUP_PERIODS)),
    STAT_COUNT("throttled_periods", "throttled", M(CGROUP_THROTTLED_PERIODS)),
    STAT_PCT("throttled_pct", "%throttled", M(CGROUP_THROTTLED_PERIODS), M(CGROUP_PERIODS)),
    STAT_SECONDS("throttled_s", "throttled_s", M(CGROUP_THROTTLED_TIME)),
    STAT_TIME_PCT("scpu_pct", "%scpu", M(CGROUP_CPU_PRESSURE)),
    {0},
};

static const struct stat_column memory_columns[] = {
    STAT_KB("memfree_kb", "kbmemfree", M(MEMORY_FREE)),
    STAT_KB("avail_kb", "kbavail", M(MEMORY_AVAILABLE)),
    STAT_KB("memused_kb", "kbmemused", M(MEMORY_USED)),
    STAT_PCT("memused_pct", "%memused", M(MEMORY_USED), M(MEMORY_TOTAL)),
    STAT_PEAK_KB("peak_memused_kb", "kbpeak", M(MEMORY_USED)),
    STAT_KB("buffers_kb", "kbbuffers", M(MEMORY_BUFFERS)),
    STAT_KB("cached_kb", "kbcached", M(MEMORY_CACHED)),
    STAT_KB("commit_kb", "kbcommit", M(MEMORY_COMMITTED)),
    STAT_PCT("commit_pct", "%commit", M(MEMORY_COMMITTED), M(MEMORY_WITH_SWAP)),
    STAT_KB("active_kb", "kbactive", M(MEMORY_ACTIVE)),
    STAT_KB("inact_kb", "kbinact", M(MEMORY_INACTIVE)),
    STAT_KB("dirty_kb", "kbdirty", M(MEMORY_DIRTY)),
    STAT_KB("anonpg_kb", NULL, M(MEMORY_ANONYMOUS)),
    STAT_KB("slab_kb", NULL, M(MEMORY_SLAB)),
    STAT_KB("pgtbl_kb", NULL, M(MEMORY_PAGE_TABLES)),
    STAT_KB("memtotal_kb", NULL, M(MEMORY_TOTAL)),
    {0},
};

static const struct stat_column paging_columns[] = {
    STAT_KB_RATE("pgpgin_kb_per_s", "pgpgin/s", M(PAGING_IN)),
    STAT_KB_RATE("pgpgout_kb_per_s", "pgpgout/s", M(PAGING_OUT)),
    STAT_RATE("fault_per_s", "fault/s", M(PAGING_FAULTS)),
    STAT_RATE("majflt_per_s", "majflt/s", M(PAGING_MAJOR_FAULTS)),
    STAT_RATE("pgfree_per_s", "pgfree/s", M(PAGING_FREED)),
    STAT_RATE("pgscank_per_s", "pgscank/s", M(PAGING_SCANNED_KSWAPD)),
    STAT_RATE("pgscand_per_s", "pgscand/s", M(PAGING_SCANNED_DIRECT)),
    STAT_RATE("pgsteal_per_s", "pgsteal/s", M(PAGING_STOLEN)),
    STAT_PCT("vmeff_pct", "%vmeff", M(PAGING_STOLEN), M(PAGING_SCANNED_KSWAPD) | M(PAGING_SCANNED_DIRECT)),
    STAT_COUNT("oom_kills", "oom_kills", M(PAGING_OOM_KILLS)),
    {0},
};

static const struct stat_column swap_columns[] = {
    STAT_KB("swpfree_kb", "kbswpfree", M(SWAP_FREE)),
    STAT_KB("swpused_kb", "kbswpused", M(SWAP_USED)),
    STAT_PCT("swpused_pct", "%swpused", M(SWAP_USED), M(SWAP_TOTAL)),
    STAT_KB("swpcad_kb", "kbswpcad", M(SWAP_CACHED)),
    STAT_PCT("swpcad_pct", "%swpcad", M(SWAP_CACHED), M(SWAP_USED)),
    STAT_RATE("pswpin_per_s", "pswpin/s", M(SWAP_IN)),
    STAT_RATE("pswpout_per_s", "pswpout/s", M(SWAP_OUT)),
    {0},
};

static const struct stat_column cgroup_memory_columns[] = {
    STAT_KB("memused_kb", "kbmemused", M(CGROUP_MEMORY)),
    STAT_PEAK_KB("peak_memused_kb", "kbpeak", M(CGROUP_MEMORY)),
    STAT_KB("high_kb", "kbhigh", M(CGROUP_MEMORY_HIGH)),
    STAT_KB("max_kb", "kbmax", M(CGROUP_MEMORY_LIMIT)),
    STAT_KB("anon_kb", "kbanon", M(CGROUP_ANONYMOUS)),
    STAT_KB("file_kb", "kbfile", M(CGROUP_FILE)),
    STAT_KB("swpused_kb", "kbswpused", M(CGROUP_SWAP)),
    STAT_RATE("majflt_per_s", "majflt/s", M(CGROUP_MAJOR_FAULTS)),
    STAT_COUNT("high_events", "high_events", M(CGROUP_HIGH_EVENTS)),
    STAT_COUNT("max_events", "max_events", M(CGROUP_LIMIT_EVENTS)),
    STAT_COUNT("oom_kills", "oom_kills", M(CGROUP_OOM_KILLS)),
    STAT_TIME_PCT("smem_pct", "%smem", M(CGROUP_MEMORY_PRESSURE)),
    {0},
};

/* Each list of reports is in the order of its groupings. */
static const char *const cpu_groupings[] = {"cpu", "load", "pressure", "cgroup", NULL};
static const struct stat_report cpu_reports[] = {
    {"CPU use", &cpu_table, "cpu", cpu_columns, 0},
    {"Load", &load_table, NULL, load_columns, 0},
    {"Pressure", &pressure_table, NULL, pressure_columns, 0},
    {"CPU use and throttling of cgroups", &cgroup_table, "cgroup", throttling_columns, 0},
};

static const char *const memory_groupings[] = {"memory", "paging", "swap", "pressure", "cgroup", NULL};
static const struct stat_report memory_reports[] = {
    {"Memory", &memory_table, NULL, memory_columns, 0},
    {"Paging", &paging_table, NULL, paging_columns, 0},
    {"Swap", &swap_table, NULL, swap_columns, 0},
    {"Pressure", &pressure_table, NULL, pressure_columns, 0},
    {"Memory of cgroups", &cgroup_table, "cgroup", cgroup_memory_columns, 0},
};

static struct table *compute_cpu(struct reader *reader, const struct view_options *options, GError **error)
{
    return stat_report_compute(cpu_reports, reader, options, error);
}

static struct table *compute_memory(struct reader *reader, const struct view_options *options, GError **error)
{
    return stat_report_compute(memory_reports, reader, options, error);
}

const struct view cpu_view = {.name = "cpu",
                              .compute = compute_cpu,
                              .traits = VIEW_OF_MACHINES,
                              .groupings = cpu_groupings,
                              .has_intervals = true};
const struct view memory_view = {.name = "memory",
                                 .compute = compute_memory,
                                 .traits = VIEW_OF_MACHINES,
                                 .groupings = memory_groupings,
                                 .has_intervals = true};
