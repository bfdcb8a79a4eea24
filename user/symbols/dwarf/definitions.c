#include "symbols/dwarf/definitions.h"

#include <dwarf.h>
#include <string.h>

#include "symbols/dwarf/debug_names.h"

enum {
    DEEPEST_NESTING = 64,
    STEM_BYTES = 64,
    NAME_CHUNK_SIZE = 16 * 1024,
};

struct definitions {
    struct debug_units *units;
    GHashTable *stems; /* of the wanted names */
    GHashTable *known;
    GPtrArray *list;
    GStringChunk *strings;
    struct debug_names *names; /* made anew for each unit of the search, whose DIEs may go away */
};

static guint hash_definition(const void *pointer)
{
    const struct definition *definition = pointer;
    return g_str_hash(definition->name) ^ g_direct_hash(definition->file) ^ definition->line;
}

/* Hosts and files are interned. */
static gboolean is_same_definition(const void *one, const void *other)
{
    const struct definition *a = one;
    const struct definition *b = other;
    return a->line == b->line && a->column == b->column && a->file == b->file && a->host == b->host &&
           strcmp(a->name, b->name) == 0;
}

static void free_definition(void *definition)
{
    g_array_unref(((struct definition *)definition)->copies);
    g_free(definition);
}

struct definitions *definitions_new(struct debug_units *units)
{
    struct definitions *definitions = g_new(struct definitions, 1);
    *definitions = (struct definitions){
        .units = units,
        .stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .known = g_hash_table_new(hash_definition, is_same_definition),
        .list = g_ptr_array_new_with_free_func(free_definition),
        .strings = g_string_chunk_new(NAME_CHUNK_SIZE),
        .names = debug_names_new(),
    };
    return definitions;
}

void definitions_free(struct definitions *definitions)
{
    debug_names_free(definitions->names);
    g_hash_table_unref(definitions->stems);
    g_hash_table_unref(definitions->known);
    g_ptr_array_unref(definitions->list);
    g_string_chunk_free(definitions->strings);
    g_free(definitions);
}

const GPtrArray *definitions_list(const struct definitions *definitions)
{
    return definitions->list;
}

bool definition_is_external(Dwarf_Die *function)
{
    return dwarf_hasattr_integrate(function, DW_AT_external);
}

/* Without what may be left out when a name is shown: type arguments, and the numbers of closures and pieces.
 */
static const char *stem_of(const char *name, char stem[STEM_BYTES])
{
    size_t length = MIN(strcspn(name, "<#."), STEM_BYTES - 1);
    memcpy(stem, name, length);
    stem[length] = '\0';
    return stem;
}

static const char *intern(struct definitions *definitions, const char *text)
{
    return g_string_chunk_insert_const(definitions->strings, text ? text : "");
}

static void locate(struct definitions *definitions, const struct debug_unit *unit, Dwarf_Die *function,
                   struct definition *definition)
{
    Dwarf_Die declaration = debug_names_declaration(function);
    Dwarf_Die host;
    bool has_host = debug_names_host(definitions->names, &declaration, &host);
    /* What gcc outlines for OpenMP has no line, and lies inside the function that it came from. */
    for (int i = 0; i < DEEPEST_NESTING && has_host && !dwarf_hasattr(&declaration, DW_AT_decl_line); i++) {
        declaration = host;
        has_host = debug_names_host(definitions->names, &declaration, &host);
    }
    definition->host =
        intern(definitions, has_host ? debug_names_qualified(definitions->names, &host) : NULL);
    const char *file = debug_units_declared_in(definitions->units, unit, &declaration);
    g_autofree char *plain = file ? g_canonicalize_filename(file, "/") : NULL;
    definition->file = intern(definitions, plain);
    definition->is_relative = file && file[0] != '/';
    int number = 0;
    definition->line = dwarf_decl_line(&declaration, &number) == 0 ? (uint32_t)number : 0;
    definition->column = dwarf_decl_column(&declaration, &number) == 0 ? (uint32_t)number : 0;
}

static struct definition *define(struct definitions *definitions, const struct debug_unit *unit,
                                 Dwarf_Die *function)
{
    struct definition key = {.name = debug_names_get(definitions->names, function),
                             .short_name = dwarf_diename(function),
                             .is_external = definition_is_external(function)};
    if (!key.name || !key.short_name)
        return NULL;
    locate(definitions, unit, function, &key);
    struct definition *definition = g_hash_table_lookup(definitions->known, &key);
    if (!definition) {
        definition = g_memdup2(&key, sizeof key);
        /* Not interned, since the namer tells functions apart by the address of their name. */
        definition->name = g_string_chunk_insert(definitions->strings, key.name);
        definition->short_name = intern(definitions, key.short_name);
        definition->copies = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        g_hash_table_add(definitions->known, definition);
        g_ptr_array_add(definitions->list, definition);
    }
    return definition;
}

const struct definition *definitions_add(struct definitions *definitions, const struct debug_unit *unit,
                                         Dwarf_Die *function)
{
    const struct definition *definition = define(definitions, unit, function);
    char stem[STEM_BYTES];
    if (definition)
        g_hash_table_add(definitions->stems, g_strdup(stem_of(definition->short_name, stem)));
    return definition;
}

static void consider(struct definitions *definitions, const struct debug_unit *unit, Dwarf_Die *function)
{
    const char *name = dwarf_diename(function);
    char stem[STEM_BYTES];
    /* The methods of a class that all units share are many, and have no namesakes. */
    if (!name || !g_hash_table_contains(definitions->stems, stem_of(name, stem)) ||
        (definition_is_external(function) && dwarf_hasattr_integrate(function, DW_AT_object_pointer)))
        return;
    struct definition *definition = define(definitions, unit, function);
    struct die_ranges ranges = {.unit = unit, .die = function};
    if (definition && die_ranges_next(&ranges))
        g_array_append_val(definition->copies, ranges.start);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void search_children(struct definitions *definitions, const struct debug_unit *unit, Dwarf_Die *parent,
                            int depth)
{
    Dwarf_Die die;
    if (depth > DEEPEST_NESTING || dwarf_child(parent, &die) != 0)
        return;
    do {
        switch (dwarf_tag(&die)) {
        case DW_TAG_subprogram:
            if (dwarf_hasattr(&die, DW_AT_declaration))
                break;
            consider(definitions, unit, &die);
            G_GNUC_FALLTHROUGH;
        case DW_TAG_lexical_block:
        case DW_TAG_namespace:
        case DW_TAG_module:
        case DW_TAG_class_type:
        case DW_TAG_structure_type:
        case DW_TAG_union_type:
            search_children(definitions, unit, &die, depth + 1);
            break;
        default:
            break;
        }
    } while (dwarf_siblingof(&die, &die) == 0);
}

void definitions_search(struct definitions *definitions, Dwarf *dwarf)
{
    Dwarf_CU *next = NULL;
    Dwarf_Die root;
    while (g_hash_table_size(definitions->stems) &&
           dwarf_get_units(dwarf, next, &next, NULL, NULL, &root, NULL) == 0) {
        struct debug_unit unit;
        if (!root.addr || !debug_units_open(definitions->units, &root, &unit))
            continue;
        search_children(definitions, &unit, &unit.top, 0);
        debug_names_free(definitions->names);
        definitions->names = debug_names_new();
        split_unit_free(unit.split);
    }
}
