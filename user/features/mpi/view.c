/* The view `mpi`: the share of MPI in each rank's time, by function and call site, and the sizes sent. */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "features/mpi/call_sites.h"
#include "features/mpi/mpi_time.h"

/* A function, or one of its call sites, over all ranks. */
struct mpi_row_sum {
    const struct trace_region *region;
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

/* Calls that were only counted do not say what they received. */
static struct cell received_bytes(const struct mpi_totals *totals)
{
    bool is_unknown = totals->has_unknown_size || (totals->calls && totals->filtered == totals->calls);
    return is_unknown ? CELL_EMPTY : CELL_INTEGER(totals->received_bytes);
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
            if_known(process->rank),          seconds(mpi_process_time(time, process)),
            seconds(totals->total_ns),        percent(totals->total_ns, mpi_process_time(time, process)),
            seconds(process->setup_ns),       CELL_INTEGER(totals->calls),
            CELL_INTEGER(totals->sent_bytes), received_bytes(totals),
            if_known(process->pid),           CELL_TEXT(process->command),
            CELL_TEXT(process->host),
        };
        if (is_listed(time, process))
            table_add_row(table, cells);
    }
    g_ptr_array_sort(table->rows, compare_ranks);
    return table;
}

/* Contexts differ in their outer frames, and regions by library; rows go by the names that people see. */
static const char *name_of_row(GStringChunk *names, const struct mpi_usage *usage, bool by_site)
{
    const struct trace_context *site = by_site ? call_site_of(usage->context) : NULL;
    g_autofree char *source = call_site_source(site);
    g_autofree char *name = g_strconcat(usage->region->name, by_site && !usage->context ? "" : "\n",
                                        site ? site->region->name : "", "\n", source, NULL);
    return g_string_chunk_insert_const(names, name);
}

static void sum_usages(struct rows *sums, const struct mpi_time *time, bool by_site)
{
    g_autoptr(GStringChunk) names = g_string_chunk_new(KIB);
    struct rows shares = rows_new(sizeof(struct share));
    for (guint i = 0; i < time->usages.all->len; i++) {
        const struct mpi_usage *usage = time->usages.all->pdata[i];
        if (usage->totals.calls == 0 && usage->totals.total_ns == 0)
            continue;
        struct mpi_row_sum *sum = rows_find(sums, (uintptr_t)name_of_row(names, usage, by_site), 0);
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

static struct table *tabulate_calls(const struct mpi_time *time, struct job_sums job, bool by_site)
{
    enum {
        TOTAL_S = 2,
        CALLER = 12,
        SITE_COLUMNS = 2
    };
    static const struct column columns[] = {
        {"function", COLUMN_TEXT},      {"calls", COLUMN_INTEGER},
        {"total_s", COLUMN_SECONDS},    {"time_pct", COLUMN_PERCENT},
        {"mean_us", COLUMN_REAL},       {"max_us", COLUMN_REAL},
        {"sent_bytes", COLUMN_INTEGER}, {"received_bytes", COLUMN_INTEGER},
        {"ranks", COLUMN_INTEGER},      {"min_rank_s", COLUMN_SECONDS},
        {"max_rank_s", COLUMN_SECONDS}, {"max_rank", COLUMN_INTEGER},
        {"caller", COLUMN_TEXT},        {"source", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, G_N_ELEMENTS(columns) - (by_site ? 0 : SITE_COLUMNS));
    struct rows sums = rows_new(sizeof(struct mpi_row_sum));
    sum_usages(&sums, time, by_site);
    for (guint i = 0; i < sums.all->len; i++) {
        const struct mpi_row_sum *sum = sums.all->pdata[i];
        const struct mpi_totals *totals = &sum->totals;
        g_autofree char *source = call_site_source(sum->site);
        const struct cell cells[G_N_ELEMENTS(columns)] = {
            CELL_TEXT(sum->region->name),
            CELL_INTEGER(totals->calls),
            seconds(totals->total_ns),
            percent(totals->total_ns, mpi_function_sets_up(sum->region) ? 0 : job.time_ns),
            totals->calls ? CELL_REAL((double)totals->total_ns / NS_PER_US / (double)totals->calls)
                          : CELL_EMPTY,
            CELL_REAL((double)totals->most_ns / NS_PER_US),
            CELL_INTEGER(totals->sent_bytes),
            received_bytes(totals),
            CELL_INTEGER(sum->ranks),
            seconds(sum->least_rank_ns),
            seconds(sum->most_rank_ns),
            if_known(sum->slowest_rank),
            CELL_TEXT(sum->site          ? sum->site->region->name
                      : totals->filtered ? "[filtered]"
                                         : "[no stack]"),
            source ? CELL_TEXT(source) : CELL_EMPTY,
        };
        table_add_row(table, cells);
    }
    rows_clear(&sums);
    table_sort(table, TOTAL_S);
    table_hide_empty_columns(table, CALLER);
    table->last_column = by_site ? CALLER : 0;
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

static char *describe(const struct mpi_time *time, struct job_sums job, const struct reader *reader)
{
    const char *mode = reader_property(reader, "BPFTRACE_OTF2::MPI");
    if (time->usages.all->len == 0)
        return mode ? g_strdup("No MPI calls in this selection, although MPI was recorded.")
                    : g_strconcat("No MPI calls.", HINT_TO_RECORD(" Record them with ", "--mpi"), NULL);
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
    bool is_sliced = time->range.from > 0 || time->range.to < reader_trace(reader)->length_ns;
    if (g_strcmp0(mode, "profile") == 0)
        g_string_append_printf(caption, "; --mpi=profile keeps no call sites or single sizes%s",
                               is_sliced ? ", and only a total for each 32nd of the run" : "");
    return g_string_free(caption, FALSE);
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct mpi_time time;
    mpi_time_init(&time, reader, options->range);
    struct table *table = NULL;
    if (walker_run(reader, options->range, &mpi_time_visitor, &time, error)) {
        mpi_time_finish(&time);
        struct job_sums job = sum_job(&time);
        bool by_site = g_strcmp0(options->by, "site") == 0;
        table = by_site || g_strcmp0(options->by, "function") == 0 ? tabulate_calls(&time, job, by_site)
                : g_strcmp0(options->by, "size") == 0              ? tabulate_sizes(&time)
                                                                   : tabulate_ranks(&time);
        table->caption = describe(&time, job, reader);
    }
    mpi_time_clear(&time);
    return table;
}

const struct view mpi_view = {.name = "mpi",
                              .compute = compute,
                              .groupings = (const char *const[]){"rank", "function", "site", "size", NULL}};
