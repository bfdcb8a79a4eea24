#include "features/calls/loop_filter.h"

#include "base/pair_map.h"
#include "features/calls/repeats.h"
#include "format/calls.h"
#include "journal/stack.h"

enum {
    LOOP_CALLS_MAX = 1024,
    BLOCK_CALLS_MAX = 8,
};

struct looping_thread {
    struct repeats *loops;
    struct repeats *blocks;
    uint64_t announced; /* levels */
};

struct pass {
    uint32_t filters;
    GHashTable *threads;
    GHashTable *hashes; /* by CPU, those of its last stack by depth */
    uint64_t ends;
    GArray *dropped;
};

static void free_thread(void *pointer)
{
    struct looping_thread *thread = pointer;
    g_clear_pointer(&thread->loops, repeats_free);
    g_clear_pointer(&thread->blocks, repeats_free);
    g_free(thread);
}

static void drop(void *dropped, uint64_t number)
{
    GArray *bytes = dropped;
    if (number / CHAR_BIT >= bytes->len)
        g_array_set_size(bytes, (guint)(number / CHAR_BIT + 1));
    g_array_index(bytes, uint8_t, number / CHAR_BIT) |= 1U << number % CHAR_BIT;
}

static struct looping_thread *thread_of(struct pass *pass, uint32_t tid)
{
    struct looping_thread *thread = g_hash_table_lookup(pass->threads, GUINT_TO_POINTER(tid));
    if (!thread) {
        thread = g_new0(struct looping_thread, 1);
        if (pass->filters & FILTER_LOOPS)
            thread->loops = repeats_new(LOOP_CALLS_MAX, drop, pass->dropped);
        if (pass->filters & FILTER_BLOCKS)
            thread->blocks = repeats_new(BLOCK_CALLS_MAX, drop, pass->dropped);
        g_hash_table_insert(pass->threads, GUINT_TO_POINTER(tid), thread);
    }
    return thread;
}

static uint64_t hash_stack(struct pass *pass, const struct journal_entry *entry)
{
    struct stack_change change;
    if (!stack_decode(entry, CALL_WORDS + (uint32_t)MIN(entry_field(entry, CALL_WORD_COUNT), CALL_WORDS_MAX),
                      &change))
        return 0;
    GArray *path = g_hash_table_lookup(pass->hashes, GUINT_TO_POINTER(entry->cpu));
    if (!path) {
        path = g_array_new(FALSE, TRUE, sizeof(uint64_t));
        g_hash_table_insert(pass->hashes, GUINT_TO_POINTER(entry->cpu), path);
    }
    uint64_t *hashes = (void *)g_array_set_size(path, change.shared + change.added + 1)->data;
    for (uint32_t depth = change.shared; depth + 1 < path->len; depth++) {
        struct frame frame = stack_change_frame(&change, depth - change.shared);
        hashes[depth + 1] = pair_hash(hashes[depth] ^ pair_hash(frame.address, frame.binary), 1);
    }
    return hashes[path->len - 1];
}

static bool must_stay(const struct journal_entry *entry)
{
    uint64_t role =
        entry_field(entry, CALL_WORD_COUNT) ? entry_field(entry, CALL_WORDS + IO_WORD_ROLE) : IO_NONE;
    bool changes_handles = role == IO_CLOSE || ((role == IO_OPEN || role == IO_DUPLICATE) &&
                                                entry_field(entry, CALL_WORDS + IO_WORD_OTHER));
    return changes_handles || entry_field(entry, CALL_AGE) >= FILTER_LONGEST_NS ||
           (entry_field(entry, CALL_FLAGS) & (CALL_UNFINISHED | CALL_UNSTARTED | CALL_INSTANT | CALL_PINNED));
}

static void read_call(struct pass *pass, const struct journal_entry *entry, uint64_t stack)
{
    struct looping_thread *thread = thread_of(pass, (uint32_t)entry_field(entry, CALL_TID));
    bool is_end = entry->kind == ENTRY_CALL_END;
    uint64_t level = entry_field(entry, CALL_LEVEL);
    bool was_announced = is_end && level < thread->announced;
    thread->announced = level + !is_end;
    if (was_announced || (entry_field(entry, CALL_FLAGS) & (CALL_EXCEPTION | CALL_FOUND)))
        return;
    uint64_t age = entry_field(entry, CALL_AGE);
    /* A call that fails is another call. */
    bool failed = entry_field(entry, CALL_FUNCTION) < FIRST_PROBED_FUNCTION &&
                  (int64_t)zigzag_decode(entry_field(entry, CALL_RESULT)) < 0;
    struct repeated_call call = {
        .site = pair_hash(stack + failed, (uint32_t)entry_field(entry, CALL_FUNCTION)),
        .time = entry->time - age,
        .number = is_end && !must_stay(entry) ? pass->ends - 1 : NOT_DROPPABLE,
        .duration = is_end ? (uint32_t)MIN(age, UINT32_MAX) : 0,
    };
    if (thread->loops)
        repeats_add(thread->loops, &call);
    if (thread->blocks)
        repeats_add(thread->blocks, &call);
}

static bool read_entry(void *context, const struct journal_entry *entry)
{
    struct pass *pass = context;
    if (entry->kind == ENTRY_THREAD_END)
        g_hash_table_remove(pass->threads, GUINT_TO_POINTER((uint32_t)entry_field(entry, END_TID)));
    if (entry->stream != STREAM_CALLS)
        return true;
    pass->ends += entry->kind == ENTRY_CALL_END;
    if (entry->kind == ENTRY_WAIT_STACK || entry->kind == ENTRY_TALLY_SITE)
        hash_stack(pass, entry);
    else if (entry->kind == ENTRY_CALL_BEGIN || entry->kind == ENTRY_CALL_END)
        read_call(pass, entry, hash_stack(pass, entry));
    return true;
}

GArray *loop_filter_run(struct journal_reader *reader, uint32_t filters)
{
    g_autoptr(GHashTable) threads = g_hash_table_new_full(NULL, NULL, NULL, free_thread);
    g_autoptr(GHashTable) hashes = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    struct pass pass = {filters, threads, hashes, 0, g_array_new(FALSE, TRUE, 1)};
    journal_reader_merge(reader, STREAMS_OF(STREAM_TASKS) | STREAMS_OF(STREAM_CALLS), read_entry, &pass);
    return pass.dropped;
}
