/* The parallel regions that BPF has numbered get their names here. Their calls go the way of all probes'. */
#include "record/skeleton.h"

#include <bpf/bpf.h>

#include "features/openmp/constructs.h"
#include "features/openmp/feature.h"
#include "features/openmp/region_names.h"
#include "journal/functions.h"
#include "record/option_group.h"
#include "record/source.h"

enum {
    /* An LRU map sets 128 entries aside for each CPU. */
    ENTRIES_PER_CPU = 256,
    ENTRIES_LEAST = 8192,
};

struct openmp {
    struct tracer_bpf *bpf;
    const struct processes *processes;
    struct region_names *names;
    struct journal_stream *session;
    uint32_t asked; /* all regions up to this one, besides the first */
    bool is_asked[OPENMP_REGIONS_MAX];

    /* Of this journal. */
    uint32_t written;
    bool told_of_overflow;
    bool told_of_old_forks;
};

static bool is_wanted(const struct record_config *config)
{
    return config_has_switch(config, &openmp_options);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct tracer_bpf *bpf = setup->bpf;
    uint32_t entries = ENTRIES_LEAST + ENTRIES_PER_CPU * setup->cpu_count;
    bpf_map__set_max_entries(bpf->maps.openmp_places, OPENMP_REGIONS_MAX);
    bpf_map__set_max_entries(bpf->maps.openmp_sightings, OPENMP_REGIONS_MAX);
    bpf_map__set_max_entries(bpf->maps.openmp_forked, entries);
    bpf_map__set_max_entries(bpf->maps.openmp_shares, entries);
    bpf_map__set_max_entries(bpf->maps.openmp_teams, entries);
    return g_memdup2(&(struct openmp){.bpf = bpf, .processes = setup->processes, .names = region_names_new()},
                     sizeof(struct openmp));
}

static void destroy(void *state)
{
    region_names_free(((struct openmp *)state)->names);
    g_free(state);
}

static uint32_t regions_seen(const struct openmp *openmp)
{
    return __atomic_load_n(&openmp->bpf->bss->openmp_regions, __ATOMIC_RELAXED);
}

/* For the regions that were seen before `time`, up to which the mappings are known. */
static void ask_for_names(struct openmp *openmp, uint64_t time)
{
    uint32_t last = MIN(regions_seen(openmp), OPENMP_REGIONS_MAX - 1);
    for (uint32_t region = openmp->asked + 1; region <= last; region++) {
        struct region_sighting sighting = {0};
        if (!openmp->is_asked[region])
            bpf_map_lookup_elem(bpf_map__fd(openmp->bpf->maps.openmp_sightings), &region, &sighting);
        if (sighting.is_complete && sighting.time <= time) {
            openmp->is_asked[region] = true;
            region_names_ask(openmp->names, region, &sighting,
                             processes_find(openmp->processes, sighting.pid));
        }
        if (openmp->is_asked[region] && region == openmp->asked + 1)
            openmp->asked = region;
    }
}

/* What an exit or exec has unmapped is forgotten by the round's end. */
static void task_changed(void *state, const struct task_record *record)
{
    ask_for_names(state, record->header.time);
}

/* Likewise a library whose place another takes. */
static void mapped(void *state, G_GNUC_UNUSED uint32_t visible_pid,
                   G_GNUC_UNUSED const struct mapping_report *report, uint64_t time)
{
    ask_for_names(state, time);
}

static void append_region(const struct openmp *openmp, uint32_t region, const char *name)
{
    uint32_t first = openmp->bpf->bss->openmp_first_function + region * CONSTRUCTS;
    for (uint32_t construct = 0; construct < CONSTRUCTS; construct++) {
        g_autofree char *title = g_strconcat(construct_name(construct), REGION_MARK, name, NULL);
        journal_append_function(openmp->session, first + construct, FUNCTION_OPENMP, title, OPENMP_GROUP);
    }
}

static void append_notice(const struct openmp *openmp, const char *text)
{
    journal_append(openmp->session, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

static void update_journal(struct openmp *openmp, bool waits)
{
    for (const char *name; openmp->written < openmp->asked &&
                           (name = region_names_get(openmp->names, openmp->written + 1, waits));)
        append_region(openmp, ++openmp->written, name);
    if (regions_seen(openmp) >= OPENMP_REGIONS_MAX && !openmp->told_of_overflow) {
        openmp->told_of_overflow = true;
        append_region(openmp, 0, "[other regions]");
        g_autofree char *text =
            g_strdup_printf("--openmp tells %u parallel regions apart; later ones are [other regions].",
                            OPENMP_REGIONS_MAX - 1);
        append_notice(openmp, text);
    }
    if (openmp->bpf->bss->openmp_has_old_forks && !openmp->told_of_old_forks) {
        openmp->told_of_old_forks = true;
        append_notice(openmp, "--openmp misses the parallel regions of code from GCC 4.8 or older.");
    }
}

static void set_journal(void *state, struct journal *journal)
{
    struct openmp *openmp = state;
    if (journal) {
        openmp->written = 0;
        openmp->told_of_overflow = openmp->told_of_old_forks = false;
    } else if (openmp->session) {
        ask_for_names(openmp, UINT64_MAX);
        update_journal(openmp, true);
    }
}

static void tidy(void *state, uint64_t now, struct journal_stream *session)
{
    struct openmp *openmp = state;
    openmp->session = session;
    ask_for_names(openmp, now);
    if (session)
        update_journal(openmp, false);
}

const struct source openmp_source = {
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .task_changed = task_changed,
    .mapped = mapped,
    .set_journal = set_journal,
    .tidy = tidy,
};
