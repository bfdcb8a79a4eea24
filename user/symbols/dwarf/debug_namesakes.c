#include "symbols/dwarf/debug_namesakes.h"

#include <string.h>

#include "symbols/elf/qualifiers.h"

struct debug_namesakes {
    struct namesake_symbols symbols;
    GHashTable *groups;     /* the address of a name -> its definitions */
    GHashTable *qualifiers; /* by definition */
};

struct debug_namesakes *debug_namesakes_new(const GPtrArray *definitions,
                                            const struct namesake_symbols *symbols)
{
    struct debug_namesakes *namesakes = g_new(struct debug_namesakes, 1);
    *namesakes = (struct debug_namesakes){
        *symbols, g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    for (guint i = 0; i < definitions->len; i++) {
        const char *name = symbols->name_of(symbols->context, definitions->pdata[i]);
        GPtrArray *group = g_hash_table_lookup(namesakes->groups, name);
        if (!group)
            g_hash_table_insert(namesakes->groups, (char *)name, group = g_ptr_array_new());
        g_ptr_array_add(group, definitions->pdata[i]);
    }
    return namesakes;
}

void debug_namesakes_free(struct debug_namesakes *namesakes)
{
    if (!namesakes)
        return;
    g_hash_table_unref(namesakes->groups);
    g_hash_table_unref(namesakes->qualifiers);
    g_free(namesakes);
}

static bool may_be_in(const struct definition *definition, const char *file)
{
    return definition->is_relative ? g_str_has_suffix(file, definition->file) : file == definition->file;
}

/* The instances of a generic function, or the variants of a constructor, have one place and several names. */
static gboolean is_same_place(const void *one, const void *other)
{
    const struct definition *a = one;
    const struct definition *b = other;
    return a->line == b->line && a->column == b->column && a->host == b->host &&
           (may_be_in(a, b->file) || may_be_in(b, a->file));
}

static bool has_place(GPtrArray *places, const struct definition *definition)
{
    return g_ptr_array_find_with_equal_func(places, definition, is_same_place, NULL);
}

static size_t add_place(GPtrArray *places, const struct definition *definition)
{
    guint index = places->len;
    if (!g_ptr_array_find_with_equal_func(places, definition, is_same_place, &index))
        g_ptr_array_add(places, (void *)definition);
    return index;
}

static char *tell_apart(const GPtrArray *places, size_t own)
{
    struct namesake *all = g_new(struct namesake, places->len);
    for (guint i = 0; i < places->len; i++) {
        const struct definition *place = places->pdata[i];
        all[i] = (struct namesake){place->host, place->file, (uint64_t)place->line << 32 | place->column};
    }
    char *qualifier = qualifier_choose(all, places->len, own);
    g_free(all);
    return qualifier;
}

/* Whether the symbol table has a function of this name that is none of the group's, from a unit without
 * DWARF. */
static bool has_undescribed_namesake(const struct namesake_symbols *symbols, const GPtrArray *group)
{
    const char *qualifier = NULL;
    for (guint i = 0; i < group->len; i++) {
        const GArray *copies = ((const struct definition *)group->pdata[i])->copies;
        for (guint k = 0; k < copies->len; k++) {
            const char *own = symbols->qualifier_at(symbols->context, g_array_index(copies, uint64_t, k));
            /* The symbols take the copies of a header's static function for namesakes. */
            if (qualifier && strcmp(own, qualifier) != 0)
                return false;
            qualifier = own;
        }
    }
    const struct definition *any = group->pdata[0];
    if (qualifier)
        return qualifier[0] != '\0';
    /* A mangled name is the same only for the same function. */
    return strcmp(any->name, any->short_name) == 0 && symbols->has_symbol(symbols->context, any->name);
}

static char *choose(const struct debug_namesakes *namesakes, const struct definition *definition)
{
    const struct namesake_symbols *symbols = &namesakes->symbols;
    const GPtrArray *group =
        g_hash_table_lookup(namesakes->groups, symbols->name_of(symbols->context, definition));
    g_autoptr(GPtrArray) externals = g_ptr_array_new();
    g_autoptr(GPtrArray) linked = g_ptr_array_new();
    for (guint i = 0; i < group->len; i++) {
        const struct definition *other = group->pdata[i];
        if (other->is_external)
            add_place(externals, other);
        /* An external function that is only inlined is a header's version of the real one. */
        if (other->is_external && other->copies->len)
            add_place(linked, other);
    }
    /* Several are linked only where a build step made their symbols local. */
    if (has_place(externals, definition) && (linked->len <= 1 || !has_place(linked, definition)))
        return g_strdup("");
    g_autoptr(GPtrArray) locals = g_ptr_array_new();
    for (guint i = 0; i < group->len; i++)
        if (!has_place(externals, group->pdata[i]) || (linked->len > 1 && has_place(linked, group->pdata[i])))
            add_place(locals, group->pdata[i]);
    if (locals->len == 1 && !externals->len && !has_undescribed_namesake(symbols, group))
        return g_strdup("");
    return tell_apart(locals, add_place(locals, definition));
}

const char *debug_namesakes_qualifier(struct debug_namesakes *namesakes, const struct definition *definition)
{
    char *qualifier = g_hash_table_lookup(namesakes->qualifiers, definition);
    if (!qualifier)
        g_hash_table_insert(namesakes->qualifiers, (void *)definition,
                            qualifier = choose(namesakes, definition));
    return qualifier;
}
