#include "record/preflight.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/hints.h"
#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/privileges.h"
#include "perf/events.h"
#include "record/bpf_features.h"
#include "record/findings.h"

#define BTF_PATH "/sys/kernel/btf/vmlinux"

static void check_privileges(GArray *findings)
{
    const char *subject = "privileges";
    if (privileges_allow_tracing()) {
        findings_add(findings, subject, VERDICT_OK, "%s",
                     privileges_have(CAP_SYS_ADMIN) ? "CAP_SYS_ADMIN" : "CAP_BPF and CAP_PERFMON");
    } else if (privileges_in_user_namespace()) {
        findings_add(
            findings, subject, VERDICT_BLOCKED,
            "this is a user namespace (a rootless container), whose capabilities do not count for BPF.\n"
            "Record from the host with sudo, and -p or --cgroup.");
    } else {
        const char *missing = privileges_have(CAP_BPF)       ? "CAP_PERFMON"
                              : privileges_have(CAP_PERFMON) ? "CAP_BPF"
                                                             : "CAP_BPF and CAP_PERFMON";
        findings_add(findings, subject, VERDICT_BLOCKED, "this process lacks %s.\n%s", missing,
                     geteuid() == 0 ? "Grant the container or service CAP_BPF and CAP_PERFMON."
                                    : "Run with sudo, or have root grant CAP_BPF and CAP_PERFMON.");
    }
}

static void check_syscall(GArray *findings)
{
    const char *subject = "bpf()";
    int refusal = bpf_syscall_refusal();
    if (refusal == 0)
        findings_add(findings, subject, VERDICT_OK, "reaches the kernel");
    else if (refusal == EPERM && !privileges_allow_tracing())
        findings_add(findings, subject, VERDICT_UNKNOWN, "cannot be checked without privileges");
    else if (privileges_filtered_by_seccomp())
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "a seccomp filter refuses bpf().\n"
                     "Allow bpf and perf_event_open in the profile of the container or service.");
    else if (refusal == ENOSYS)
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "this kernel has no bpf().\nBoot one built with CONFIG_BPF_SYSCALL.");
    else
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "a security module refuses bpf() (%s).\nLook for the denial in the audit log.",
                     g_strerror(refusal));
}

static void check_btf(GArray *findings)
{
    if (access(BTF_PATH, R_OK) == 0)
        findings_add(findings, "BTF", VERDICT_OK, BTF_PATH);
    else
        findings_add(findings, "BTF", VERDICT_BLOCKED,
                     "the kernel's BTF type information, " BTF_PATH ", is missing.\n"
                     "Boot a kernel built with CONFIG_DEBUG_INFO_BTF; in a container, mount /sys.");
}

/* securityfs is often not mounted, so ask the verifier whether it withholds what lockdown forbids. */
static void check_lockdown(GArray *findings, bool can_load)
{
    const char *subject = "lockdown";
    g_autofree char *modes = kernel_file_read("/sys/kernel/security/lockdown");
    bool confidential =
        modes ? strstr(modes, "[confidentiality]") != NULL : can_load && bpf_kernel_reads_withheld();
    if (confidential)
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "kernel lockdown is in confidentiality mode, where BPF may not read kernel memory.\n"
                     "Boot with lockdown=integrity, which allows it.");
    else if (modes || can_load)
        findings_add(findings, subject, VERDICT_OK, "does not restrict tracing");
    else
        findings_add(findings, subject, VERDICT_UNKNOWN,
                     "cannot be checked until BPF programs can be loaded");
}

static void check_permission(GArray *findings)
{
    check_privileges(findings);
    check_syscall(findings);
    check_lockdown(findings, !findings_blocker(findings));
}

char *preflight_bpf_obstacle(void)
{
    g_autoptr(GArray) findings = findings_new();
    check_permission(findings);
    const struct machine_finding *blocker = findings_blocker(findings);
    return blocker ? g_strdup(blocker->text) : NULL;
}

bool preflight_permits_bpf(void)
{
    static int permitted = -1;
    if (permitted < 0) {
        g_autofree char *obstacle = preflight_bpf_obstacle();
        permitted = !obstacle;
        if (obstacle)
            hints_note_lack_of_bpf();
    }
    return permitted;
}

static void check_own_events(GArray *findings)
{
    const char *subject = "perf events";
    AUTO_CLOSE int event = event_open(&(struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                                .config = PERF_COUNT_SW_DUMMY,
                                                                .exclude_kernel = true,
                                                                .disabled = true},
                                      0, -1);
    int failure = errno;
    g_autofree char *level = kernel_file_read("/proc/sys/kernel/perf_event_paranoid");
    if (event >= 0)
        findings_add(findings, subject, VERDICT_OK, "can follow this user's own processes");
    else if (level && g_ascii_strtoll(level, NULL, 10) > 2)
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "kernel.perf_event_paranoid is %s, which forbids them to plain users.\n"
                     "With that sysctl at 2, one's own processes can be sampled without privileges.",
                     level);
    else
        findings_add(findings, subject, VERDICT_BLOCKED,
                     "perf_event_open() is refused (%s).\nIn a container, the seccomp profile must allow it.",
                     g_strerror(failure));
}

static void check_features(GArray *findings)
{
    if (findings_blocker(findings)) {
        findings_add(findings, "BPF features", VERDICT_UNKNOWN,
                     "cannot be checked until the above is put right");
        return;
    }
    for (const struct bpf_feature *feature = bpf_features; feature->name; feature++) {
        if (feature->probe())
            findings_add(findings, feature->name, VERDICT_OK, "available");
        else
            findings_add(findings, feature->name, VERDICT_BLOCKED,
                         "this kernel lacks or forbids a BPF feature: %s.\nBoot one that is %s.",
                         feature->name, feature->needs);
    }
}

void preflight_examine(GArray *findings)
{
    check_permission(findings);
    if (preflight_permits_bpf()) {
        check_btf(findings);
        check_features(findings);
        return;
    }
    for (guint i = 0; i < findings->len; i++)
        if (g_array_index(findings, struct machine_finding, i).verdict == VERDICT_BLOCKED)
            g_array_index(findings, struct machine_finding, i).verdict = VERDICT_LIMITED;
    check_own_events(findings);
}

bool preflight_check(GError **error)
{
    g_autoptr(GArray) findings = findings_new();
    if (preflight_permits_bpf())
        check_btf(findings);
    else
        check_own_events(findings);
    const struct machine_finding *blocker = findings_blocker(findings);
    if (!blocker)
        return true;
    g_autofree char *obstacle = preflight_bpf_obstacle();
    return obstacle ? fail(error, "cannot record: %s\nNor can plain perf events stand in for BPF: %s",
                           obstacle, blocker->text)
                    : fail(error, "cannot record: %s", blocker->text);
}

static const char *remedy_for(int error_number)
{
    switch (error_number) {
    case EMFILE:
    case ENFILE:
        return "Raise the limit with ulimit -n.";
    case ENOMEM:
        return "Use smaller buffers (-m), or raise the cgroup's memory limit.";
    case EPERM:
        return "Privileges suffice, so look for a security module's denial in the audit log.";
    default:
        return "The kernel has every feature that we check for. Please report this, with the output of -vv.";
    }
}

bool preflight_explain_bpf_failure(const char *what, int error_number, GError **error)
{
    error_number = ABS(error_number);
    /* Without descriptors or memory the probes would fail too, and blame the kernel. */
    if (error_number != EMFILE && error_number != ENFILE && error_number != ENOMEM) {
        g_autoptr(GArray) findings = findings_new();
        preflight_examine(findings);
        const struct machine_finding *blocker = findings_blocker(findings);
        if (blocker)
            return fail(error, "cannot %s: %s", what, blocker->text);
    }
    return fail(error, "cannot %s: %s.\n%s", what, g_strerror(error_number), remedy_for(error_number));
}
