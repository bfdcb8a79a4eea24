#include "record/tracer.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/privileges.h"
#include "base/units.h"
#include "record/iterator.h"
#include "record/preflight.h"
#include "record/skeleton.h"

#define TASK_RING_BYTES (8 * MIB)
#define RING_MOST_BYTES (4 * MIB)
#define RING_LEAST_BYTES MIB
#define ALL_RINGS_BYTES (128 * MIB)

enum {
    WAKES_PER_RING = 4
};

static G_GNUC_PRINTF(2, 0) int print_libbpf(enum libbpf_print_level level, const char *format,
                                            va_list arguments)
{
    enum verbosity needed = level == LIBBPF_WARN ? VERBOSITY_DETAIL : VERBOSITY_DEBUG;
    return message_verbosity() >= needed ? vfprintf(stderr, format, arguments) : 0;
}

static size_t choose_ring_bytes(const struct record_config *config, unsigned cpu_count)
{
    uint64_t wanted = config->ring_bytes;
    if (wanted == 0)
        wanted = CLAMP(ALL_RINGS_BYTES / cpu_count, RING_LEAST_BYTES, RING_MOST_BYTES);
    size_t bytes = (size_t)getpagesize();
    while (bytes < wanted)
        bytes *= 2;
    return bytes;
}

static void configure_scope(struct tracer *tracer, const struct record_config *config,
                            const struct tracer_scope *scope)
{
    struct tracer_bpf *bpf = tracer->bpf;
    struct bpf_program *program;
    bpf_object__for_each_program (program, bpf->obj)
        bpf_program__set_autoload(program, false);
    struct bpf_program *always[] = {bpf->progs.visit_task,    bpf->progs.task_born,
                                    bpf->progs.task_executed, bpf->progs.task_renamed,
                                    bpf->progs.task_switched, bpf->progs.cpu_plugged};
    for (size_t i = 0; i < G_N_ELEMENTS(always); i++)
        bpf_program__set_autoload(always[i], true);
    bpf_program__set_autoload(bpf->progs.task_moved, config_scope(config) != SCOPE_TREE);
    bpf_program__set_autoload(bpf->progs.cgroup_made, scope->cgroup_name);

    bpf->rodata->settings = (struct settings){
        .scope = config_scope(config),
        .hide_self = config->sidecar,
        .only_uid = config->cluster.for_user ? config->cluster.account.uid : 0,
        .cpu_timelines = config_has_cpu_timelines(config),
        .wake_bytes = (uint32_t)(tracer->ring_bytes / WAKES_PER_RING),
        .ring_sixteenth_bits = (uint32_t)__builtin_ctzl(tracer->ring_bytes / 16),
    };
    if (scope->cgroup_name)
        g_strlcpy(bpf->rodata->settings.cgroup_name, scope->cgroup_name, CGROUP_NAME_BYTES);
    bpf->bss->control.cgroup_id = scope->cgroup_id;
    bpf->bss->control.launched_pid = scope->launched_pid;
    bpf_map__set_max_entries(bpf->maps.targets, scope->pids->len + 1);
    bpf_map__set_max_entries(bpf->maps.task_ring, TASK_RING_BYTES);
    bpf_map__set_max_entries(bpf->maps.rings, tracer->cpu_count * RING_CLASSES);
    bpf_map__set_max_entries(bpf->maps.ring_counters, tracer->cpu_count * RING_CLASSES);
}

static size_t counters_bytes(const struct tracer *tracer)
{
    return (size_t)tracer->cpu_count * RING_CLASSES * sizeof(struct ring_counters);
}

/*
 * libbpf 1.1 looks in the modules' BTF for whatever the kernel's own lacks, and gives up the whole object
 * where it may not list them. It tries that only once, so it is made to try on something that does not
 * matter.
 */
static void skip_module_types(struct tracer_bpf *bpf)
{
    if (!privileges_have(CAP_SYS_ADMIN) || privileges_in_user_namespace())
        bpf_program__set_attach_target(bpf->progs.task_woken, 0, "no_such_tracepoint");
}

static bool load_and_attach(struct tracer *tracer, const struct tracer_scope *scope, GError **error)
{
    struct tracer_bpf *bpf = tracer->bpf;
    skip_module_types(bpf);
    if (tracer_bpf__load(bpf) != 0)
        return preflight_explain_bpf_failure("load the BPF programs", errno, error);
    tracer->control = &bpf->bss->control;
    void *counters =
        mmap(NULL, counters_bytes(tracer), PROT_READ, MAP_SHARED, bpf_map__fd(bpf->maps.ring_counters), 0);
    if (counters == MAP_FAILED)
        return preflight_explain_bpf_failure("map the BPF counters", errno, error);
    tracer->counters = counters;
    for (guint i = 0; i < scope->pids->len; i++)
        bpf_map_update_elem(bpf_map__fd(bpf->maps.targets), &g_array_index(scope->pids, uint32_t, i),
                            &(uint8_t){1}, 0);
    FOR_SOURCES_WITH (loaded, active, tracer)
        active->source->loaded(active->state);
    return tracer_bpf__attach(bpf) == 0 ||
           preflight_explain_bpf_failure("attach the BPF programs", errno, error);
}

static bool create_sources(struct tracer *tracer, const struct record_config *config,
                           const struct source_host *host, GError **error)
{
    struct stack_reader *stacks = NULL;
    struct source_setup setup = {config,  tracer, tracer->bpf, host->processes, tracer->cpu_count,
                                 &stacks, host};
    g_autoptr(GPtrArray) wanted = sources_wanted(config);
    tracer->sources = g_new0(struct active_source, wanted->len + 1);
    for (guint i = 0; i < wanted->len; i++) {
        const struct source *source = wanted->pdata[i];
        void *state = source->create(&setup, error);
        if (*error)
            return false;
        tracer->sources[tracer->source_count++] = (struct active_source){source, state};
    }
    return true;
}

bool tracer_open_without_bpf(struct tracer *tracer, const struct record_config *config,
                             const struct source_host *host, unsigned cpu_count, GError **error)
{
    *tracer = (struct tracer){.cpu_count = cpu_count};
    return create_sources(tracer, config, host, error);
}

bool tracer_open(struct tracer *tracer, const struct record_config *config, const struct tracer_scope *scope,
                 const struct source_host *host, unsigned cpu_count, GError **error)
{
    libbpf_set_print(print_libbpf);
    *tracer = (struct tracer){.bpf = tracer_bpf__open(),
                              .cpu_count = cpu_count,
                              .ring_bytes = choose_ring_bytes(config, cpu_count)};
    if (!tracer->bpf)
        return preflight_explain_bpf_failure("open the BPF programs", errno, error);
    configure_scope(tracer, config, scope);

    tracer->call_counts = g_new(GArray *, cpu_count);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        tracer->call_counts[cpu] = g_array_new(FALSE, TRUE, sizeof(uint64_t));
    if (config_copies_stacks(config) &&
        SAMPLE_FIXED_BYTES + config->sampling.stack_bytes >= tracer->ring_bytes)
        message_notice(
            "a sample of a deep stack will not fit a ring of %zu KiB, and will be counted as lost.\n"
            "Raise -m, or lower --stack-size.",
            (size_t)(tracer->ring_bytes / KIB));
    return create_sources(tracer, config, host, error) && load_and_attach(tracer, scope, error);
}

bool tracer_start_sources(struct tracer *tracer, GError **error)
{
    FOR_SOURCES_WITH (start, active, tracer)
        if (!active->source->start(active->state, error))
            return false;
    return true;
}

void tracer_close(struct tracer *tracer)
{
    /* Later sources build on earlier ones. */
    for (size_t i = tracer->source_count; i-- > 0;)
        if (tracer->sources[i].source->destroy)
            tracer->sources[i].source->destroy(tracer->sources[i].state);
    g_free(tracer->sources);
    for (unsigned cpu = 0; tracer->call_counts && cpu < tracer->cpu_count; cpu++)
        g_array_unref(tracer->call_counts[cpu]);
    g_free(tracer->call_counts);
    if (tracer->counters)
        munmap((void *)tracer->counters, counters_bytes(tracer));
    tracer_bpf__destroy(tracer->bpf);
    *tracer = (struct tracer){0};
}

void *tracer_state_of(const struct tracer *tracer, const struct source *source)
{
    for (size_t i = 0; i < tracer->source_count; i++)
        if (tracer->sources[i].source == source)
            return tracer->sources[i].state;
    return NULL;
}

void tracer_reset_least_call(struct tracer *tracer, uint64_t duration_ns)
{
    if (tracer->bpf)
        tracer->bpf->bss->call_control.min_duration_ns = duration_ns;
}

void tracer_raise_least_call(struct tracer *tracer, uint64_t duration_ns)
{
    if (tracer->bpf && duration_ns > tracer->bpf->bss->call_control.min_duration_ns)
        tracer_reset_least_call(tracer, duration_ns);
}

bool tracer_visit_tasks(struct tracer *tracer, enum visit_purpose purpose, GError **error)
{
    tracer->control->visit_purpose = purpose;
    return iterator_run(tracer->bpf->links.visit_task) ||
           preflight_explain_bpf_failure("list the running tasks", errno, error);
}

bool tracer_admit(struct tracer *tracer, uint32_t pid, GError **error)
{
    int targets = bpf_map__fd(tracer->bpf->maps.targets);
    tracer->control->launched_pid = pid;
    bpf_map_update_elem(targets, &pid, &(uint8_t){1}, 0);
    bool visited = tracer_visit_tasks(tracer, VISIT_SELECT, error);
    bpf_map_delete_elem(targets, &pid);
    return visited;
}

void tracer_set_recording(struct tracer *tracer, bool recording)
{
    if (tracer->control)
        __atomic_store_n(&tracer->control->recording, recording, __ATOMIC_SEQ_CST);
    FOR_SOURCES_WITH (set_enabled, active, tracer)
        active->source->set_enabled(active->state, recording);
}

uint64_t tracer_skipped_runs(const struct tracer *tracer)
{
    if (!tracer->bpf)
        return 0;
    uint64_t skipped = 0;
    struct bpf_program *program;
    bpf_object__for_each_program (program, tracer->bpf->obj) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof info;
        if (bpf_program__autoload(program) &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            skipped += info.recursion_misses;
    }
    return skipped;
}
