/* The view `block`: requests to block devices, by device, by process or one by one. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/pair_map.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/longest.h"
#include "report/percentiles.h"
#include "report/view.h"

/* By device, the first two are left out. */
enum {
    PID,
    COMMAND,
    DEVICE,
    OPERATION,
    REQUESTS,
    BYTES,
    TOTAL_S,
    MEAN_US,
    MEDIAN_US,
    P99_US,
    MAX_US,
    QUEUED_US,
    ERRORS,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [PID] = {"pid", COLUMN_INTEGER},           [COMMAND] = {"command", COLUMN_TEXT},
    [DEVICE] = {"device", COLUMN_TEXT},        [OPERATION] = {"operation", COLUMN_TEXT},
    [REQUESTS] = {"requests", COLUMN_INTEGER}, [BYTES] = {"bytes", COLUMN_INTEGER},
    [TOTAL_S] = {"total_s", COLUMN_SECONDS},   [MEAN_US] = {"mean_us", COLUMN_REAL},
    [MEDIAN_US] = {"median_us", COLUMN_REAL},  [P99_US] = {"p99_us", COLUMN_REAL},
    [MAX_US] = {"max_us", COLUMN_REAL},        [QUEUED_US] = {"queued_us", COLUMN_REAL},
    [ERRORS] = {"errors", COLUMN_INTEGER},
};

static const struct column request_columns[] = {
    {"start_s", COLUMN_SECONDS}, {"device", COLUMN_TEXT},   {"operation", COLUMN_TEXT},
    {"sector", COLUMN_INTEGER},  {"bytes", COLUMN_INTEGER}, {"latency_us", COLUMN_REAL},
    {"queued_us", COLUMN_REAL},  {"pid", COLUMN_INTEGER},   {"command", COLUMN_TEXT},
    {"errors", COLUMN_INTEGER},
};

/* Its texts are the reader's, so equal ones have one address. */
struct kind {
    const char *device;
    const char *operation;
    const char *command;
    int64_t pid;
};

struct block_request {
    uint64_t latency;
    uint64_t matching;
    struct kind kind;
    uint64_t start;
    uint64_t bytes;
    int64_t sector;
    int64_t queued;
    bool failed;
};

struct group {
    struct kind kind;
    uint64_t requests;
    uint64_t bytes;
    uint64_t errors;
    uint64_t total_ns;
    uint64_t queued_ns;
    uint64_t queued_count;
    uint64_t most_ns;
    struct distribution latencies;
};

struct block_sums {
    const struct reader *reader;
    struct time_range range;
    bool by_process;
    GHashTable *groups;
    struct percentiles *percentiles;
    GHashTable *in_flight;
    GArray *slowest; /* NULL unless the rows are requests */
    uint64_t requests;
    uint64_t completed;
    struct {
        uint32_t operation, issuer, pid, sector, queued, status;
    } attributes;
};

static guint hash_kind(const void *key)
{
    const struct kind *kind = key;
    uint64_t texts = (uintptr_t)kind->device + 3 * (uintptr_t)kind->operation + 7 * (uintptr_t)kind->command;
    return (guint)pair_hash(texts, (uint32_t)kind->pid);
}

static gboolean same_kind(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(struct kind)) == 0;
}

static struct group *find_group(const struct block_sums *scan, struct kind kind)
{
    if (!scan->by_process)
        kind = (struct kind){.device = kind.device, .operation = kind.operation};
    struct group *group = g_hash_table_lookup(scan->groups, &kind);
    if (!group) {
        group = g_new(struct group, 1);
        *group = (struct group){.kind = kind};
        g_hash_table_insert(scan->groups, &group->kind, group);
    }
    return group;
}

static void begin_request(struct block_sums *scan, uint64_t time, const struct trace_io *io)
{
    static const char *const modes[] = {
        [TRACE_IO_READ] = "read", [TRACE_IO_WRITE] = "write", [TRACE_IO_FLUSH] = "flush"};
    const struct reader *reader = scan->reader;
    const char *operation = reader_text(reader, scan->attributes.operation);
    const char *issuer = reader_text(reader, scan->attributes.issuer);
    struct block_request *request = g_new(struct block_request, 1);
    *request = (struct block_request){
        .matching = io->matching,
        .kind = {io->handle->name, operation ? operation : modes[io->operation],
                 issuer ? issuer : "[unknown]", reader_number(reader, scan->attributes.pid, TRACE_ABSENT)},
        .start = time,
        .sector = reader_number(reader, scan->attributes.sector, TRACE_ABSENT),
        .queued = reader_number(reader, scan->attributes.queued, TRACE_ABSENT),
    };
    g_hash_table_replace(scan->in_flight, &request->matching, request);
    struct group *group = find_group(scan, request->kind);
    scan->requests++;
    group->requests++;
    group->queued_ns += (uint64_t)MAX(request->queued, 0);
    group->queued_count += request->queued >= 0;
}

static void complete_request(struct block_sums *scan, struct block_request *request, uint64_t time,
                             uint64_t bytes)
{
    request->latency = time - request->start;
    request->bytes = bytes;
    request->failed = reader_number(scan->reader, scan->attributes.status, 0) != 0;
    scan->completed++;
    if (scan->slowest) {
        longest_add(scan->slowest, request);
        return;
    }
    struct group *group = find_group(scan, request->kind);
    group->bytes += bytes;
    group->errors += request->failed;
    group->total_ns += request->latency;
    group->most_ns = MAX(group->most_ns, request->latency);
    percentiles_add(scan->percentiles, &group->latencies,
                    (struct duration_bounds){request->latency, request->latency}, 1);
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    struct block_sums *scan = self;
    if (io->handle->is_posix || io->handle->is_mpi)
        return;
    if (io->kind == TRACE_IO_BEGIN && time_range_contains(scan->range, time))
        begin_request(scan, time, io);
    if (io->kind != TRACE_IO_COMPLETE && io->kind != TRACE_IO_CANCELLED)
        return;
    struct block_request *request = g_hash_table_lookup(scan->in_flight, &io->matching);
    if (request && io->kind == TRACE_IO_COMPLETE)
        complete_request(scan, request, time, io->bytes);
    g_hash_table_remove(scan->in_flight, &io->matching);
}

static void on_location(void *self, G_GNUC_UNUSED const struct trace_location *location)
{
    g_hash_table_remove_all(((struct block_sums *)self)->in_flight);
}

static struct cell mean_us(uint64_t nanoseconds, uint64_t count)
{
    return count ? CELL_REAL((double)nanoseconds / NS_PER_US / (double)count) : CELL_EMPTY;
}

static struct cell if_known(int64_t number)
{
    return number == TRACE_ABSENT ? CELL_EMPTY : CELL_INTEGER(number);
}

static struct table *tabulate_groups(const struct block_sums *scan)
{
    size_t first = scan->by_process ? PID : DEVICE;
    struct table *table = table_new(columns + first, COLUMN_COUNT - first);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, scan->groups);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        const struct group *group = value;
        const struct cell row[COLUMN_COUNT] = {
            [PID] = if_known(group->kind.pid),
            [COMMAND] = CELL_TEXT(group->kind.command),
            [DEVICE] = CELL_TEXT(group->kind.device),
            [OPERATION] = CELL_TEXT(group->kind.operation),
            [REQUESTS] = CELL_INTEGER(group->requests),
            [BYTES] = CELL_INTEGER(group->bytes),
            [TOTAL_S] = CELL_REAL((double)group->total_ns / NS_PER_S),
            [MEAN_US] = mean_us(group->total_ns, group->latencies.count),
            [MEDIAN_US] = percentile_cell(&group->latencies, group->latencies.median),
            [P99_US] = percentile_cell(&group->latencies, group->latencies.p99),
            [MAX_US] = mean_us(group->most_ns, group->latencies.count > 0),
            [QUEUED_US] = mean_us(group->queued_ns, group->queued_count),
            [ERRORS] = CELL_INTEGER(group->errors),
        };
        table_add_row(table, row + first);
    }
    table_sort(table, OPERATION - first);
    table_sort(table, DEVICE - first);
    table_sort(table, TOTAL_S - first);
    return table;
}

static struct table *tabulate_requests(GArray *slowest)
{
    struct table *table = table_new(request_columns, G_N_ELEMENTS(request_columns));
    longest_trim(slowest);
    for (guint i = 0; i < slowest->len; i++) {
        const struct block_request *request = &g_array_index(slowest, struct block_request, i);
        const struct cell row[G_N_ELEMENTS(request_columns)] = {
            CELL_REAL((double)request->start / NS_PER_S),
            CELL_TEXT(request->kind.device),
            CELL_TEXT(request->kind.operation),
            if_known(request->sector),
            CELL_INTEGER(request->bytes),
            mean_us(request->latency, 1),
            mean_us((uint64_t)request->queued, request->queued >= 0),
            if_known(request->kind.pid),
            CELL_TEXT(request->kind.command),
            CELL_INTEGER(request->failed),
        };
        table_add_row(table, row);
    }
    return table;
}

static char *describe(const struct block_sums *scan)
{
    if (scan->requests == 0)
        return g_strconcat("No block requests.", HINT_TO_RECORD(" Record them with ", "--block-io"), NULL);
    GString *caption = g_string_new(NULL);
    g_string_printf(caption, "%" PRIu64 " block request%s", scan->requests, scan->requests == 1 ? "" : "s");
    if (scan->completed < scan->requests)
        g_string_append_printf(caption, ", %" PRIu64 " not seen to complete",
                               scan->requests - scan->completed);
    if (scan->slowest && scan->completed > LONGEST_KEPT)
        g_string_append_printf(caption, "; the slowest %d", LONGEST_KEPT);
    return g_string_free(caption, FALSE);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location, .io = on_io};
    g_autoptr(GHashTable) groups = g_hash_table_new_full(hash_kind, same_kind, NULL, g_free);
    g_autoptr(GHashTable) in_flight = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    g_autoptr(GArray) slowest = g_array_new(FALSE, FALSE, sizeof(struct block_request));
    struct block_sums scan = {
        .reader = reader,
        .range = options->range,
        .by_process = g_str_equal(options->by, "process"),
        .groups = groups,
        .percentiles = percentiles_new(),
        .in_flight = in_flight,
        .slowest = g_str_equal(options->by, "request") ? slowest : NULL,
        .attributes = {reader_attribute(reader, BLOCK_OPERATION_ATTRIBUTE),
                       reader_attribute(reader, ISSUER_ATTRIBUTE), reader_attribute(reader, "pid"),
                       reader_attribute(reader, SECTOR_ATTRIBUTE), reader_attribute(reader, QUEUED_ATTRIBUTE),
                       reader_attribute(reader, BLOCK_STATUS_ATTRIBUTE)},
    };
    bool is_read =
        reader_visit(reader, &visitor, &scan, error) && percentiles_finish(scan.percentiles, error);
    percentiles_free(scan.percentiles);
    if (!is_read)
        return NULL;
    struct table *table = scan.slowest ? tabulate_requests(slowest) : tabulate_groups(&scan);
    table->caption = describe(&scan);
    return table;
}

const struct view block_view = {
    .name = "block",
    .compute = compute,
    .traits = VIEW_BY_HOST,
    .groupings = (const char *const[]){"device", "process", "request", NULL},
};
