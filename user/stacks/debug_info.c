#include "stacks/debug_info.h"

#include <dwarf.h>
#include <glib.h>

#include "stacks/debug_names.h"

enum {
    DEEPEST_NESTING = 512,
    PATH_CHUNK_SIZE = 16 * 1024,
};

/* A function, or one inlined call of a function. */
struct scope {
    struct scope *caller; /* what it was inlined into; NULL for a real function */
    size_t depth;
    Dwarf_Die die;
    const void *declaration;
    const char *call_file;
    uint32_t call_line;
    struct debug_frame frame; /* its names, once `is_named` */
    bool is_named;
};

struct location {
    struct scope *scope; /* the innermost */
    const char *file;
    uint32_t line;
    uint32_t unit_number; /* of the first unit that covers the address, from 1 */
};

struct debug_info {
    const uint64_t *addresses;
    size_t count;
    struct location *locations; /* one per address */
    GPtrArray *scopes;
    GHashTable *copies; /* declaration -> an address in its code */
    GHashTable *paths;  /* libdw's string -> the whole path */
    GStringChunk *strings;
    struct debug_names *names;
};

struct unit {
    struct debug_info *info;
    uint32_t number;
    const char *directory;
    Dwarf_Files *files;
};

/* Steps through the wanted addresses that a DIE covers. */
struct coverage {
    const struct debug_info *info;
    Dwarf_Die *die;
    ptrdiff_t next_range;
    Dwarf_Addr base, start, end;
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

static bool next_range(struct coverage *coverage)
{
    do
        coverage->next_range = dwarf_ranges(coverage->die, coverage->next_range, &coverage->base,
                                            &coverage->start, &coverage->end);
    while (coverage->next_range > 0 && coverage->start == 0); /* linkers move discarded code to 0 */
    return coverage->next_range > 0;
}

static bool next_covered(struct coverage *coverage, size_t *position)
{
    const struct debug_info *info = coverage->info;
    while (coverage->next_position >= info->count ||
           info->addresses[coverage->next_position] >= coverage->end) {
        if (!next_range(coverage))
            return false;
        coverage->next_position = first_position_from(info, coverage->start);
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

static const char *whole_path(const struct unit *unit, const char *path)
{
    if (!path || path[0] == '/' || !unit->directory)
        return path;
    char *whole = g_hash_table_lookup(unit->info->paths, path);
    if (!whole) {
        /* Reproducible builds have a relative directory, which libdw has already put before some paths. */
        g_autofree char *joined = g_str_has_prefix(path, unit->directory)
                                      ? g_strdup(path)
                                      : g_build_filename(unit->directory, path, NULL);
        g_autofree char *plain = joined[0] == '/' ? g_canonicalize_filename(joined, NULL) : g_strdup(joined);
        whole = g_string_chunk_insert_const(unit->info->strings, plain);
        g_hash_table_insert(unit->info->paths, (char *)path, whole);
    }
    return whole;
}

/* gcc splits a function in two and may inline the parts again, as a call from where it is declared. */
static bool is_rejoined_part(Dwarf_Die *die, const void *declaration, const struct scope *caller)
{
    return declaration == caller->declaration &&
           number_attribute(die, DW_AT_call_line) == number_attribute(die, DW_AT_decl_line) &&
           number_attribute(die, DW_AT_call_column) == number_attribute(die, DW_AT_decl_column);
}

static struct scope *add_scope(const struct unit *unit, Dwarf_Die *die, struct scope *caller)
{
    const void *declaration = debug_names_declaration(die).addr;
    if (caller && is_rejoined_part(die, declaration, caller))
        return caller;
    struct scope *scope = g_new0(struct scope, 1);
    g_ptr_array_add(unit->info->scopes, scope);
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
static struct scope *enter_scope(const struct unit *unit, Dwarf_Die *die, struct scope *caller)
{
    struct scope *scope = NULL;
    size_t position = 0;
    for (struct coverage coverage = {.info = unit->info, .die = die}; next_covered(&coverage, &position);) {
        struct location *location = &unit->info->locations[position];
        if (location->unit_number != unit->number || (caller && !location->scope))
            continue;
        if (!scope)
            scope = add_scope(unit, die, caller);
        location->scope = scope;
    }
    return scope;
}

static void note_copy(struct debug_info *info, Dwarf_Die *function)
{
    struct coverage coverage = {.info = info, .die = function};
    if (next_range(&coverage))
        g_hash_table_insert(info->copies, debug_names_declaration(function).addr,
                            GSIZE_TO_POINTER(coverage.start));
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void walk_children(const struct unit *unit, Dwarf_Die *parent, struct scope *scope, int depth)
{
    Dwarf_Die die;
    if (depth > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        struct scope *inlined = NULL;
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            note_copy(unit->info, &die);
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
    } while (dwarf_siblingof(&die, &die) == 0);
}

/* Takes the addresses that no earlier unit has, and finds their lines. False when there are none. */
static bool claim_addresses(const struct unit *unit, Dwarf_Die *root)
{
    bool claimed = false;
    size_t position = 0;
    for (struct coverage coverage = {.info = unit->info, .die = root}; next_covered(&coverage, &position);) {
        struct location *location = &unit->info->locations[position];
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

static void read_unit(struct debug_info *info, Dwarf_Die *root, uint32_t number)
{
    Dwarf_Attribute attribute;
    struct unit unit = {info, number, dwarf_formstring(dwarf_attr(root, DW_AT_comp_dir, &attribute)), NULL};
    if (!claim_addresses(&unit, root))
        return;
    dwarf_getsrcfiles(root, &unit.files, NULL);
    /* With -gsplit-dwarf the functions are in a .dwo file, which libdw finds and checks by its ID. */
    uint8_t type = 0;
    Dwarf_Die split = {0};
    dwarf_cu_info(root->cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    walk_children(&unit, type == DW_UT_skeleton && split.addr ? &split : root, NULL, 0);
}

struct debug_info *debug_info_read(Dwarf *dwarf, const uint64_t *addresses, size_t count)
{
    struct debug_info *info = g_new(struct debug_info, 1);
    *info = (struct debug_info){
        .addresses = addresses,
        .count = count,
        .locations = g_new0(struct location, count),
        .scopes = g_ptr_array_new_with_free_func(g_free),
        .copies = g_hash_table_new(NULL, NULL),
        .paths = g_hash_table_new(NULL, NULL),
        .strings = g_string_chunk_new(PATH_CHUNK_SIZE),
        .names = debug_names_new(),
    };
    /* Every unit is asked for its ranges, since clang writes no .debug_aranges. */
    Dwarf_CU *unit = NULL;
    Dwarf_Die root;
    for (uint32_t number = 1; dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0; number++)
        if (root.addr)
            read_unit(info, &root, number);
    return info;
}

void debug_info_free(struct debug_info *info)
{
    if (!info)
        return;
    debug_names_free(info->names);
    g_string_chunk_free(info->strings);
    g_hash_table_unref(info->paths);
    g_hash_table_unref(info->copies);
    g_ptr_array_unref(info->scopes);
    g_free(info->locations);
    g_free(info);
}

static struct debug_frame named_frame(struct debug_info *info, struct scope *scope)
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
    const struct location *location = &info->locations[position];
    const char *file = location->file;
    uint32_t line = location->line;
    if (!location->scope) {
        frames[0] = (struct debug_frame){.file = file, .line = line};
        return file ? 1 : 0;
    }
    for (struct scope *scope = location->scope; scope; scope = scope->caller) {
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
