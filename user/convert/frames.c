#include "convert/frames.h"

#include "base/message.h"
#include "convert/frame_kinds.h"
#include "symbols/binary_entry.h"

#define UNKNOWN "[unknown]"

struct known_binary {
    const struct frame_kind *kind; /* NULL until it is described */
    struct naming_source source;
    bool has_symbols;
    GArray *addresses;
    GArray *frame_numbers; /* of those addresses */
};

struct named_frame {
    uint64_t offset;
    uint32_t first_site; /* in `chains`: the real function, then those inlined into it */
    uint32_t leaf_site;  /* made when first needed */
    uint16_t site_count;
    bool enters_interrupt;
    bool is_only_leaf;
};

struct frames {
    struct catalog *catalog;
    GHashTable *binaries; /* by id */
    struct pair_map numbers;
    struct pair_map kernel_offsets; /* plus one, by their starts, of the symbols that have an origin */
    GArray *named;
    GArray *chains;
    const struct known_binary *naming;
};

static void free_binary(void *pointer)
{
    struct known_binary *binary = pointer;
    g_free((char *)binary->source.path);
    symbol_table_free(binary->source.symbols);
    g_array_unref(binary->addresses);
    g_array_unref(binary->frame_numbers);
    g_free(binary);
}

static struct known_binary *binary_of(struct frames *frames, uint64_t id)
{
    struct known_binary *binary = g_hash_table_lookup(frames->binaries, GUINT_TO_POINTER((uint32_t)id));
    if (!binary) {
        binary = g_new0(struct known_binary, 1);
        binary->source.symbols = symbol_table_new();
        binary->addresses = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        binary->frame_numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
        g_hash_table_insert(frames->binaries, GUINT_TO_POINTER((uint32_t)id), binary);
    }
    return binary;
}

struct frames *frames_new(struct catalog *catalog)
{
    struct frames *frames = g_new0(struct frames, 1);
    frames->catalog = catalog;
    frames->binaries = g_hash_table_new_full(NULL, NULL, NULL, free_binary);
    frames->named = g_array_new(FALSE, TRUE, sizeof(struct named_frame));
    frames->chains = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    struct known_binary *kernel = binary_of(frames, BINARY_ID_KERNEL);
    kernel->kind = frame_kind_of(BINARY_KERNEL, "");
    kernel->source.kind = BINARY_KERNEL;
    kernel->source.path = g_strdup("[kernel]");
    return frames;
}

void frames_free(struct frames *frames)
{
    g_hash_table_unref(frames->binaries);
    pair_map_clear(&frames->numbers);
    pair_map_clear(&frames->kernel_offsets);
    g_array_unref(frames->named);
    g_array_unref(frames->chains);
    g_free(frames);
}

static void read_binary(struct frames *frames, const struct journal_entry *entry)
{
    struct known_binary *binary = binary_of(frames, entry_field(entry, BINARY_ID));
    if (binary->kind)
        return;
    /* There is one kernel, and no entry describes it. */
    uint64_t kind = entry_field(entry, BINARY_KIND);
    binary->kind = frame_kind_of(kind == BINARY_KERNEL ? BINARY_ELF : kind, entry->texts[0]);
    binary->source.kind = binary->kind->binary;
    binary->source.path = g_strdup(entry->texts[0]);
    binary->source.identity = binary_entry_identity(entry);
}

static void add_symbol(void *context, const struct symbol *symbol)
{
    struct known_binary *binary = context;
    symbol_table_add(binary->source.symbols, symbol);
    binary->has_symbols = true;
}

static void void_symbols(struct known_binary *binary)
{
    symbol_table_free(binary->source.symbols);
    binary->source.symbols = symbol_table_new();
    binary->has_symbols = false;
}

uint32_t frames_number(struct frames *frames, struct frame frame)
{
    uint32_t *slot = pair_map_claim(&frames->numbers, frame.address, frame.binary);
    if (!*slot) {
        struct known_binary *binary = binary_of(frames, frame.binary);
        struct named_frame unnamed = {
            .enters_interrupt = binary->kind && binary->kind->enters_interrupt &&
                                binary->kind->enters_interrupt(&binary->source, frame.address),
        };
        g_array_append_val(binary->addresses, frame.address);
        g_array_append_val(binary->frame_numbers, frames->named->len);
        *slot = g_array_append_val(frames->named, unnamed)->len;
    }
    return *slot - 1;
}

bool frames_enters_interrupt(const struct frames *frames, uint32_t number)
{
    return g_array_index(frames->named, struct named_frame, number).enters_interrupt;
}

static void read_symbol(struct frames *frames, const struct journal_entry *entry)
{
    uint64_t start = zigzag_decode(entry_field(entry, SYMBOL_START));
    add_symbol(binary_of(frames, entry_field(entry, SYMBOL_BINARY)),
               &(struct symbol){start, entry_field(entry, SYMBOL_SIZE), entry->texts[0], entry->texts[1]});
    uint64_t offset = start - zigzag_decode(entry_field(entry, SYMBOL_ORIGIN));
    if (entry->field_count > SYMBOL_ORIGIN && offset < UINT32_MAX)
        *pair_map_claim(&frames->kernel_offsets, start, 0) = (uint32_t)offset + 1;
}

void frames_read(struct frames *frames, const struct journal_entry *entry)
{
    if (entry->kind == ENTRY_BINARY)
        read_binary(frames, entry);
    else if (entry->kind == ENTRY_SYMBOLS_VOID)
        void_symbols(binary_of(frames, entry_field(entry, BINARY_ID)));
    else if (entry->kind == ENTRY_SYMBOL)
        read_symbol(frames, entry);
}

static struct named_frame *begin_frame(struct frames *frames, const struct known_binary *binary, size_t index,
                                       uint64_t offset)
{
    struct named_frame *frame = &g_array_index(frames->named, struct named_frame,
                                               g_array_index(binary->frame_numbers, uint32_t, index));
    *frame =
        (struct named_frame){.offset = offset, .first_site = frames->chains->len, .leaf_site = NO_REFERENCE};
    return frame;
}

static void add_site(struct frames *frames, struct named_frame *frame, uint32_t site)
{
    g_array_append_val(frames->chains, site);
    frame->site_count++;
}

static void take_name(void *context, size_t index, const struct named_address *named)
{
    struct frames *frames = context;
    struct catalog *catalog = frames->catalog;
    const struct known_binary *binary = frames->naming;
    uint64_t address = g_array_index(binary->addresses, uint64_t, index);
    struct named_frame *frame =
        begin_frame(frames, binary, index,
                    binary->kind->offset(&binary->source, &frames->kernel_offsets, address, named));
    frame->is_only_leaf = binary->kind->is_only_leaf;
    for (const struct place *place = named->places;
         place < named->places + MIN(named->place_count, UINT16_MAX); place++) {
        uint32_t file = place->file ? catalog_string(catalog, place->file) : NO_REFERENCE;
        struct catalog_region region = {catalog_string(catalog, place->function),
                                        catalog_string(catalog, place->linkage),
                                        catalog_string(catalog, named->binary),
                                        file,
                                        false,
                                        0,
                                        0};
        uint32_t line = place->file && place->line ? catalog_line(catalog, file, place->line) : NO_REFERENCE;
        add_site(frames, frame, catalog_site(catalog, catalog_region(catalog, &region), line, NO_OFFSET));
    }
}

static void name_binary(struct frames *frames, uint32_t id, struct known_binary *binary, enum dwarf_mode mode,
                        bool partial)
{
    if (binary->kind) {
        /* A full disk or a damaged journal may have cost the saved ones. */
        binary->source.may_lack_symbols = !binary->has_symbols || partial;
        frames->naming = binary;
        binary->kind->name(&binary->source, mode, (const uint64_t *)(void *)binary->addresses->data,
                           binary->addresses->len, take_name, frames);
        return;
    }
    uint32_t site = catalog_artificial_site(frames->catalog,
                                            id == BINARY_ID_TRUNCATED ? "[truncated]" : UNKNOWN, UNKNOWN);
    for (guint i = 0; i < binary->addresses->len; i++)
        add_site(frames, begin_frame(frames, binary, i, NO_OFFSET), site);
}

void frames_name(struct frames *frames, enum dwarf_mode mode, bool partial)
{
    guint count = g_hash_table_size(frames->binaries);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, frames->binaries);
    for (void *id, *binary; g_hash_table_iter_next(&iterator, &id, &binary);
         g_hash_table_iter_remove(&iterator)) {
        message_status("converting: naming frames, binary %u of %u",
                       count - g_hash_table_size(frames->binaries) + 1, count);
        if (((struct known_binary *)binary)->addresses->len)
            name_binary(frames, GPOINTER_TO_UINT(id), binary, mode, partial);
    }
}

struct frame_sites frames_sites(const struct frames *frames, uint32_t number)
{
    const struct named_frame *frame = &g_array_index(frames->named, struct named_frame, number);
    return (struct frame_sites){&g_array_index(frames->chains, uint32_t, frame->first_site),
                                frame->site_count};
}

void frames_add_named(struct frames *frames, struct frame frame, uint32_t site)
{
    struct named_frame named = {
        .offset = NO_OFFSET, .first_site = frames->chains->len, .leaf_site = NO_REFERENCE};
    add_site(frames, &named, site);
    *pair_map_claim(&frames->numbers, frame.address, frame.binary) =
        g_array_append_val(frames->named, named)->len;
}

uint32_t frames_context(struct frames *frames, uint32_t context, uint32_t number, bool is_leaf)
{
    struct named_frame *frame = &g_array_index(frames->named, struct named_frame, number);
    if (frame->is_only_leaf && !is_leaf && context != NO_REFERENCE)
        return context;
    const uint32_t *sites = &g_array_index(frames->chains, uint32_t, frame->first_site);
    for (unsigned i = 0; i + 1 < frame->site_count; i++)
        context = catalog_context(frames->catalog, context, sites[i]);
    uint32_t last = sites[frame->site_count - 1];
    if (is_leaf && frame->leaf_site == NO_REFERENCE) {
        struct catalog_site site = *catalog_site_at(frames->catalog, last);
        frame->leaf_site = catalog_site(frames->catalog, site.region, site.line, frame->offset);
    }
    return catalog_context(frames->catalog, context, is_leaf ? frame->leaf_site : last);
}
