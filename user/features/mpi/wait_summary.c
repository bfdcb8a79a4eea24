#include "features/mpi/wait_summary.h"

#include "features/mpi/call_sites.h"
#include "report/rows.h"

enum {
    CAUSES_NAMED = 3,
    LEAST_NAMED_PERCENT = 5,
    MOSTLY_PERCENT = 75,
};

/* A group's waits for one rank. */
struct debt {
    uint32_t index;
    struct wait_group *group;
    int32_t late_rank;
    uint64_t total_ns;
};

struct wait_totals {
    struct rows groups;
    struct rows debts;
    GArray *stretches;
    GStringChunk *texts;
};

static struct wait_group *find_group(struct wait_totals *totals, enum wait_grouping by,
                                     const struct wait_state *wait, int32_t rank,
                                     const struct trace_context *context)
{
    enum wait_kind kind = wait->kind;
    bool has_rank = by == WAITS_BY_PATH || by == WAITS_BY_RANK;
    bool has_path = by == WAITS_BY_PATH || by == WAITS_BY_SITE;
    uint32_t rank_and_kind = (has_rank ? (uint32_t)rank * WAIT_KIND_COUNT : 0) + kind;
    uint64_t subject = has_path ? (uintptr_t)context : by == WAITS_BY_COMM ? wait->comm : 0;
    struct wait_group *group = rows_find(&totals->groups, subject, rank_and_kind);
    if (!group->causes)
        *group =
            (struct wait_group){.kind = kind, .causes = g_array_new(FALSE, FALSE, sizeof(struct wait_cause))};
    return group;
}

static void add_wait(struct wait_summary *summary, struct wait_group *group, const struct mpi_log *log,
                     uint32_t call, const struct wait_state *wait, struct time_range span)
{
    struct wait_totals *totals = summary->totals;
    uint64_t duration = span.to - span.from;
    summary->total_ns += duration;
    group->count++;
    group->total_ns += duration;
    if (duration > group->most_ns) {
        group->most_ns = duration;
        group->location = mpi_log_location(log, call);
        group->context = mpi_log_call(log, call)->context;
        group->comm = wait->comm == MPI_NONE ? NULL : log->trace->comms->pdata[wait->comm];
    }
    const struct trace_location *late = mpi_log_location(log, wait->late_call);
    struct debt *debt = rows_find(&totals->debts, (uintptr_t)group, (uint32_t)late->rank);
    if (!debt->group)
        *debt = (struct debt){totals->debts.all->len - 1, group, late->rank, 0};
    debt->total_ns += duration;
    g_array_append_val(totals->stretches, ((struct stretch){span.from, span.to, late->index, debt->index}));
}

static void add_waits(struct wait_summary *summary, const struct wait_states *states, struct time_range range,
                      enum wait_grouping by)
{
    const struct mpi_log *log = states->log;
    struct call_sites *sites = call_sites_new(log->trace);
    for (guint i = 0; i < log->calls->len; i++) {
        const struct wait_state *wait = &states->of_call[i];
        const struct mpi_call *call = mpi_log_call(log, i);
        struct time_range span = {MAX(call->waiting_since, range.from), MIN(wait->until, range.to)};
        if (span.from < span.to && call->is_selected)
            add_wait(summary,
                     find_group(summary->totals, by, wait, mpi_log_location(log, i)->rank,
                                call_sites_first_alike(sites, call->context)),
                     log, i, wait, span);
    }
    call_sites_free(sites);
}

static int compare_debts(const void *one, const void *other)
{
    uint64_t first = (*(const struct debt *const *)one)->total_ns;
    uint64_t second = (*(const struct debt *const *)other)->total_ns;
    return (first > second) - (first < second);
}

static int compare_groups(const void *one, const void *other)
{
    uint64_t first = (*(const struct wait_group *const *)one)->total_ns;
    uint64_t second = (*(const struct wait_group *const *)other)->total_ns;
    return (first < second) - (first > second);
}

static void name_late_ranks(const struct wait_totals *totals)
{
    g_autoptr(GPtrArray) rising = g_ptr_array_new();
    g_ptr_array_extend(rising, totals->debts.all, NULL, NULL);
    g_ptr_array_sort(rising, compare_debts);
    for (guint i = 0; i < rising->len; i++) {
        const struct debt *debt = rising->pdata[i];
        debt->group->late_rank = debt->late_rank;
    }
}

struct wait_summary *wait_summary_read(struct reader *reader, struct time_range range, enum wait_grouping by,
                                       GError **error)
{
    struct mpi_log *log = mpi_log_read(reader, error);
    if (!log)
        return NULL;
    struct wait_summary *summary = g_new0(struct wait_summary, 1);
    summary->totals = g_new(struct wait_totals, 1);
    *summary->totals =
        (struct wait_totals){rows_new(sizeof(struct wait_group)), rows_new(sizeof(struct debt)),
                             g_array_new(FALSE, FALSE, sizeof(struct stretch)), g_string_chunk_new(1 << 12)};
    struct wait_states states = wait_states_find(log, range);
    add_waits(summary, &states, range, by);
    name_late_ranks(summary->totals);
    summary->groups = summary->totals->groups.all;
    g_ptr_array_sort(summary->groups, compare_groups);
    summary->has_records = log->sends->len || log->receives->len || log->collectives->len;
    summary->has_totals = states.only_counted || states.counted_accesses;
    GString *gaps = g_string_new(NULL);
    wait_states_describe_gaps(&states, gaps);
    summary->gaps = g_string_free(gaps, FALSE);
    wait_states_clear(&states);
    mpi_log_free(log);
    return summary;
}

static int compare_causes(const void *one, const void *other)
{
    double first = ((const struct wait_cause *)one)->activity.ns;
    double second = ((const struct wait_cause *)other)->activity.ns;
    return (first < second) - (first > second);
}

bool wait_summary_explain(struct wait_summary *summary, struct reader *reader, GError **error)
{
    struct wait_totals *totals = summary->totals;
    g_autoptr(GArray) activities = activities_find(reader, totals->stretches, totals->texts, error);
    if (!activities)
        return false;
    for (guint i = 0; i < activities->len; i++) {
        struct activity activity = g_array_index(activities, struct activity, i);
        const struct debt *debt = totals->debts.all->pdata[activity.account];
        g_array_append_val(debt->group->causes, ((struct wait_cause){debt->late_rank, activity}));
    }
    for (guint i = 0; i < summary->groups->len; i++)
        g_array_sort(((struct wait_group *)summary->groups->pdata[i])->causes, compare_causes);
    return true;
}

void wait_summary_free(struct wait_summary *summary)
{
    for (guint i = 0; i < summary->groups->len; i++)
        g_array_unref(((struct wait_group *)summary->groups->pdata[i])->causes);
    rows_clear(&summary->totals->groups);
    rows_clear(&summary->totals->debts);
    g_array_unref(summary->totals->stretches);
    g_string_chunk_free(summary->totals->texts);
    g_free(summary->totals);
    g_free(summary->gaps);
    g_free(summary);
}

/* Many ranks that take turns at being late are mostly late for one reason. */
struct shared_cause {
    struct wait_cause cause; /* first, for compare_causes; its rank is the one with the largest part */
    double largest_ns;
};

static GArray *causes_over_all_ranks(const struct wait_group *group)
{
    struct rows sums = rows_new(sizeof(struct shared_cause));
    for (guint i = 0; i < group->causes->len; i++) {
        const struct wait_cause *cause = &g_array_index(group->causes, struct wait_cause, i);
        struct shared_cause *sum = rows_find(&sums, (uintptr_t)cause->activity.what, cause->activity.kind);
        if (sum->largest_ns > 0)
            sum->cause.activity.ns += cause->activity.ns;
        else
            *sum = (struct shared_cause){*cause, cause->activity.ns};
    }
    GArray *causes = g_array_new(FALSE, FALSE, sizeof(struct shared_cause));
    for (guint i = 0; i < sums.all->len; i++)
        g_array_append_vals(causes, sums.all->pdata[i], 1);
    rows_clear(&sums);
    g_array_sort(causes, compare_causes);
    return causes;
}

static char *name_ranks(const struct shared_cause *shared)
{
    double percent = 100 * shared->largest_ns / shared->cause.activity.ns;
    if (percent < MOSTLY_PERCENT)
        return g_strdup("several ranks");
    return g_strdup_printf("%srank %d", percent < 100 - LEAST_NAMED_PERCENT ? "mostly " : "",
                           shared->cause.late_rank);
}

char *wait_group_describe_causes(const struct wait_group *group)
{
    g_autoptr(GArray) causes = causes_over_all_ranks(group);
    GString *text = g_string_new(NULL);
    g_autofree char *ranks = NULL;
    for (guint i = 0; i < MIN(causes->len, CAUSES_NAMED); i++) {
        const struct shared_cause *shared = &g_array_index(causes, struct shared_cause, i);
        double percent = 100 * shared->cause.activity.ns / (double)group->total_ns;
        if (i > 0 && percent < LEAST_NAMED_PERCENT)
            break;
        g_autofree char *previous = ranks;
        ranks = name_ranks(shared);
        if (g_strcmp0(ranks, previous) == 0)
            g_string_append(text, ", ");
        else
            g_string_append_printf(text, "%s%s: ", previous ? "; " : "", ranks);
        g_autofree char *activity = activity_describe(&shared->cause.activity);
        g_string_append_printf(text, "%s %.0f%%", activity, percent);
    }
    return g_string_free(text, FALSE);
}
