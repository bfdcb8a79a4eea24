/* Opening events, and finding out why the kernel refuses one. */
#include "base/hints.h"
#include "perf/events.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/kernel_files.h"
#include "base/message.h"

#define TRY_CPU_CLOCK HINT("\n", "try -e cpu-clock", "see --list-events")

enum {
    PROBE_PERIOD = 1 << 20
};

int event_open(const struct perf_event_attr *attr, int pid, int cpu)
{
    struct perf_event_attr sized = *attr;
    sized.size = sizeof(sized);
    return (int)syscall(SYS_perf_event_open, &sized, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

static bool is_permission_error(int error_number)
{
    return error_number == EACCES || error_number == EPERM;
}

static int open_error(const struct perf_event_attr *attr, int pid, int cpu)
{
    int descriptor = event_open(attr, pid, cpu);
    if (descriptor < 0)
        return errno;
    close(descriptor);
    return 0;
}

/* 0 when the event opens in any way that this user is allowed. */
static int probe(const struct perf_event_attr *what, uint64_t period)
{
    struct perf_event_attr attr = {.type = what->type,
                                   .config = what->config,
                                   .config1 = what->config1,
                                   .config2 = what->config2,
                                   .sample_period = period,
                                   .disabled = true};
    int error_number = open_error(&attr, 0, -1);
    if (error_number == EINVAL) /* PMUs outside the cores count for no single task */
        return open_error(&attr, -1, sched_getcpu());
    if (!is_permission_error(error_number))
        return error_number;
    attr.exclude_kernel = attr.exclude_hv = true;
    int user_only_error = open_error(&attr, 0, -1);
    return user_only_error == EINVAL ? error_number : user_only_error;
}

enum event_support event_probe(const struct perf_event_attr *attr)
{
    if (probe(attr, PROBE_PERIOD) == 0)
        return EVENT_SAMPLES;
    int error_number = probe(attr, 0);
    if (error_number == 0)
        return EVENT_COUNTS;
    return is_permission_error(error_number) ? EVENT_FORBIDDEN : EVENT_ABSENT;
}

enum event_support event_probe_cycles(void)
{
    return event_probe(
        &(struct perf_event_attr){.type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES});
}

uint64_t event_max_sample_rate(void)
{
    g_autofree char *text = kernel_file_read("/proc/sys/kernel/perf_event_max_sample_rate");
    return text ? g_ascii_strtoull(text, NULL, 10) : 0;
}

static bool needs_core_counter(const struct perf_event_attr *attr)
{
    return attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_HW_CACHE ||
           attr->type == PERF_TYPE_RAW;
}

/* The kernel answers EINVAL, ENOENT or EOPNOTSUPP to many faults, so try simpler forms of the event. */
static char *explain_unsupported(const struct perf_event_attr *attr, int error_number)
{
    uint64_t limit = event_max_sample_rate();
    if (attr->freq && limit && attr->sample_freq > limit)
        return g_strdup_printf("%" PRIu64 " Hz is above the kernel's limit of %" PRIu64 " Hz.\n"
                               "Lower -F, or raise the sysctl kernel.perf_event_max_sample_rate.",
                               (uint64_t)attr->sample_freq, limit);
    enum event_support support = event_probe(attr);
    if (support == EVENT_COUNTS)
        return g_strconcat("its PMU can count, but cannot interrupt to take samples.", TRY_CPU_CLOCK, NULL);
    if (support != EVENT_SAMPLES && needs_core_counter(attr) && event_probe_cycles() == EVENT_ABSENT)
        return g_strconcat("this machine has no hardware counters (usual in a VM).", TRY_CPU_CLOCK, NULL);
    if (support != EVENT_SAMPLES)
        return g_strconcat("this machine does not have it.", TRY_CPU_CLOCK, NULL);
    if (attr->precise_ip)
        return g_strdup("its PMU is not that precise.\nUse fewer :p modifiers.");
    if (attr->exclude_user || attr->exclude_kernel)
        return g_strconcat("its PMU cannot tell user from kernel code.",
                           HINT("\n", "leave out :u and :k", "leave out --no-kernel"), NULL);
    return g_strdup_printf("the kernel refused its settings (%s).\nTry another -F or -c.",
                           g_strerror(error_number));
}

/* Levels above 2 come from a patch in Debian's and Ubuntu's kernels, which does not know CAP_PERFMON. */
static char *explain_denied(void)
{
    g_autofree char *level = kernel_file_read("/proc/sys/kernel/perf_event_paranoid");
    if (level && g_ascii_strtoll(level, NULL, 10) > 2)
        return g_strconcat(
            "permission is denied: kernel.perf_event_paranoid is above 2, where CAP_PERFMON is not enough.",
            HINT("\n", "set that sysctl to 2", "run with sudo", "add CAP_SYS_ADMIN"), NULL);
    return g_strconcat(
        "permission is denied.", HINT("\n", "run with sudo", "add CAP_PERFMON"),
        " In a container, seccomp must allow perf_event_open(). See '" PROGRAM_NAME " doctor'.", NULL);
}

static char *explain(const struct perf_event_attr *attr, int error_number)
{
    switch (error_number) {
    case EACCES:
    case EPERM:
        return explain_denied();
    case EMFILE:
    case ENFILE:
        return g_strdup(
            "there are too many open files, and each CPU needs its own.\nRaise the limit with ulimit -n.");
    case EBUSY:
        return g_strconcat("another program has sole use of its PMU.",
                           HINT("\n", "stop that profiler", "try -e cpu-clock"), NULL);
    case ENOSYS:
        return g_strdup("perf_event_open() is missing or filtered by seccomp.\nSee '" PROGRAM_NAME
                        " doctor'.");
    case EINVAL:
    case ENOENT:
    case ENODEV:
    case ENXIO:
    case EOPNOTSUPP:
        return explain_unsupported(attr, error_number);
    default:
        return g_strdup_printf("%s.%s", g_strerror(error_number), TRY_CPU_CLOCK);
    }
}

bool event_explain_failure(const struct event *event, int error_number, GError **error)
{
    g_autofree char *explanation = explain(&event->attr, error_number);
    return fail(error, "cannot sample '%s': %s", event->name, explanation);
}

static char *explain_uncountable(const struct perf_event_attr *attr)
{
    if (event_probe(attr) == EVENT_ABSENT)
        return needs_core_counter(attr) && event_probe_cycles() == EVENT_ABSENT
                   ? g_strconcat("this machine has no hardware counters (usual in a VM).",
                                 HINT("\n", "try -E task-clock", "see --list-events"), NULL)
                   : g_strdup("this machine does not have it.\nSee --list-events.");
    if (attr->exclude_user || attr->exclude_kernel)
        return g_strdup("its PMU cannot tell user from kernel code.\nLeave out :u and :k.");
    return g_strdup("the kernel refuses to count it for a whole CPU.\nSee --list-events for others.");
}

bool event_explain_count_failure(const char *name, const struct perf_event_attr *attr, int error_number,
                                 GError **error)
{
    g_autofree char *explanation = NULL;
    if (error_number == EBUSY)
        explanation = g_strdup("another program has sole use of its PMU.\nStop that profiler.");
    else if (is_permission_error(error_number) || error_number == EMFILE || error_number == ENFILE ||
             error_number == ENOSYS)
        explanation = explain(attr, error_number);
    else
        explanation = explain_uncountable(attr);
    return fail(error, "cannot count '%s': %s", name, explanation);
}
