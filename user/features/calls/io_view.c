/* The view `io`: what was read from and written to each file, by the calls that were kept and those that were
 * not. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "report/filtered.h"
#include "report/rows.h"
#include "trace/walker.h"

static const char *const groupings[] = {"file", "process", NULL};

enum {
    FILE_NAME,
    READ_BYTES,
    WRITE_BYTES,
    READS,
    WRITES,
    OPENS,
    SEEKS,
    SYNCS,
    READ_S,
    WRITE_S,
    SYNC_S,
    PROCESS,
    INTERFACE,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [FILE_NAME] = {"file", COLUMN_TEXT},
    [READ_BYTES] = {"read_bytes", COLUMN_INTEGER},
    [WRITE_BYTES] = {"write_bytes", COLUMN_INTEGER},
    [READS] = {"reads", COLUMN_INTEGER},
    [WRITES] = {"writes", COLUMN_INTEGER},
    [OPENS] = {"opens", COLUMN_INTEGER},
    [SEEKS] = {"seeks", COLUMN_INTEGER},
    [SYNCS] = {"syncs", COLUMN_INTEGER},
    [READ_S] = {"read_s", COLUMN_SECONDS},
    [WRITE_S] = {"write_s", COLUMN_SECONDS},
    [SYNC_S] = {"sync_s", COLUMN_SECONDS},
    [PROCESS] = {"process", COLUMN_TEXT},
    [INTERFACE] = {"interface", COLUMN_TEXT},
};

struct file_traffic {
    uint64_t count;
    uint64_t bytes;
    uint64_t time_ns;
};

struct io_row {
    const char *file;
    const char *process;
    bool is_mpi;
    struct file_traffic by_operation[TRACE_IO_FLUSH + 1];
    uint64_t opens;
    uint64_t seeks;
};

struct open_operation {
    struct trace_io begun;
    uint64_t time;
};

struct io_sums {
    const struct reader *reader;
    uint32_t continues;
    struct time_range range;
    bool by_process;
    struct filtered_reader filtered;
    struct rows rows;
    char *process;
    uint32_t process_number;
    GStringChunk *names;
    GArray *in_flight;
    GPtrArray *cancelled; /* the traffic that the current call's cancelled operations were counted in */
};

/* The reader has each path once, so its address identifies it. MPI-IO has rows of its own, as its
 * bytes pass through system calls too. */
static struct io_row *row_of(struct io_sums *sums, const struct trace_handle *handle)
{
    struct io_row *row =
        rows_find(&sums->rows, (uint64_t)(uintptr_t)handle->file << 1 | handle->is_mpi, sums->process_number);
    row->is_mpi = handle->is_mpi;
    row->file = handle->file;
    row->process = sums->process;
    return row;
}

static void add_traffic(struct file_traffic *sum, struct file_traffic part)
{
    sum->count += part.count;
    sum->bytes += part.bytes;
    sum->time_ns += part.time_ns;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct io_sums *sums = self;
    const struct trace_thread *thread = &walker->thread;
    g_array_set_size(sums->in_flight, 0);
    if (!sums->by_process)
        return;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")", thread->process_comm, thread->pid);
    sums->process = g_string_chunk_insert_const(sums->names, name);
    sums->process_number = (uint32_t)thread->process;
}

static void end_operation(struct io_sums *sums, uint64_t time, const struct trace_io *end)
{
    for (guint i = sums->in_flight->len; i-- > 0;) {
        struct open_operation operation = g_array_index(sums->in_flight, struct open_operation, i);
        if (operation.begun.matching != end->matching || operation.begun.handle != end->handle)
            continue;
        g_array_remove_index_fast(sums->in_flight, i);
        /* Bytes belong to the moment of completion, so that adjoining ranges add up. */
        bool ends_here = time_range_contains(sums->range, time);
        if (!time_range_touches(sums->range, operation.time, time))
            return;
        struct file_traffic *sum = &row_of(sums, end->handle)->by_operation[operation.begun.operation];
        add_traffic(sum, (struct file_traffic){ends_here, ends_here ? end->bytes : 0,
                                               time_range_overlap(sums->range, operation.time, time)});
        if (ends_here && end->kind == TRACE_IO_CANCELLED)
            g_ptr_array_add(sums->cancelled, sum);
        return;
    }
}

static void on_call_leave(void *self, G_GNUC_UNUSED const struct walker *walker,
                          G_GNUC_UNUSED const struct walker_call *call)
{
    struct io_sums *sums = self;
    /* An operation that spans a rotation counts where it ends. */
    for (guint i = 0; i < sums->cancelled->len; i++)
        ((struct file_traffic *)sums->cancelled->pdata[i])->count -=
            reader_number(sums->reader, sums->continues, 0) > 0;
    g_ptr_array_set_size(sums->cancelled, 0);
}

/* For a call that began before the recording, the file is known only at its end. */
static uint64_t start_of_call(const struct walker *walker)
{
    return walker->call_count ? walker_innermost_call(walker)->since : walker->time;
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct io_sums *sums = self;
    if (!io->handle->is_posix && !io->handle->is_mpi)
        return;
    if (io->kind == TRACE_IO_BEGIN)
        g_array_append_val(sums->in_flight, ((struct open_operation){*io, start_of_call(walker)}));
    else if (io->kind == TRACE_IO_COMPLETE || io->kind == TRACE_IO_CANCELLED)
        end_operation(sums, walker->time, io);
    else if (io->kind == TRACE_IO_CREATE && time_range_contains(sums->range, walker->time))
        row_of(sums, io->handle)->opens++;
    else if (io->kind == TRACE_IO_SEEK && time_range_contains(sums->range, walker->time))
        row_of(sums, io->handle)->seeks++;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct io_sums *sums = self;
    struct filtered_calls calls;
    if (!filtered_read(&sums->filtered, walker->time, metric, values, &calls) || !calls.operation)
        return;
    struct file_traffic traffic = {calls.count, calls.bytes, calls.total_ns};
    if (calls.source && g_str_equal(calls.operation, "seek"))
        row_of(sums, calls.source)->seeks += calls.count - MIN(calls.count, calls.errors);
    else if (calls.source && g_str_equal(calls.operation, "open"))
        row_of(sums, calls.source)->opens += calls.count - MIN(calls.count, calls.errors);
    else if (calls.source)
        add_traffic(&row_of(sums, calls.source)->by_operation[TRACE_IO_READ], traffic);
    if (calls.destination)
        add_traffic(
            &row_of(sums, calls.destination)
                 ->by_operation[g_str_equal(calls.operation, "flush") ? TRACE_IO_FLUSH : TRACE_IO_WRITE],
            traffic);
}

static uint64_t bytes_moved(const struct io_row *row)
{
    return row->by_operation[TRACE_IO_READ].bytes + row->by_operation[TRACE_IO_WRITE].bytes;
}

static int compare_rows(const void *one, const void *other)
{
    const struct io_row *first = *(const struct io_row *const *)one;
    const struct io_row *second = *(const struct io_row *const *)other;
    if (bytes_moved(first) != bytes_moved(second))
        return bytes_moved(first) > bytes_moved(second) ? -1 : 1;
    return strcmp(first->file, second->file);
}

static char *describe_bytes(const struct io_sums *sums, bool of_mpi)
{
    uint64_t all[2] = {0};
    bool has_rows = false;
    for (guint i = 0; i < sums->rows.all->len; i++) {
        const struct io_row *row = sums->rows.all->pdata[i];
        if (row->is_mpi != of_mpi)
            continue;
        has_rows = true;
        all[0] += row->by_operation[TRACE_IO_READ].bytes;
        all[1] += row->by_operation[TRACE_IO_WRITE].bytes;
    }
    g_autofree char *read = g_format_size_full(all[0], G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *written = g_format_size_full(all[1], G_FORMAT_SIZE_IEC_UNITS);
    return has_rows ? g_strdup_printf("%s read and %s written", read, written) : NULL;
}

static struct table *tabulate(const struct io_sums *sums)
{
    g_autofree char *posix = describe_bytes(sums, false);
    g_autofree char *mpi = describe_bytes(sums, true);
    size_t interface = sums->by_process ? INTERFACE : PROCESS;
    struct table *table = table_new(columns, interface);
    table_add_column(table, columns[INTERFACE], mpi ? columns[INTERFACE].name : NULL);
    g_ptr_array_sort(sums->rows.all, compare_rows);
    for (guint i = 0; i < sums->rows.all->len; i++) {
        const struct io_row *row = sums->rows.all->pdata[i];
        const struct file_traffic *read = &row->by_operation[TRACE_IO_READ];
        const struct file_traffic *written = &row->by_operation[TRACE_IO_WRITE];
        const struct file_traffic *synced = &row->by_operation[TRACE_IO_FLUSH];
        struct cell cells[COLUMN_COUNT] = {
            [FILE_NAME] = CELL_TEXT(row->file),
            [READ_BYTES] = CELL_INTEGER(read->bytes),
            [WRITE_BYTES] = CELL_INTEGER(written->bytes),
            [READS] = CELL_INTEGER(read->count),
            [WRITES] = CELL_INTEGER(written->count),
            [OPENS] = CELL_INTEGER(row->opens),
            [SEEKS] = CELL_INTEGER(row->seeks),
            [SYNCS] = CELL_INTEGER(synced->count),
            [READ_S] = CELL_REAL((double)read->time_ns / NS_PER_S),
            [WRITE_S] = CELL_REAL((double)written->time_ns / NS_PER_S),
            [SYNC_S] = CELL_REAL((double)synced->time_ns / NS_PER_S),
            [PROCESS] = row->process ? CELL_TEXT(row->process) : CELL_EMPTY,
        };
        cells[interface] = CELL_TEXT(row->is_mpi ? "MPI-IO" : "POSIX");
        table_add_row(table, cells);
    }
    table->caption =
        posix && mpi
            ? g_strdup_printf("%s by system calls, which also serve MPI-IO; %s through MPI-IO", posix, mpi)
        : mpi   ? g_strconcat(mpi, " through MPI-IO", NULL)
        : posix ? g_steal_pointer(&posix)
                : g_strconcat("No I/O.", HINT_TO_RECORD(" Record it with ", "--posix-io"), NULL);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin, .call_leave = on_call_leave, .io = on_io, .metric = on_metric};
    g_autoptr(GArray) in_flight = g_array_new(FALSE, FALSE, sizeof(struct open_operation));
    g_autoptr(GStringChunk) names = g_string_chunk_new(KIB);
    g_autoptr(GPtrArray) cancelled = g_ptr_array_new();
    struct io_sums sums = {.reader = reader,
                           .continues = reader_attribute(reader, CONTINUES_ATTRIBUTE),
                           .cancelled = cancelled,
                           .range = options->range,
                           .by_process = g_str_equal(options->by, "process"),
                           .rows = rows_new(sizeof(struct io_row)),
                           .names = names,
                           .in_flight = in_flight};
    filtered_reader_init(&sums.filtered, reader, options->range);
    struct table *table = walker_run(reader, options->range, &visitor, &sums, error) ? tabulate(&sums) : NULL;
    rows_clear(&sums.rows);
    return table;
}

const struct view io_view = {.name = "io", .compute = compute, .groupings = groupings};
