#include "convert/frame_kinds.h"

#include "format/preload.h"

static uint64_t offset_in_file(G_GNUC_UNUSED const struct naming_source *source,
                               G_GNUC_UNUSED const struct pair_map *origins, G_GNUC_UNUSED uint64_t address,
                               const struct named_address *named)
{
    return named->offset;
}

static uint64_t no_offset(G_GNUC_UNUSED const struct naming_source *source,
                          G_GNUC_UNUSED const struct pair_map *origins, G_GNUC_UNUSED uint64_t address,
                          G_GNUC_UNUSED const struct named_address *named)
{
    return NO_OFFSET;
}

static uint64_t offset_in_kernel(const struct naming_source *source, const struct pair_map *origins,
                                 uint64_t address, const struct named_address *named)
{
    const struct symbol *symbol = symbol_table_find(source->symbols, address);
    if (!symbol)
        return NO_OFFSET;
    uint32_t known = pair_map_find(origins, symbol->start, 0);
    return known ? known - 1 + (address - symbol->start) : named->offset;
}

static bool enters_interrupt(const struct naming_source *source, uint64_t address)
{
    const struct symbol *function = symbol_table_find(source->symbols, address);
    return function &&
           (g_str_has_prefix(function->name, "asm_sysvec_") ||
            g_str_equal(function->name, "asm_common_interrupt") ||
            g_str_equal(function->name, "__do_softirq") || g_str_equal(function->name, "handle_softirqs"));
}

/* The first row that fits counts, and the last fits all. */
static const struct frame_kind kinds[] = {
    {BINARY_KERNEL, .name = naming_resolve, .offset = offset_in_kernel, .enters_interrupt = enters_interrupt},
    {BINARY_JIT, .name = naming_resolve, .offset = no_offset},
    /* Our wrappers are not a part of the program's call paths, but their own time is to be seen. */
    {BINARY_ELF, PRELOAD_LIBRARY, .is_only_leaf = true, .name = naming_resolve, .offset = offset_in_file},
    {BINARY_ELF, .name = naming_resolve, .offset = offset_in_file},
};

const struct frame_kind *frame_kind_of(uint64_t binary, const char *path)
{
    const struct frame_kind *kind = kinds;
    while (kind < kinds + G_N_ELEMENTS(kinds) - 1 &&
           (kind->binary != binary || (kind->file_name && !g_str_has_suffix(path, kind->file_name))))
        kind++;
    return kind;
}
