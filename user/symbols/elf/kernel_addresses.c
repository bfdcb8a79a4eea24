#include "symbols/elf/kernel_addresses.h"

#include <glib.h>

#include "base/pair_map.h"
#include "base/units.h"

/* No module has such a gap. A symbol beyond it may be at a fixed address, and so must not share an origin. */
#define LARGEST_GAP (128 * MIB)
/* A substitute that no symbol covers. */
#define NOWHERE (UINT64_MAX / 2)

enum {
    /* Begins at the frame itself, since an aligned range would keep the low bits of the address. */
    NAMELESS_RANGE_BYTES = 256,
    NAMELESS_RANGES_MAX = 1 << 18,
    CACHE_SLOTS = 1024,
};

/* Addresses that differ from their substitutes by one amount. Only the newest range may still grow. */
struct range {
    uint64_t start;
    uint64_t end;
    uint64_t substitute; /* of the start */
    bool is_nameless;    /* it was made for a frame, not for a symbol */
};

/* The symbols of one module, as they are read in the order of their addresses. */
struct module_reading {
    substituted_sink sink;
    void *context;
    char *name;
    uint64_t start;
    uint64_t last_symbol;
    uint64_t last_range;   /* its start */
    struct symbol unsized; /* waits for the next symbol, which ends it; owns its name */
};

static GMutex lock;
static GTree *ranges; /* by their starts */
static struct range *newest;

static int compare_starts(const void *one, const void *other)
{
    return ((uintptr_t)one > (uintptr_t)other) - ((uintptr_t)one < (uintptr_t)other);
}

/* A symbol without a size must not reach from one range into the next. */
static uint64_t next_substitute(void)
{
    if (!newest)
        return 0;
    return ((newest->substitute + newest->end - newest->start) / UNSIZED_REACH + 2) * UNSIZED_REACH;
}

/* The range that holds the start of `wanted`. It extends the one that starts at `extendable`, if it can. */
static struct range claim_range(struct range wanted, uint64_t extendable)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
    if (!ranges)
        ranges = g_tree_new(compare_starts);
    GTreeNode *after = g_tree_upper_bound(ranges, GSIZE_TO_POINTER(wanted.start));
    GTreeNode *before = after ? g_tree_node_previous(after) : g_tree_node_last(ranges);
    struct range *previous = before ? g_tree_node_value(before) : NULL;
    if (previous && wanted.start < previous->end)
        return *previous;
    if (after)
        wanted.end = MIN(wanted.end, ((const struct range *)g_tree_node_value(after))->start);
    if (previous && previous == newest && previous->start == extendable && !previous->is_nameless) {
        previous->end = wanted.end;
        return *previous;
    }
    if (wanted.is_nameless && g_tree_nnodes(ranges) >= NAMELESS_RANGES_MAX)
        return (struct range){wanted.start, wanted.end, NOWHERE, true};
    wanted.substitute = next_substitute();
    newest = g_memdup2(&wanted, sizeof wanted);
    g_tree_insert(ranges, GSIZE_TO_POINTER(wanted.start), newest);
    return wanted;
}

static uint64_t substitute_in(const struct range *range, uint64_t address)
{
    return range->substitute + (address - range->start);
}

uint64_t kernel_address_substitute(uint64_t address)
{
    static _Thread_local struct cached {
        uint64_t address;
        uint64_t substitute;
    } cache[CACHE_SLOTS];
    if (address == 0 || address > UINT64_MAX - NAMELESS_RANGE_BYTES)
        return NOWHERE;
    struct cached *slot = &cache[pair_hash(address, 0) % CACHE_SLOTS];
    if (slot->address != address) {
        struct range range =
            claim_range((struct range){address, address + NAMELESS_RANGE_BYTES, .is_nameless = true}, 0);
        *slot = (struct cached){address, substitute_in(&range, address)};
    }
    return slot->substitute;
}

static void emit_pieces(struct module_reading *module, const struct symbol *symbol, uint64_t length)
{
    uint64_t end = symbol->start + MIN(length, UINT64_MAX - symbol->start);
    for (uint64_t at = symbol->start; at < end;) {
        struct range range = claim_range((struct range){.start = at, .end = end}, module->last_range);
        struct symbol piece = *symbol;
        piece.start = substitute_in(&range, at);
        piece.size = symbol->size ? MIN(end, range.end) - at : 0;
        module->sink(module->context, &piece, piece.start - (at - module->start));
        module->last_range = range.start;
        at = range.end;
    }
}

void kernel_symbol_substitute(const struct symbol *symbol, substituted_sink sink, void *context)
{
    emit_pieces(&(struct module_reading){sink, context, .start = symbol->start}, symbol, symbol->size);
}

static void end_unsized(struct module_reading *module, uint64_t next_symbol)
{
    if (!module->unsized.name)
        return;
    emit_pieces(module, &module->unsized, MIN(next_symbol - module->unsized.start, UNSIZED_REACH));
    g_free((char *)module->unsized.name);
    module->unsized.name = NULL;
}

static void take_symbol(void *context, const struct symbol *symbol)
{
    struct module_reading *module = context;
    end_unsized(module, symbol->start);
    if (g_strcmp0(module->name, symbol->module) != 0 || kernel_code_stands_alone(symbol->module) ||
        symbol->start - module->last_symbol > LARGEST_GAP) {
        g_free(module->name);
        *module = (struct module_reading){module->sink, module->context, g_strdup(symbol->module),
                                          .start = symbol->start};
    }
    module->last_symbol = symbol->start;
    if (symbol->size)
        emit_pieces(module, symbol, symbol->size);
    else
        module->unsized = (struct symbol){symbol->start, 0, g_strdup(symbol->name), module->name};
}

bool kernel_symbols_read_substituted(FILE *kallsyms, substituted_sink sink, void *context)
{
    struct module_reading module = {.sink = sink, .context = context};
    bool is_shown = kernel_symbols_read(kallsyms, take_symbol, &module);
    end_unsized(&module, UINT64_MAX);
    g_free(module.name);
    return is_shown;
}
