/* Keeping the longest of any number of things in bounded memory. Each begins with its uint64_t duration. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum {
    LONGEST_KEPT = 10000
};

static inline int longest_compare(const void *one, const void *other)
{
    uint64_t first = *(const uint64_t *)one;
    uint64_t second = *(const uint64_t *)other;
    return (first < second) - (first > second);
}

/* Leaves them sorted, the longest first. */
static inline void longest_trim(GArray *items)
{
    g_array_sort(items, longest_compare);
    g_array_set_size(items, MIN(items->len, LONGEST_KEPT));
}

static inline void longest_add(GArray *items, const void *item)
{
    if (g_array_append_vals(items, item, 1)->len >= 2 * LONGEST_KEPT)
        longest_trim(items);
}
