#include "tools/export/rows.h"

struct row_search {
    const struct trace_location *location;
    bool *has_thread; /* by location */
};

static void on_location(void *self, const struct trace_location *location)
{
    ((struct row_search *)self)->location = location;
}

static void on_thread(void *self, G_GNUC_UNUSED uint64_t time,
                      G_GNUC_UNUSED const struct trace_thread *thread)
{
    struct row_search *search = self;
    search->has_thread[search->location->index] = true;
}

static int compare_locations(const void *one, const void *other)
{
    const struct trace_location *a = *(void *const *)one;
    const struct trace_location *b = *(void *const *)other;
    if (a->rank != b->rank)
        return (uint32_t)a->rank < (uint32_t)b->rank ? -1 : 1;
    return (a->group_id > b->group_id) - (a->group_id < b->group_id);
}

static void number_rows(struct export_rows *rows)
{
    g_ptr_array_sort(rows->locations, compare_locations);
    rows->group_of = g_new(uint32_t, rows->locations->len + 1);
    for (guint row = 0; row < rows->locations->len; row++) {
        const struct trace_location *location = rows->locations->pdata[row];
        if (row == 0 || compare_locations(&rows->locations->pdata[row - 1], &rows->locations->pdata[row]))
            g_array_append_val(rows->groups, ((struct row_group){location, row, 0}));
        g_array_index(rows->groups, struct row_group, rows->groups->len - 1).row_count++;
        rows->row_of[location->index] = row;
        rows->group_of[row] = rows->groups->len - 1;
    }
}

bool rows_list(struct export_rows *rows, struct reader *reader, bool with_devices, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location, .thread_begin = on_thread};
    const GPtrArray *all = reader_trace(reader)->locations;
    *rows = (struct export_rows){.locations = g_ptr_array_new(),
                                 .groups = g_array_new(FALSE, FALSE, sizeof(struct row_group)),
                                 .row_of = g_new(uint32_t, all->len + 1)};
    const struct trace_selection *selection = reader_selection(reader);
    bool names_threads = selection && (selection->lists[SELECT_PROCESS] || selection->lists[SELECT_THREAD]);
    bool *has_thread = g_new0(bool, all->len + 1);
    bool is_read = !names_threads ||
                   reader_visit(reader, &visitor, &(struct row_search){.has_thread = has_thread}, error);
    for (guint i = 0; i < all->len; i++) {
        const struct trace_location *location = all->pdata[i];
        bool is_wanted = location->holds_threads ? has_thread[i] || !names_threads
                                                 : with_devices || location->cpu != TRACE_ABSENT;
        rows->row_of[i] = NO_ROW;
        if (is_wanted && location->event_count && reader_selects_location(reader, location))
            g_ptr_array_add(rows->locations, all->pdata[i]);
    }
    g_free(has_thread);
    number_rows(rows);
    return is_read;
}

void rows_clear(struct export_rows *rows)
{
    g_ptr_array_unref(rows->locations);
    g_array_unref(rows->groups);
    g_free(rows->row_of);
    g_free(rows->group_of);
}

char *rows_title(const struct trace *trace, const struct trace_location *location, const char *name)
{
    GString *title = g_string_new(NULL);
    if (location->rank != TRACE_ABSENT)
        g_string_printf(title, "rank %d: ", location->rank);
    g_string_append(title, name);
    if (trace->hosts->len > 1)
        g_string_append_printf(title, " on %s", location->host);
    return g_string_free(title, FALSE);
}
