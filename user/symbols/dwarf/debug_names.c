#include "symbols/dwarf/debug_names.h"

#include <dwarf.h>
#include <glib.h>

enum {
    MOST_REFERENCES = 16,
    DEEPEST_QUALIFICATION = 32,
};

struct debug_names {
    GHashTable *qualified; /* declaration -> name */
    GHashTable *children;  /* DIE -> array of Dwarf_Die; DWARF has no links to parents */
};

struct debug_names *debug_names_new(void)
{
    struct debug_names *names = g_new(struct debug_names, 1);
    names->qualified = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    names->children = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    return names;
}

void debug_names_free(struct debug_names *names)
{
    g_hash_table_unref(names->qualified);
    g_hash_table_unref(names->children);
    g_free(names);
}

Dwarf_Die debug_names_declaration(Dwarf_Die *function)
{
    Dwarf_Die die = *function;
    for (int i = 0; i < MOST_REFERENCES; i++) {
        Dwarf_Attribute reference;
        Dwarf_Die target;
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &reference) &&
             !dwarf_attr(&die, DW_AT_specification, &reference)) ||
            !dwarf_formref_die(&reference, &target))
            break;
        die = target;
    }
    return die;
}

static GArray *children_of(struct debug_names *names, Dwarf_Die *parent)
{
    GArray *children = g_hash_table_lookup(names->children, parent->addr);
    if (children)
        return children;
    children = g_array_new(FALSE, FALSE, sizeof(Dwarf_Die));
    Dwarf_Die child;
    for (int status = dwarf_child(parent, &child); status == 0; status = dwarf_siblingof(&child, &child))
        g_array_append_val(children, child);
    g_hash_table_insert(names->children, parent->addr, children);
    return children;
}

/* DIEs lie in prefix order, so the way down to one goes through the last child that is not after it. */
static bool find_parent(struct debug_names *names, Dwarf_Die *die, Dwarf_Die *parent)
{
    if (!dwarf_diecu(die, parent, NULL, NULL))
        return false;
    for (;;) {
        GArray *children = children_of(names, parent);
        guint low = 0;
        guint high = children->len;
        while (low < high) {
            guint middle = low + (high - low) / 2;
            if ((char *)g_array_index(children, Dwarf_Die, middle).addr <= (char *)die->addr)
                low = middle + 1;
            else
                high = middle;
        }
        if (low == 0)
            return false;
        if (g_array_index(children, Dwarf_Die, low - 1).addr == die->addr)
            return true;
        *parent = g_array_index(children, Dwarf_Die, low - 1);
    }
}

static bool is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

/* How a scope is written before "::"; NULL when it is left out. */
static char *qualifier(Dwarf_Die *scope, bool holds_class)
{
    int tag = dwarf_tag(scope);
    const char *name = dwarf_diename(scope);
    if (tag == DW_TAG_namespace)
        return g_strdup(name ? name : "(anonymous namespace)");
    if (is_class(tag) && !name) {
        /* Usually a lambda. Its line is all that tells it from its neighbours. */
        int line = 0;
        return dwarf_decl_line(scope, &line) == 0 ? g_strdup_printf("{unnamed:%d}", line)
                                                  : g_strdup("{unnamed}");
    }
    bool qualifies = is_class(tag) || tag == DW_TAG_module || (tag == DW_TAG_subprogram && holds_class);
    return qualifies ? g_strdup(name) : NULL;
}

static char *qualify(struct debug_names *names, Dwarf_Die *declaration, const char *name)
{
    GString *text = g_string_new(name);
    Dwarf_Die die = *declaration;
    Dwarf_Die parent;
    bool holds_class = false;
    for (int i = 0; i < DEEPEST_QUALIFICATION && find_parent(names, &die, &parent); i++) {
        /* Nested procedures of C and Fortran have bare names as symbols too. */
        if (dwarf_tag(&parent) == DW_TAG_subprogram && !holds_class)
            break;
        g_autofree char *prefix = qualifier(&parent, holds_class);
        if (prefix)
            g_string_prepend(g_string_prepend(text, "::"), prefix);
        holds_class |= is_class(dwarf_tag(&parent));
        die = debug_names_declaration(&parent);
    }
    return g_string_free(text, FALSE);
}

bool debug_names_host(struct debug_names *names, Dwarf_Die *declaration, Dwarf_Die *host)
{
    Dwarf_Die die = *declaration;
    Dwarf_Die parent;
    for (int i = 0; i < DEEPEST_QUALIFICATION && find_parent(names, &die, &parent); i++, die = parent) {
        if (dwarf_tag(&parent) != DW_TAG_lexical_block) {
            *host = debug_names_declaration(&parent);
            return dwarf_tag(&parent) == DW_TAG_subprogram;
        }
    }
    return false;
}

const char *debug_names_qualified(struct debug_names *names, Dwarf_Die *function)
{
    Dwarf_Die declaration = debug_names_declaration(function);
    char *qualified = g_hash_table_lookup(names->qualified, declaration.addr);
    const char *name = dwarf_diename(function);
    if (!qualified && name) {
        qualified = qualify(names, &declaration, name);
        g_hash_table_insert(names->qualified, declaration.addr, qualified);
    }
    return qualified;
}

const char *debug_names_get(struct debug_names *names, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    if (dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute) ||
        dwarf_attr_integrate(function, DW_AT_MIPS_linkage_name, &attribute))
        return dwarf_formstring(&attribute);
    return debug_names_qualified(names, function);
}
