#include "record/bpf_features.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <glib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_ring_buffers(void)
{
    return libbpf_probe_bpf_map_type(BPF_MAP_TYPE_RINGBUF, NULL) == 1;
}

static bool has_perf_event_programs(void)
{
    return libbpf_probe_bpf_prog_type(BPF_PROG_TYPE_PERF_EVENT, NULL) == 1;
}

int bpf_load_empty_program(enum bpf_prog_type type, enum bpf_attach_type attach_type, int target)
{
    const struct bpf_insn return_zero[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K},
                                           {.code = BPF_JMP | BPF_EXIT}};
    struct bpf_prog_load_opts options = {
        .sz = sizeof options, .expected_attach_type = attach_type, .attach_btf_id = target};
    return bpf_prog_load(type, NULL, "GPL", return_zero, G_N_ELEMENTS(return_zero), &options);
}

static bool loads_tracing_program(enum bpf_attach_type attach_type, const char *target, unsigned target_kind)
{
    struct btf *btf = btf__load_vmlinux_btf();
    int target_id = btf ? btf__find_by_name_kind(btf, target, target_kind) : -1;
    btf__free(btf);
    if (target_id < 0)
        return false;
    int program = bpf_load_empty_program(BPF_PROG_TYPE_TRACING, attach_type, target_id);
    if (program >= 0)
        close(program);
    return program >= 0;
}

static bool has_btf_tracepoints(void)
{
    return loads_tracing_program(BPF_TRACE_RAW_TP, "btf_trace_sched_switch", BTF_KIND_TYPEDEF);
}

static bool has_task_iterator(void)
{
    return loads_tracing_program(BPF_TRACE_ITER, "bpf_iter_task", BTF_KIND_FUNC);
}

/* libbpf looks for an older wording of the verifier's refusal, so ask for the log and read it here. */
static bool has_helper(enum bpf_func_id helper)
{
    const struct bpf_insn call[] = {{.code = BPF_JMP | BPF_CALL, .imm = helper},
                                    {.code = BPF_JMP | BPF_EXIT}};
    char log[4096] = "";
    struct bpf_prog_load_opts options = {
        .sz = sizeof(options), .log_buf = log, .log_size = sizeof(log), .log_level = 1};
    int program = bpf_prog_load(BPF_PROG_TYPE_PERF_EVENT, NULL, "GPL", call, G_N_ELEMENTS(call), &options);
    if (program >= 0)
        close(program);
    /* A known helper is refused only for the arguments that this program does not pass. */
    return program >= 0 || (log[0] && !strstr(log, "invalid func ") && !strstr(log, "unknown func ") &&
                            !strstr(log, "cannot use helper "));
}

static bool has_loop(void)
{
    return has_helper(BPF_FUNC_loop);
}

static bool has_task_registers(void)
{
    return has_helper(BPF_FUNC_task_pt_regs);
}

const struct bpf_feature bpf_features[] = {
    {"ring buffers", "Linux 5.8 or later", has_ring_buffers},
    {"perf_event programs", "built with CONFIG_BPF_EVENTS", has_perf_event_programs},
    {"tp_btf programs", "built with CONFIG_BPF_EVENTS and CONFIG_DEBUG_INFO_BTF", has_btf_tracepoints},
    {"task iterator", "Linux 5.8 or later, built with CONFIG_DEBUG_INFO_BTF", has_task_iterator},
    {"bpf_task_pt_regs", "Linux 5.15 or later", has_task_registers},
    {"bpf_loop", "Linux 5.17 or later", has_loop},
    {NULL, NULL, NULL},
};

int bpf_syscall_refusal(void)
{
    /* A map of no type, which the kernel itself rejects with EINVAL. */
    union bpf_attr request;
    memset(&request, 0, sizeof(request));
    bool failed = syscall(SYS_bpf, BPF_MAP_CREATE, &request, sizeof(request)) < 0;
    return failed && (errno == EPERM || errno == EACCES || errno == ENOSYS) ? errno : 0;
}

bool bpf_kernel_reads_withheld(void)
{
    return !has_helper(BPF_FUNC_probe_read_kernel) && has_helper(BPF_FUNC_probe_read_user);
}

void bpf_find_tracepoints(const char *const *names, size_t count, bool *found)
{
    struct btf *btf = btf__load_vmlinux_btf();
    for (size_t i = 0; i < count; i++) {
        g_autofree char *type = g_strconcat("btf_trace_", names[i], NULL);
        found[i] = btf && btf__find_by_name_kind(btf, type, BTF_KIND_TYPEDEF) > 0;
    }
    btf__free(btf);
}
