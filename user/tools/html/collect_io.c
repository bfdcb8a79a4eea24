/* Bytes moved, over the time that it took: by file on the row of their thread, and as a series for a device.
 */
#include "base/pair_map.h"
#include "base/units.h"
#include "tools/html/collect_parts.h"

/* How often a thread's filtered calls are totalled. */
#define TALLY_NS (100 * NS_PER_MS)

enum {
    MOST_BEGUN = 65536 /* more than any queue holds; only a damaged archive never completes them */
};

struct drawn_operation {
    struct trace_io begun;
    uint64_t time;
    uint64_t end; /* of one that was cancelled */
};

void io_collector_init(struct io_collector *collector, struct model *model)
{
    /* Under --max-size a tally may span any number of the usual intervals. */
    bool is_thinned = reader_property(model->reader, "BPFTRACE_OTF2::MAX_SIZE");
    *collector = (struct io_collector){.model = model,
                                       .begun = g_array_new(FALSE, FALSE, sizeof(struct drawn_operation)),
                                       .cancelled = g_array_new(FALSE, FALSE, sizeof(struct drawn_operation)),
                                       .longest_tally_ns = is_thinned ? model->trace->length_ns : TALLY_NS,
                                       .last_tallies = g_hash_table_new(NULL, NULL)};
    for (guint i = 0; i < model->trace->handles->len; i++)
        collector->has_posix_io |= ((const struct trace_handle *)model->trace->handles->pdata[i])->is_posix;
}

void io_collector_clear(struct io_collector *collector)
{
    g_array_unref(collector->begun);
    g_array_unref(collector->cancelled);
    g_hash_table_unref(collector->last_tallies);
}

void io_begin_thread(struct io_collector *collector, uint64_t time)
{
    g_array_set_size(collector->begun, 0);
    g_hash_table_remove_all(collector->last_tallies);
    collector->thread_start = time;
}

void io_restart(struct io_collector *collector, const struct trace_location *location)
{
    io_begin_thread(collector, 0);
    collector->location = location;
    collector->device_series[0] = collector->device_series[1] = NULL;
}

static void add_bytes(struct io_collector *collector, struct time_range time,
                      const struct trace_handle *handle, bool writes, uint64_t bytes, uint64_t count)
{
    struct model *model = collector->model;
    /* The system calls below MPI-IO have the same bytes. */
    if (!handle || (handle->is_mpi && collector->has_posix_io) ||
        !time_range_touches(model->range, time.from, time.to))
        return;
    struct piece piece = {time.from, time.to, (double)bytes, 0, .count = MIN(count, PIECE_COUNT_MAX)};
    if (collector->location->holds_threads) {
        piece.key = labels_key(model->labels, handle->file, "", CATEGORY_FILE);
        model_add_whole(model, model_row(model, collector->location), writes ? LANE_WRITES : LANE_READS,
                        piece);
        return;
    }
    struct page_series **series = &collector->device_series[writes];
    if (!*series)
        *series =
            series_new_counter(model, collector->location, writes ? "block::written" : "block::read", "B");
    lane_add((*series)->lane, piece);
}

void io_read(struct io_collector *collector, uint64_t time, uint64_t call_start, const struct trace_io *io)
{
    GArray *begun = collector->begun;
    if (io->kind == TRACE_IO_BEGIN && begun->len < MOST_BEGUN)
        g_array_append_val(begun, ((struct drawn_operation){*io, call_start, 0}));
    if (io->kind != TRACE_IO_COMPLETE && io->kind != TRACE_IO_CANCELLED)
        return;
    for (guint i = begun->len; i-- > 0;) {
        const struct drawn_operation *operation = &g_array_index(begun, struct drawn_operation, i);
        if (operation->begun.handle != io->handle || operation->begun.matching != io->matching)
            continue;
        if (io->kind == TRACE_IO_CANCELLED && collector->location->holds_threads)
            g_array_append_val(collector->cancelled,
                               ((struct drawn_operation){operation->begun, operation->time, time}));
        else if (operation->begun.operation != TRACE_IO_FLUSH)
            add_bytes(collector, (struct time_range){operation->time, time}, io->handle,
                      operation->begun.operation == TRACE_IO_WRITE, io->bytes, 1);
        g_array_remove_index_fast(begun, i);
        return;
    }
}

void io_leave_call(struct io_collector *collector, bool continues)
{
    for (guint i = 0; !continues && i < collector->cancelled->len; i++) {
        const struct drawn_operation *operation =
            &g_array_index(collector->cancelled, struct drawn_operation, i);
        if (operation->begun.operation != TRACE_IO_FLUSH)
            add_bytes(collector, (struct time_range){operation->time, operation->end},
                      operation->begun.handle, operation->begun.operation == TRACE_IO_WRITE, 0, 1);
    }
    g_array_set_size(collector->cancelled, 0);
}

/* A tally has only the end of its last call. Its first began after the tally before, and within an interval.
 */
static uint64_t start_of_tally(struct io_collector *collector, uint64_t end,
                               const struct filtered_calls *calls)
{
    void *key = GSIZE_TO_POINTER(pair_hash(
        pair_hash((uintptr_t)calls->source, calls->region->index) ^ (uintptr_t)calls->destination, 0));
    uint64_t before =
        MAX(GPOINTER_TO_SIZE(g_hash_table_lookup(collector->last_tallies, key)), collector->thread_start);
    g_hash_table_insert(collector->last_tallies, key, GSIZE_TO_POINTER(end));
    uint64_t since = end - MIN(before, end);
    uint64_t length = calls->count == 1                          ? 0
                      : since <= 2 * collector->longest_tally_ns ? since
                                                                 : collector->longest_tally_ns;
    return end - MIN(MAX(length, calls->total_ns), end);
}

void io_read_filtered(struct io_collector *collector, uint64_t time, const struct filtered_calls *calls)
{
    static const char *const transfers[] = {"read", "write", "transfer", NULL};
    if (!calls->operation || !g_strv_contains(transfers, calls->operation))
        return;
    struct time_range span = {start_of_tally(collector, time, calls), time};
    add_bytes(collector, span, calls->source, false, calls->bytes, calls->count);
    add_bytes(collector, span, calls->destination, true, calls->bytes, calls->count);
}
