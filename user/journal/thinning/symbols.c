/*
 * Symbols are copied as they are, since any of them may yet be sampled. Past their allowance, binaries that
 * have frames, and then the latest, keep all theirs; the others keep those that a frame lies in.
 */
#include "journal/thinning/pass.h"

enum {
    SYMBOL_BYTES = 8,     /* beside its name */
    BINARIES_MOST = 16384 /* without frames; older ones are forgotten */
};

struct binary_symbols {
    uint32_t id;
    uint64_t bytes;    /* uncompressed */
    GArray *addresses; /* of its frames, in order */
    enum {
        KEEPS_ALL,
        KEEPS_NEEDED,
        KEEPS_NOTHING
    } fate;
};

struct pruning {
    GHashTable *binaries;
    struct journal_stream *out;
};

static void free_binary(void *binary)
{
    g_array_unref(((struct binary_symbols *)binary)->addresses);
    g_free(binary);
}

static struct binary_symbols *find(struct pruning *pruning, uint64_t id)
{
    struct binary_symbols *binary = g_hash_table_lookup(pruning->binaries, GUINT_TO_POINTER((uint32_t)id));
    if (!binary) {
        binary = g_new(struct binary_symbols, 1);
        *binary = (struct binary_symbols){.id = (uint32_t)id,
                                          .addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
        g_hash_table_insert(pruning->binaries, GUINT_TO_POINTER(binary->id), binary);
    }
    return binary;
}

static bool measure(void *pruning, const struct journal_entry *entry)
{
    find(pruning, entry_field(entry, BINARY_ID))->bytes += SYMBOL_BYTES + strlen(entry->texts[0]);
    return true;
}

static int compare_addresses(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

static int compare_worth(const void *one, const void *other)
{
    const struct binary_symbols *first = one;
    const struct binary_symbols *second = other;
    if (!first->addresses->len != !second->addresses->len)
        return first->addresses->len ? -1 : 1;
    return first->id > second->id ? -1 : 1;
}

static void choose_fates(struct pruning *pruning)
{
    g_autoptr(GList) binaries = g_list_sort(g_hash_table_get_values(pruning->binaries), compare_worth);
    /* They compress to a third or so, which leaves room for those that are yet to come. */
    uint64_t room = SYMBOLS_ALLOWANCE;
    unsigned count = 0;
    for (const GList *link = binaries; link; link = link->next) {
        struct binary_symbols *binary = link->data;
        g_array_sort(binary->addresses, compare_addresses);
        if (binary->id == BINARY_ID_KERNEL)
            continue;
        if (!binary->addresses->len && ++count > BINARIES_MOST)
            binary->fate = KEEPS_NOTHING;
        else if (binary->bytes > room)
            binary->fate = KEEPS_NEEDED;
        else
            room -= binary->bytes;
    }
}

static bool has_frame(const struct binary_symbols *binary, const struct journal_entry *symbol)
{
    const uint64_t *addresses = (const void *)binary->addresses->data;
    uint64_t start = zigzag_decode(entry_field(symbol, SYMBOL_START));
    guint low = 0;
    for (guint high = binary->addresses->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (addresses[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    return low < binary->addresses->len && addresses[low] - start < entry_field(symbol, SYMBOL_SIZE);
}

static bool write_if_kept(void *context, const struct journal_entry *entry)
{
    struct pruning *pruning = context;
    const struct binary_symbols *binary = find(pruning, entry_field(entry, BINARY_ID));
    if (binary->fate == KEEPS_ALL || entry->kind == ENTRY_NOTICE ||
        (binary->fate == KEEPS_NEEDED && (entry->kind != ENTRY_SYMBOL || has_frame(binary, entry))))
        journal_append(pruning->out, entry);
    return true;
}

void symbols_write(struct thinning *thinning)
{
    struct journal_reader *reader = thinning->reader;
    if (thinning->is_last || journal_reader_copy(reader, STREAM_SYMBOLS, NULL) <= SYMBOLS_ALLOWANCE) {
        journal_reader_copy(reader, STREAM_SYMBOLS, thinning->pass.out);
        return;
    }
    thinning->symbols_cut = true;
    struct pruning pruning = {g_hash_table_new_full(NULL, NULL, NULL, free_binary),
                              journal_stream_new(thinning->pass.out, STREAM_SYMBOLS, 0)};
    const struct pair_map *frames = &thinning->pass.frames;
    for (size_t i = 0; i < frames->capacity; i++)
        if (frames->slots[i].value)
            g_array_append_val(find(&pruning, frames->slots[i].narrow)->addresses, frames->slots[i].wide);
    journal_reader_merge(reader, STREAMS_OF(STREAM_SYMBOLS), measure, &pruning);
    choose_fates(&pruning);
    journal_reader_merge(reader, STREAMS_OF(STREAM_SYMBOLS), write_if_kept, &pruning);
    journal_stream_free(pruning.out);
    g_hash_table_unref(pruning.binaries);
}
