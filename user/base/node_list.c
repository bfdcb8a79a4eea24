#include "base/node_list.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    NAME_BYTES_MAX = 255,
    DIGITS_MAX = 9
};

static bool read_number(const char **at, unsigned *number, int *digits)
{
    size_t length = strspn(*at, "0123456789");
    *number = (unsigned)strtoul(*at, NULL, 10);
    *digits = (int)length;
    *at += length;
    return length > 0 && length <= DIGITS_MAX;
}

static bool append_range(GPtrArray *names, const char *stem, const char **at)
{
    unsigned first = 0;
    int width = 0;
    if (!read_number(at, &first, &width))
        return false;
    unsigned last = first;
    int digits = 0;
    if (**at == '-' && (++*at, !read_number(at, &last, &digits)))
        return false;
    if (last < first || last - first >= NODE_LIST_MAX - names->len)
        return false;
    for (unsigned number = first; number <= last; number++)
        g_ptr_array_add(names, g_strdup_printf("%s%0*u", stem, width, number));
    return true;
}

/* Appends the stem with each number of the bracket at *at, or with the plain text there, and moves on. */
static bool extend(GPtrArray *names, const char *stem, const char **at)
{
    size_t plain = strcspn(*at, "[],");
    if (strlen(stem) + plain > NAME_BYTES_MAX)
        return false;
    if (plain) {
        g_ptr_array_add(names, g_strdup_printf("%s%.*s", stem, (int)plain, *at));
        *at += plain;
        return true;
    }
    for (char opener = '['; **at == opener; opener = ',') {
        ++*at;
        if (!append_range(names, stem, at))
            return false;
    }
    return names->len && *(*at)++ == ']';
}

static bool expand_item(GPtrArray *all, const char **at)
{
    g_autoptr(GPtrArray) stems = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(stems, g_strdup(""));
    do {
        g_autoptr(GPtrArray) longer = g_ptr_array_new_with_free_func(g_free);
        const char *piece = *at;
        for (guint i = 0; i < stems->len; i++) {
            *at = piece;
            if (!extend(longer, stems->pdata[i], at))
                return false;
        }
        g_ptr_array_unref(stems);
        stems = g_steal_pointer(&longer);
    } while (**at && **at != ',');
    g_ptr_array_extend_and_steal(all, g_steal_pointer(&stems));
    return all->len <= NODE_LIST_MAX;
}

GStrv node_list_expand(const char *list)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const char *at = list; *at; at += *at == ',')
        if (!expand_item(names, &at))
            return NULL;
    g_ptr_array_add(names, NULL);
    return (GStrv)g_ptr_array_free(g_steal_pointer(&names), FALSE);
}
