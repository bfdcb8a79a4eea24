/* The options for system calls, I/O and waits, and for which calls to keep. */
#include "base/message.h"
#include "base/units.h"
#include "call_records.h"
#include "features/calls/config.h"
#include "features/calls/syscall_table.h"
#include "record/option_group.h"

#define OFF_CPU_THRESHOLD_DEFAULT (100 * NS_PER_US)

enum {
    ALL_FILTERS = 2 * FILTER_VALUES - 1,
    MAX_OVERHEAD_DEFAULT = 2
};

enum {
    OPTION_POSIX_IO = GROUP_OPTION_FIRST,
    OPTION_OFF_CPU,
    OPTION_OFF_CPU_THRESHOLD,
    OPTION_MIN_DURATION,
    OPTION_FILTER,
    OPTION_NO_FILTER,
    OPTION_MAX_OVERHEAD,
    OPTION_NO_CALL_STACKS,
};

static const struct option_spec options[] = {
    {.help = "Calls and waits"},
    {'s', "syscall", "NAME|NR|all",
     "these system calls, with their results; lists and patterns too, as in read,'sched_*'"},
    {OPTION_POSIX_IO, "posix-io", NULL,
     "opening, reading, writing, seeking and syncing, with paths and bytes"},
    {OPTION_OFF_CPU, "off-cpu", NULL, "the stack of each long wait, and who ended it"},
    {OPTION_OFF_CPU_THRESHOLD, "off-cpu-threshold", "TIME",
     "the same, for waits of at least this long, with a unit (default: 100us)"},
    {OPTION_MIN_DURATION, "min-duration", "TIME", "only count the calls that are shorter, such as 20us"},
    {OPTION_FILTER, "filter", "LIST",
     "of the filters short, steady, loops, blocks and values, only these (default: all)"},
    {OPTION_NO_FILTER, "no-filter", NULL, "keep every call and value, at any cost"},
    {OPTION_MAX_OVERHEAD, "max-overhead", "PERCENT",
     "past this slowdown, detach the hottest probes and then sample less often (default: 2; 100 for no "
     "limit)"},
    {OPTION_NO_CALL_STACKS, "no-call-stacks", NULL, "record calls without their callers"},
    {0},
};

static bool parse_filters(const char *list, uint32_t *filters, GError **error)
{
    /* In the order of their bits. */
    static const char *const names[] = {"short", "steady", "loops", "blocks", "values", "all", NULL};
    g_auto(GStrv) words = g_strsplit_set(list, ", \t\r\n", -1);
    for (char **word = words; *word; word++) {
        int index = 0;
        if (**word && !units_parse_choice(*word, names, &index, error))
            return false;
        if (**word)
            *filters |= MIN(1U << index, ALL_FILTERS);
    }
    return *filters || fail(error, "no filter is named.\nName some, or use --no-filter.");
}

static bool parse_percent(const char *text, double *percent, GError **error)
{
    char *end = NULL;
    *percent = g_ascii_strtod(text, &end);
    bool is_number = end != text && end[strspn(end, "% \t\r\n")] == '\0';
    return (is_number && *percent > 0 && *percent <= 100) ||
           fail(error, "'%s' is not a percentage above 0 and up to 100.\nGive one such as 2 or 0.5%%.", text);
}

static bool take(struct record_config *whole, int id, const char *value, GError **error)
{
    struct call_config *config = call_config(whole);
    struct limit_config *limits = &whole->limits;
    switch (id) {
    case 's':
        if (!config->syscalls)
            config->syscalls = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        return syscall_select(value, config->syscalls, error);
    case OPTION_POSIX_IO:
        config->posix_io = true;
        return true;
    case OPTION_OFF_CPU:
        if (!config->off_cpu)
            config->off_cpu_threshold_ns = OFF_CPU_THRESHOLD_DEFAULT;
        config->off_cpu = true;
        return true;
    case OPTION_OFF_CPU_THRESHOLD:
        config->off_cpu = true;
        return units_parse_short_time(value, &config->off_cpu_threshold_ns, error);
    case OPTION_MIN_DURATION:
        return units_parse_short_time(value, &limits->min_duration_ns, error);
    case OPTION_FILTER:
        return parse_filters(value, &limits->filters, error);
    case OPTION_MAX_OVERHEAD:
        limits->max_overhead_given = true;
        return parse_percent(value, &limits->max_overhead, error);
    case OPTION_NO_FILTER:
        limits->no_filter = true;
        return true;
    default:
        limits->no_call_stacks = true;
        return true;
    }
}

static bool complete(struct record_config *config, GError **error)
{
    const struct call_config *calls = call_config(config);
    struct limit_config *limits = &config->limits;
    if (limits->no_filter && limits->filters)
        return fail(error, "--filter chooses among what --no-filter turns off.\nDrop one of the two.");
    if (!limits->no_filter && !limits->filters)
        limits->filters = ALL_FILTERS;
    if (!limits->max_overhead_given)
        limits->max_overhead = limits->no_filter ? 100 : MAX_OVERHEAD_DEFAULT;
    if (calls->off_cpu && !config->scheduling)
        return fail(error,
                    "--off-cpu shows waits, which --no-process-recording leaves out.\nDrop one of the two.");
    config->needs.syscalls = calls->syscalls || calls->posix_io;
    config->needs.wait_stacks = calls->off_cpu;
    config_need_bpf(config, calls->posix_io   ? "--posix-io"
                            : calls->syscalls ? "--syscall"
                            : calls->off_cpu  ? "--off-cpu"
                                              : NULL);
    return true;
}

static void clear(struct record_config *config)
{
    g_clear_pointer(&call_config(config)->syscalls, g_array_unref);
}

const struct option_group call_options = {options, sizeof(struct call_config), take, complete,
                                          .clear = clear};
