#include "cli/for_user.h"

#include "base/message.h"
#include "record/polling/polled.h"

#define SEE_MANUAL "Leave it out; cluster.md in the manual lists what is permitted."

/*
 * The user reads all that is recorded. So add an option only if it shows nothing of other users' processes or
 * of the whole machine, and no address or memory of the kernel.
 */
static const char *const permitted[] = {
    /* What to record */
    "for-user", "cgroup", "pid", "duration", "delay", "alone", "experiment",
    /* Samples and scheduling */
    "event", "frequency", "count", "call-graph", "call-stacks", "no-call-graph", "stack-size",
    "stack-changes", "kernel", "no-kernel", "instruction-sampling", "no-instruction-sampling",
    "process-recording", "no-process-recording",
    /* Calls */
    "syscall", "posix-io", "off-cpu", "off-cpu-threshold", "min-duration", "filter", "no-filter",
    "max-overhead", "no-call-stacks", "uprobe", "usdt", "fpe", "mpi", "mpi-library", "instrument", "openmp",
    /* Counters of threads */
    "metric-event", "userspace-metric-event", "standard-metrics", "metric-frequency", "metric-leader",
    "metric-count", "readout-interval",
    /* Output */
    "max-size", "in-memory", "flight-recorder", "output-trace", "rotate", "keep", "journal-dir", "dwarf",
    "clockid", "mmap-pages", "quiet", "verbose", NULL};

bool for_user_permits(const char *option)
{
    return g_strv_contains(permitted, option);
}

bool for_user_check_options(const struct record_arguments *arguments, GError **error)
{
    const struct record_config *config = &arguments->config;
    if (!config->cluster.for_user)
        return true;
    if (arguments->not_for_user)
        return fail(error, "--for-user does not permit --%s, which may show the work of others.\n" SEE_MANUAL,
                    arguments->not_for_user);
    return (config->cgroup && !config->command) ||
           fail(error, "--for-user records a cgroup, and runs no command.\nGive --cgroup PATH alone.");
}

bool for_user_check_sources(const struct record_config *config, GError **error)
{
    /* Interrupts do other jobs' work on our threads' time, and hit tracepoints as they do. */
    const char *source = config->sampling.event.attr.type == PERF_TYPE_TRACEPOINT ? "sampling a tracepoint"
                         : polled_is_asked_for(config) ? "an uncore event or a metric plugin"
                                                       : NULL;
    return !config->cluster.for_user || !source ||
           fail(error, "--for-user does not permit %s, which may show the work of others.\n" SEE_MANUAL,
                source);
}
