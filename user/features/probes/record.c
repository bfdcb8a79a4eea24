/* Probed functions and markers. What they record goes the way of all calls. */
#include "record/skeleton.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/message.h"
#include "features/probes/config.h"
#include "record/calibration.h"
#include "record/probes/kernel_probes.h"
#include "record/probes/user_probes.h"

/* What a pair of kernel probes costs, in readings of the clock. */
enum {
    READINGS_PER_KERNEL_CALL = 12
};

#define FOR_USER_PROBES(index, probes)                                  \
    for (unsigned(index) = 0; (index) < PROBE_FAMILIES_MOST; (index)++) \
        if ((probes)->user[index])

struct probes {
    struct tracer_bpf *bpf;
    const struct probe_config *config;
    struct probe_registry *registry;
    struct closer *closer;
    enum dwarf_mode dwarf;
    struct user_probes *user[PROBE_FAMILIES_MOST];            /* any may be NULL */
    struct kernel_probes *kernel;                             /* likewise */
    const struct probe_family *families[PROBE_FAMILIES_MOST]; /* of `user`; NULL for --uprobe and --usdt */
    struct probe_events *events;                              /* NULL where user probes are links */
    uint64_t stray_traps_seen;
    struct journal_stream *session;
    bool has_ended;

    /* In nanoseconds; measured when first asked for. */
    uint64_t kernel_cost;
    uint64_t trap_costs[TRAP_KINDS];
    bool knows_costs;
};

static bool wants_family(const struct record_config *config, unsigned index)
{
    const struct probe_family *family = probe_family_at(index);
    return family ? family->is_wanted(config) : index == 0 && probe_config(config)->user;
}

static bool wants_user_probes(const struct record_config *config)
{
    bool wanted = false;
    for (unsigned i = 0; i < PROBE_FAMILIES_MOST; i++)
        wanted |= wants_family(config, i);
    return wanted;
}

static bool is_wanted(const struct record_config *config)
{
    return wants_user_probes(config) || probe_config(config)->kernel;
}

static void destroy(void *state)
{
    struct probes *probes = state;
    FOR_USER_PROBES (i, probes)
        user_probes_free(probes->user[i]);
    if (probes->kernel)
        kernel_probes_free(probes->kernel, probes->closer);
    g_clear_pointer(&probes->events, probe_events_free);
    closer_free(probes->closer);
    probe_registry_free(probes->registry);
    g_free(probes);
}

static void choose_program(const struct probes *probes, struct bpf_program *program)
{
    if (probes->events)
        bpf_program__set_autoload(program, true);
    else
        links_prepare_uprobe_program(program);
}

static void choose_pattern_programs(const struct probes *probes, const GPtrArray *patterns)
{
    struct tracer_bpf *bpf = probes->bpf;
    for (guint i = 0; i < patterns->len; i++) {
        if (((const struct probe_pattern *)patterns->pdata[i])->kind == PATTERN_MARKER) {
            choose_program(probes, bpf->progs.marker_reached);
            bpf_map__set_max_entries(bpf->maps.marker_sites, MARKER_SITES_MAX);
            continue;
        }
        choose_program(probes, bpf->progs.site_reached);
        if (!user_probes_may_hook_returns(probes->user[0]))
            continue;
        choose_program(probes, bpf->progs.function_returned);
        if (probes->events && links_have_multi_uprobes())
            links_prepare_uprobe_program(bpf->progs.earlier_call_returned);
    }
}

/* A program is loaded either for links or for events, so all families go the same way. */
static void choose_user_programs(struct probes *probes, const GPtrArray *patterns)
{
    bool wants_events = false;
    FOR_USER_PROBES (i, probes)
        wants_events |= user_probes_want_events(probes->user[i]);
    probes->events = wants_events ? probe_events_new(probes->bpf) : NULL;
    FOR_USER_PROBES (i, probes) {
        if (probes->events)
            user_probes_use_events(probes->user[i], probes->events);
        if (probes->families[i])
            choose_program(probes, probes->families[i]->program(probes->bpf));
        else
            choose_pattern_programs(probes, patterns);
        probes->bpf->rodata->settings.urgent_forks = user_probes_follow_forks(probes->user[i]);
    }
    links_prepare_uprobe_program(probes->bpf->progs.trap_measured);
    bpf_program__set_autoload(probes->bpf->progs.trap_signalled, true);
}

static void *create(const struct source_setup *setup, GError **error)
{
    const struct probe_config *config = probe_config(setup->config);
    if (wants_user_probes(setup->config) && !links_have_uprobes()) {
        fail(error, "cannot probe programs: this kernel has no uprobes (CONFIG_UPROBE_EVENTS).\nSample them "
                    "instead.");
        return NULL;
    }
    struct probes *probes = g_new(struct probes, 1);
    *probes = (struct probes){.bpf = setup->bpf,
                              .config = config,
                              .registry = probe_registry_new(),
                              .closer = closer_new(),
                              .dwarf = setup->config->dwarf};
    if (config->kernel &&
        !(probes->kernel = kernel_probes_new(config->kernel, setup->bpf, probes->registry, error))) {
        destroy(probes);
        return NULL;
    }
    for (unsigned i = 0; i < PROBE_FAMILIES_MOST; i++) {
        probes->families[i] = probe_family_at(i);
        if (wants_family(setup->config, i))
            probes->user[i] = user_probes_new(setup->config, i, config->user, setup->processes);
    }
    if (wants_user_probes(setup->config))
        choose_user_programs(probes, config->user);
    return probes;
}

static bool start(void *state, GError **error)
{
    struct probes *probes = state;
    if (probes->events && !probe_events_start(probes->events))
        return fail(error, "cannot start a thread for the probes: %s.\nCheck ulimit -u.", g_strerror(errno));
    const struct bpf_program *at_earlier_return = probes->bpf->progs.earlier_call_returned;
    struct probe_context shared = {
        .bpf = probes->bpf,
        .at_return = probes->bpf->progs.function_returned,
        .at_earlier_return = bpf_program__autoload(at_earlier_return) ? at_earlier_return : NULL,
        .at_marker = probes->bpf->progs.marker_reached,
        .marker_sites = bpf_map__fd(probes->bpf->maps.marker_sites),
        .generations = probes->bpf->bss->link_generations,
        .registry = probes->registry,
        .closer = probes->closer,
        .dwarf = probes->dwarf,
    };
    FOR_USER_PROBES (i, probes) {
        shared.family = probes->families[i];
        shared.at_site =
            shared.family ? shared.family->program(probes->bpf) : probes->bpf->progs.site_reached;
        if (!user_probes_start(probes->user[i], &shared, error))
            return false;
    }
    return !probes->kernel || kernel_probes_start(probes->kernel, probes->closer, error);
}

static void set_enabled(void *state, bool enabled)
{
    ((struct probes *)state)->has_ended = !enabled;
}

static void task_changed(void *state, const struct task_record *record)
{
    struct probes *probes = state;
    FOR_USER_PROBES (i, probes)
        user_probes_task_changed(probes->user[i], record);
}

static bool is_attaching(void *state)
{
    struct probes *probes = state;
    FOR_USER_PROBES (i, probes)
        if (user_probes_are_attaching(probes->user[i]))
            return true;
    return false;
}

static void mapped(void *state, uint32_t visible_pid, const struct mapping_report *report, uint64_t time)
{
    struct probes *probes = state;
    FOR_USER_PROBES (i, probes)
        user_probes_mapped(probes->user[i], visible_pid, report, time);
}

static void measure_costs(struct probes *probes)
{
    probes->knows_costs = true;
    probes->kernel_cost = (uint64_t)(READINGS_PER_KERNEL_CALL * calibrate_clock());
    if (bpf_program__autoload(probes->bpf->progs.trap_measured))
        trap_costs_measure(probes->trap_costs, probes->bpf->progs.trap_measured, probes->closer);
}

static bool is_in_kernel(const struct traps *traps)
{
    return !traps->counts[TRAP_EMULATED] && !traps->counts[TRAP_STEPPED];
}

/* The function that the probes were planned for, which is mostly the same. 0 for another source's. */
static uint32_t resolve(const struct probes *probes, uint32_t function, struct traps *traps)
{
    if (probe_registry_find_traps(probes->registry, function, traps))
        return function;
    uint32_t planned = 0;
    FOR_USER_PROBES (i, probes)
        if (!planned && probes->families[i] && probes->families[i]->resolve)
            planned = probes->families[i]->resolve(probes->bpf, function, traps);
    return planned;
}

static uint64_t call_cost(void *state, uint32_t function)
{
    struct probes *probes = state;
    struct traps traps;
    if (!resolve(probes, function, &traps))
        return 0;
    if (!probes->knows_costs)
        measure_costs(probes);
    uint64_t cost = is_in_kernel(&traps) ? probes->kernel_cost : 0;
    for (int kind = 0; kind < TRAP_KINDS; kind++)
        cost += traps.counts[kind] * probes->trap_costs[kind];
    return cost;
}

static bool is_essential(void *state, uint32_t function)
{
    struct probes *probes = state;
    FOR_USER_PROBES (i, probes) {
        const struct probe_family *family = probes->families[i];
        const char *name = family && family->is_essential
                               ? probe_registry_find_name(probes->registry, function, family->kind)
                               : NULL;
        if (name)
            return family->is_essential(name);
    }
    return false;
}

static const char *chosen_name(void *state, uint32_t function)
{
    const struct probes *probes = state;
    const char *name = probe_registry_find_name(probes->registry, function, FUNCTION_PROBED);
    name = name ? name : probe_registry_find_name(probes->registry, function, FUNCTION_INSTANT);
    struct traps traps;
    if (!name || !probe_registry_find_traps(probes->registry, function, &traps))
        return NULL;
    const GPtrArray *patterns = is_in_kernel(&traps) ? probes->config->kernel : probes->config->user;
    return patterns && patterns_spell_out(patterns, name) ? name : NULL;
}

static const char *detach_function(void *state, uint32_t hot)
{
    struct probes *probes = state;
    struct traps traps;
    uint32_t function = resolve(probes, hot, &traps);
    if (!function || !probe_registry_find_traps(probes->registry, function, &traps))
        return NULL;
    const char *construct = probe_registry_find_name(probes->registry, function, FUNCTION_OPENMP);
    if (construct)
        probe_registry_add_notice(
            probes->registry, "'%s' was detached in every region, as they all share its probes.", construct);
    if (is_in_kernel(&traps)) {
        kernel_probes_drop_function(probes->kernel, probes->closer, function);
        return probe_registry_name_of(probes->registry, function);
    }
    /* At once, so that functions which go together do. */
    probes->bpf->bss->link_generations[function] = DETACHED_GENERATION;
    FOR_USER_PROBES (i, probes)
        user_probes_drop_function(probes->user[i], function);
    return probe_registry_name_of(probes->registry, function);
}

static void describe(void *state, struct journal_stream *session)
{
    probe_registry_begin_journal(((struct probes *)state)->registry, session);
}

static void explain_stray_traps(struct probes *probes)
{
    uint64_t count = __atomic_load_n(&probes->bpf->bss->stray_trap_count, __ATOMIC_ACQUIRE);
    int queue = bpf_map__fd(probes->bpf->maps.stray_traps);
    for (struct stray_trap trap;
         probes->stray_traps_seen < count && bpf_map_lookup_and_delete_elem(queue, NULL, &trap) == 0;
         probes->stray_traps_seen++)
        FOR_USER_PROBES (i, probes)
            user_probes_explain_trap(probes->user[i], &trap);
    probes->stray_traps_seen = count;
}

static void set_journal(void *state, struct journal *journal)
{
    struct probes *probes = state;
    if (journal)
        return;
    FOR_USER_PROBES (i, probes)
        if (probes->has_ended)
            user_probes_finish(probes->user[i]);
    probe_registry_end_journal(probes->registry, probes->session);
}

static void tidy(void *state, G_GNUC_UNUSED uint64_t now, struct journal_stream *session)
{
    struct probes *probes = state;
    probes->session = session;
    explain_stray_traps(probes);
    if (probes->bpf->bss->unknown_probe_hits)
        probe_registry_add_notice(probes->registry,
                                  "calls are missing: this kernel does not show which probe was hit.");
    FOR_USER_PROBES (i, probes)
        user_probes_tidy(probes->user[i]);
    if (session)
        probe_registry_update_journal(probes->registry, session);
}

const struct source probes_source = {
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .start = start,
    .set_enabled = set_enabled,
    .task_changed = task_changed,
    .is_attaching = is_attaching,
    .mapped = mapped,
    .call_cost = call_cost,
    .is_essential = is_essential,
    .chosen_name = chosen_name,
    .detach_function = detach_function,
    .describe = describe,
    .set_journal = set_journal,
    .tidy = tidy,
};
