#include "symbols/dwarf/debug_info.h"

#include <dwarf.h>
#include <glib.h>

#include "symbols/dwarf/debug_names.h"

enum {
    DEEPEST_NESTING = 512,
};

/* A function, or one inlined call of a function. */
struct debug_scope {
    struct debug_scope *caller; /* what it was inlined into; NULL for a real function */
    size_t depth;
    const struct walked_unit *unit;
    Dwarf_Die die;
    const void *declaration;
    const char *call_file;
    uint32_t call_line;
    struct debug_frame frame; /* its names, once `is_named` */
    bool is_named;
};

struct address_location {
    struct debug_scope *scope; /* the innermost */
    const char *file;
    uint32_t line;
    uint32_t unit_number; /* of the first unit that covers the address, from 1 */
};

struct debug_info {
    const uint64_t *addresses;
    size_t count;
    struct address_location *locations; /* one per address */
    GPtrArray *scopes;
    GHashTable *copies; /* declaration -> an address in its code */
    const struct debug_file *file;
    struct debug_units *units;
    GPtrArray *covering_units; /* of struct walked_unit */
    struct definitions *definitions;
    struct debug_names *names;
    const char *first_missing; /* .dwo */
    unsigned missing_count;
    bool is_damaged;
};

struct walked_unit {
    struct debug_info *info;
    uint32_t number;
    struct debug_unit dies;
    Dwarf_Files *files;
};

/* Steps through the wanted addresses that a DIE covers. */
struct unit_coverage {
    const struct debug_info *info;
    struct die_ranges ranges;
    size_t next_position;
};

static size_t first_position_from(const struct debug_info *info, uint64_t address)
{
    size_t low = 0;
    size_t high = info->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (info->addresses[middle] < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool next_covered(struct unit_coverage *coverage, size_t *position)
{
    const struct debug_info *info = coverage->info;
    while (coverage->next_position >= info->count ||
           info->addresses[coverage->next_position] >= coverage->ranges.end) {
        if (!die_ranges_next(&coverage->ranges))
            return false;
        coverage->next_position = first_position_from(info, coverage->ranges.start);
    }
    *position = coverage->next_position++;
    return true;
}

static uint32_t number_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? (uint32_t)value : 0;
}

static const char *whole_path(const struct walked_unit *unit, const char *path)
{
    Dwarf_Die root = unit->dies.root;
    return debug_units_path(unit->info->units, &root, path);
}

/* gcc splits a function in two and may inline the parts again, as a call from where it is declared. */
static bool is_rejoined_part(Dwarf_Die *die, const void *declaration, const struct debug_scope *caller)
{
    return declaration == caller->declaration &&
           number_attribute(die, DW_AT_call_line) == number_attribute(die, DW_AT_decl_line) &&
           number_attribute(die, DW_AT_call_column) == number_attribute(die, DW_AT_decl_column);
}

static struct debug_scope *add_scope(const struct walked_unit *unit, Dwarf_Die *die,
                                     struct debug_scope *caller)
{
    const void *declaration = debug_names_declaration(die).addr;
    if (caller && is_rejoined_part(die, declaration, caller))
        return caller;
    struct debug_scope *scope = g_new0(struct debug_scope, 1);
    g_ptr_array_add(unit->info->scopes, scope);
    scope->unit = unit;
    scope->die = *die;
    scope->declaration = declaration;
    if (caller) {
        scope->caller = caller;
        scope->depth = caller->depth + 1;
        scope->call_line = number_attribute(die, DW_AT_call_line);
        if (dwarf_hasattr(die, DW_AT_call_file))
            scope->call_file = whole_path(
                unit, dwarf_filesrc(unit->files, number_attribute(die, DW_AT_call_file), NULL, NULL));
    }
    return scope;
}

/* Makes the DIE the innermost scope of the addresses that it covers. NULL when it covers none. */
static struct debug_scope *enter_scope(const struct walked_unit *unit, Dwarf_Die *die,
                                       struct debug_scope *caller)
{
    struct debug_scope *scope = NULL;
    size_t position = 0;
    for (struct unit_coverage coverage = {unit->info, {.unit = &unit->dies, .die = die}, 0};
         next_covered(&coverage, &position);) {
        struct address_location *location = &unit->info->locations[position];
        if (location->unit_number != unit->number || (caller && !location->scope))
            continue;
        if (!scope)
            scope = add_scope(unit, die, caller);
        location->scope = scope;
    }
    return scope;
}

static void note_copy(const struct walked_unit *unit, Dwarf_Die *function)
{
    struct die_ranges ranges = {.unit = &unit->dies, .die = function};
    if (die_ranges_next(&ranges))
        g_hash_table_insert(unit->info->copies, debug_names_declaration(function).addr,
                            GSIZE_TO_POINTER(ranges.start));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void walk_children(const struct walked_unit *unit, Dwarf_Die *parent, struct debug_scope *scope,
                          int depth)
{
    Dwarf_Die die;
    int status = depth > DEEPEST_NESTING ? 1 : dwarf_child(parent, &die);
    for (; status == 0; status = dwarf_siblingof(&die, &die)) {
        struct debug_scope *inlined = NULL;
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            note_copy(unit, &die);
            /* Even where it covers nothing, a function nested in it may. */
            walk_children(unit, &die, enter_scope(unit, &die, NULL), depth + 1);
            break;
        case DW_TAG_inlined_subroutine:
            inlined = scope ? enter_scope(unit, &die, scope) : NULL;
            if (inlined)
                walk_children(unit, &die, inlined, depth + 1);
            break;
        case DW_TAG_lexical_block:
        case DW_TAG_try_block:
        case DW_TAG_catch_block:
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
            walk_children(unit, &die, scope, depth + 1);
            break;
        default:
            break;
        }
    }
    unit->info->is_damaged |= status < 0;
}

/* Takes the addresses that no earlier unit has, and finds their lines. False when there are none. */
static bool claim_addresses(const struct walked_unit *unit, Dwarf_Die *root)
{
    bool claimed = false;
    size_t position = 0;
    for (struct unit_coverage coverage = {unit->info, {.die = root}, 0};
         next_covered(&coverage, &position);) {
        struct address_location *location = &unit->info->locations[position];
        if (location->unit_number)
            continue;
        claimed = true;
        location->unit_number = unit->number;
        Dwarf_Line *row = dwarf_getsrc_die(root, unit->info->addresses[position]);
        int line = 0;
        if (row && dwarf_lineno(row, &line) == 0) {
            location->file = whole_path(unit, dwarf_linesrc(row, NULL, NULL));
            location->line = (uint32_t)line;
        }
    }
    return claimed;
}

static void free_unit(void *unit)
{
    split_unit_free(((struct walked_unit *)unit)->dies.split);
    g_free(unit);
}

static void read_unit(struct debug_info *info, Dwarf_Die *root, uint32_t number)
{
    struct walked_unit candidate = {info, number, .dies.root = *root};
    info->is_damaged |= dwarf_tag(root) == DW_TAG_invalid;
    if (!claim_addresses(&candidate, root))
        return;
    struct walked_unit *unit = g_memdup2(&candidate, sizeof candidate);
    g_ptr_array_add(info->covering_units, unit);
    info->is_damaged |=
        dwarf_getsrcfiles(root, &unit->files, NULL) != 0 && dwarf_hasattr(root, DW_AT_stmt_list);
    if (!debug_units_open(info->units, root, &unit->dies) && info->missing_count++ == 0)
        info->first_missing = split_unit_name(root);
    walk_children(unit, &unit->dies.top, NULL, 0);
}

struct debug_info *debug_info_read(const struct debug_file *file, const char *binary,
                                   const uint64_t *addresses, size_t count)
{
    struct debug_info *info = g_new(struct debug_info, 1);
    *info = (struct debug_info){
        .addresses = addresses,
        .count = count,
        .locations = g_new0(struct address_location, count),
        .scopes = g_ptr_array_new_with_free_func(g_free),
        .copies = g_hash_table_new(NULL, NULL),
        .file = file,
        .units = debug_units_new(file, binary),
        .covering_units = g_ptr_array_new_with_free_func(free_unit),
        .names = debug_names_new(),
    };
    info->definitions = definitions_new(info->units);
    /* Every unit is asked for its ranges, since clang writes no .debug_aranges. */
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    int status = 0;
    for (uint32_t number = 1;
         (status = dwarf_get_units(file->dwarf, unit, &unit, NULL, NULL, &root, NULL)) == 0; number++) {
        if (root.addr)
            read_unit(info, &root, number);
        else
            info->is_damaged = true;
    }
    info->is_damaged |= status < 0;
    return info;
}

char *debug_info_problem(const struct debug_info *info)
{
    if (info->missing_count > 1)
        return g_strdup_printf(
            "%s and %u more .dwo files are missing or from another build, and no .dwp has them",
            info->first_missing, info->missing_count - 1);
    if (info->missing_count)
        return g_strdup_printf("%s is missing or from another build, and no .dwp has it",
                               info->first_missing);
    return info->is_damaged ? g_strdup_printf(DAMAGED_DWARF, info->file->path) : NULL;
}

const GPtrArray *debug_info_find_namesakes(struct debug_info *info,
                                           bool (*is_suspect)(void *context, uint64_t address), void *context)
{
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL); /* declaration -> definition */
    for (guint i = 0; i < info->scopes->len; i++) {
        struct debug_scope *scope = info->scopes->pdata[i];
        void *definition = NULL;
        if (!g_hash_table_lookup_extended(added, scope->declaration, NULL, &definition)) {
            uint64_t copy = GPOINTER_TO_SIZE(g_hash_table_lookup(info->copies, scope->declaration));
            if (!definition_is_external(&scope->die) || (copy && is_suspect(context, copy)))
                definition = (void *)definitions_add(info->definitions, &scope->unit->dies, &scope->die);
            g_hash_table_insert(added, (void *)scope->declaration, definition);
        }
        scope->frame.definition = definition;
    }
    definitions_search(info->definitions, info->file->dwarf);
    if (info->file->supplement)
        definitions_search(info->definitions, info->file->supplement->dwarf);
    return definitions_list(info->definitions);
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    debug_names_free(info->names);
    definitions_free(info->definitions);
    g_ptr_array_unref(info->covering_units);
    debug_units_free(info->units);
    g_hash_table_unref(info->copies);
    g_ptr_array_unref(info->scopes);
    g_free(info->locations);
    g_free(info);
}

static struct debug_frame named_frame(struct debug_info *info, struct debug_scope *scope)
{
    if (!scope->is_named) {
        scope->frame.name = debug_names_get(info->names, &scope->die);
        scope->frame.short_name = dwarf_diename(&scope->die);
        scope->frame.copy_address = GPOINTER_TO_SIZE(g_hash_table_lookup(info->copies, scope->declaration));
        scope->is_named = true;
    }
    return scope->frame;
}

size_t debug_info_frames(struct debug_info *info, size_t position, struct debug_frame *frames,
                         size_t capacity)
{
    const struct address_location *location = &info->locations[position];
    const char *file = location->file;
    uint32_t line = location->line;
    if (!location->scope) {
        frames[0] = (struct debug_frame){.file = file, .line = line};
        return file ? 1 : 0;
    }
    for (struct debug_scope *scope = location->scope; scope; scope = scope->caller) {
        if (scope->depth < capacity) {
            frames[scope->depth] = named_frame(info, scope);
            frames[scope->depth].file = file;
            frames[scope->depth].line = line;
        }
        file = scope->call_file;
        line = scope->call_line;
    }
    return MIN(location->scope->depth + 1, capacity);
}
