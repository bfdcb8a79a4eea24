#include "tools/doctor/capabilities.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/hints.h"
#include "base/kernel_files.h"
#include "base/privileges.h"
#include "perf/events.h"
#include "perf/tracefs.h"
#include "record/findings.h"
#include "record/perf_feed/limits.h"
#include "record/preflight.h"
#include "record/probes/kernel_probes.h"
#include "record/visibility.h"

enum {
    SYMBOLS_TO_INSPECT = 4096, /* the first ones can be per-CPU offsets, which start at zero */
};

static void check_cpu_clock(GArray *findings)
{
    const char *subject = "cpu-clock";
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    if (event_probe(&attr) == EVENT_SAMPLES)
        findings_add(findings, subject, VERDICT_OK, "can drive sampling");
    else if (!privileges_allow_tracing())
        findings_add(findings, subject, VERDICT_UNKNOWN, "cannot be checked without privileges");
    else if (privileges_filtered_by_seccomp())
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "perf_event_open() is refused, and a seccomp filter is active.\n"
                     "Allow it in the profile of the container or service.");
    else
        findings_add(
            findings, subject, VERDICT_BLOCKED,
            "perf_event_open() is refused.\n"
            "Check CONFIG_PERF_EVENTS; where kernel.perf_event_paranoid is above 2, add CAP_SYS_ADMIN.");
}

static void check_hardware_counters(GArray *findings)
{
    const char *subject = "hardware counters";
    switch (event_probe_cycles()) {
    case EVENT_SAMPLES:
        findings_add(findings, subject, VERDICT_OK, "can drive sampling (-e cycles)");
        break;
    case EVENT_FORBIDDEN:
        findings_add(findings, subject, VERDICT_UNKNOWN, "cannot be checked while perf events are refused");
        break;
    case EVENT_COUNTS:
        findings_add(findings, subject, VERDICT_LIMITED,
                     "they cannot interrupt, so -e cycles cannot sample.\nUse cpu-clock, the default.");
        break;
    case EVENT_ABSENT:
        findings_add(findings, subject, VERDICT_LIMITED,
                     "there are none (usual in a VM), so -e cycles cannot sample.\n"
                     "Use cpu-clock, the default, or give the VM a virtual PMU.");
        break;
    }
}

static void check_sample_rate(GArray *findings)
{
    const char *subject = "sample rate";
    uint64_t limit = event_max_sample_rate();
    if (limit == 0)
        findings_add(findings, subject, VERDICT_UNKNOWN, "kernel.perf_event_max_sample_rate is not readable");
    else if (limit >= DEFAULT_FREQUENCY)
        findings_add(findings, subject, VERDICT_OK, "up to %" PRIu64 " Hz", limit);
    else
        findings_add(findings, subject, VERDICT_LIMITED,
                     "only up to %" PRIu64 " Hz, below the default of -F.\n"
                     "Lower -F, or raise the sysctl kernel.perf_event_max_sample_rate.",
                     limit);
}

static void check_tracepoints(GArray *findings)
{
    const char *subject = "tracepoints";
    int tracefs = tracefs_open(NULL);
    if (tracefs < 0) {
        findings_add(findings, subject, VERDICT_LIMITED,
                     "tracefs is not accessible, so -e group:name cannot be looked up.\n"
                     "Add CAP_SYS_ADMIN, or mount it readably on /sys/kernel/tracing.");
        return;
    }
    close(tracefs);
    findings_add(findings, subject, VERDICT_OK, "can drive sampling (-e group:name)");
}

static void check_user_probes(GArray *findings)
{
    const char *subject = "uprobes";
    if (!privileges_have(CAP_SYS_ADMIN) && !links_have_multi_uprobes())
        findings_add(findings, subject, VERDICT_LIMITED,
                     "--uprobe and --usdt take more privileges on this kernel.%s",
                     HINT("\n", "run with sudo", "add CAP_SYS_ADMIN"));
    else if (links_have_uprobes())
        findings_add(findings, subject, VERDICT_OK, "--uprobe and --usdt work%s",
                     links_have_multi_uprobes() ? "" : ", but many probes are slow to detach");
    else
        findings_add(
            findings, subject, VERDICT_LIMITED,
            "there are none, so --uprobe and --usdt cannot work.\nUse a kernel with CONFIG_UPROBE_EVENTS.");
}

static void check_kernel_probes(GArray *findings)
{
    const char *subject = "kprobes";
    if (links_have_kprobes())
        findings_add(findings, subject, VERDICT_OK, "--kprobe works");
    else if (kernel_probes_have_fentry())
        findings_add(findings, subject, VERDICT_LIMITED,
                     "there are none, so --kprobe takes only a few functions, by fentry.\nFor more, use a "
                     "kernel with CONFIG_KPROBE_EVENTS.");
    else
        findings_add(findings, subject, VERDICT_LIMITED,
                     "there are none, and fentry is refused, so --kprobe cannot work.%s",
                     HINT("\nUse ", "--syscall", "-t", "a kernel with CONFIG_KPROBE_EVENTS"));
}

static bool kernel_addresses_visible(void)
{
    FILE *symbols = fopen("/proc/kallsyms", "re");
    if (!symbols)
        return false;
    bool visible = false;
    char line[1024];
    for (int i = 0; i < SYMBOLS_TO_INSPECT && !visible && fgets(line, sizeof(line), symbols); i++)
        visible = g_ascii_strtoull(line, NULL, 16) != 0;
    fclose(symbols);
    return visible;
}

static void check_kernel_symbols(GArray *findings)
{
    const char *subject = "kernel symbols";
    g_autofree char *restriction = kernel_file_read("/proc/sys/kernel/kptr_restrict");
    if (kernel_addresses_visible())
        findings_add(findings, subject, VERDICT_OK, "/proc/kallsyms shows addresses");
    else
        findings_add(findings, subject, VERDICT_LIMITED,
                     "/proc/kallsyms hides addresses, so kernel frames have no names.\n%s",
                     g_strcmp0(restriction, "2") == 0 ? "Set the sysctl kernel.kptr_restrict to 1."
                                                      : HINT("", "run with sudo", "add CAP_SYSLOG"));
}

static void check_extra_capabilities(GArray *findings)
{
    if (privileges_have(CAP_SYS_PTRACE) && !privileges_in_user_namespace())
        findings_add(findings, "other users", VERDICT_OK, "their processes' mappings can be read");
    else
        findings_add(findings, "other users", VERDICT_LIMITED,
                     "their running processes' mappings cannot be read, so those stacks have no names.%s",
                     HINT("\n", "run with sudo", "add CAP_SYS_PTRACE"));

    if ((privileges_have(CAP_SYS_ADMIN) || privileges_have(CAP_CHECKPOINT_RESTORE)) &&
        !privileges_in_user_namespace())
        findings_add(findings, "deleted binaries", VERDICT_OK, "can be read through /proc/PID/map_files");
    else
        findings_add(findings, "deleted binaries", VERDICT_LIMITED,
                     "a file that was deleted or replaced after it was mapped cannot be read.%s",
                     HINT("\n", "run with sudo", "add CAP_SYS_ADMIN"));
}

static void check_cgroups(GArray *findings)
{
    g_autofree char *mount_point = find_cgroup_mount();
    if (mount_point)
        findings_add(findings, "cgroup v2", VERDICT_OK, "mounted on %s", mount_point);
    else
        findings_add(
            findings, "cgroup v2", VERDICT_LIMITED,
            "it is not mounted, so --cgroup has nothing to name.\nMount it: mount -t cgroup2 none DIR.");
}

static void check_pid_namespace(GArray *findings)
{
    if (in_host_pid_namespace())
        findings_add(findings, "PID namespace", VERDICT_OK, "the host's");
    else
        findings_add(findings, "PID namespace", VERDICT_LIMITED,
                     "a container's: pids are its own, and processes outside it cannot be recorded.\n"
                     "To see those, share the host's PID namespace.");
}

static void check_kernel_samples(GArray *findings)
{
    const char *subject = "kernel samples";
    if (perf_feed_sees_kernel())
        findings_add(findings, subject, VERDICT_OK, "time in the kernel is sampled too");
    else
        findings_add(findings, subject, VERDICT_LIMITED,
                     "time in the kernel is not sampled.\nThat takes CAP_PERFMON, or "
                     "kernel.perf_event_paranoid at 1.");
}

static void check_locked_memory(GArray *findings)
{
    const char *subject = "locked memory";
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    g_autofree char *per_cpu = kernel_file_read("/proc/sys/kernel/perf_event_mlock_kb");
    if (limit.rlim_cur == RLIM_INFINITY || privileges_have(CAP_IPC_LOCK))
        findings_add(findings, subject, VERDICT_OK, "does not limit the rings");
    else
        findings_add(findings, subject, VERDICT_OK,
                     "the rings shrink to fit %s KiB per CPU and user, and %" PRIu64 " KiB more (ulimit -l)",
                     per_cpu ? per_cpu : "some", (uint64_t)limit.rlim_cur / 1024);
}

void capabilities_examine(GArray *findings)
{
    check_cpu_clock(findings);
    check_hardware_counters(findings);
    check_sample_rate(findings);
    if (preflight_permits_bpf()) {
        check_tracepoints(findings);
        check_user_probes(findings);
        check_kernel_probes(findings);
        check_kernel_symbols(findings);
        check_extra_capabilities(findings);
        check_cgroups(findings);
    } else {
        check_kernel_samples(findings);
        if (perf_feed_sees_kernel())
            check_kernel_symbols(findings);
        check_locked_memory(findings);
    }
    check_pid_namespace(findings);
}
