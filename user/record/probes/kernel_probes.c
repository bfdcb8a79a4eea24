#include "record/probes/kernel_probes.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>

#include "base/hints.h"
#include "base/io.h"
#include "base/message.h"
#include "record/bpf_features.h"
#include "record/probes/kernel_functions.h"
#include "record/probes/plan_parts.h"
#include "record/skeleton.h"
#include "symbols/unwind/registers.h"

#define SHARED_LINK 0U

struct kprobe {
    uint64_t address;
    uint32_t function;
    char *title;
};

struct kernel_probes {
    struct tracer_bpf *bpf;
    struct probe_registry *registry;
    unsigned trampolines;
    uint8_t generation; /* of the shared links */
    GArray *kprobes;
    GArray *links;
    GArray *owners; /* the function of each link, or SHARED_LINK */
};

/* Attaching is tried too: some kernels load such a program and then cannot build its trampoline. */
static bool takes_trampoline(const struct btf *btf, const char *symbol)
{
    /* BTF may describe an inlined namesake, and arguments are then lost: read_zero in Debian's arm64 6.12. */
    int target = btf && NATIVE_MACHINE == EM_X86_64 ? btf__find_by_name_kind(btf, symbol, BTF_KIND_FUNC) : -1;
    if (target < 0)
        return false;
    AUTO_CLOSE int program = bpf_load_empty_program(BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, target);
    AUTO_CLOSE int link = program < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program);
    return link >= 0;
}

bool kernel_probes_have_fentry(void)
{
    struct btf *btf = btf__load_vmlinux_btf();
    /* It exists for such tests, and nothing else calls it. */
    bool works = takes_trampoline(btf, "bpf_fentry_test1");
    btf__free(btf);
    return works;
}

/*
 * A trampoline finds its function by name alone, and passes on only the arguments that BTF knows of. For a
 * static function, BTF may describe a namesake that was inlined elsewhere.
 */
static bool has_unique_name(const GArray *functions, const struct kernel_function *function)
{
    guint count = 0;
    for (guint i = 0; i < functions->len; i++)
        count += strcmp(g_array_index(functions, struct kernel_function, i).symbol, function->symbol) == 0;
    return count == 1 && function->is_global && strcmp(function->module, "kernel") == 0;
}

static struct bpf_program *trampoline_program(const struct kernel_probes *probes, const char *kind,
                                              unsigned index)
{
    g_autofree char *name = g_strdup_printf("%s_%u", kind, index);
    return bpf_object__find_program_by_name(probes->bpf->obj, name);
}

static void add_trampoline(struct kernel_probes *probes, const char *symbol, uint32_t function)
{
    static const char *const kinds[] = {"fentry", "fexit"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        struct bpf_program *program = trampoline_program(probes, kinds[i], probes->trampolines);
        bpf_program__set_attach_target(program, 0, symbol);
        bpf_program__set_autoload(program, true);
        bpf_program__set_autoattach(program, false);
    }
    probes->bpf->rodata->trampoline_functions[probes->trampolines++] = function;
}

/* A kretprobe has room for only so many open calls, of all threads on the machine; fexit has no such limit.
 */
static void assign(struct kernel_probes *probes, const GArray *functions, const GPtrArray *selected)
{
    struct btf *btf = selected->len <= TRAMPOLINES_MAX ? btf__load_vmlinux_btf() : NULL;
    g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < selected->len; i++) {
        const struct kernel_function *function = selected->pdata[i];
        g_autofree char *group = g_strconcat("[", function->module, "]", NULL);
        char *key = g_strconcat(group, function->title, NULL);
        uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, key));
        if (!number)
            number = probe_registry_add_function(probes->registry, FUNCTION_PROBED, function->title, group,
                                                 (struct traps){0});
        g_hash_table_insert(numbers, key, GUINT_TO_POINTER(number));
        if (btf && has_unique_name(functions, function) && takes_trampoline(btf, function->symbol))
            add_trampoline(probes, function->symbol, number);
        else
            g_array_append_val(probes->kprobes,
                               ((struct kprobe){function->address, number, g_strdup(function->title)}));
    }
    btf__free(btf);
}

static void clear_kprobe(void *kprobe)
{
    g_free(((struct kprobe *)kprobe)->title);
}

struct kernel_probes *kernel_probes_new(const GPtrArray *patterns, struct tracer_bpf *bpf,
                                        struct probe_registry *registry, GError **error)
{
    if (!links_have_kprobes() && !kernel_probes_have_fentry()) {
        fail(error,
             "--kprobe: this kernel has no kprobes (CONFIG_KPROBES), and refuses fentry.\nSamples show "
             "kernel functions too.%s",
             HINT(" ", "use --syscall for system calls", "use -t for a tracepoint (see --list-tracepoints)"));
        return NULL;
    }
    g_autoptr(GArray) functions = kernel_functions_read();
    g_autoptr(GPtrArray) selected = kernel_functions_select(functions, patterns, error);
    if (!selected)
        return NULL;
    struct kernel_probes *probes = g_new(struct kernel_probes, 1);
    *probes = (struct kernel_probes){bpf,
                                     registry,
                                     0,
                                     0,
                                     g_array_new(FALSE, FALSE, sizeof(struct kprobe)),
                                     g_array_new(FALSE, FALSE, sizeof(int)),
                                     g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    g_array_set_clear_func(probes->kprobes, clear_kprobe);
    assign(probes, functions, selected);
    message_detail("kernel functions: %u by fentry, %u by kprobes", probes->trampolines,
                   probes->kprobes->len);
    if (probes->kprobes->len) {
        links_prepare_kprobe_program(bpf->progs.kprobe_entered);
        links_prepare_kprobe_program(bpf->progs.kprobe_left);
    }
    return probes;
}

void kernel_probes_free(struct kernel_probes *probes, struct closer *closer)
{
    closer_take(closer, probes->links);
    g_array_unref(probes->links);
    g_array_unref(probes->owners);
    g_array_unref(probes->kprobes);
    g_free(probes);
}

static void keep_link(struct kernel_probes *probes, int link, uint32_t owner)
{
    g_array_append_val(probes->links, link);
    g_array_append_val(probes->owners, owner);
}

static bool attach_trampoline(struct kernel_probes *probes, const char *kind, unsigned index)
{
    int link = bpf_raw_tracepoint_open(NULL, bpf_program__fd(trampoline_program(probes, kind, index)));
    if (link >= 0)
        keep_link(probes, link, probes->bpf->rodata->trampoline_functions[index]);
    return link >= 0;
}

/* All or none. */
static bool attach_kprobes(struct kernel_probes *probes, struct closer *closer, guint first, guint count)
{
    uint64_t addresses[PROBED_FUNCTIONS_MAX];
    uint64_t cookies[PROBED_FUNCTIONS_MAX];
    for (guint i = 0; i < count; i++) {
        addresses[i] = g_array_index(probes->kprobes, struct kprobe, first + i).address;
        cookies[i] =
            (union site_cookie){.subject = g_array_index(probes->kprobes, struct kprobe, first + i).function,
                                .generation = probes->generation}
                .word;
    }
    g_autoptr(GArray) links = g_array_new(FALSE, FALSE, sizeof(int));
    /* The later one runs first, and the entry must read the return address before that is replaced. */
    bool attached =
        links_add_kprobes(links, probes->bpf->progs.kprobe_left, true, addresses, cookies, count) &&
        links_add_kprobes(links, probes->bpf->progs.kprobe_entered, false, addresses, cookies, count);
    for (guint i = 0; attached && i < links->len; i++)
        keep_link(probes, g_array_index(links, int, i),
                  count == 1 ? g_array_index(probes->kprobes, struct kprobe, first).function : SHARED_LINK);
    if (!attached)
        closer_take(closer, links);
    return attached;
}

bool kernel_probes_start(struct kernel_probes *probes, struct closer *closer, GError **error)
{
    for (unsigned i = 0; i < probes->trampolines; i++)
        if (!attach_trampoline(probes, "fexit", i) || !attach_trampoline(probes, "fentry", i))
            return fail(error,
                        "cannot attach to a kernel function: %s.\nAnother tracer may hold it; try again.",
                        g_strerror(errno));
    guint count = probes->kprobes->len;
    if (!count || (links_have_multi_kprobes() && attach_kprobes(probes, closer, 0, count)))
        return true;
    g_autoptr(GPtrArray) refused = g_ptr_array_new();
    for (guint i = 0; i < count; i++)
        if (!attach_kprobes(probes, closer, i, 1))
            g_ptr_array_add(refused, g_array_index(probes->kprobes, struct kprobe, i).title);
    g_autofree char *brief = names_in_brief(refused);
    if (refused->len == count && !probes->trampolines)
        return fail(error, "the kernel refuses kprobes on %s.\n%s", brief,
                    links_have_kprobes() ? HINT("", "run with sudo", "probe their callers")
                                         : "It has only fentry, which takes up to 8 of its own functions.");
    if (refused->len)
        probe_registry_add_notice(probes->registry,
                                  "%s: not recorded, because the kernel refuses kprobes there.", brief);
    return true;
}

static void take_links(struct kernel_probes *probes, uint32_t owner, GArray *taken)
{
    for (guint i = probes->links->len; i-- > 0;)
        if (g_array_index(probes->owners, uint32_t, i) == owner) {
            g_array_append_val(taken, g_array_index(probes->links, int, i));
            g_array_remove_index(probes->links, i);
            g_array_remove_index(probes->owners, i);
        }
}

/* The others get new links before the old ones go, and BPF is told which of the two count. */
static void replace_shared_links(struct kernel_probes *probes, struct closer *closer)
{
    probes->generation = (probes->generation + 1) % DETACHED_GENERATION;
    if (probes->kprobes->len && !attach_kprobes(probes, closer, 0, probes->kprobes->len))
        probe_registry_add_notice(probes->registry,
                                  "kernel calls are missing, because their probes could not be set again.");
    for (guint i = 0; i < probes->kprobes->len; i++)
        probes->bpf->bss->link_generations[g_array_index(probes->kprobes, struct kprobe, i).function] =
            probes->generation;
}

void kernel_probes_drop_function(struct kernel_probes *probes, struct closer *closer, uint32_t function)
{
    g_autoptr(GArray) old = g_array_new(FALSE, FALSE, sizeof(int));
    probes->bpf->bss->link_generations[function] = DETACHED_GENERATION;
    take_links(probes, function, old);
    guint count = probes->kprobes->len;
    for (guint i = count; i-- > 0;)
        if (g_array_index(probes->kprobes, struct kprobe, i).function == function)
            g_array_remove_index(probes->kprobes, i);
    guint own = old->len;
    if (probes->kprobes->len < count)
        take_links(probes, SHARED_LINK, old);
    if (old->len > own)
        replace_shared_links(probes, closer);
    closer_take(closer, old);
}
