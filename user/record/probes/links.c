#include "record/probes/links.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "record/bpf_features.h"

#define PMU_FOLDER "/sys/bus/event_source/devices/"

/* Newer than Debian 12's headers and libbpf. */
enum {
    ATTACH_UPROBE_MULTI = 48,
    MULTI_AT_RETURN = 1,
};

struct uprobe_multi_request {
    uint32_t program;
    uint32_t target;
    uint32_t attach_type;
    uint32_t link_flags;
    uint64_t path;
    uint64_t offsets;
    uint64_t semaphores;
    uint64_t cookies;
    uint32_t count;
    uint32_t flags;
    int32_t pid;
    uint32_t padding;
};

enum {
    PERF_AT_RETURN = 1,
    PERF_SEMAPHORE_SHIFT = 32,
    CLOSING_THREADS_MAX = 128,
    KERNEL_ENOTSUPP = 524,
};

static int create_multi_link(struct uprobe_multi_request request)
{
    request.attach_type = ATTACH_UPROBE_MULTI;
    return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof request);
}

/*
 * A folder is no file to probe, which only a kernel that has such links gets to say. The first of those took
 * a pid for one thread; the fix also made a negative one invalid.
 */
static void *test_multi_uprobes(G_GNUC_UNUSED void *unused)
{
    AUTO_CLOSE int program =
        bpf_load_empty_program(BPF_PROG_TYPE_KPROBE, (enum bpf_attach_type)ATTACH_UPROBE_MULTI, 0);
    uint64_t offset = 0;
    struct uprobe_multi_request request = {
        .program = (uint32_t)program, .path = (uintptr_t) "/", .offsets = (uintptr_t)&offset, .count = 1};
    bool exists = program >= 0 && create_multi_link(request) < 0 && errno == EBADF;
    request.pid = -1;
    return GINT_TO_POINTER(exists && create_multi_link(request) < 0 && errno == EINVAL);
}

bool links_have_multi_uprobes(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, test_multi_uprobes, NULL);
}

static void *test_multi_kprobes(G_GNUC_UNUSED void *unused)
{
    AUTO_CLOSE int program = bpf_load_empty_program(BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, 0);
    const char *name = "no such function";
    struct bpf_link_create_opts options = {.sz = sizeof options, .kprobe_multi = {.cnt = 1, .syms = &name}};
    return GINT_TO_POINTER(program >= 0 &&
                           bpf_link_create(program, 0, BPF_TRACE_KPROBE_MULTI, &options) == -ESRCH);
}

bool links_have_multi_kprobes(void)
{
    static GOnce once = G_ONCE_INIT;
    return g_once(&once, test_multi_kprobes, NULL);
}

/* 0 when there is none. */
static uint32_t pmu_type(const char *name)
{
    g_autofree char *type = kernel_file_read(PMU_FOLDER "%s/type", name);
    return type ? (uint32_t)g_ascii_strtoull(type, NULL, 10) : 0;
}

bool links_have_uprobes(void)
{
    return links_have_multi_uprobes() || pmu_type("uprobe");
}

bool links_have_kprobes(void)
{
    return links_have_multi_kprobes() || pmu_type("kprobe");
}

void links_prepare_uprobe_program(struct bpf_program *program)
{
    bpf_program__set_autoload(program, true);
    if (links_have_multi_uprobes())
        bpf_program__set_expected_attach_type(program, (enum bpf_attach_type)ATTACH_UPROBE_MULTI);
}

void links_prepare_kprobe_program(struct bpf_program *program)
{
    bpf_program__set_autoload(program, true);
    if (links_have_multi_kprobes())
        bpf_program__set_expected_attach_type(program, BPF_TRACE_KPROBE_MULTI);
}

static void clear_batch(void *batch)
{
    g_array_unref(((struct probe_batch *)batch)->uprobes);
}

GArray *probe_batches_new(void)
{
    GArray *batches = g_array_new(FALSE, FALSE, sizeof(struct probe_batch));
    g_array_set_clear_func(batches, clear_batch);
    return batches;
}

static bool keep(GArray *links, int link)
{
    if (link >= 0)
        g_array_append_val(links, link);
    return link >= 0;
}

/* One on CPU 0 runs its program on every CPU. */
static int open_probe_event(struct perf_event_attr attr, uint32_t pid)
{
    attr.size = sizeof attr;
    return (int)syscall(SYS_perf_event_open, &attr, pid ? (int)pid : -1, pid ? -1 : 0, -1,
                        PERF_FLAG_FD_CLOEXEC);
}

static struct perf_event_attr uprobe_event(uint32_t type, const char *path, const struct uprobe *uprobe)
{
    return (struct perf_event_attr){.type = type,
                                    .config = uprobe->semaphore << PERF_SEMAPHORE_SHIFT,
                                    .uprobe_path = (uintptr_t)path,
                                    .probe_offset = uprobe->offset};
}

/* The link holds the event. */
static bool add_perf_probe(GArray *links, struct perf_event_attr attr, uint32_t pid,
                           const struct bpf_program *program, uint64_t cookie)
{
    AUTO_CLOSE int event = open_probe_event(attr, pid);
    struct bpf_link_create_opts options = {.sz = sizeof options, .perf_event.bpf_cookie = cookie};
    return event >= 0 &&
           keep(links, bpf_link_create(bpf_program__fd(program), event, BPF_PERF_EVENT, &options));
}

static bool add_multi_uprobes(GArray *links, const struct uprobe_target *target, const char *path,
                              const GArray *uprobes)
{
    size_t count = uprobes->len;
    uint64_t *columns = g_new(uint64_t, 3 * count);
    for (size_t i = 0; i < count; i++) {
        const struct uprobe *uprobe = &g_array_index(uprobes, struct uprobe, i);
        columns[i] = uprobe->offset;
        columns[count + i] = uprobe->semaphore;
        columns[2 * count + i] = uprobe->cookie;
    }
    int link = create_multi_link((struct uprobe_multi_request){
        .program = (uint32_t)bpf_program__fd(target->program),
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)columns,
        .semaphores = (uintptr_t)(columns + count),
        .cookies = (uintptr_t)(columns + 2 * count),
        .count = uprobes->len,
        .flags = target->at_return ? MULTI_AT_RETURN : 0,
        .pid = (int32_t)target->pid,
    });
    g_free(columns);
    return keep(links, link);
}

bool links_add_uprobes(GArray *links, const struct uprobe_target *target, const GArray *uprobes)
{
    if (!uprobes->len)
        return true;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", target->file);
    if (links_have_multi_uprobes())
        return add_multi_uprobes(links, target, path, uprobes);
    uint32_t type = pmu_type("uprobe");
    for (guint i = 0; i < uprobes->len; i++) {
        const struct uprobe *uprobe = &g_array_index(uprobes, struct uprobe, i);
        struct perf_event_attr attr = uprobe_event(type, path, uprobe);
        attr.config |= target->at_return ? PERF_AT_RETURN : 0;
        if (!add_perf_probe(links, attr, target->pid, target->program, uprobe->cookie))
            return false;
    }
    return true;
}

bool links_hold_breakpoints(GArray *links, int file, uint32_t tid, const GArray *uprobes)
{
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file);
    uint32_t type = uprobes->len ? pmu_type("uprobe") : 0;
    for (guint i = 0; i < uprobes->len; i++) {
        struct perf_event_attr attr = uprobe_event(type, path, &g_array_index(uprobes, struct uprobe, i));
        attr.disabled = true;
        if (!keep(links, open_probe_event(attr, tid)))
            return false;
    }
    return true;
}

/* Before 6.12 a link compared address spaces at each hit too. Only a hit could tell a backport of the fix. */
bool links_outlive_main_thread(void)
{
    struct utsname system;
    return uname(&system) == 0 && strverscmp(system.release, "6.12") >= 0;
}

bool links_add_kprobes(GArray *links, const struct bpf_program *program, bool at_return,
                       const uint64_t *addresses, const uint64_t *cookies, size_t count)
{
    if (links_have_multi_kprobes()) {
        struct bpf_link_create_opts options = {
            .sz = sizeof options,
            .kprobe_multi = {.flags = at_return ? BPF_F_KPROBE_MULTI_RETURN : 0,
                             .cnt = (uint32_t)count,
                             .addrs = (const unsigned long *)addresses,
                             .cookies = (const __u64 *)cookies},
        };
        return keep(links, bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_KPROBE_MULTI, &options));
    }
    uint32_t type = pmu_type("kprobe");
    for (size_t i = 0; i < count; i++) {
        struct perf_event_attr attr = {
            .type = type, .config = at_return ? PERF_AT_RETURN : 0, .kprobe_addr = addresses[i]};
        if (!add_perf_probe(links, attr, 0, program, cookies[i]))
            return false;
    }
    return true;
}

bool links_explain_failure(int error_number, GError **error)
{
    if (error_number == KERNEL_ENOTSUPP || error_number == ENOEXEC)
        return fail(error,
                    "the kernel refuses one of the instructions.\nNarrow the glob to find its function.");
    return fail(error, "%s.\n%s", g_strerror(error_number),
                error_number == EPERM || error_number == EACCES ? "Run with sudo, or add CAP_SYS_ADMIN."
                : error_number == EMFILE                        ? "Probe fewer functions, or raise ulimit -n."
                                         : "If its file system cannot take uprobes, copy it to a local one.");
}

struct closer {
    GThreadPool *pool;
};

/* A pool takes no NULL, so descriptors count from one. */
static void close_link(void *link, G_GNUC_UNUSED void *unused)
{
    close(GPOINTER_TO_INT(link) - 1);
}

struct closer *closer_new(void)
{
    struct closer *closer = g_new(struct closer, 1);
    closer->pool = g_thread_pool_new(close_link, NULL, CLOSING_THREADS_MAX, FALSE, NULL);
    return closer;
}

void closer_take(struct closer *closer, GArray *links)
{
    for (guint i = links->len; i-- > 0;)
        g_thread_pool_push(closer->pool, GINT_TO_POINTER(g_array_index(links, int, i) + 1), NULL);
    g_array_set_size(links, 0);
}

void closer_free(struct closer *closer)
{
    g_thread_pool_free(closer->pool, FALSE, TRUE);
    g_free(closer);
}
