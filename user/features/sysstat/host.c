/* The host's CPUs, load and memory: what mpstat and sar -q, -w, -r, -B, -S and -W show. */
#include <math.h>
#include <string.h>

#include "features/sysstat/tables.h"

/* The kernel counts these in hundredths of a second, whatever its own tick. */
#define CPU_TIME(name, text) STAT_COUNTER("cpu::" name, "s", text), .exponent = -2

static const struct series_member cpu_members[] = {
    [CPU_USER] = {CPU_TIME("user", "in user code")},
    [CPU_NICE] = {CPU_TIME("nice", "in user code of lowered priority")},
    [CPU_SYSTEM] = {CPU_TIME("system", "in the kernel")},
    [CPU_IDLE] = {CPU_TIME("idle", "idle")},
    [CPU_IOWAIT] = {CPU_TIME("iowait", "idle while a task waited for I/O")},
    [CPU_IRQ] = {CPU_TIME("irq", "in hardware interrupts")},
    [CPU_SOFTIRQ] = {CPU_TIME("softirq", "in software interrupts")},
    [CPU_STEAL] = {CPU_TIME("steal", "taken by the hypervisor")},
    [CPU_GUEST] = {CPU_TIME("guest", "in virtual machines")},
    [CPU_GUEST_NICE] = {CPU_TIME("guest_nice", "in virtual machines of lowered priority")},
};

static void subtract(struct stat_item *item, unsigned member, uint64_t amount)
{
    item->values[member] -= MIN(item->values[member], amount);
}

static void read_cpus(struct stat_reading *reading)
{
    for (const char *line = stat_file(reading, "/proc/stat"); line; line = stat_next_line(line)) {
        uint64_t numbers[1 + CPU_MEMBERS] = {0};
        if (!g_str_has_prefix(line, "cpu"))
            break;
        if (!g_ascii_isdigit(line[strlen("cpu")]))
            continue;
        size_t count = stat_numbers(line + strlen("cpu"), numbers, G_N_ELEMENTS(numbers));
        struct stat_item item = {.cpu = (uint32_t)numbers[0]};
        for (unsigned member = 0; member + 1 < count; member++)
            stat_add(&item, member, numbers[member + 1]);
        subtract(&item, CPU_USER, item.values[CPU_GUEST]);
        subtract(&item, CPU_NICE, item.values[CPU_GUEST_NICE]);
        stat_emit(reading, &item);
    }
}

const struct stat_table cpu_table = {SYSSTAT_CPU, SERIES_OF_CPU, STAT_MEMBERS(cpu_members), .read = read_cpus,
                                     .absence = "/proc/stat cannot be read"};

static const struct series_member load_members[] = {
    [LOAD_1] = {STAT_LEVEL("load::1", "#", "load average over a minute"), .exponent = -2},
    [LOAD_5] = {STAT_LEVEL("load::5", "#", "load average over 5 minutes"), .exponent = -2},
    [LOAD_15] = {STAT_LEVEL("load::15", "#", "load average over 15 minutes"), .exponent = -2},
    [LOAD_RUNNABLE] = {STAT_LEVEL("load::runnable", "#", "tasks that run or wait for a CPU")},
    [LOAD_TASKS] = {STAT_LEVEL("load::tasks", "#", "all tasks")},
    [LOAD_BLOCKED] = {STAT_LEVEL("load::blocked", "#", "tasks that wait for I/O")},
    [LOAD_FORKS] = {STAT_COUNTER("load::forks", "#", "tasks created")},
    [LOAD_SWITCHES] = {STAT_COUNTER("load::context_switches", "#", "context switches")},
    [LOAD_INTERRUPTS] = {STAT_COUNTER("load::interrupts", "#", "hardware interrupts")},
    [LOAD_SOFTIRQS] = {STAT_COUNTER("load::softirqs", "#", "software interrupts")},
};

static void read_load(struct stat_reading *reading)
{
    static const struct stat_field activity[] = {
        {"procs_blocked", 0, LOAD_BLOCKED, 1}, {"processes", 0, LOAD_FORKS, 1},
        {"ctxt", 0, LOAD_SWITCHES, 1},         {"intr", 0, LOAD_INTERRUPTS, 1},
        {"softirq", 0, LOAD_SOFTIRQS, 1},      {0}};
    static const struct stat_field tasks[] = {{"", 0, LOAD_RUNNABLE, 1}, {"", 1, LOAD_TASKS, 1}, {0}};
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/stat"), activity);
    char *at = (char *)stat_file(reading, "/proc/loadavg");
    if (at) {
        for (unsigned member = LOAD_1; member <= LOAD_15; member++)
            stat_add(&item, member, (uint64_t)llround(g_ascii_strtod(at, &at) * 100));
        stat_take_columns(&item, at, tasks);
        /* The reader itself. */
        subtract(&item, LOAD_RUNNABLE, 1);
    }
    stat_emit(reading, &item);
}

const struct stat_table load_table = {SYSSTAT_LOAD, SERIES_OF_HOST, STAT_MEMBERS(load_members),
                                      .read = read_load, .absence = "/proc/loadavg cannot be read"};

#define STALL(name, text) STAT_COUNTER("pressure::" name, "s", text), .exponent = -6

static const struct series_member pressure_members[] = {
    [PRESSURE_CPU_SOME] = {STALL("cpu_some", "some task waited for a CPU")},
    [PRESSURE_IO_SOME] = {STALL("io_some", "some task waited for I/O")},
    [PRESSURE_IO_FULL] = {STALL("io_full", "all busy tasks waited for I/O")},
    [PRESSURE_MEMORY_SOME] = {STALL("memory_some", "some task waited for memory")},
    [PRESSURE_MEMORY_FULL] = {STALL("memory_full", "all busy tasks waited for memory")},
};

static void read_pressure(struct stat_reading *reading)
{
    static const struct stat_field cpu[] = {{"some", 3, PRESSURE_CPU_SOME, 1}, {0}};
    static const struct stat_field io[] = {
        {"some", 3, PRESSURE_IO_SOME, 1}, {"full", 3, PRESSURE_IO_FULL, 1}, {0}};
    static const struct stat_field memory[] = {
        {"some", 3, PRESSURE_MEMORY_SOME, 1}, {"full", 3, PRESSURE_MEMORY_FULL, 1}, {0}};
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/pressure/cpu"), cpu);
    stat_take_lines(&item, stat_file(reading, "/proc/pressure/io"), io);
    stat_take_lines(&item, stat_file(reading, "/proc/pressure/memory"), memory);
    stat_emit(reading, &item);
}

const struct stat_table pressure_table = {
    SYSSTAT_PRESSURE, SERIES_OF_HOST, STAT_MEMBERS(pressure_members), .read = read_pressure,
    .absence = "the kernel lacks CONFIG_PSI, or was booted without psi=1"};

static const struct series_member memory_members[] = {
    [MEMORY_TOTAL] = {STAT_LEVEL("memory::total", "B", "usable memory")},
    [MEMORY_FREE] = {STAT_LEVEL("memory::free", "B", "unused")},
    [MEMORY_AVAILABLE] = {STAT_LEVEL("memory::available", "B", "to be had without swapping")},
    [MEMORY_USED] = {STAT_LEVEL("memory::used", "B", "neither free, buffers, page cache nor slab")},
    [MEMORY_BUFFERS] = {STAT_LEVEL("memory::buffers", "B", "cache of block devices")},
    [MEMORY_CACHED] = {STAT_LEVEL("memory::cached", "B", "page cache")},
    [MEMORY_COMMITTED] = {STAT_LEVEL("memory::committed", "B", "promised to processes")},
    [MEMORY_WITH_SWAP] = {STAT_LEVEL("memory::total_with_swap", "B", "usable memory and swap space")},
    [MEMORY_ACTIVE] = {STAT_LEVEL("memory::active", "B", "recently used")},
    [MEMORY_INACTIVE] = {STAT_LEVEL("memory::inactive", "B", "first to be reclaimed")},
    [MEMORY_DIRTY] = {STAT_LEVEL("memory::dirty", "B", "waiting to be written back")},
    [MEMORY_ANONYMOUS] = {STAT_LEVEL("memory::anonymous", "B", "processes' pages without a file")},
    [MEMORY_SLAB] = {STAT_LEVEL("memory::slab", "B", "the kernel's objects")},
    [MEMORY_PAGE_TABLES] = {STAT_LEVEL("memory::page_tables", "B", "page tables")},
};

static void read_memory(struct stat_reading *reading)
{
    static const struct stat_field fields[] = {
        {"MemTotal", 0, MEMORY_TOTAL, STAT_KIB},         {"MemTotal", 0, MEMORY_USED, STAT_KIB},
        {"MemTotal", 0, MEMORY_WITH_SWAP, STAT_KIB},     {"SwapTotal", 0, MEMORY_WITH_SWAP, STAT_KIB},
        {"MemFree", 0, MEMORY_FREE, STAT_KIB},           {"MemAvailable", 0, MEMORY_AVAILABLE, STAT_KIB},
        {"Buffers", 0, MEMORY_BUFFERS, STAT_KIB},        {"Cached", 0, MEMORY_CACHED, STAT_KIB},
        {"Committed_AS", 0, MEMORY_COMMITTED, STAT_KIB}, {"Active", 0, MEMORY_ACTIVE, STAT_KIB},
        {"Inactive", 0, MEMORY_INACTIVE, STAT_KIB},      {"Dirty", 0, MEMORY_DIRTY, STAT_KIB},
        {"AnonPages", 0, MEMORY_ANONYMOUS, STAT_KIB},    {"Slab", 0, MEMORY_SLAB, STAT_KIB},
        {"PageTables", 0, MEMORY_PAGE_TABLES, STAT_KIB}, {0},
    };
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/meminfo"), fields);
    const uint64_t *values = item.values;
    subtract(&item, MEMORY_USED,
             values[MEMORY_FREE] + values[MEMORY_BUFFERS] + values[MEMORY_CACHED] + values[MEMORY_SLAB]);
    stat_emit(reading, &item);
}

const struct stat_table memory_table = {SYSSTAT_MEMORY, SERIES_OF_HOST, STAT_MEMBERS(memory_members),
                                        .read = read_memory, .absence = "/proc/meminfo cannot be read"};

static const struct series_member swap_members[] = {
    [SWAP_TOTAL] = {STAT_LEVEL("swap::total", "B", "swap space")},
    [SWAP_FREE] = {STAT_LEVEL("swap::free", "B", "unused swap space")},
    [SWAP_USED] = {STAT_LEVEL("swap::used", "B", "used swap space")},
    [SWAP_CACHED] = {STAT_LEVEL("swap::cached", "B", "both in swap space and in memory")},
    [SWAP_IN] = {STAT_COUNTER("swap::in", "#", "pages swapped in")},
    [SWAP_OUT] = {STAT_COUNTER("swap::out", "#", "pages swapped out")},
};

static void read_swap(struct stat_reading *reading)
{
    static const struct stat_field space[] = {{"SwapTotal", 0, SWAP_TOTAL, STAT_KIB},
                                              {"SwapTotal", 0, SWAP_USED, STAT_KIB},
                                              {"SwapFree", 0, SWAP_FREE, STAT_KIB},
                                              {"SwapCached", 0, SWAP_CACHED, STAT_KIB},
                                              {0}};
    static const struct stat_field traffic[] = {{"pswpin", 0, SWAP_IN, 1}, {"pswpout", 0, SWAP_OUT, 1}, {0}};
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/meminfo"), space);
    subtract(&item, SWAP_USED, item.values[SWAP_FREE]);
    stat_take_lines(&item, stat_file(reading, "/proc/vmstat"), traffic);
    stat_emit(reading, &item);
}

const struct stat_table swap_table = {SYSSTAT_SWAP, SERIES_OF_HOST, STAT_MEMBERS(swap_members),
                                      .read = read_swap, .absence = "/proc/meminfo cannot be read"};

static const struct series_member paging_members[] = {
    [PAGING_IN] = {STAT_COUNTER("paging::in", "B", "read from block devices")},
    [PAGING_OUT] = {STAT_COUNTER("paging::out", "B", "written to block devices")},
    [PAGING_FAULTS] = {STAT_COUNTER("paging::faults", "#", "page faults")},
    [PAGING_MAJOR_FAULTS] = {STAT_COUNTER("paging::major_faults", "#", "page faults that needed I/O")},
    [PAGING_FREED] = {STAT_COUNTER("paging::freed", "#", "pages freed")},
    [PAGING_SCANNED_KSWAPD] = {STAT_COUNTER("paging::scanned_kswapd", "#",
                                            "pages scanned in the background")},
    [PAGING_SCANNED_DIRECT] = {STAT_COUNTER("paging::scanned_direct", "#", "pages scanned by waiting tasks")},
    [PAGING_STOLEN] = {STAT_COUNTER("paging::reclaimed", "#", "scanned pages that were reclaimed")},
    [PAGING_OOM_KILLS] = {STAT_COUNTER("paging::oom_kills", "#", "processes killed for lack of memory")},
};

static void read_paging(struct stat_reading *reading)
{
    static const struct stat_field fields[] = {
        {"pgpgin", 0, PAGING_IN, STAT_KIB},
        {"pgpgout", 0, PAGING_OUT, STAT_KIB},
        {"pgfault", 0, PAGING_FAULTS, 1},
        {"pgmajfault", 0, PAGING_MAJOR_FAULTS, 1},
        {"pgfree", 0, PAGING_FREED, 1},
        {"pgscan_kswapd", 0, PAGING_SCANNED_KSWAPD, 1},
        {"pgscan_direct", 0, PAGING_SCANNED_DIRECT, 1},
        {"pgsteal_kswapd", 0, PAGING_STOLEN, 1},
        {"pgsteal_direct", 0, PAGING_STOLEN, 1},
        {"oom_kill", 0, PAGING_OOM_KILLS, 1},
        {0},
    };
    struct stat_item item = {0};
    stat_take_lines(&item, stat_file(reading, "/proc/vmstat"), fields);
    stat_emit(reading, &item);
}

const struct stat_table paging_table = {SYSSTAT_PAGING, SERIES_OF_HOST, STAT_MEMBERS(paging_members),
                                        .read = read_paging, .absence = "/proc/vmstat cannot be read"};
