#include "tools/diff/matched_names.h"

#include <string.h>

#include "symbols/elf/qualifiers.h"

enum {
    MOST_NAMESAKES = 2048 /* beyond which they are matched by their whole names only */
};

struct compared_function {
    int side;
    const struct trace_region *region;
    GPtrArray *files; /* of its lines, without their folders */
    bool has_twin;    /* the other side has it under the same name */
    guint set;        /* shared by those that are compared as one */
};

static void free_function(void *function)
{
    g_ptr_array_unref(((struct compared_function *)function)->files);
    g_free(function);
}

static void add_file(struct compared_function *function, const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *file = slash ? slash + 1 : path;
    if (file[0] && !g_ptr_array_find_with_equal_func(function->files, file, g_str_equal, NULL))
        g_ptr_array_add(function->files, (char *)file);
}

static bool may_share_file(const struct compared_function *one, const struct compared_function *other)
{
    for (guint i = 0; i < one->files->len; i++)
        if (g_ptr_array_find_with_equal_func(other->files, one->files->pdata[i], g_str_equal, NULL))
            return true;
    return !one->files->len || !other->files->len;
}

static char *qualifier_of(const struct compared_function *function)
{
    const char *rest = function->region->name + unqualified_length(function->region->name);
    return rest[0] ? g_strndup(rest + strlen(" ("), strlen(rest) - strlen(" ()")) : g_strdup("");
}

/* Whether one function could be qualified in both ways, given other namesakes or no debug information. */
static bool may_become(const char *brief, const char *detailed)
{
    size_t length = strlen(brief);
    return !length ||
           (g_str_has_prefix(detailed, brief) && detailed[length] && strchr(", ", detailed[length])) ||
           (g_str_has_suffix(detailed, brief) && strlen(detailed) > length &&
            detailed[strlen(detailed) - length - 1] == '/') ||
           (strchr(brief, '#') && !strchr(detailed, '#') &&
            (g_str_has_prefix(detailed, "in ") || brief[0] == '#' || strchr(detailed, '/')));
}

static bool may_be_same(const struct compared_function *one, const struct compared_function *other)
{
    if (one->side == other->side || one->has_twin || other->has_twin || !may_share_file(one, other))
        return false;
    g_autofree char *first = qualifier_of(one);
    g_autofree char *second = qualifier_of(other);
    return may_become(first, second) || may_become(second, first);
}

static void unite(struct compared_function **all, guint count, guint kept, guint dropped)
{
    for (guint i = 0; i < count && kept != dropped; i++)
        if (all[i]->set == dropped)
            all[i]->set = kept;
}

/* A pair has the fuller name. Where one side cannot tell several apart, they are summed under the bare one.
 */
static char *name_of_set(struct compared_function **all, guint count, const char *stem, guint set)
{
    const char *names[2] = {"", ""};
    for (guint i = 0; i < count; i++) {
        if (all[i]->set != set)
            continue;
        const char **name = &names[all[i]->side];
        if (**name && strcmp(*name, all[i]->region->name) != 0)
            return g_strdup(stem);
        *name = all[i]->region->name;
    }
    return g_strdup(names[strlen(names[1]) > strlen(names[0])]);
}

static void match_group(const char *stem, GPtrArray *group, GPtrArray *const names[2])
{
    struct compared_function **all = (struct compared_function **)group->pdata;
    guint count = group->len;
    for (guint i = 0; i < count; i++) {
        all[i]->set = i;
        for (guint k = 0; k < count; k++)
            all[i]->has_twin |= all[i]->side != all[k]->side &&
                                g_str_equal(all[i]->region->name, all[k]->region->name) &&
                                may_share_file(all[i], all[k]);
    }
    for (guint i = 0; i < count; i++)
        for (guint k = 0; k < i; k++)
            if (may_be_same(all[i], all[k]))
                unite(all, count, all[k]->set, all[i]->set);
    for (guint i = 0; i < count; i++) {
        void **name = &names[all[i]->side]->pdata[all[i]->region->index];
        g_free(*name);
        *name = name_of_set(all, count, stem, all[i]->set);
    }
}

static void join_groups(GHashTable *groups, const struct trace *trace, int side)
{
    struct compared_function **functions = g_new0(struct compared_function *, trace->regions->len + 1);
    for (guint i = 0; i < trace->regions->len; i++) {
        const struct trace_region *region = trace->regions->pdata[i];
        g_autofree char *stem = g_strndup(region->name, unqualified_length(region->name));
        GPtrArray *group = g_hash_table_lookup(groups, stem);
        if (!group)
            continue;
        functions[i] = g_new(struct compared_function, 1);
        *functions[i] =
            (struct compared_function){.side = side, .region = region, .files = g_ptr_array_new()};
        add_file(functions[i], region->file);
        g_ptr_array_add(group, functions[i]);
    }
    for (const struct trace_context *context = trace->contexts;
         context < trace->contexts + trace->context_count; context++)
        if (context->source && functions[context->region->index])
            add_file(functions[context->region->index], context->source->file);
    g_free(functions);
}

void matched_names_find(const struct trace *const traces[2], GPtrArray *const names[2])
{
    /* By each name that some function has with a qualifier. */
    g_autoptr(GHashTable) groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    for (int side = 0; side < 2; side++) {
        for (guint i = 0; i < traces[side]->regions->len; i++) {
            const char *name = ((const struct trace_region *)traces[side]->regions->pdata[i])->name;
            g_ptr_array_add(names[side], g_strdup(name));
            if (name[unqualified_length(name)])
                g_hash_table_insert(groups, g_strndup(name, unqualified_length(name)),
                                    g_ptr_array_new_with_free_func(free_function));
        }
    }
    for (int side = 0; side < 2; side++)
        join_groups(groups, traces[side], side);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, groups);
    for (void *stem, *group; g_hash_table_iter_next(&iterator, &stem, &group);)
        if (((GPtrArray *)group)->len <= MOST_NAMESAKES)
            match_group(stem, group, names);
}
