#include "tools/merge/input_scan.h"

#include <inttypes.h>

#include "base/message.h"
#include "base/units.h"
#include "tools/merge/digest.h"

/* A date is read beside the clock, a moment apart. More than this is a reboot, or a clock that was set. */
static const int64_t SAME_CLOCK_NS = NS_PER_MS;

static void clear_input(void *data)
{
    struct input *input = data;
    g_free(input->folder);
    g_array_unref(input->hosts);
    g_free(input->jobs);
}

static void clear_clock(void *clock)
{
    g_free(((struct host_clock *)clock)->bends);
}

static void clear_owner(void *owner)
{
    g_free(((struct clock_owner *)owner)->host);
    g_free(((struct clock_owner *)owner)->clock_name);
}

static GArray *new_array(size_t item_size, GDestroyNotify clear)
{
    GArray *array = g_array_new(FALSE, FALSE, item_size);
    g_array_set_clear_func(array, clear);
    return array;
}

void scan_init(struct input_scan *scan, struct notes *notes, struct sync_points *sync_points)
{
    *scan = (struct input_scan){
        .notes = notes,
        .sync_points = sync_points,
        .inputs = new_array(sizeof(struct input), clear_input),
        .clocks = new_array(sizeof(struct host_clock), clear_clock),
        .owners = new_array(sizeof(struct clock_owner), clear_owner),
        .jobs = merged_jobs_new(),
        .clocks_by_host = g_hash_table_new(g_str_hash, g_str_equal),
    };
}

void scan_clear(struct input_scan *scan)
{
    g_hash_table_unref(scan->clocks_by_host);
    g_array_unref(scan->inputs);
    g_array_unref(scan->clocks);
    g_array_unref(scan->owners);
    g_array_unref(scan->jobs);
    pair_map_clear(&scan->recordings);
    pair_map_clear(&scan->regions);
}

uint64_t source_content(const struct merge_source *source)
{
    struct digest digest = {source->date_ns, source->first_tick};
    digest_add(&digest, source->length_ticks);
    for (guint i = 0; i < source->words->len; i++)
        digest_add(&digest, g_array_index(source->words, uint64_t, i));
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_STRING); i++)
        digest_add(&digest, source_at(source, OTF2_TYPE_STRING, i)->salt);
    return digest.wide;
}

bool source_node_is_root_of(const struct merge_source *source, uint64_t node, const char *class)
{
    return node != UNDEFINED && source_word(source, SPACE_NODE, node, NODE_PARENT) == UNDEFINED &&
           strcmp(source_string(source, source_word(source, SPACE_NODE, node, NODE_CLASS)), class) == 0;
}

static bool is_host(const struct merge_source *source, uint64_t node)
{
    uint64_t parent = source_word(source, SPACE_NODE, node, NODE_PARENT);
    if (parent != UNDEFINED)
        return source_node_is_root_of(source, parent, CLUSTER_CLASS);
    return !source_node_is_root_of(source, node, CLUSTER_CLASS) &&
           !source_node_is_root_of(source, node, ELSEWHERE_CLASS);
}

static int compare_hosts(const void *one, const void *other)
{
    uint32_t a = ((const struct input_host *)one)->node;
    uint32_t b = ((const struct input_host *)other)->node;
    return (a > b) - (a < b);
}

static const struct input_host *find_host(const struct input *input, uint64_t node)
{
    return bsearch(&(struct input_host){.node = node}, input->hosts->data, input->hosts->len,
                   sizeof(struct input_host), compare_hosts);
}

const struct input_host *input_host_of(const struct input *input, const struct merge_source *source,
                                       uint64_t location)
{
    uint64_t group = source_word(source, OTF2_TYPE_LOCATION, location, LOCATION_GROUP);
    uint64_t node = source_word(source, OTF2_TYPE_LOCATION_GROUP, group, LOCATION_GROUP_NODE);
    for (; node != UNDEFINED; node = source_word(source, SPACE_NODE, node, NODE_PARENT))
        if (find_host(input, node))
            return find_host(input, node);
    return &g_array_index(input->hosts, struct input_host, 0);
}

static const char *host_name(const struct merge_source *source, const struct input_host *host)
{
    return source_string(source, source_word(source, SPACE_NODE, host->node, WORD_NAME));
}

/* Several archives of one host, such as one for each rank, keep their places on its clock exactly. */
static bool share_clock(struct input_scan *scan, const struct merge_source *source, const char *clock_name,
                        struct input_host *host)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(scan->clocks_by_host, host_name(source, host)));
    if (!number || !clock_name)
        return false;
    const struct clock_owner *owner = &g_array_index(scan->owners, struct clock_owner, number - 1);
    struct host_clock *clock = &g_array_index(scan->clocks, struct host_clock, number - 1);
    int64_t start = (int64_t)(source->first_tick - owner->first_tick);
    int64_t by_date = (int64_t)source->date_ns - clock->date_ns;
    if (g_strcmp0(owner->clock_name, clock_name) != 0 || start < by_date - SAME_CLOCK_NS ||
        start > by_date + SAME_CLOCK_NS)
        return false;
    host->clock = number - 1;
    host->start = start;
    clock->first = MIN(clock->first, start);
    clock->last = MAX(clock->last, start + (int64_t)source_elapsed(source, UINT64_MAX));
    return true;
}

static void add_clock(struct input_scan *scan, const struct merge_source *source, const struct input *input,
                      struct input_host *host)
{
    const char *clock_name = input->is_merged || source->ticks_per_second != NS_PER_S
                                 ? NULL
                                 : g_hash_table_lookup(source->properties, PROPERTY("CLOCK"));
    if (share_clock(scan, source, clock_name, host))
        return;
    struct host_clock clock = {.date_ns = (int64_t)source->date_ns,
                               .last = (int64_t)source_elapsed(source, UINT64_MAX)};
    struct clock_owner owner = {g_strdup(host_name(source, host)), g_strdup(clock_name),
                                .first_tick = source->first_tick};
    if (!source->date_ns) {
        clock.date_ns = scan->clocks->len ? g_array_index(scan->clocks, struct host_clock, 0).date_ns : 0;
        notes_add(scan->notes, owner.host,
                  "the archive has no date, so it was taken to start with the first.");
    }
    host->clock = scan->clocks->len;
    g_array_append_val(scan->clocks, clock);
    g_array_append_val(scan->owners, owner);
    g_hash_table_insert(scan->clocks_by_host, owner.host, GUINT_TO_POINTER(scan->clocks->len));
}

static const uint64_t *node_property(const struct merge_source *source, guint position, const char *prefix)
{
    const struct input_definition *definition =
        &g_array_index(source->definitions, struct input_definition, position);
    const uint64_t *words = source_words(source, definition);
    return definition->kind == DEFINE_NODE_PROPERTY &&
                   g_str_has_prefix(source_string(source, words[PROPERTY_NAME]), prefix)
               ? words
               : NULL;
}

static void read_earlier_corrections(struct input_scan *scan, const struct merge_source *source,
                                     const struct input *input)
{
    for (guint i = 0; i < source->definitions->len; i++) {
        const uint64_t *offset = node_property(source, i, OFFSET_PROPERTY);
        const uint64_t *words = offset ? offset : node_property(source, i, DRIFT_PROPERTY);
        const struct input_host *host = words ? find_host(input, words[WORD_OWNER]) : NULL;
        if (!host)
            continue;
        struct clock_owner *owner = &g_array_index(scan->owners, struct clock_owner, host->clock);
        memcpy(offset ? (void *)&owner->earlier_offset_ns : (void *)&owner->earlier_drift_ppm,
               &words[PROPERTY_VALUE], sizeof *words);
    }
}

/* NULL, or an earlier input that holds one of its recordings too. */
static const char *claim_recordings(struct input_scan *scan, const struct merge_source *source,
                                    const struct input *input)
{
    g_autoptr(GArray) recordings = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_array_append_val(recordings, input->content);
    for (guint i = 0; input->is_merged && i < source->definitions->len; i++)
        if (node_property(source, i, RECORDING_PROPERTY))
            g_array_append_val(recordings, node_property(source, i, RECORDING_PROPERTY)[PROPERTY_VALUE]);
    for (guint i = 0; i < recordings->len; i++) {
        uint32_t *holder = pair_map_claim(&scan->recordings, g_array_index(recordings, uint64_t, i), 0);
        if (*holder && *holder != UINT32_MAX)
            return g_array_index(scan->inputs, struct input, *holder - 1).folder;
        *holder = UINT32_MAX;
    }
    for (guint i = 0; i < recordings->len; i++)
        *pair_map_claim(&scan->recordings, g_array_index(recordings, uint64_t, i), 0) = scan->inputs->len + 1;
    return NULL;
}

static void count_definitions(struct input_scan *scan, const struct merge_source *source)
{
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_LOCATION); i++) {
        uint64_t events = source_word(source, OTF2_TYPE_LOCATION, i, LOCATION_EVENTS);
        scan->location_count += events > 0;
    }
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_REGION); i++) {
        const struct input_definition *region = source_at(source, OTF2_TYPE_REGION, i);
        scan->has_mpi_calls |= source_words(source, region)[REGION_PARADIGM] == OTF2_PARADIGM_MPI;
        struct digest digest = {region->salt, 0};
        for (uint32_t word = region->first_word; word < region->first_word + region->word_count; word++) {
            uint64_t value = g_array_index(source->words, uint64_t, word);
            bool is_text = source->word_spaces->data[word] == OTF2_TYPE_STRING && value != UNDEFINED;
            digest_add(&digest, is_text ? source_at(source, OTF2_TYPE_STRING, value)->salt : value);
        }
        *digest_claim(&scan->regions, digest) = 1;
    }
}

/* The dates serve where the ticks do not: the recorder relates a clock of -k to its own anew each time. */
static bool follows(const struct input *later, const struct input *earlier)
{
    return later->date_ns > earlier->date_ns &&
           (later->first_tick == earlier->first_tick + (uint64_t)earlier->length_ns ||
            ABS(later->date_ns - earlier->date_ns - earlier->length_ns) <=
                MIN(SAME_CLOCK_NS, earlier->length_ns / 100));
}

/* Gives one of the intervals next to it, or NULL. */
static const struct input *link_intervals(struct input_scan *scan, const struct merge_source *source,
                                          struct input *input)
{
    if (input->hosts->len != 1 || !source_is_ours(source) || !source->description || !source->date_ns ||
        source->ticks_per_second != NS_PER_S)
        return NULL;
    struct digest digest = {0};
    digest_add_text(&digest, host_name(source, (const void *)input->hosts->data));
    digest_add_text(&digest, source->description);
    input->recorder = digest.wide | 1;
    const struct input *neighbour = NULL;
    for (uint32_t i = 0; i < scan->inputs->len; i++) {
        struct input *other = scan_input(scan, i);
        if (other->recorder != input->recorder)
            continue;
        if (other->next == NO_INPUT && input->previous == NO_INPUT && follows(input, other)) {
            other->next = scan->inputs->len;
            input->previous = i;
            neighbour = other;
        } else if (other->previous == NO_INPUT && input->next == NO_INPUT && follows(other, input)) {
            other->previous = scan->inputs->len;
            input->next = i;
            neighbour = other;
        }
    }
    return neighbour;
}

void scan_join_intervals(struct input_scan *scan)
{
    for (uint32_t first = 0; first < scan->inputs->len; first++) {
        const struct input *input = scan_input(scan, first);
        if (input->previous != NO_INPUT)
            continue;
        for (; input->next != NO_INPUT; input = scan_input(scan, input->next)) {
            const struct input *next = scan_input(scan, input->next);
            const struct input_host *earlier = (const void *)input->hosts->data;
            struct input_host *later = (void *)next->hosts->data;
            later->clock = earlier->clock;
            later->start = earlier->start + input->length_ns;
            struct host_clock *clock = &g_array_index(scan->clocks, struct host_clock, later->clock);
            clock->last = MAX(clock->last, later->start + next->length_ns);
        }
    }
}

struct merge_source *input_reopen(const struct input *input, GError **error)
{
    struct merge_source *source = source_open(input->folder, NULL);
    if (source && source_content(source) == input->content)
        return source;
    g_clear_pointer(&source, source_close);
    fail(error, "cannot merge '%s': it has changed meanwhile.\nMerge again.", input->folder);
    return NULL;
}

static void admit(struct input_scan *scan, struct merge_source *source, struct input *input)
{
    struct input_host *hosts = (void *)input->hosts->data;
    for (guint i = 0; i < input->hosts->len; i++)
        add_clock(scan, source, input, &hosts[i]);
    if (input->is_merged)
        read_earlier_corrections(scan, source, input);
    notes_take_from(scan->notes, source, input->is_merged ? NULL : host_name(source, hosts));
    if (source->foreign_definitions)
        notes_add(scan->notes, NULL, "%" PRIu64 " definitions of '%s' are of kinds that merge does not copy.",
                  source->foreign_definitions, input->folder);
    count_definitions(scan, source);
    struct rank_list rank_list;
    rank_list_read(&rank_list, source);
    const struct input *neighbour = link_intervals(scan, source, input);
    input->jobs = merged_jobs_admit(scan->jobs, &rank_list, neighbour ? neighbour->jobs : NULL,
                                    neighbour ? neighbour->job_count : 0);
    input->job_count = rank_list.jobs->len;
    scan_traffic(scan->sync_points, input, source, &rank_list);
    rank_list_clear(&rank_list);
    g_array_append_vals(scan->inputs, input, 1);
}

void scan_add(struct input_scan *scan, const char *folder)
{
    g_autoptr(GError) error = NULL;
    struct merge_source *source = source_open(folder, &error);
    if (!source) {
        notes_add(scan->notes, NULL, "'%s' is left out: %s", folder, error->message);
        return;
    }
    struct input input = {g_strdup(folder),
                          source_content(source),
                          .hosts = g_array_new(FALSE, FALSE, sizeof(struct input_host)),
                          .length_ns = (int64_t)source_elapsed(source, UINT64_MAX),
                          .first_tick = source->first_tick,
                          .date_ns = (int64_t)source->date_ns,
                          .previous = NO_INPUT,
                          .next = NO_INPUT};
    for (uint32_t node = 0; node < source_count(source, SPACE_NODE); node++) {
        input.is_merged |= source_node_is_root_of(source, node, CLUSTER_CLASS);
        if (is_host(source, node))
            g_array_append_vals(input.hosts, &(struct input_host){.node = node}, 1);
    }
    const char *holder = input.hosts->len ? claim_recordings(scan, source, &input) : NULL;
    if (holder)
        notes_add_passing(scan->notes, "'%s' is left out: it repeats a recording in '%s'.", folder, holder);
    else if (!input.hosts->len)
        notes_add(scan->notes, NULL, "'%s' is left out: it names no host.", folder);
    if (holder || !input.hosts->len)
        clear_input(&input);
    else
        admit(scan, source, &input);
    source_close(source);
}
