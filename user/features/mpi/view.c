/* The view `mpi`: the share of MPI in each rank's time, by function, site and communicator, and the sizes
 * sent. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "features/mpi/call_sites.h"
#include "features/mpi/comm_time.h"
#include "features/mpi/sampled_time.h"
#include "report/mpi_frames.h"

enum mpi_grouping {
    BY_RANK,
    BY_FUNCTION,
    BY_SITE,
    BY_SIZE,
    BY_COMMUNICATOR,
};

static const char *const groupings[] = {"rank", "function", "site", "size", "communicator", NULL};

/* A function, one of its call sites, or a communicator, over all ranks. */
struct mpi_row_sum {
    const struct trace_region *region;
    const struct trace_comm *comm;
    const struct trace_context *site;
    struct mpi_totals totals;
    uint32_t ranks;
    uint64_t least_rank_ns;
    uint64_t most_rank_ns;
    int32_t slowest_rank;
};

struct share {
    struct mpi_row_sum *sum;
    int32_t rank;
    uint64_t total_ns;
};

struct job_sums {
    uint32_t ranks;
    uint32_t most_threads; /* of one rank that call MPI */
    uint64_t time_ns;
    struct mpi_totals totals;
};

static struct cell seconds(uint64_t nanoseconds)
{
    return CELL_REAL((double)nanoseconds / NS_PER_S);
}

static struct cell percent(uint64_t part, uint64_t whole)
{
    return whole ? CELL_REAL(100.0 * (double)part / (double)whole) : CELL_EMPTY;
}

static struct cell if_known(int64_t number)
{
    return number < 0 ? CELL_EMPTY : CELL_INTEGER(number);
}

/* Samples tell only times. */
static struct cell counted(const struct mpi_time *time, uint64_t number)
{
    return time->is_sampled ? CELL_EMPTY : CELL_INTEGER(number);
}

static struct cell received_bytes(const struct mpi_time *time, const struct mpi_totals *totals)
{
    bool is_unknown = totals->has_unknown_size ||
                      (!time->has_message_totals && totals->calls && totals->filtered == totals->calls);
    return is_unknown ? CELL_EMPTY : counted(time, totals->received_bytes);
}

static bool is_listed(const struct mpi_time *time, const struct mpi_process *process)
{
    return (process->has_calls || process->rank != TRACE_ABSENT) &&
           time_range_touches(time->range, process->begin, process->end);
}

static struct job_sums sum_job(const struct mpi_time *time)
{
    struct job_sums job = {0};
    for (guint i = 0; i < time->processes.all->len; i++) {
        const struct mpi_process *process = time->processes.all->pdata[i];
        if (!is_listed(time, process))
            continue;
        job.ranks++;
        job.most_threads = MAX(job.most_threads, process->calling_threads);
        job.time_ns += mpi_process_time(time, process);
        mpi_totals_add(&job.totals, &process->totals);
    }
    return job;
}

static int compare_ranks(const void *one, const void *other)
{
    int64_t first = (*(const struct cell *const *)one)->integer;
    int64_t second = (*(const struct cell *const *)other)->integer;
    return (first > second) - (first < second);
}

static struct table *tabulate_ranks(const struct mpi_time *time)
{
    static const struct column columns[] = {
        {"rank", COLUMN_INTEGER},       {"time_s", COLUMN_SECONDS},
        {"mpi_s", COLUMN_SECONDS},      {"mpi_pct", COLUMN_PERCENT},
        {"setup_s", COLUMN_SECONDS},    {"calls", COLUMN_INTEGER},
        {"sent_bytes", COLUMN_INTEGER}, {"received_bytes", COLUMN_INTEGER},
        {"pid", COLUMN_INTEGER},        {"command", COLUMN_TEXT},
        {"host", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < time->processes.all->len; i++) {
        const struct mpi_process *process = time->processes.all->pdata[i];
        const struct mpi_totals *totals = &process->totals;
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            if_known(process->rank),
            seconds(mpi_process_time(time, process)),
            seconds(totals->total_ns),
            percent(totals->total_ns, mpi_process_time(time, process)),
            seconds(process->setup_ns),
            counted(time, totals->calls),
            counted(time, totals->sent_bytes),
            received_bytes(time, totals),
            if_known(process->pid),
            CELL_TEXT(process->command),
            CELL_TEXT(process->host),
        };
        if (is_listed(time, process))
            table_add_row(table, cells);
    }
    g_ptr_array_sort(table->rows, compare_ranks);
    if (time->is_sampled && table->rows->len)
        table_hide_empty_columns(table, 1);
    return table;
}

static const char *name_of_function(const struct trace_region *region)
{
    return mpi_function_name(region) ? mpi_function_name(region) : "[MPI library]";
}

/* Contexts differ in their outer frames, and regions by library; rows go by the names that people see. */
static const char *name_of_row(GStringChunk *names, const struct mpi_usage *usage, bool by_site)
{
    const struct trace_context *site = by_site ? call_site_of(usage->context) : NULL;
    g_autofree char *source = call_site_source(site);
    g_autofree char *name =
        g_strconcat(name_of_function(usage->region), by_site && !usage->context ? "" : "\n",
                    site ? site->region->name : "", "\n", source, NULL);
    return g_string_chunk_insert_const(names, name);
}

static void sum_usages(struct rows *sums, const GPtrArray *usages, enum mpi_grouping by)
{
    g_autoptr(GStringChunk) names = g_string_chunk_new(KIB);
    struct rows shares = rows_new(sizeof(struct share));
    for (guint i = 0; i < usages->len; i++) {
        const struct mpi_usage *usage = usages->pdata[i];
        const struct mpi_totals *totals = &usage->totals;
        if (!totals->calls && !totals->total_ns && !totals->sent_bytes && !totals->received_bytes)
            continue;
        const void *key =
            by == BY_COMMUNICATOR ? (const void *)usage->comm : name_of_row(names, usage, by == BY_SITE);
        struct mpi_row_sum *sum = rows_find(sums, (uintptr_t)key, 0);
        sum->comm = usage->comm;
        sum->region = usage->region;
        sum->site = call_site_of(usage->context);
        mpi_totals_add(&sum->totals, &usage->totals);
        struct share *share = rows_find(&shares, (uintptr_t)sum, usage->process->index);
        *share = (struct share){sum, usage->process->rank, share->total_ns + usage->totals.total_ns};
    }
    for (guint i = 0; i < shares.all->len; i++) {
        const struct share *share = shares.all->pdata[i];
        struct mpi_row_sum *sum = share->sum;
        sum->least_rank_ns = sum->ranks++ ? MIN(sum->least_rank_ns, share->total_ns) : share->total_ns;
        if (sum->ranks == 1 || share->total_ns > sum->most_rank_ns) {
            sum->most_rank_ns = share->total_ns;
            sum->slowest_rank = share->rank;
        }
    }
    rows_clear(&shares);
}

/* The first cell of a row, and the two after its figures. `text` is to be freed once the row is added. */
static void name_row(const struct mpi_row_sum *sum, enum mpi_grouping by, struct cell *first,
                     struct cell *last, char **text)
{
    if (by == BY_COMMUNICATOR) {
        *first = CELL_TEXT(sum->comm ? sum->comm->name : "[none]");
        last[0] = sum->comm ? CELL_INTEGER(MAX(sum->comm->size, 1)) : CELL_EMPTY;
        *text = sum->comm && sum->comm->size ? comm_list_members(sum->comm) : NULL;
    } else {
        *first = CELL_TEXT(name_of_function(sum->region));
        last[0] = CELL_TEXT(sum->site              ? sum->site->region->name
                            : sum->totals.filtered ? "[filtered]"
                                                   : "[no stack]");
        *text = call_site_source(sum->site);
    }
    last[1] = *text ? CELL_TEXT(*text) : CELL_EMPTY;
}

static struct table *tabulate_calls(const struct mpi_time *time, const GPtrArray *usages, struct job_sums job,
                                    enum mpi_grouping by)
{
    enum {
        TOTAL_S = 2,
        DETAILS = 12,
    };
    bool by_comm = by == BY_COMMUNICATOR;
    const struct column columns[] = {
        {by_comm ? "communicator" : "function", COLUMN_TEXT},
        {"calls", COLUMN_INTEGER},
        {"total_s", COLUMN_SECONDS},
        {"time_pct", COLUMN_PERCENT},
        {"mean_us", COLUMN_REAL},
        {"max_us", COLUMN_REAL},
        {"sent_bytes", COLUMN_INTEGER},
        {"received_bytes", COLUMN_INTEGER},
        {"ranks", COLUMN_INTEGER},
        {"min_rank_s", COLUMN_SECONDS},
        {"max_rank_s", COLUMN_SECONDS},
        {"max_rank", COLUMN_INTEGER},
        {by_comm ? "size" : "caller", by_comm ? COLUMN_INTEGER : COLUMN_TEXT},
        {by_comm ? "members" : "source", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, by == BY_FUNCTION ? DETAILS : G_N_ELEMENTS(columns));
    struct rows sums = rows_new(sizeof(struct mpi_row_sum));
    sum_usages(&sums, usages, by);
    for (guint i = 0; i < sums.all->len; i++) {
        const struct mpi_row_sum *sum = sums.all->pdata[i];
        const struct mpi_totals *totals = &sum->totals;
        struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_EMPTY,
            counted(time, totals->calls),
            seconds(totals->total_ns),
            percent(totals->total_ns, !by_comm && mpi_function_sets_up(sum->region) ? 0 : job.time_ns),
            totals->calls ? CELL_REAL((double)totals->total_ns / NS_PER_US / (double)totals->calls)
                          : CELL_EMPTY,
            time->is_sampled ? CELL_EMPTY : CELL_REAL((double)totals->most_ns / NS_PER_US),
            counted(time, totals->sent_bytes),
            received_bytes(time, totals),
            CELL_INTEGER(sum->ranks),
            seconds(sum->least_rank_ns),
            seconds(sum->most_rank_ns),
            if_known(sum->slowest_rank),
        };
        g_autofree char *text = NULL;
        name_row(sum, by, &cells[0], &cells[DETAILS], &text);
        table_add_row(table, cells);
    }
    rows_clear(&sums);
    table_sort(table, TOTAL_S);
    table_hide_empty_columns(table, time->is_sampled && table->rows->len ? 1 : DETAILS);
    table->last_column = by == BY_SITE ? DETAILS : 0;
    return table;
}

static struct table *tabulate_sizes(const struct mpi_time *time)
{
    enum {
        FROM_BYTES = 1,
        BYTES = 4
    };
    static const struct column columns[] = {
        {"function", COLUMN_TEXT},    {"from_bytes", COLUMN_INTEGER}, {"to_bytes", COLUMN_INTEGER},
        {"messages", COLUMN_INTEGER}, {"bytes", COLUMN_INTEGER},      {"mean_bytes", COLUMN_INTEGER},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns));
    for (guint i = 0; i < time->sizes.all->len; i++) {
        const struct mpi_size_class *size = time->sizes.all->pdata[i];
        bool is_known = size->bits != MPI_SIZE_UNKNOWN;
        uint64_t from = size->bits && is_known ? UINT64_C(1) << (size->bits - 1) : 0;
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_TEXT(size->region->name),
            is_known ? CELL_INTEGER(from) : CELL_EMPTY,
            is_known ? CELL_INTEGER(from ? from * 2 - 1 : 0) : CELL_EMPTY,
            CELL_INTEGER(size->messages),
            CELL_INTEGER(size->bytes),
            CELL_INTEGER(size->bytes / MAX(size->messages, 1)),
        };
        table_add_row(table, cells);
    }
    table_sort(table, FROM_BYTES);
    table_sort(table, BYTES);
    return table;
}

static unsigned count_jobs(const struct trace *trace)
{
    unsigned jobs = 0;
    for (guint i = 0; i < trace->comms->len; i++)
        jobs += g_strcmp0(((const struct trace_comm *)trace->comms->pdata[i])->name, "MPI_COMM_WORLD") == 0;
    return jobs;
}

static char *describe_samples(const struct mpi_time *time, struct job_sums job, const struct reader *reader,
                              enum mpi_grouping by)
{
    bool was_asked = reader_property(reader, "BPFTRACE_OTF2::MPI");
    const char *hint = was_asked ? "" : HINT_TO_RECORD(" Record them with ", "--mpi");
    if (time->usages.all->len == 0 || by == BY_SIZE || by == BY_COMMUNICATOR)
        return was_asked ? g_strdup("No MPI calls in this selection, although MPI was recorded.")
                         : g_strconcat("No MPI calls.", hint, NULL);
    return g_strdup_printf(
        "By their samples, %u rank%s spent %.1f%% of %.3f s running in the MPI library, without "
        "MPI_Init and MPI_Finalize. The calls are not in the archive.%s",
        job.ranks, job.ranks == 1 ? "" : "s", percent(job.totals.total_ns, job.time_ns).real,
        seconds(job.time_ns).real, hint);
}

static char *describe(const struct mpi_time *time, struct job_sums job, const struct reader *reader,
                      enum mpi_grouping by)
{
    if (time->is_sampled)
        return describe_samples(time, job, reader, by);
    GString *caption = g_string_new(NULL);
    g_string_printf(caption, "%u rank%s spent %.1f%% of %.3f s in %" PRIu64 " MPI calls", job.ranks,
                    job.ranks == 1 ? "" : "s", percent(job.totals.total_ns, job.time_ns).real,
                    seconds(job.time_ns).real, job.totals.calls);
    g_string_append(caption, ", without MPI_Init and MPI_Finalize");
    if (job.most_threads > 1)
        g_string_append_printf(caption, "; up to %u threads of a rank make calls, and each can add 100%%",
                               job.most_threads);
    if (count_jobs(reader_trace(reader)) > 1)
        g_string_append_printf(caption, "; the ranks of %u jobs are numbered in one row",
                               count_jobs(reader_trace(reader)));
    bool is_profile = g_strcmp0(reader_property(reader, "BPFTRACE_OTF2::MPI"), "profile") == 0;
    if (is_profile && !time->has_message_totals && job.totals.sent_bytes)
        g_string_append(caption,
                        "; with uprobes, --mpi=profile keeps no call sites, communicators or single sizes");
    if (is_profile && (time->range.from > 0 || time->range.to < reader_trace(reader)->length_ns))
        g_string_append(caption, "; --mpi=profile keeps only a total for each 32nd of the run");
    if (by == BY_SIZE && time->sizes.all->len == 0)
        g_string_append(caption, "; none of them is known to have sent anything");
    return g_string_free(caption, FALSE);
}

/* From the calls, or else from the samples. */
static bool read_times(struct mpi_time *time, struct comm_time *comms, struct reader *reader, GError **error)
{
    const struct walker_client clients[] = {{mpi_time_visitor, time}, {comm_time_visitor, comms}};
    struct time_range range = time->range;
    if (!walker_run_all(reader, range, clients, comms ? 2 : 1, error))
        return false;
    if (time->usages.all->len)
        return true;
    mpi_time_clear(time);
    mpi_time_init(time, reader, range);
    return mpi_time_read_samples(time, reader, error);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    enum mpi_grouping by = options->grouping;
    struct mpi_time time;
    struct comm_time comms;
    mpi_time_init(&time, reader, options->range);
    comm_time_init(&comms, &time);
    struct table *table = NULL;
    if (read_times(&time, by == BY_COMMUNICATOR ? &comms : NULL, reader, error)) {
        mpi_time_finish(&time);
        struct job_sums job = sum_job(&time);
        const GPtrArray *usages = by == BY_COMMUNICATOR ? comms.usages.all : time.usages.all;
        table = by == BY_RANK   ? tabulate_ranks(&time)
                : by == BY_SIZE ? tabulate_sizes(&time)
                                : tabulate_calls(&time, usages, job, by);
        table->caption = describe(&time, job, reader, by);
    }
    comm_time_clear(&comms);
    mpi_time_clear(&time);
    return table;
}

const struct view mpi_view = {.name = "mpi", .compute = compute, .groupings = groupings};
