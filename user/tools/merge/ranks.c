#include "tools/merge/ranks.h"

#include "tools/merge/digest.h"

enum {
    LONGEST_RANK_LIST = 400
};

struct group_facts {
    uint64_t job;
    uint64_t rank;
};

static const uint64_t *mpi_group_members(const struct merge_source *source, uint64_t group,
                                         OTF2_GroupType type, uint32_t *count)
{
    if (group == UNDEFINED)
        return NULL;
    const struct input_definition *definition = source_at(source, OTF2_TYPE_GROUP, group);
    const uint64_t *words = source_words(source, definition);
    *count = definition->word_count - GROUP_MEMBERS;
    return words[GROUP_TYPE] == type && words[GROUP_PARADIGM] == OTF2_PARADIGM_MPI ? words + GROUP_MEMBERS
                                                                                   : NULL;
}

struct comm_sides comm_sides_of(const struct merge_source *source, uint64_t comm)
{
    const struct input_definition *definition = source_at(source, OTF2_TYPE_COMM, comm);
    struct comm_sides sides = {.count = definition->kind == DEFINE_INTER_COMM ? 2 : 1};
    for (unsigned side = 0; side < sides.count; side++) {
        sides.global_ranks[side] =
            mpi_group_members(source, source_words(source, definition)[COMM_GROUP + side],
                              OTF2_GROUP_TYPE_COMM_GROUP, &sides.sizes[side]);
        if (!sides.global_ranks[side])
            return (struct comm_sides){0};
    }
    return sides;
}

const struct global_rank *rank_list_at(const struct rank_list *rank_list, uint64_t global_rank)
{
    const struct global_rank *global_ranks = (const void *)rank_list->global_ranks->data;
    return global_rank < rank_list->global_ranks->len && global_ranks[global_rank].job != NO_JOB
               ? &global_ranks[global_rank]
               : NULL;
}

static void read_properties(struct rank_list *rank_list, const struct merge_source *source,
                            struct group_facts *facts)
{
    for (guint i = 0; i < source->definitions->len; i++) {
        const struct input_definition *definition =
            &g_array_index(source->definitions, struct input_definition, i);
        const uint64_t *words = source_words(source, definition);
        if (definition->kind != DEFINE_LOCATION_GROUP_PROPERTY || words[WORD_OWNER] == UNDEFINED)
            continue;
        const char *name = source_string(source, words[PROPERTY_NAME]);
        if (strcmp(name, MPI_JOB_PROPERTY) == 0)
            facts[words[WORD_OWNER]].job = words[PROPERTY_VALUE];
        else if (strcmp(name, RANK_PROPERTY) == 0)
            facts[words[WORD_OWNER]].rank = words[PROPERTY_VALUE] + 1;
        else if (strcmp(name, PLACEHOLDER_PROPERTY) == 0)
            rank_list->is_placeholder[words[WORD_OWNER]] = words[PROPERTY_VALUE];
    }
}

/* A job's ranks sit side by side and in order, so that other tools' archives need no properties. */
static void add_global_rank(struct rank_list *rank_list, const struct merge_source *source, uint64_t location,
                            const struct group_facts *facts, uint64_t *last_job)
{
    uint64_t group = source_word(source, OTF2_TYPE_LOCATION, location, LOCATION_GROUP);
    struct global_rank global_rank = {.location = UNDEFINED, .job = NO_JOB};
    bool is_unknown = group != UNDEFINED && rank_list->is_placeholder[group] && !facts[group].rank;
    if (!is_unknown) {
        uint64_t job = group == UNDEFINED ? *last_job : facts[group].job;
        if (rank_list->jobs->len == 0 || job != *last_job)
            g_array_append_vals(rank_list->jobs, &(struct ranked_job){.name = ""}, 1);
        *last_job = job;
        global_rank.job = rank_list->jobs->len - 1;
        global_rank.rank = g_array_index(rank_list->jobs, struct ranked_job, global_rank.job).size++;
    }
    if (group != UNDEFINED && !rank_list->is_placeholder[group]) {
        global_rank.location = location;
        rank_list->global_rank_of_group[group] = rank_list->global_ranks->len;
    }
    g_array_append_val(rank_list->global_ranks, global_rank);
}

static void name_jobs(struct rank_list *rank_list, const struct merge_source *source)
{
    for (uint32_t comm = 0; comm < source_count(source, OTF2_TYPE_COMM); comm++) {
        const uint64_t *words = source_words(source, source_at(source, OTF2_TYPE_COMM, comm));
        struct comm_sides sides = comm_sides_of(source, comm);
        const struct global_rank *first =
            sides.sizes[0] ? rank_list_at(rank_list, sides.global_ranks[0][0]) : NULL;
        if (first && strcmp(source_string(source, words[WORD_NAME]), "MPI_COMM_WORLD") == 0)
            g_array_index(rank_list->jobs, struct ranked_job, first->job).name =
                source_string(source, source_word(source, OTF2_TYPE_GROUP, words[COMM_GROUP], WORD_NAME));
    }
}

void rank_list_read(struct rank_list *rank_list, const struct merge_source *source)
{
    uint32_t group_count = source_count(source, OTF2_TYPE_LOCATION_GROUP);
    *rank_list = (struct rank_list){
        .global_ranks = g_array_new(FALSE, FALSE, sizeof(struct global_rank)),
        .jobs = g_array_new(FALSE, FALSE, sizeof(struct ranked_job)),
        .global_rank_of_group = g_new(uint64_t, group_count + 1),
        .is_placeholder = g_new0(bool, group_count + 1),
    };
    memset(rank_list->global_rank_of_group, 0xff, group_count * sizeof(uint64_t));
    struct group_facts *facts = g_new0(struct group_facts, group_count + 1);
    read_properties(rank_list, source, facts);
    const uint64_t *locations = NULL;
    uint32_t count = 0;
    for (uint32_t group = 0; !locations && group < source_count(source, OTF2_TYPE_GROUP); group++)
        locations = mpi_group_members(source, group, OTF2_GROUP_TYPE_COMM_LOCATIONS, &count);
    uint64_t last_job = 0;
    for (uint32_t i = 0; locations && i < count; i++)
        add_global_rank(rank_list, source, locations[i], facts, &last_job);
    g_free(facts);
    name_jobs(rank_list, source);
}

void rank_list_clear(struct rank_list *rank_list)
{
    g_array_unref(rank_list->global_ranks);
    g_array_unref(rank_list->jobs);
    g_free(rank_list->global_rank_of_group);
    g_free(rank_list->is_placeholder);
}

static void clear_job(void *job)
{
    g_free(((struct merged_job *)job)->name);
    g_free(((struct merged_job *)job)->is_recorded);
}

GArray *merged_jobs_new(void)
{
    GArray *jobs = g_array_new(FALSE, FALSE, sizeof(struct merged_job));
    g_array_set_clear_func(jobs, clear_job);
    return jobs;
}

struct continued_jobs {
    const uint32_t *numbers;
    uint32_t count;
};

static bool can_join(const GArray *jobs, uint32_t number, const struct rank_list *rank_list, uint32_t job,
                     struct continued_jobs continued)
{
    const struct merged_job *merged = &g_array_index(jobs, struct merged_job, number);
    const struct ranked_job *own = &g_array_index(rank_list->jobs, struct ranked_job, job);
    if (merged->size != own->size || strcmp(merged->name, own->name) != 0)
        return false;
    for (uint32_t i = 0; i < continued.count; i++)
        if (continued.numbers[i] == number)
            return true;
    for (guint i = 0; i < rank_list->global_ranks->len; i++) {
        const struct global_rank *global_rank =
            &g_array_index(rank_list->global_ranks, struct global_rank, i);
        if (global_rank->job == job && global_rank->location != UNDEFINED &&
            merged->is_recorded[global_rank->rank])
            return false;
    }
    return true;
}

static uint32_t admit_job(GArray *jobs, const struct rank_list *rank_list, uint32_t job,
                          struct continued_jobs continued)
{
    uint32_t number = 0;
    uint32_t first_global_rank = 0;
    for (; number < jobs->len && !can_join(jobs, number, rank_list, job, continued); number++)
        first_global_rank += g_array_index(jobs, struct merged_job, number).size;
    if (number == jobs->len) {
        const struct ranked_job *own = &g_array_index(rank_list->jobs, struct ranked_job, job);
        struct merged_job added = {g_strdup(own->name), own->size, first_global_rank,
                                   g_new0(bool, own->size)};
        g_array_append_val(jobs, added);
    }
    for (guint i = 0; i < rank_list->global_ranks->len; i++) {
        const struct global_rank *global_rank =
            &g_array_index(rank_list->global_ranks, struct global_rank, i);
        if (global_rank->job == job && global_rank->location != UNDEFINED)
            g_array_index(jobs, struct merged_job, number).is_recorded[global_rank->rank] = true;
    }
    return number;
}

uint32_t *merged_jobs_admit(GArray *jobs, const struct rank_list *rank_list, const uint32_t *continued,
                            uint32_t continued_count)
{
    uint32_t *numbers = g_new(uint32_t, rank_list->jobs->len + 1);
    for (uint32_t job = 0; job < rank_list->jobs->len; job++)
        numbers[job] = admit_job(jobs, rank_list, job, (struct continued_jobs){continued, continued_count});
    return numbers;
}

uint64_t *comm_identities(const struct merge_source *source, const struct rank_list *rank_list,
                          const uint32_t *jobs)
{
    uint64_t *identities = g_new0(uint64_t, source_count(source, OTF2_TYPE_COMM) + 1);
    struct pair_map namesakes = {0};
    for (uint32_t comm = 0; comm < source_count(source, OTF2_TYPE_COMM); comm++) {
        struct comm_sides sides = comm_sides_of(source, comm);
        if (!sides.count)
            continue;
        const struct global_rank *known = NULL;
        for (unsigned side = 0; side < sides.count; side++)
            for (uint32_t i = 0; !known && i < sides.sizes[side]; i++)
                known = rank_list_at(rank_list, sides.global_ranks[side][i]);
        struct digest digest = {0};
        digest_add_text(&digest, source_string(source, source_word(source, OTF2_TYPE_COMM, comm, WORD_NAME)));
        digest_add(&digest, (uint64_t)sides.sizes[1] << 32 | sides.sizes[0]);
        digest_add(&digest, known ? jobs[known->job] : NO_JOB);
        identities[comm] = digest_of_pair(digest.wide, ++*digest_claim(&namesakes, digest)) | 1;
    }
    pair_map_clear(&namesakes);
    return identities;
}

char *merged_job_absent_ranks(const struct merged_job *job)
{
    GString *list = g_string_new(NULL);
    for (uint32_t rank = 0; rank < job->size; rank++) {
        if (job->is_recorded[rank])
            continue;
        if (list->len > LONGEST_RANK_LIST)
            return g_string_free(g_string_append(list, " and more"), FALSE);
        uint32_t first = rank;
        while (rank + 1 < job->size && !job->is_recorded[rank + 1])
            rank++;
        g_string_append_printf(list, "%s%u", list->len ? ", " : "", first);
        if (rank > first)
            g_string_append_printf(list, "-%u", rank);
    }
    return g_string_free(list, list->len == 0);
}
