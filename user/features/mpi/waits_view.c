/* The view `waits`: where MPI ranks waited for each other, and what the late one was doing. */
#include "base/hints.h"
#include "base/units.h"
#include "features/mpi/call_sites.h"
#include "features/mpi/wait_summary.h"
#include "report/callers.h"

enum {
    KIND,
    RANK,
    FUNCTION,
    WAIT_S,
    WAITS,
    MAX_S,
    LATE_RANK,
    CALLER,
    SOURCE,
    HOST,
    ACTIVITY,
    DETAIL,
    CALL_PATH,
    COMMUNICATOR,
    MEANWHILE,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [KIND] = {"kind", COLUMN_TEXT},
    [RANK] = {"rank", COLUMN_INTEGER},
    [FUNCTION] = {"function", COLUMN_TEXT},
    [WAIT_S] = {"wait_s", COLUMN_SECONDS},
    [WAITS] = {"waits", COLUMN_INTEGER},
    [MAX_S] = {"max_s", COLUMN_SECONDS},
    [LATE_RANK] = {"late_rank", COLUMN_INTEGER},
    [CALLER] = {"caller", COLUMN_TEXT},
    [SOURCE] = {"source", COLUMN_TEXT},
    [HOST] = {"host", COLUMN_TEXT},
    [ACTIVITY] = {"activity", COLUMN_TEXT},
    [DETAIL] = {"detail", COLUMN_TEXT},
    [CALL_PATH] = {"call_path", COLUMN_TEXT},
    [COMMUNICATOR] = {"communicator", COLUMN_TEXT},
    [MEANWHILE] = {"meanwhile", COLUMN_TEXT},
};

struct wait_columns {
    enum wait_grouping by;
    bool lists_causes;
};

static struct cell text_or_empty(const char *text)
{
    return text ? CELL_TEXT(text) : CELL_EMPTY;
}

static void set_cause(struct cell *cells, const struct activity *activity)
{
    cells[ACTIVITY] = CELL_TEXT(activity_kind_names[activity->kind]);
    cells[DETAIL] = text_or_empty(activity->what                         ? activity->what
                                  : activity->kind == ACTIVITY_PREEMPTED ? "[other]"
                                                                         : NULL);
}

static void add_causes(struct table *table, const struct wait_group *group, struct cell *cells)
{
    cells[WAITS] = cells[MAX_S] = cells[MEANWHILE] = CELL_EMPTY;
    for (guint i = 0; i < group->causes->len; i++) {
        const struct wait_cause *cause = &g_array_index(group->causes, struct wait_cause, i);
        cells[WAIT_S] = CELL_REAL(cause->activity.ns / NS_PER_S);
        cells[LATE_RANK] = CELL_INTEGER(cause->late_rank);
        set_cause(cells, &cause->activity);
        table_add_row(table, cells);
    }
}

static void add_group(struct table *table, const struct wait_group *group, struct wait_columns layout)
{
    const struct trace_context *call =
        layout.by == WAITS_BY_PATH || layout.by == WAITS_BY_SITE ? group->context : NULL;
    const struct trace_context *site = call_site_of(call);
    g_autofree char *source = call_site_source(site);
    g_autofree char *path = call ? context_fold(call) : NULL;
    g_autofree char *meanwhile = wait_group_describe_causes(group);
    bool has_rank = layout.by == WAITS_BY_PATH || layout.by == WAITS_BY_RANK;
    struct cell cells[COLUMN_COUNT] = {
        [KIND] = CELL_TEXT(wait_kind_names[group->kind]),
        [RANK] = has_rank ? CELL_INTEGER(group->location->rank) : CELL_EMPTY,
        [FUNCTION] = text_or_empty(call ? call->region->name : NULL),
        [WAIT_S] = CELL_REAL((double)group->total_ns / NS_PER_S),
        [WAITS] = CELL_INTEGER(group->count),
        [MAX_S] = CELL_REAL((double)group->most_ns / NS_PER_S),
        [LATE_RANK] = CELL_INTEGER(group->late_rank),
        [CALLER] = text_or_empty(site ? site->region->name : NULL),
        [SOURCE] = text_or_empty(source),
        [HOST] = text_or_empty(has_rank ? group->location->host : NULL),
        [CALL_PATH] = text_or_empty(path),
        [COMMUNICATOR] = text_or_empty(layout.by == WAITS_BY_COMM && group->comm ? group->comm->name : NULL),
        [MEANWHILE] = CELL_TEXT(meanwhile),
    };
    if (layout.lists_causes) {
        add_causes(table, group, cells);
        return;
    }
    if (group->causes->len)
        set_cause(cells, &g_array_index(group->causes, struct wait_cause, 0).activity);
    table_add_row(table, cells);
}

static bool is_for_people(size_t column, struct wait_columns layout, const struct trace *trace)
{
    if (column == ACTIVITY || column == DETAIL)
        return layout.lists_causes;
    return column != CALL_PATH && (column != HOST || trace->hosts->len > 1);
}

/* Whether much of the waiting has this kind of cause, without a name for it. */
static bool lacks_name(const struct wait_summary *summary, enum activity_kind kind)
{
    enum {
        MUCH_PERCENT = 10
    };
    double ns = 0;
    for (guint i = 0; i < summary->groups->len; i++) {
        const GArray *causes = ((const struct wait_group *)summary->groups->pdata[i])->causes;
        for (guint j = 0; j < causes->len; j++) {
            const struct activity *activity = &g_array_index(causes, struct wait_cause, j).activity;
            ns += activity->kind == kind && !activity->what ? activity->ns : 0;
        }
    }
    return 100 * ns > MUCH_PERCENT * (double)summary->total_ns;
}

static char *describe(const struct wait_summary *summary)
{
    if (!summary->has_records)
        return g_strconcat("No MPI messages or collectives.",
                           HINT_TO_RECORD(" Record them with ", "--mpi=trace"),
                           hint_applies("--mpi=trace") ? " --mpi=profile keeps only totals." : "", NULL);
    bool slept = lacks_name(summary, ACTIVITY_SLEEPING) || lacks_name(summary, ACTIVITY_BLOCKED);
    return g_strdup_printf(
        "%.3f s of waiting for other ranks%s%s%s%s", (double)summary->total_ns / NS_PER_S, summary->gaps,
        *summary->gaps ? ", so there may be more" : "",
        summary->has_totals ? HINT(". To keep every message, record with ", "--no-filter") : "",
        slept ? HINT(". To see where the late ranks slept, record with ", "--posix-io", "--off-cpu") : "");
}

static struct table *tabulate(const struct wait_summary *summary, struct wait_columns layout,
                              const struct trace *trace)
{
    struct table *table = table_new(NULL, 0);
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        table_add_column(table, columns[i], is_for_people(i, layout, trace) ? columns[i].name : NULL);
    table->note_count = !layout.lists_causes;
    table->last_column = layout.lists_causes ? DETAIL : CALLER;
    for (guint i = 0; i < summary->groups->len; i++)
        add_group(table, summary->groups->pdata[i], layout);
    table_sort(table, WAIT_S);
    table_hide_empty_columns(table, RANK);
    table->caption = describe(summary);
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    struct wait_columns layout = {.by = g_strcmp0(options->by, "rank") == 0           ? WAITS_BY_RANK
                                        : g_strcmp0(options->by, "site") == 0         ? WAITS_BY_SITE
                                        : g_strcmp0(options->by, "kind") == 0         ? WAITS_BY_KIND
                                        : g_strcmp0(options->by, "communicator") == 0 ? WAITS_BY_COMM
                                                                                      : WAITS_BY_PATH,
                                  .lists_causes = g_strcmp0(options->by, "cause") == 0};
    struct wait_summary *summary = wait_summary_read(reader, options->range, layout.by, error);
    if (!summary)
        return NULL;
    struct table *table =
        wait_summary_explain(summary, reader, error) ? tabulate(summary, layout, reader_trace(reader)) : NULL;
    wait_summary_free(summary);
    return table;
}

const struct view waits_view = {
    .name = "waits",
    .compute = compute,
    .groupings = (const char *const[]){"path", "cause", "site", "rank", "kind", "communicator", NULL}};
