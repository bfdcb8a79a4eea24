#include "features/mpi/functions.h"

#include <glib.h>
#include <stdio.h>

enum {
    LINE_COLUMNS = 110
};

bool mpi_function_find(const char *name, struct mpi_function *function)
{
    const struct mpi_function_row *row = mpi_function_row_find(name);
    if (!row)
        return false;
    *function = mpi_function_of(row);
    if (function->action <= ACTION_MAKE_GROUP)
        return true;
    /* It is only timed; but a handle that it gives out no longer means what it did. */
    struct mpi_function timed = {.action = ACTION_TIMED};
    memset(timed.at, NO_ARGUMENT, sizeof timed.at);
    if (function->at[AT_REQUESTS] < MPI_ARGUMENTS_MAX)
        timed.at[AT_REQUESTS] = function->at[AT_REQUESTS];
    if (function->action == ACTION_JOIN_GROUPS)
        timed.at[AT_MADE] = function->at[AT_MADE];
    /* MPI_Win_test still tells a failed poll from the last one. */
    if (function->traits & TRAIT_POLLS) {
        timed.action = ACTION_PROBE;
        timed.traits = TRAIT_POLLS;
        timed.at[AT_FLAG] = function->at[AT_FLAG];
    }
    *function = timed;
    return true;
}

static const char *heading_of(const struct mpi_function_row *row)
{
    switch (row->role) {
    case OTF2_REGION_ROLE_POINT2POINT:
        return "Messages and requests";
    case OTF2_REGION_ROLE_RMA:
        return "One-sided calls";
    case OTF2_REGION_ROLE_FILE_IO:
    case OTF2_REGION_ROLE_FILE_IO_METADATA:
        return "Files";
    case OTF2_REGION_ROLE_FUNCTION:
        return row->action == ACTION_MAKE_GROUP           ? "Groups, with uprobes only"
               : row <= &mpi_function_rows[MPI_ROW_Abort] ? "Starting and ending"
                                                          : "Communicators";
    default:
        return "Collectives";
    }
}

void mpi_functions_print(void)
{
    puts("# MPI functions\n\n[`--mpi`](mpi.md) records these, and their `_c` forms for large counts. `make "
         "format` "
         "writes this page.");
    const char *heading = NULL;
    int column = 0;
    for (const struct mpi_function_row *row = mpi_function_rows; row->name; row++) {
        if (g_str_has_suffix(row->name, "_c"))
            continue;
        if (g_strcmp0(heading, heading_of(row)) != 0) {
            printf("%s\n## %s\n\n", heading ? "\n" : "", heading_of(row));
            heading = heading_of(row);
            column = 0;
        }
        bool wraps = column + (int)strlen(row->name) > LINE_COLUMNS;
        column = (wraps ? 0 : column) + printf("%s`%s`", wraps ? ",\n" : column ? ", " : "", row->name);
    }
    putchar('\n');
}
