#include "convert/stack_folding.h"

#include <inttypes.h>

#include "base/message.h"
#include "format/calls.h"

enum {
    STACKS_PER_STATUS = 1 << 12,
    FUNCTIONS_NAMED = 3,
    NAME_COLUMNS = 60,
};

struct stack_folding {
    struct frames *frames;
    struct journal_reader *reader;
    uint64_t stacks_read;
    struct pair_map numbers; /* of frames, plus one; ours, since no thread changes it during the replay */
    GArray *in_kernel;       /* by number */
    struct recursion_level *by_number;
    uint32_t *inlined;
    uint32_t function_count;
    uint32_t *function_sites; /* by region */
    uint32_t mark_sites[2];
    GHashTable *paths; /* by stream, the levels of its last stack */

    GMutex lock; /* of what follows */
    struct recursions *recursions;
    struct recursion_level levels[STACK_DEPTH_MAX];
};

static bool find_stack(struct stack_folding *folding, const struct journal_entry *entry, const char *step,
                       struct stack_change *change)
{
    if (folding->stacks_read++ % STACKS_PER_STATUS == 0)
        message_status("converting: %s, %.0f%%", step, 100 * journal_reader_progress(folding->reader));
    if (entry->kind == ENTRY_SAMPLE)
        return stack_decode(entry, SAMPLE_STACK, change);
    uint64_t words = entry_field(entry, CALL_WORD_COUNT);
    return (entry->kind == ENTRY_CALL_BEGIN || entry->kind == ENTRY_CALL_END ||
            entry->kind == ENTRY_WAIT_STACK) &&
           words <= CALL_WORDS_MAX && stack_decode(entry, CALL_WORDS + (uint32_t)words, change);
}

static void visit_stacks(struct stack_folding *folding, struct journal_reader *reader, entry_visitor visit)
{
    folding->reader = reader;
    journal_reader_preview(reader, STREAMS_OF(STREAM_SAMPLES) | STREAMS_OF(STREAM_CALLS), visit, folding);
}

static bool number_frames(void *context, const struct journal_entry *entry)
{
    struct stack_folding *folding = context;
    struct stack_change change;
    if (!find_stack(folding, entry, "listing frames", &change))
        return true;
    for (uint32_t i = 0; i < change.added; i++) {
        struct frame frame = stack_change_frame(&change, i);
        if (pair_map_find(&folding->numbers, frame.address, frame.binary))
            continue;
        uint32_t number = frames_number(folding->frames, frame);
        *pair_map_claim(&folding->numbers, frame.address, frame.binary) = number + 1;
        g_array_set_size(folding->in_kernel, MAX(folding->in_kernel->len, number + 1));
        g_array_index(folding->in_kernel, bool, number) = frame.binary == BINARY_ID_KERNEL;
    }
    return true;
}

struct stack_folding *stack_folding_new(struct journal_reader *reader, struct frames *frames)
{
    struct stack_folding *folding = g_new0(struct stack_folding, 1);
    folding->frames = frames;
    folding->in_kernel = g_array_new(FALSE, TRUE, sizeof(bool));
    folding->recursions = recursions_new();
    g_mutex_init(&folding->lock);
    visit_stacks(folding, reader, number_frames);
    return folding;
}

void stack_folding_free(struct stack_folding *folding)
{
    pair_map_clear(&folding->numbers);
    g_array_unref(folding->in_kernel);
    g_free(folding->by_number);
    g_free(folding->inlined);
    g_free(folding->function_sites);
    g_mutex_clear(&folding->lock);
    recursions_free(folding->recursions);
    g_free(folding);
}

/* A function is its region. The kernel's frames stay as they are: they are few, and tell of interrupts. */
static void describe_frames(struct stack_folding *folding, const struct catalog *catalog)
{
    uint32_t count = folding->in_kernel->len;
    size_t site_count = 0;
    for (uint32_t number = 0; number < count; number++)
        site_count += frames_sites(folding->frames, number).count;
    folding->by_number = g_new0(struct recursion_level, count + 1);
    uint32_t *regions = folding->inlined = g_new0(uint32_t, site_count + 1);
    for (uint32_t number = 0; number < count; number++) {
        struct frame_sites sites = frames_sites(folding->frames, number);
        for (uint32_t i = 0; i < sites.count; i++)
            regions[i] = catalog_site_at(catalog, sites.sites[i])->region;
        folding->by_number[number] = (struct recursion_level){
            .frame = number,
            .function = g_array_index(folding->in_kernel, bool, number) ? NO_FUNCTION : regions[0],
            .inlined_count = sites.count - 1,
            .inlined = regions + 1,
        };
        regions += sites.count;
    }
    folding->function_count = catalog->regions->len;
    recursions_reserve(folding->recursions, folding->function_count);
}

/* False for a frame that was not there to be numbered, as when a block could be read only the second time. */
static bool find_level(const struct stack_folding *folding, struct frame frame, struct recursion_level *level)
{
    uint32_t found = pair_map_find(&folding->numbers, frame.address, frame.binary);
    if (found)
        *level = folding->by_number[found - 1];
    return found;
}

static bool scan_stack(void *context, const struct journal_entry *entry)
{
    struct stack_folding *folding = context;
    struct stack_change change;
    if (!find_stack(folding, entry, "looking for recursion", &change))
        return true;
    void *stream = GUINT_TO_POINTER((uint32_t)entry->stream << STREAM_CPU_BITS | entry->cpu);
    GArray *path = g_hash_table_lookup(folding->paths, stream);
    if (!path)
        g_hash_table_insert(folding->paths, stream,
                            path = g_array_new(FALSE, FALSE, sizeof(struct recursion_level)));
    if (change.shared > path->len)
        return true;
    struct recursion_level *levels = (void *)g_array_set_size(path, change.shared + change.added)->data;
    for (uint32_t i = 0; i < change.added; i++)
        if (!find_level(folding, stack_change_frame(&change, i), &levels[change.shared + i]))
            levels[change.shared + i] = (struct recursion_level){.function = NO_FUNCTION};
    recursions_scan(folding->recursions, levels, path->len);
    return true;
}

static uint32_t add_frame_at(struct stack_folding *folding, uint32_t site)
{
    frames_add_named(folding->frames, (struct frame){site, BINARY_ID_FOLDED}, site);
    return site;
}

bool stack_folding_scan(struct stack_folding *folding, struct journal_reader *reader, struct catalog *catalog)
{
    describe_frames(folding, catalog);
    folding->paths = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    visit_stacks(folding, reader, scan_stack);
    g_clear_pointer(&folding->paths, g_hash_table_unref);
    recursions_end_scan(folding->recursions);
    bool has_chosen = false;
    for (uint32_t function = 0; function < folding->function_count; function++)
        has_chosen |= recursions_is_chosen(folding->recursions, function);
    if (!has_chosen)
        return false;
    /* Made now, since the threads that fold must leave the catalog to the replay. */
    folding->function_sites = g_new(uint32_t, folding->function_count);
    for (uint32_t function = 0; function < folding->function_count; function++)
        folding->function_sites[function] =
            add_frame_at(folding, catalog_site(catalog, function, NO_REFERENCE, NO_OFFSET));
    folding->mark_sites[false] =
        add_frame_at(folding, catalog_artificial_site(catalog, FOLDED_NAME, FOLDED_NAME));
    folding->mark_sites[true] =
        add_frame_at(folding, catalog_artificial_site(catalog, ESTIMATED_NAME, FOLDED_NAME));
    return true;
}

uint32_t stack_folding_mark(const struct stack_folding *folding, bool is_estimated)
{
    return folding->mark_sites[is_estimated];
}

static struct frame frame_of(const struct stack_folding *folding, const struct frame *stack,
                             struct folded_frame folded)
{
    if (folded.kind == FOLDED_KEPT)
        return stack[folded.value];
    uint32_t site = folded.kind == FOLDED_FUNCTION ? folding->function_sites[folded.value]
                                                   : folding->mark_sites[folded.kind == FOLDED_ESTIMATED];
    return (struct frame){site, BINARY_ID_FOLDED};
}

bool stack_folding_apply(struct stack_folding *folding, const struct frame *stack, uint32_t depth,
                         GArray *folded)
{
    g_mutex_lock(&folding->lock);
    uint32_t known = 0;
    while (known < depth && find_level(folding, stack[known], &folding->levels[known]))
        known++;
    const GArray *result =
        known == depth ? recursions_fold(folding->recursions, 0, folding->levels, depth) : NULL;
    if (result)
        g_array_set_size(folded, result->len);
    for (guint i = 0; result && i < result->len; i++)
        g_array_index(folded, struct frame, i) =
            frame_of(folding, stack, g_array_index(result, struct folded_frame, i));
    g_mutex_unlock(&folding->lock);
    return result;
}

static void append_chosen(GString *text, const struct stack_folding *folding, const struct catalog *catalog)
{
    uint32_t count = 0;
    for (uint32_t function = 0; function < folding->function_count; function++) {
        if (!recursions_is_chosen(folding->recursions, function) || count++ >= FUNCTIONS_NAMED)
            continue;
        const char *name = catalog->strings->pdata[catalog_region_at(catalog, function)->name];
        g_autofree char *shown = g_utf8_substring(name, 0, MIN(g_utf8_strlen(name, -1), NAME_COLUMNS));
        g_string_append_printf(text, "%s%s%s", count > 1 ? ", " : "", shown,
                               g_str_equal(shown, name) ? "" : "...");
    }
    if (count > FUNCTIONS_NAMED)
        g_string_append_printf(text, " and %u more", count - FUNCTIONS_NAMED);
}

static void set_count(struct session *session, const char *property, uint64_t count)
{
    session_add_property(session, property, g_strdup_printf("%" PRIu64, count));
}

void stack_folding_report(const struct stack_folding *folding, const struct catalog *catalog,
                          const struct folded_counts *counts, struct session *session)
{
    if (!counts->samples && !counts->calls_and_waits)
        return;
    set_count(session, "FOLDED_SAMPLES", counts->samples);
    set_count(session, "FOLDED_CALLS", counts->calls_and_waits);
    set_count(session, "ESTIMATED_SAMPLES", counts->estimated_samples);
    g_autoptr(GString) text = g_string_new("recursion in ");
    append_chosen(text, folding, catalog);
    g_string_append(text, " made too many distinct stacks, and is folded in ");
    folded_counts_describe(counts, text);
    session_add_notice(session, text->str);
}
