/* Groups and MPI's communicators, of which each input knows only a part. */
#include "tools/merge/unifier.h"

/* Its words, of which the first are filled when it is new. */
static GArray *claim_group(struct unifier *unifier, struct digest digest, const uint64_t *words, uint64_t *id)
{
    bool is_new = false;
    *id = unifier_claim(unifier, OTF2_TYPE_GROUP, digest, &is_new);
    if (is_new)
        g_ptr_array_add(unifier->groups, g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                                                             words, GROUP_MEMBERS));
    return unifier->groups->pdata[*id];
}

/* A global rank beyond all ranks stands for the unknown one. */
static uint64_t merged_global_rank(const struct reference_mapping *mapping, uint64_t own_global_rank)
{
    const struct global_rank *global_rank = rank_list_at(&mapping->rank_list, own_global_rank);
    if (!global_rank)
        return mapping->unifier->global_rank_count;
    return g_array_index(mapping->unifier->scan->jobs, struct merged_job,
                         mapping->input->jobs[global_rank->job])
               .first_global_rank +
           global_rank->rank;
}

static void take_global_ranks(struct reference_mapping *mapping)
{
    for (guint i = 0; i < mapping->rank_list.global_ranks->len; i++) {
        uint64_t location = g_array_index(mapping->rank_list.global_ranks, struct global_rank, i).location;
        if (location != UNDEFINED)
            mapping->unifier->global_rank_locations[merged_global_rank(mapping, i)] =
                mapping->ids[OTF2_TYPE_LOCATION][location];
    }
}

uint64_t groups_map_group(struct reference_mapping *mapping, const struct input_definition *group,
                          uint64_t *words)
{
    OTF2_GroupType type = words[GROUP_TYPE];
    OTF2_Paradigm paradigm = words[GROUP_PARADIGM];
    if (type == OTF2_GROUP_TYPE_COMM_GROUP && paradigm == OTF2_PARADIGM_MPI)
        return UNDEFINED; /* each communicator gets its own */
    for (uint32_t i = GROUP_MEMBERS; type == OTF2_GROUP_TYPE_COMM_GROUP && i < group->word_count; i++)
        words[i] += mapping->first_member[paradigm];

    /* A paradigm has one list of locations, a binary one of functions, and all threads share a Comm. */
    bool gathers = type == OTF2_GROUP_TYPE_COMM_LOCATIONS || type == OTF2_GROUP_TYPE_REGIONS ||
                   (type == OTF2_GROUP_TYPE_COMM_GROUP && paradigm == OTF2_PARADIGM_PTHREAD);
    struct digest digest = {0};
    digest_add(&digest, type << 8 | paradigm);
    for (uint32_t i = 0; type != OTF2_GROUP_TYPE_COMM_LOCATIONS && i < (gathers ? 1 : group->word_count); i++)
        digest_add(&digest, words[i]);
    uint64_t id = 0;
    GArray *merged = claim_group(mapping->unifier, digest, words, &id);
    if (type == OTF2_GROUP_TYPE_COMM_LOCATIONS && paradigm == OTF2_PARADIGM_MPI) {
        mapping->unifier->global_ranks_group = id;
        take_global_ranks(mapping);
        return id;
    }
    /* A rotation lists its threads at its end, each once. */
    if (mapping->interval && gathers && paradigm == OTF2_PARADIGM_PTHREAD &&
        type != OTF2_GROUP_TYPE_REGIONS) {
        mapping->interval->rotation->thread_groups[type == OTF2_GROUP_TYPE_COMM_GROUP] = id;
        return id;
    }
    if (type == OTF2_GROUP_TYPE_COMM_LOCATIONS)
        mapping->first_member[paradigm] = merged->len - GROUP_MEMBERS;
    if (!gathers && merged->len > GROUP_MEMBERS)
        return id;
    /* A region that is known already was known in this group. */
    for (uint32_t i = GROUP_MEMBERS; i < group->word_count; i++)
        if (type != OTF2_GROUP_TYPE_REGIONS || words[i] >= mapping->first_new[OTF2_TYPE_REGION])
            g_array_append_val(merged, words[i]);
    return id;
}

void groups_add_region(struct unifier *unifier, const char *binary, uint64_t region)
{
    const uint64_t head[] = {unifier_string(unifier, binary), OTF2_GROUP_TYPE_REGIONS, OTF2_PARADIGM_SAMPLING,
                             OTF2_GROUP_FLAG_NONE};
    struct digest digest = {0};
    digest_add(&digest, OTF2_GROUP_TYPE_REGIONS << 8 | OTF2_PARADIGM_SAMPLING);
    digest_add(&digest, head[WORD_NAME]);
    uint64_t id = 0;
    g_array_append_val(claim_group(unifier, digest, head, &id), region);
}

/* Adds the members that this input knows, and gives the group's id. */
static uint64_t map_side(struct reference_mapping *mapping, const struct input_definition *comm,
                         const struct comm_sides *sides, unsigned side)
{
    struct unifier *unifier = mapping->unifier;
    const struct merge_source *source = mapping->source;
    const uint64_t *own = source_words(
        source, source_at(source, OTF2_TYPE_GROUP, source_words(source, comm)[COMM_GROUP + side]));
    const uint64_t head[] = {mapping_id(mapping, OTF2_TYPE_STRING, own[WORD_NAME]), own[GROUP_TYPE],
                             own[GROUP_PARADIGM], own[GROUP_FLAGS]};
    uint64_t id = 0;
    GArray *members =
        claim_group(unifier, (struct digest){mapping->identities[comm->index], side}, head, &id);
    while (members->len < GROUP_MEMBERS + sides->sizes[side])
        g_array_append_vals(members, &(uint64_t){unifier->global_rank_count}, 1);
    for (uint32_t rank = 0; rank < sides->sizes[side]; rank++) {
        uint64_t *member = &g_array_index(members, uint64_t, GROUP_MEMBERS + rank);
        *member = MIN(*member, merged_global_rank(mapping, sides->global_ranks[side][rank]));
    }
    return id;
}

uint64_t groups_map_mpi_comm(struct reference_mapping *mapping, const struct input_definition *comm,
                             uint64_t *words)
{
    struct unifier *unifier = mapping->unifier;
    struct comm_sides sides = comm_sides_of(mapping->source, comm->index);
    for (unsigned side = 0; side < sides.count; side++)
        words[COMM_GROUP + side] = map_side(mapping, comm, &sides, side);
    bool is_new = false;
    uint64_t id =
        unifier_claim(unifier, OTF2_TYPE_COMM, (struct digest){mapping->identities[comm->index], 0}, &is_new);
    if (is_new)
        held_definitions_add(unifier->held, comm->kind, id, words, comm->word_count);
    return id;
}

static void set_property(struct unifier *unifier, uint64_t group, const char *name, uint32_t value)
{
    UNIFIER_DEFINE(unifier, DEFINE_LOCATION_GROUP_PROPERTY, SPACE_PLAIN, group, unifier_string(unifier, name),
                   OTF2_TYPE_UINT32, value);
}

static uint64_t add_placeholder(struct unifier *unifier, const char *text, uint32_t job, uint32_t rank)
{
    uint64_t name = unifier_string(unifier, text);
    uint64_t elsewhere = unifier_string(unifier, ELSEWHERE_CLASS);
    uint64_t node = UNIFIER_DEFINE(unifier, DEFINE_NODE, SPACE_NODE, unifier_string(unifier, ELSEWHERE_NODE),
                                   elsewhere, UNDEFINED);
    const uint64_t words[] = {name, OTF2_LOCATION_GROUP_TYPE_PROCESS, node, UNDEFINED};
    uint64_t group = unifier_define(unifier, DEFINE_LOCATION_GROUP, OTF2_TYPE_LOCATION_GROUP, job, words,
                                    G_N_ELEMENTS(words));
    set_property(unifier, group, PLACEHOLDER_PROPERTY, 1);
    if (job != NO_JOB) {
        set_property(unifier, group, RANK_PROPERTY, rank);
        set_property(unifier, group, MPI_JOB_PROPERTY, job);
    }
    uint64_t location = UNIFIER_DEFINE(unifier, DEFINE_LOCATION, OTF2_TYPE_LOCATION, name,
                                       OTF2_LOCATION_TYPE_CPU_THREAD, 0, group);
    sink_close_location(unifier->sink, OTF2_Archive_GetEvtWriter(unifier->sink->archive, location));
    return location;
}

static bool has_unknown_member(const struct unifier *unifier)
{
    for (guint id = 0; id < unifier->groups->len; id++) {
        const GArray *group = unifier->groups->pdata[id];
        const uint64_t *words = (const void *)group->data;
        if (words[GROUP_TYPE] != OTF2_GROUP_TYPE_COMM_GROUP || words[GROUP_PARADIGM] != OTF2_PARADIGM_MPI)
            continue;
        for (guint i = GROUP_MEMBERS; i < group->len; i++)
            if (words[i] == unifier->global_rank_count)
                return true;
    }
    return false;
}

/* A shared placeholder has the properties of the first rank that it stands for, as in conversion. */
static void list_job(struct unifier *unifier, uint32_t job, GArray *global_ranks)
{
    const struct merged_job *merged = &g_array_index(unifier->scan->jobs, struct merged_job, job);
    const uint64_t *locations = unifier->global_rank_locations + merged->first_global_rank;
    uint32_t absent = 0;
    for (uint32_t rank = 0; rank < merged->size; rank++)
        absent += locations[rank] == UNDEFINED;
    bool shares = absent > OWN_PLACEHOLDERS_MAX;
    uint64_t placeholder = UNDEFINED;
    for (uint32_t rank = 0; rank < merged->size; rank++) {
        if (locations[rank] == UNDEFINED && (!shares || placeholder == UNDEFINED)) {
            g_autofree char *name = shares ? g_strdup(OTHER_RANKS) : g_strdup_printf("rank %u", rank);
            placeholder = add_placeholder(unifier, name, job, rank);
        }
        g_array_append_vals(global_ranks, locations[rank] == UNDEFINED ? &placeholder : &locations[rank], 1);
    }
}

static void fill_global_ranks(struct unifier *unifier, GArray *global_ranks)
{
    for (guint job = 0; job < unifier->scan->jobs->len; job++)
        list_job(unifier, job, global_ranks);
    if (has_unknown_member(unifier))
        g_array_append_vals(global_ranks, &(uint64_t){add_placeholder(unifier, UNKNOWN_RANK, NO_JOB, 0)}, 1);
}

void groups_write(struct unifier *unifier)
{
    if (unifier->global_ranks_group != UNDEFINED)
        fill_global_ranks(unifier, unifier->groups->pdata[unifier->global_ranks_group]);
    for (guint id = 0; id < unifier->groups->len; id++) {
        const GArray *group = unifier->groups->pdata[id];
        definition_write(unifier->sink->definitions, DEFINE_GROUP, id, (const void *)group->data, group->len);
    }
}
