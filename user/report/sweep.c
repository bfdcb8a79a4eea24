#include "report/sweep.h"

static int compare_stretches(const void *one, const void *other)
{
    const struct stretch *first = one;
    const struct stretch *second = other;
    if (first->place != second->place)
        return first->place < second->place ? -1 : 1;
    return (first->from > second->from) - (first->from < second->from);
}

void stretches_sort(GArray *stretches)
{
    g_array_sort(stretches, compare_stretches);
}

static guint count_before(const GArray *stretches, uint64_t place)
{
    guint low = 0;
    for (guint high = stretches->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(stretches, struct stretch, middle).place < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void sweep_start(struct sweep *sweep, const GArray *stretches, uint32_t place)
{
    if (!sweep->open)
        sweep->open = g_ptr_array_new();
    g_ptr_array_set_size(sweep->open, 0);
    sweep->next = sweep->end = NULL;
    if (stretches->len) {
        sweep->next = &g_array_index(stretches, struct stretch, count_before(stretches, place));
        sweep->end = &g_array_index(stretches, struct stretch, count_before(stretches, (uint64_t)place + 1));
    }
}

void sweep_clear(struct sweep *sweep)
{
    g_clear_pointer(&sweep->open, g_ptr_array_unref);
}

void sweep_to(struct sweep *sweep, uint64_t from, uint64_t to)
{
    for (guint i = sweep->open->len; i-- > 0;)
        if (((const struct stretch *)sweep->open->pdata[i])->to <= from)
            g_ptr_array_remove_index_fast(sweep->open, i);
    for (; sweep->next != sweep->end && sweep->next->from < to; sweep->next++)
        if (sweep->next->to > from)
            g_ptr_array_add(sweep->open, (void *)sweep->next);
}
