/* The output of a pass: streams, stacks, sums over slots, and what it all would cost in an archive. */
#include "journal/thinning/pass.h"

enum {
    SPAN_BEFORE_WINDOW = 0,
    SPAN_OPEN = UINT8_MAX,
    CONTEXT_BYTES = 13,
    CONTEXTS_KNOWN_MOST = 190000, /* which fit a map of 4 MiB */
    FRAME_BYTES = 24,             /* its share of a region, a name and a line */
};

struct thin_stream {
    struct journal_stream *out;
    struct stack_history written;
    GArray *path; /* the stack that was read last, outermost frame first */
};

static void free_stream(void *pointer)
{
    struct thin_stream *stream = pointer;
    journal_stream_free(stream->out);
    stack_history_clear(&stream->written);
    g_array_unref(stream->path);
    g_free(stream);
}

static guint hash_sum(const void *pointer)
{
    const struct sum_key *key = pointer;
    uint64_t hash = (uintptr_t)key->thread;
    for (size_t i = 0; i < G_N_ELEMENTS(key->numbers); i++)
        hash = pair_hash(hash + key->numbers[i], 1);
    return (guint)hash;
}

static gboolean sums_match(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct sum_key)) == 0;
}

static void free_sum(void *sum)
{
    g_free((char *)((struct sum *)sum)->entry.texts[0]);
    g_clear_pointer(&((struct sum *)sum)->growing_fields, g_array_unref);
    g_free(sum);
}

void pass_begin(struct thinning *thinning, struct journal *out)
{
    thinning->pass = (struct thin_pass){
        .out = out,
        .now = thinning->start,
        .in_window = !thinning->is_cut,
        .streams = g_hash_table_new_full(NULL, NULL, NULL, free_stream),
        .processes = g_hash_table_new(NULL, NULL),
        .aggregates = g_ptr_array_new_with_free_func(g_free),
        .named_aggregates = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
        .held = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    thread_table_init(&thinning->pass.live_threads, &thin_thread_visitor, thinning);
    for (int detail = 0; detail < DETAILS; detail++)
        thinning->pass.sums[detail] = g_hash_table_new_full(hash_sum, sums_match, NULL, free_sum);
}

void pass_end(struct thinning *thinning)
{
    struct thin_pass *pass = &thinning->pass;
    GHashTable *tables[] = {pass->streams, pass->processes, pass->named_aggregates, pass->seen, pass->held};
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_hash_table_unref(tables[i]);
    for (int detail = 0; detail < DETAILS; detail++)
        g_hash_table_unref(pass->sums[detail]);
    thread_table_clear(&pass->live_threads);
    g_ptr_array_unref(pass->aggregates);
    pair_map_clear(&pass->contexts);
}

static struct thin_stream *stream_of(struct thinning *thinning, const struct journal_entry *entry)
{
    void *key = GUINT_TO_POINTER((uint32_t)entry->stream << STREAM_CPU_BITS | entry->cpu);
    struct thin_stream *stream = g_hash_table_lookup(thinning->pass.streams, key);
    if (!stream) {
        stream = g_new(struct thin_stream, 1);
        *stream =
            (struct thin_stream){.out = journal_stream_new(thinning->pass.out, entry->stream, entry->cpu),
                                 .path = g_array_new(FALSE, FALSE, sizeof(struct frame))};
        g_hash_table_insert(thinning->pass.streams, key, stream);
    }
    return stream;
}

static void append(struct thin_stream *stream, const struct journal_entry *entry)
{
    struct journal_entry plain = *entry;
    if (!plain.texts[1] || !plain.texts[1][0])
        plain.texts[1] = NULL;
    if (!plain.texts[1] && plain.texts[0] && !plain.texts[0][0])
        plain.texts[0] = NULL;
    journal_append(stream->out, &plain);
}

void pass_emit_uncharged(struct thinning *thinning, const struct journal_entry *entry)
{
    if (!thinning->pass.out)
        return;
    struct thin_stream *stream = stream_of(thinning, entry);
    /* It begins a block, and the next stack must not lean on the block before. */
    if (journal_stream_is_fresh(stream->out))
        stream->written.depth = 0;
    append(stream, entry);
}

static bool is_wanted(const struct thinning *thinning, enum detail detail)
{
    return thinning->pass.out && (detail == DETAILS || thinning->levels[detail] != LEVEL_GONE);
}

void pass_emit(struct thinning *thinning, const struct journal_entry *entry)
{
    enum detail detail = rules_detail(entry);
    if (!is_wanted(thinning, detail))
        return;
    thinning->pass.costs[detail] += rules_cost(entry);
    pass_emit_uncharged(thinning, entry);
}

bool pass_is_first(struct thinning *thinning, const struct journal_entry *entry)
{
    const uint64_t head[] = {entry->kind, entry->cpu, entry->time};
    GString *content = g_string_new_len((const char *)head, sizeof head);
    g_string_append_len(content, (const char *)entry->fields,
                        (gssize)(entry->field_count * sizeof(uint64_t)));
    g_string_append_printf(content, "%s\n%s", entry->texts[0], entry->texts[1]);
    return g_hash_table_add(thinning->pass.seen, g_string_free_to_bytes(content));
}

void pass_emit_once(struct thinning *thinning, const struct journal_entry *entry)
{
    if (pass_is_first(thinning, entry))
        pass_emit(thinning, entry);
}

bool pass_follow_stack(struct thinning *thinning, const struct journal_entry *entry, uint32_t first)
{
    struct stack_change change;
    if (!thinning->pass.out || !stack_decode(entry, first, &change))
        return false;
    GArray *path = stream_of(thinning, entry)->path;
    if (change.shared > path->len)
        return false;
    g_array_set_size(path, change.shared + change.added);
    for (uint32_t i = 0; i < change.added; i++)
        g_array_index(path, struct frame, change.shared + i) = stack_change_frame(&change, i);
    return true;
}

static bool is_new(struct pair_map *map, uint64_t wide, uint32_t narrow)
{
    uint32_t *slot = pair_map_claim(map, wide, narrow);
    bool was_empty = !*slot;
    *slot = 1;
    return was_empty;
}

static bool is_counted(const struct thin_pass *pass, uint64_t hash)
{
    return hash <= UINT64_MAX >> pass->context_shift;
}

static void forget_half_of_contexts(struct thin_pass *pass)
{
    struct pair_map all = pass->contexts;
    pass->contexts = (struct pair_map){0};
    pass->context_shift++;
    for (size_t i = 0; i < all.capacity; i++)
        if (all.slots[i].value && is_counted(pass, all.slots[i].wide))
            is_new(&pass->contexts, all.slots[i].wide, 0);
    pair_map_clear(&all);
}

/* How many new contexts this one stands for. Once there are many, a share of them is counted for all. */
static uint64_t count_context(struct thin_pass *pass, uint64_t hash)
{
    if (pass->contexts.used >= CONTEXTS_KNOWN_MOST)
        forget_half_of_contexts(pass);
    return is_counted(pass, hash) && is_new(&pass->contexts, hash, 0) ? UINT64_C(1) << pass->context_shift
                                                                      : 0;
}

void pass_emit_with_stack(struct thinning *thinning, const struct journal_entry *entry, uint32_t first)
{
    struct thin_pass *pass = &thinning->pass;
    enum detail detail = rules_detail(entry);
    if (!is_wanted(thinning, detail))
        return;
    struct thin_stream *stream = stream_of(thinning, entry);
    struct stack *stack = &thinning->stack;
    stack->depth = stream->path->len;
    uint64_t hash = 0;
    for (uint32_t level = 0; level < stack->depth; level++) {
        struct frame frame = g_array_index(stream->path, struct frame, level);
        stack->frames[stack->depth - 1 - level] = frame;
        hash = pair_hash(hash ^ pair_hash(frame.address, frame.binary), 1);
        uint64_t contexts = count_context(pass, hash);
        pass->costs[detail] += contexts * CONTEXT_BYTES;
        if ((contexts || pass->context_shift) && is_new(&pass->frames, frame.address, frame.binary))
            pass->costs[detail] += FRAME_BYTES;
    }
    struct journal_entry kept = *entry;
    kept.fields = thinning->fields;
    kept.field_count = first;
    pass->costs[detail] += rules_cost(&kept);
    kept.field_count += stack_encode(&stream->written, stream->out, stack, thinning->fields + first);
    append(stream, &kept);
}

static int compare_sums(const void *one, const void *other)
{
    uint64_t first = ((const struct sum *)one)->entry.time;
    uint64_t second = ((const struct sum *)other)->entry.time;
    return (first > second) - (first < second);
}

static void flush(struct thinning *thinning, enum detail detail)
{
    g_autoptr(GList) sums = g_list_sort(g_hash_table_get_values(thinning->pass.sums[detail]), compare_sums);
    uint64_t *costs = thinning->pass.costs;
    for (const GList *link = sums; link; link = link->next) {
        const struct sum *sum = link->data;
        uint64_t before = costs[detail];
        pass_emit(thinning, &sum->entry);
        /* Wider slots would not save this one; only folding its thread does. */
        const struct thin_thread *thread = sum->key.thread;
        if (!thread || !thread->end)
            continue;
        uint64_t life = MIN(thread->end, MAX(thinning->end, thread->begin)) - thread->begin;
        if (!(life / 2 >> thinning->levels[detail]) && life < (thinning->end - thinning->start) / 2) {
            costs[DETAIL_THREADS] += threads_can_be_folded(thinning, thread) ? costs[detail] - before : 0;
            costs[detail] = before;
        }
    }
    g_hash_table_remove_all(thinning->pass.sums[detail]);
}

void pass_flush_sums(struct thinning *thinning)
{
    for (int detail = 0; detail < DETAILS; detail++)
        flush(thinning, detail);
}

struct sum *pass_sum(struct thinning *thinning, struct sum_key key, const struct journal_entry *like)
{
    struct thin_pass *pass = &thinning->pass;
    enum detail detail = rules_detail(like);
    /* Slots lie where they did in earlier passes, so each is two of the level below. */
    uint64_t slot = like->time >> thinning->levels[detail];
    if (slot > pass->slots[detail]) {
        flush(thinning, detail);
        pass->slots[detail] = slot;
    }
    struct sum *sum = g_hash_table_lookup(pass->sums[detail], &key);
    if (!sum) {
        sum = g_malloc0(sizeof *sum + like->field_count * sizeof(uint64_t));
        sum->key = key;
        sum->began = like->time;
        sum->entry = *like;
        sum->entry.fields = sum->fields;
        sum->entry.texts[0] = g_strdup(like->texts[0]);
        sum->entry.texts[1] = NULL;
        g_hash_table_insert(pass->sums[detail], &sum->key, sum);
    }
    sum->entry.time = MAX(sum->entry.time, like->time);
    sum->additions++;
    return sum;
}

struct journal_entry *entry_copy(const struct journal_entry *entry)
{
    size_t field_bytes = entry->field_count * sizeof(uint64_t);
    struct journal_entry *copy =
        g_malloc(sizeof *copy + field_bytes + strlen(entry->texts[0]) + strlen(entry->texts[1]) + 2);
    *copy = *entry;
    char *at = (char *)(copy + 1);
    copy->fields = memcpy(at, entry->fields, field_bytes);
    copy->texts[0] = at += field_bytes;
    copy->texts[1] = at = stpcpy(at, entry->texts[0]) + 1;
    stpcpy(at, entry->texts[1]);
    return copy;
}

uint32_t span_open(struct thinning *thinning)
{
    if (!thinning->pass.out)
        g_byte_array_append(thinning->spans, &(const uint8_t){SPAN_OPEN}, 1);
    return thinning->pass.next_span++;
}

void span_close(struct thinning *thinning, uint32_t *span, uint64_t began)
{
    const struct thin_pass *pass = &thinning->pass;
    if (!pass->out && *span != NO_SPAN)
        thinning->spans->data[*span] = pass->in_window
                                           ? (uint8_t)binary_digits((pass->now - MIN(began, pass->now)) | 1)
                                           : SPAN_BEFORE_WINDOW;
    *span = NO_SPAN;
}

bool span_stays(const struct thinning *thinning, uint32_t span, enum detail detail)
{
    return span < thinning->spans->len && thinning->spans->data[span] > thinning->levels[detail] &&
           thinning->levels[detail] != LEVEL_GONE;
}
