#include "tools/merge/unifier.h"

enum fate {
    FATE_NEW = 1,
    FATE_HELD = 2, /* whether new or not */
};

struct held_definition {
    enum definition_kind kind;
    uint64_t id;
    uint64_t *words;
    uint32_t count;
};

uint64_t unifier_claim(struct unifier *unifier, uint8_t space, struct digest digest, bool *is_new)
{
    uint32_t *slot = digest_claim(&unifier->known[space], digest);
    *is_new = !*slot;
    if (*is_new)
        *slot = (uint32_t)++unifier->counts[space];
    return *slot - 1;
}

uint64_t unifier_string(struct unifier *unifier, const char *text)
{
    struct digest digest = {0};
    digest_add_text(&digest, text);
    bool is_new = false;
    uint64_t id = unifier_claim(unifier, OTF2_TYPE_STRING, digest, &is_new);
    if (is_new)
        OTF2_GlobalDefWriter_WriteString(unifier->sink->definitions, id, text);
    return id;
}

static struct digest digest_of(enum definition_kind kind, uint64_t salt, const uint64_t *words,
                               uint32_t count)
{
    struct digest digest = {0};
    digest_add(&digest, kind);
    digest_add(&digest, salt);
    for (uint32_t i = 0; i < count; i++)
        digest_add(&digest, words[i]);
    return digest;
}

uint64_t unifier_define(struct unifier *unifier, enum definition_kind kind, uint8_t space, uint64_t salt,
                        const uint64_t *words, uint32_t count)
{
    bool is_new = false;
    uint64_t id = unifier_claim(unifier, space, digest_of(kind, salt, words, count), &is_new);
    if (is_new)
        definition_write(unifier->sink->definitions, kind, id, words, count);
    return id;
}

static void clear_held(void *held)
{
    g_free(((struct held_definition *)held)->words);
}

GArray *held_definitions_new(void)
{
    GArray *all = g_array_new(FALSE, FALSE, sizeof(struct held_definition));
    g_array_set_clear_func(all, clear_held);
    return all;
}

void held_definitions_add(GArray *all, enum definition_kind kind, uint64_t id, const uint64_t *words,
                          uint32_t count)
{
    struct held_definition held = {kind, id, g_memdup2(words, count * sizeof *words), count};
    g_array_append_val(all, held);
}

void held_definitions_write(const GArray *all, struct sink *sink, enum definition_kind first,
                            enum definition_kind last)
{
    for (guint i = 0; i < all->len; i++) {
        const struct held_definition *held = &g_array_index(all, struct held_definition, i);
        if (held->kind >= first && held->kind <= last)
            definition_write(sink->definitions, held->kind, held->id, held->words, held->count);
    }
}

void unifier_init(struct unifier *unifier, struct sink *sink, const struct input_scan *scan)
{
    *unifier = (struct unifier){
        .sink = sink,
        .scan = scan,
        .words = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
        .held = held_definitions_new(),
        .global_ranks_group = UNDEFINED,
        .folding.recursions = recursions_new(),
    };
    for (guint i = 0; i < scan->jobs->len; i++)
        unifier->global_rank_count += g_array_index(scan->jobs, struct merged_job, i).size;
    unifier->global_rank_locations = g_new(uint64_t, unifier->global_rank_count + 1);
    memset(unifier->global_rank_locations, 0xff, (unifier->global_rank_count + 1) * sizeof(uint64_t));
    unifier_string(unifier, "");
    uint64_t name = unifier_string(unifier, CLUSTER_CLASS);
    unifier->root = UNIFIER_DEFINE(unifier, DEFINE_NODE, SPACE_NODE, name, name, UNDEFINED);
    UNIFIER_DEFINE(unifier, DEFINE_NODE_DOMAIN, SPACE_PLAIN, unifier->root, OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
}

void unifier_finish(struct unifier *unifier)
{
    groups_write(unifier);
    held_definitions_write(unifier->held, unifier->sink, DEFINE_STRING, DEFINE_HANDLE_STATE);
    for (int space = 0; space < SPACE_COUNT; space++)
        pair_map_clear(&unifier->known[space]);
    merged_folding_report(&unifier->folding, unifier->scan->notes);
    recursions_free(unifier->folding.recursions);
    g_array_unref(unifier->words);
    g_ptr_array_unref(unifier->groups);
    g_array_unref(unifier->held);
    g_free(unifier->global_rank_locations);
}

static bool is_named(const struct reference_mapping *mapping, uint64_t string, const char *name)
{
    return strcmp(source_string(mapping->source, string), name) == 0;
}

/* Placeholders are made anew for the ranks that are still absent, and so is what merging says of a host. */
static bool is_dropped(const struct reference_mapping *mapping, const struct input_definition *definition)
{
    const uint64_t *words = source_words(mapping->source, definition);
    uint8_t owner_space = mapping->source->word_spaces->data[definition->first_word];
    if (definition->space == SPACE_PLAIN && owner_space != SPACE_PLAIN &&
        (words[WORD_OWNER] == UNDEFINED || mapping->ids[owner_space][words[WORD_OWNER]] == UNDEFINED))
        return true;
    switch (definition->kind) {
    case DEFINE_NODE:
        return source_node_is_root_of(mapping->source, definition->index, ELSEWHERE_CLASS);
    case DEFINE_NODE_DOMAIN:
        return words[NODE_DOMAIN] == OTF2_SYSTEM_TREE_DOMAIN_MACHINE;
    case DEFINE_NODE_PROPERTY:
        return is_named(mapping, words[PROPERTY_NAME], OFFSET_PROPERTY) ||
               is_named(mapping, words[PROPERTY_NAME], DRIFT_PROPERTY);
    case DEFINE_LOCATION_GROUP:
        return mapping->rank_list.is_placeholder[definition->index];
    case DEFINE_LOCATION:
        return words[LOCATION_GROUP] != UNDEFINED && mapping->rank_list.is_placeholder[words[LOCATION_GROUP]];
    default:
        return false;
    }
}

uint64_t *mapping_words(struct reference_mapping *mapping, const struct input_definition *definition)
{
    const struct merge_source *source = mapping->source;
    const uint64_t *given = source_words(source, definition);
    uint64_t *words = (void *)g_array_set_size(mapping->unifier->words, definition->word_count)->data;
    for (uint32_t i = 0; i < definition->word_count; i++)
        words[i] = mapping_id(mapping, source->word_spaces->data[definition->first_word + i], given[i]);
    if (definition->kind == DEFINE_NODE && words[NODE_PARENT] == UNDEFINED)
        words[NODE_PARENT] = mapping->unifier->root;
    if (definition->kind == DEFINE_LOCATION_GROUP_PROPERTY &&
        is_named(mapping, given[PROPERTY_NAME], MPI_JOB_PROPERTY)) {
        const struct global_rank *global_rank =
            rank_list_at(&mapping->rank_list, mapping->rank_list.global_rank_of_group[given[WORD_OWNER]]);
        if (global_rank)
            words[PROPERTY_VALUE] = mapping->input->jobs[global_rank->job];
    }
    return words;
}

static bool refers_to_held(const struct reference_mapping *mapping, const struct input_definition *definition)
{
    const struct merge_source *source = mapping->source;
    for (uint32_t at = definition->first_word; at < definition->first_word + definition->word_count; at++) {
        uint8_t space = source->word_spaces->data[at];
        uint64_t index = g_array_index(source->words, uint64_t, at);
        if (space != SPACE_PLAIN && index != UNDEFINED &&
            mapping->fates[g_array_index(source->spaces[space], uint32_t, index)] & FATE_HELD)
            return true;
    }
    return false;
}

/* How many of its words make two definitions one. Readers find an attribute by its name alone. */
static uint32_t key_length(const struct input_definition *definition)
{
    switch (definition->kind) {
    case DEFINE_ATTRIBUTE:
    case DEFINE_PARADIGM:
    case DEFINE_IO_PARADIGM:
        return 1;
    case DEFINE_PARADIGM_PROPERTY:
    case DEFINE_NODE_PROPERTY:
    case DEFINE_CONTEXT_PROPERTY:
    case DEFINE_FILE_PROPERTY:
        return PROPERTY_NAME + 1;
    default:
        return definition->word_count;
    }
}

static uint64_t salt_of(const struct reference_mapping *mapping, const struct input_definition *definition,
                        const uint64_t *words)
{
    switch (definition->kind) {
    case DEFINE_LOCATION_GROUP:
    case DEFINE_LOCATION:
    case DEFINE_METRIC_INSTANCE: /* those of short processes have the same words */
    case DEFINE_HANDLE:
        return digest_of_pair(mapping->input->content, definition->index);
    case DEFINE_ATTRIBUTE:
        return words[ATTRIBUTE_TYPE];
    default:
        return definition->salt;
    }
}

/* These refer to locations or their groups, or share their ids with what does. */
static bool goes_with_locations(const struct input_definition *definition)
{
    return (definition->kind >= DEFINE_LOCATION_GROUP && definition->kind <= DEFINE_LOCATION_PROPERTY) ||
           (definition->kind >= DEFINE_METRIC_CLASS && definition->kind <= DEFINE_METRIC_RECORDER);
}

/* Where an input may make too many contexts, a new one waits for an event that needs it, and may then be
 * folded. */
static bool is_deferred(const struct reference_mapping *mapping, const struct input_definition *definition,
                        const uint64_t *words)
{
    const struct unifier *unifier = mapping->unifier;
    if (definition->kind != DEFINE_CONTEXT ||
        mapping->first_new[OTF2_TYPE_CALLING_CONTEXT] +
                source_count(mapping->source, OTF2_TYPE_CALLING_CONTEXT) <=
            contexts_allowed(unifier->folding.events) ||
        !source_is_ours(mapping->source))
        return false;
    if (words[CONTEXT_PARENT] == UNDEFINED &&
        source_words(mapping->source, definition)[CONTEXT_PARENT] != UNDEFINED)
        return true;
    struct digest digest = digest_of(definition->kind, definition->salt, words, key_length(definition));
    return !pair_map_find(&unifier->known[OTF2_TYPE_CALLING_CONTEXT], digest.wide, (uint32_t)digest.other);
}

static uint64_t map_definition(struct reference_mapping *mapping, const struct input_definition *definition,
                               uint8_t *fate)
{
    if (definition->kind == DEFINE_STRING || is_dropped(mapping, definition))
        return UNDEFINED;
    if (definition->kind == DEFINE_NODE &&
        source_node_is_root_of(mapping->source, definition->index, CLUSTER_CLASS))
        return mapping->unifier->root;
    uint64_t *words = mapping_words(mapping, definition);
    if (is_deferred(mapping, definition, words)) {
        mapping->moved.has_deferred = true;
        return UNDEFINED;
    }
    *fate = definition->kind == DEFINE_GROUP || refers_to_held(mapping, definition) ? FATE_HELD : 0;
    if (definition->kind == DEFINE_HANDLE) {
        mapping->unifier->holds_handles |= *fate == FATE_HELD;
        *fate = mapping->unifier->holds_handles ? FATE_HELD : 0;
    }
    if (definition->kind == DEFINE_GROUP)
        return groups_map_group(mapping, definition, words);
    if (definition->space == OTF2_TYPE_COMM && mapping->identities[definition->index])
        return groups_map_mpi_comm(mapping, definition, words);
    uint64_t salt = salt_of(mapping, definition, words);
    uint64_t id = mapping->interval ? rotation_map(mapping, definition, words, &salt) : UNDEFINED;
    if (id != UNDEFINED)
        return id;
    bool is_new = false;
    id = unifier_claim(mapping->unifier, definition->space,
                       digest_of(definition->kind, salt, words, key_length(definition)), &is_new);
    if (is_new && *fate & FATE_HELD)
        held_definitions_add(mapping->unifier->held, definition->kind, id, words, definition->word_count);
    else if (is_new && mapping->interval && goes_with_locations(definition))
        held_definitions_add(mapping->interval->rotation->deferred, definition->kind, id, words,
                             definition->word_count);
    else if (is_new)
        *fate = FATE_NEW;
    return id;
}

void mapping_init(struct reference_mapping *mapping, struct unifier *unifier, const struct input *input,
                  const struct merge_source *source, const struct rotated_interval *interval)
{
    *mapping = (struct reference_mapping){.unifier = unifier,
                                          .input = input,
                                          .source = source,
                                          .interval = interval,
                                          .fates = g_new0(uint8_t, source->definitions->len + 1),
                                          .moved.held = held_definitions_new()};
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_LOCATION); i++)
        unifier->folding.events +=
            MIN(source_word(source, OTF2_TYPE_LOCATION, i, LOCATION_EVENTS), UINT32_MAX);
    rank_list_read(&mapping->rank_list, source);
    mapping->identities = comm_identities(source, &mapping->rank_list, input->jobs);
    for (int space = 0; space < SPACE_COUNT; space++) {
        mapping->ids[space] = g_new(uint64_t, source_count(source, space) + 1);
        mapping->first_new[space] = unifier->counts[space];
    }
    for (guint i = 0; i < source->definitions->len; i++) {
        const struct input_definition *definition =
            &g_array_index(source->definitions, struct input_definition, i);
        mapping->ids[definition->space][definition->index] =
            map_definition(mapping, definition, &mapping->fates[i]);
    }
}

/* Once for a host that has several clocks. */
static void describe_host(struct reference_mapping *mapping, const struct input_host *host)
{
    struct unifier *unifier = mapping->unifier;
    uint64_t node = mapping->ids[SPACE_NODE][host->node];
    UNIFIER_DEFINE(unifier, DEFINE_NODE_DOMAIN, SPACE_PLAIN, node, OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
    g_autofree char *recording =
        g_strdup_printf(RECORDING_PROPERTY "%016" G_GINT64_MODIFIER "x", mapping->input->content);
    if (!mapping->input->is_merged)
        UNIFIER_DEFINE(unifier, DEFINE_NODE_PROPERTY, SPACE_PLAIN, node, unifier_string(unifier, recording),
                       OTF2_TYPE_UINT64, mapping->input->content);
    if (node < mapping->first_new[SPACE_NODE])
        return;
    const struct host_clock *clock = &g_array_index(unifier->scan->clocks, struct host_clock, host->clock);
    const struct clock_owner *owner = &g_array_index(unifier->scan->owners, struct clock_owner, host->clock);
    OTF2_AttributeValue drift = {.float64 = owner->earlier_drift_ppm + clock->drift * 1e6};
    UNIFIER_DEFINE(unifier, DEFINE_NODE_PROPERTY, SPACE_PLAIN, node, unifier_string(unifier, OFFSET_PROPERTY),
                   OTF2_TYPE_INT64, (uint64_t)owner->earlier_offset_ns + (uint64_t)clock->offset_ns);
    UNIFIER_DEFINE(unifier, DEFINE_NODE_PROPERTY, SPACE_PLAIN, node, unifier_string(unifier, DRIFT_PROPERTY),
                   OTF2_TYPE_DOUBLE, drift.uint64);
}

void mapping_write(struct reference_mapping *mapping)
{
    const struct merge_source *source = mapping->source;
    for (guint i = 0; i < source->definitions->len; i++) {
        const struct input_definition *definition =
            &g_array_index(source->definitions, struct input_definition, i);
        if (mapping->fates[i] == FATE_NEW)
            definition_write(mapping->unifier->sink->definitions, definition->kind,
                             mapping->ids[definition->space][definition->index],
                             mapping_words(mapping, definition), definition->word_count);
    }
    for (guint i = 0; i < mapping->input->hosts->len; i++)
        describe_host(mapping, &g_array_index(mapping->input->hosts, struct input_host, i));
}

uint64_t mapping_define_later(struct reference_mapping *mapping, const struct input_definition *definition,
                              const uint64_t *words)
{
    bool is_new = false;
    uint64_t id =
        unifier_claim(mapping->unifier, definition->space,
                      digest_of(definition->kind, definition->salt, words, key_length(definition)), &is_new);
    if (is_new)
        held_definitions_add(mapping->moved.held, definition->kind, id, words, definition->word_count);
    return id;
}

void mapping_clear(struct reference_mapping *mapping)
{
    for (int space = 0; space < SPACE_COUNT; space++)
        g_free(mapping->ids[space]);
    rank_list_clear(&mapping->rank_list);
    g_free(mapping->identities);
    g_free(mapping->fates);
}
