#include "tools/advice/context_traits.h"

#include <string.h>

#include "report/callers.h"

enum {
    IS_OWN_CODE = 1 << 6,
    IS_KERNEL = 1 << 7,
    INHERITED = TRAIT_LOCKS | TRAIT_CONTENDS | TRAIT_SWAPS | TRAIT_NEEDS_NO_DISK,
    SLOW_PATH = TRAIT_LOCKS | TRAIT_CONTENDS,
};

/* How names begin, after any underscores. */
struct known_function {
    const char *start;
    uint8_t traits;
};

static const struct known_function user_functions[] = {
    {"pthread_mutex_lock", TRAIT_LOCKS},
    {"pthread_mutex_timedlock", TRAIT_LOCKS},
    {"pthread_mutex_clocklock", TRAIT_LOCKS},
    {"pthread_rwlock_rdlock", TRAIT_LOCKS},
    {"pthread_rwlock_wrlock", TRAIT_LOCKS},
    {"pthread_rwlock_timed", TRAIT_LOCKS},
    {"pthread_rwlock_clock", TRAIT_LOCKS},
    {"GOMP_critical_start", TRAIT_LOCKS},
    {"GOMP_critical_name_start", TRAIT_LOCKS},
    {"GOMP_atomic_start", TRAIT_LOCKS},
    {"kmpc_critical", TRAIT_LOCKS},
    {"omp_set_lock", TRAIT_LOCKS},
    {"omp_set_nest_lock", TRAIT_LOCKS},
    {GIL_FUNCTION, TRAIT_LOCKS},
    {"pthread_spin_lock", SLOW_PATH},
    {"lll_lock_wait", SLOW_PATH},
    {"gomp_mutex_lock_slow", SLOW_PATH},
    {0},
};

static const struct known_function kernel_functions[] = {
    {"locks_lock_inode_wait", TRAIT_LOCKS},
    {"fcntl_setlk", TRAIT_LOCKS},
    {"rwsem_down_", SLOW_PATH},
    {"mutex_lock_slowpath", SLOW_PATH},
    {"mutex_lock.", SLOW_PATH},
    {"native_queued_spin_lock_slowpath", SLOW_PATH},
    {"pv_queued_spin_lock_slowpath", SLOW_PATH},
    {"queued_spin_lock_slowpath", SLOW_PATH},
    {"do_swap_page", TRAIT_SWAPS},
    {"shmem_swapin", TRAIT_SWAPS},
    {"swap_write", TRAIT_SWAPS},
    {"add_to_swap", TRAIT_SWAPS},
    {"nfs_", TRAIT_NEEDS_NO_DISK},
    {"nfs3_", TRAIT_NEEDS_NO_DISK},
    {"nfs4_", TRAIT_NEEDS_NO_DISK},
    {"cifs_", TRAIT_NEEDS_NO_DISK},
    {"smb2_", TRAIT_NEEDS_NO_DISK},
    {"ceph_", TRAIT_NEEDS_NO_DISK},
    {"ll_file_", TRAIT_NEEDS_NO_DISK},
    {"ptlrpc_", TRAIT_NEEDS_NO_DISK},
    {"v9fs_", TRAIT_NEEDS_NO_DISK},
    {"kernel_clone", TRAIT_NEEDS_NO_DISK},
    {0},
};

static uint8_t traits_of_name(const struct trace_region *region)
{
    const char *name = region->name + (g_str_has_prefix(region->name, "__GI_") ? strlen("__GI_") : 0);
    name += strspn(name, "_");
    bool is_kernel = region_is_in_kernel(region);
    for (const struct known_function *known = is_kernel ? kernel_functions : user_functions; known->start;
         known++)
        if (name[0] == known->start[0] && g_str_has_prefix(name, known->start))
            return known->traits;
    /* Rust's standard library */
    return g_str_has_suffix(name, "_contended") && g_str_has_prefix(name, "std::sys") ? SLOW_PATH : 0;
}

/* A stripped CPython does not name take_gil, but waits with a timeout on no other condition variable. */
static bool waits_for_gil(const struct trace_context *frame)
{
    if (!frame->parent || !strstr(frame->region->name, "pthread_cond_timedwait"))
        return false;
    const char *file = strrchr(frame->parent->region->binary, '/');
    return file && (g_str_has_prefix(file, "/python") || g_str_has_prefix(file, "/libpython"));
}

static uint8_t traits_of_region(const struct trace_region *region)
{
    const char *file = strrchr(region->binary, '/');
    bool is_runtime = file && (g_str_has_prefix(file, "/libgomp") || g_str_has_prefix(file, "/libomp") ||
                               g_str_has_prefix(file, "/libiomp"));
    /* context_own_code() passes over a frame that is not, if there is a better one below it. */
    const struct trace_context below = {.region = &(struct trace_region){.name = "", .binary = ""}};
    const struct trace_context frame = {.region = region, .parent = &below};
    return traits_of_name(region) | (is_runtime ? TRAIT_IN_RUNTIME : 0) |
           (region_is_in_kernel(region) ? IS_KERNEL : 0) |
           (context_own_code(&frame) == &frame ? IS_OWN_CODE : 0);
}

struct context_traits *context_traits_new(const struct trace *trace)
{
    uint8_t *of_region = g_malloc(trace->regions->len + 1);
    for (guint i = 0; i < trace->regions->len; i++)
        of_region[i] = traits_of_region(trace->regions->pdata[i]);
    struct context_traits *all = g_new0(struct context_traits, (size_t)trace->context_count + 1);
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        uint8_t own = of_region[context->region->index];
        struct context_traits traits = {.own_region = context->region->index};
        if (context->parent)
            traits = all[trace_context_index(trace, context->parent)];
        if ((own & IS_KERNEL) && (traits.traits & TRAIT_LOCKS) && strstr(context->region->name, "futex"))
            traits.traits |= TRAIT_CONTENDS;
        if (own & IS_OWN_CODE)
            traits = (struct context_traits){context->region->index,
                                             (traits.traits & INHERITED) | (own & TRAIT_IN_RUNTIME)};
        traits.traits |= (own & INHERITED) | (waits_for_gil(context) ? TRAIT_LOCKS : 0);
        all[i] = traits;
    }
    g_free(of_region);
    return all;
}

static bool only_wraps(const char *name)
{
    return g_str_has_prefix(name, "std::") || g_str_has_prefix(name, "__gthread") ||
           g_str_has_prefix(name, "__glibcxx");
}

void context_find_lock(const struct trace_context *context, const char **lock, const char **caller)
{
    const struct trace_context *outermost = context;
    const struct trace_context *inner = context;
    bool is_gil = false;
    for (const struct trace_context *frame = context->parent; frame; frame = frame->parent) {
        if (waits_for_gil(inner)) {
            outermost = frame;
            is_gil = true;
        } else if (traits_of_name(frame->region) & TRAIT_LOCKS) {
            outermost = frame;
        }
        inner = frame;
    }
    const struct trace_context *own = context_own_code(outermost->parent);
    while (own && own->parent && only_wraps(own->region->name))
        own = own->parent;
    *lock = is_gil ? GIL_FUNCTION : outermost->region->name;
    *caller = own ? own->region->name : "[unknown]";
}
