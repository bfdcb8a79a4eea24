/* The sums behind a view's rows, found by two numbers or pointers. */
#pragma once

#include <glib.h>

#include "base/pair_map.h"

struct rows {
    struct pair_map index;
    GPtrArray *all; /* in the order of their first use */
    size_t row_bytes;
};

static inline struct rows rows_new(size_t row_bytes)
{
    return (struct rows){.all = g_ptr_array_new_with_free_func(g_free), .row_bytes = row_bytes};
}

static inline void rows_clear(struct rows *rows)
{
    pair_map_clear(&rows->index);
    g_ptr_array_unref(rows->all);
}

/* A new one is all zeros. */
static inline void *rows_find(struct rows *rows, uint64_t wide, uint32_t narrow)
{
    uint32_t *slot = pair_map_claim(&rows->index, wide, narrow);
    if (!*slot) {
        g_ptr_array_add(rows->all, g_malloc0(rows->row_bytes));
        *slot = rows->all->len;
    }
    return rows->all->pdata[*slot - 1];
}
