#include "cli/scope_options.h"

#include "base/hints.h"
#include "base/message.h"
#include "base/units.h"
#include "convert/live.h"

bool scope_take_option(struct report_scope *scope, int option, const char *value, GError **error)
{
    if (option == SCOPE_FROM || option == SCOPE_TO)
        return units_parse_time(value, option == SCOPE_FROM ? &scope->range.from : &scope->range.to, error);
    return trace_selection_add(&scope->selection, option, value, error);
}

bool scope_check(const struct report_scope *scope, GError **error)
{
    return scope->range.from < scope->range.to ||
           fail(error, "--from and --to leave no time between them.\nBoth count from the archive's "
                       "start; make --to the later one.");
}

static bool leaves_a_location(const struct reader *reader)
{
    const GPtrArray *locations = reader_trace(reader)->locations;
    for (guint i = 0; i < locations->len; i++) {
        const struct trace_location *location = locations->pdata[i];
        if (location->event_count && reader_selects_location(reader, location) &&
            (location->holds_threads || !reader_selection(reader)->lists[SELECT_RANK]))
            return true;
    }
    return false;
}

static bool check_against(const struct report_scope *scope, const struct reader *reader, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    GArray *const *lists = scope->selection.lists;
    if (scope->range.from > trace->length_ns)
        return fail(error,
                    "--from lies past the end of the archive, which lasts %.3f s.\nIt counts from the "
                    "archive's start.",
                    (double)trace->length_ns / NS_PER_S);
    if (lists[SELECT_RANK] && trace->rank_count == 0)
        return fail(error, "--rank: the archive knows of no MPI ranks.%s%s",
                    HINT("\nUse ", "--process", "--thread", "--host"),
                    HINT(" ", "even under a launcher, only a recording with --mpi has ranks"));
    if ((lists[SELECT_RANK] || lists[SELECT_HOST]) && !leaves_a_location(reader))
        return fail(
            error,
            "nothing in the archive matches %s.\n--view processes --format csv lists its ranks and hosts.",
            !lists[SELECT_HOST]  ? "--rank"
            : lists[SELECT_RANK] ? "both --rank and --host"
                                 : "--host");
    return true;
}

/* So that an entry of --rank or --host counts as matched whichever locations a view goes on to read. */
static void try_locations(const struct report_scope *scope, const struct reader *reader)
{
    const GPtrArray *locations = reader_trace(reader)->locations;
    for (guint i = 0; i < locations->len; i++) {
        const struct trace_location *location = locations->pdata[i];
        trace_selection_matches(&scope->selection, SELECT_RANK, location->rank, NULL);
        trace_selection_matches(&scope->selection, SELECT_HOST, TRACE_ABSENT, location->host);
    }
}

struct reader *scope_open(const struct report_scope *scope, const char *path, GError **error)
{
    g_autofree char *source = live_snapshot(path, error);
    struct reader *reader = source ? reader_open(source, error) : NULL;
    if (!reader)
        return NULL;
    reader_select(reader, &scope->selection);
    try_locations(scope, reader);
    if (!check_against(scope, reader, error))
        g_clear_pointer(&reader, reader_close);
    return reader;
}

bool scope_check_found(const struct reader *reader, GError **error)
{
    static const char *const options[SELECT_BY_COUNT] = {[SELECT_PROCESS] = "process",
                                                         [SELECT_THREAD] = "thread",
                                                         [SELECT_RANK] = "rank",
                                                         [SELECT_HOST] = "host"};
    if (reader_missed_selection(reader))
        return fail(error, "no thread in the archive matches the selection.\n"
                           "--view threads lists the ids and names for --process and --thread.");
    const struct trace_selection *selection = reader_selection(reader);
    for (int by = 0; by < SELECT_BY_COUNT; by++) {
        const char *entry = trace_selection_find_unmatched(selection, by);
        bool is_narrowed =
            by <= SELECT_THREAD && (selection->lists[SELECT_RANK] || selection->lists[SELECT_HOST] ||
                                    (by == SELECT_THREAD && selection->lists[SELECT_PROCESS]));
        if (entry)
            return fail(error,
                        "--%s: '%s' matches no %s in the %s.\nCorrect it or leave it out; '" PROGRAM_NAME
                        " report --view %s --format csv' lists them.",
                        options[by], entry, options[by], is_narrowed ? "rest of the selection" : "archive",
                        by == SELECT_THREAD ? "threads" : "processes");
    }
    return true;
}
