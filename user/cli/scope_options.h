/* The options that narrow an archive to a time and to some threads, which `report` and `diff` share. */
#pragma once

#include "cli/command.h"
#include "report/view.h"

/* An option's id is that of its group plus one of these. */
enum {
    SCOPE_FROM = SELECT_BY_COUNT, /* those before it are an enum select_by */
    SCOPE_TO,
    SCOPE_OPTION_COUNT,
};

/* clang-format off */
#define SCOPE_OPTIONS(first)                                                                                 \
    {(first) + SCOPE_FROM, "from", "TIME", "Leave out what came before, in seconds from the archive's start."}, \
    {(first) + SCOPE_TO, "to", "TIME", "Leave out what came from then on."},                                 \
    {(first) + SELECT_PROCESS, "process", "LIST", "Only these processes: pids, ranges, or names with * and ?."}, \
    {(first) + SELECT_THREAD, "thread", "LIST", "Only these threads: tids, ranges or names."},               \
    {(first) + SELECT_RANK, "rank", "LIST", "Only these MPI ranks, such as 0,4-7."},                         \
    {(first) + SELECT_HOST, "host", "LIST", "Only these hosts."},                                            \
    {(first) + SELECT_PROCESS, "pid", "LIST", NULL},                                                         \
    {(first) + SELECT_THREAD, "tid", "LIST", NULL}
/* clang-format on */

struct report_scope {
    struct time_range range;
    struct trace_selection selection;
};

#define WHOLE_SCOPE                \
    {                              \
        .range = { 0, UINT64_MAX } \
    }

bool scope_take_option(struct report_scope *scope, int option, const char *value, GError **error);
bool scope_check(const struct report_scope *scope, GError **error);

/* The archive, with the selection in force. Fails where the scope leaves nothing of it. */
struct reader *scope_open(const struct report_scope *scope, const char *path, GError **error);

/* After the visits: fails if an entry of a list has matched nothing, in any archive that shares the list. */
bool scope_check_found(const struct reader *reader, GError **error);
