#include "trace/mpi_roles.h"

#include <string.h>

#include "format/mpi_functions.h"

enum mpi_role mpi_role_find(const char *name)
{
    if (mpi_function_starts_up(name, false))
        return ROLE_START;
    const struct mpi_function_row *row = mpi_function_row_find(name);
    bool polls = row && (row->traits & TRAIT_POLLS);
    switch (row ? row->action : ACTION_TIMED) {
    case ACTION_TRANSFER:
        return strchr(row->signature, 's') ? ROLE_RECEIVE : ROLE_OTHER;
    case ACTION_COMPLETE:
        return polls ? ROLE_TEST : ROLE_WAIT;
    case ACTION_PROBE:
        /* Those without a communicator ask about a request. */
        return !strchr(row->signature, 'm') ? ROLE_TEST : polls ? ROLE_POLLING_PROBE : ROLE_PROBE;
    case ACTION_SYNCHRONIZE:
        return row->variant == MPI_FLUSHED ? ROLE_ACCESS : ROLE_OTHER;
    case ACTION_ACCESS:
        return ROLE_ACCESS;
    case ACTION_NOTIFY:
        return polls                                                          ? ROLE_TEST
               : row->variant == MPI_NOTIFIED && !strchr(row->signature, 'x') ? ROLE_WAIT
                                                                              : ROLE_OTHER;
    case ACTION_USE_FILE:
        return strchr(row->signature, 'r') || (row->traits & TRAIT_SPLIT) ? ROLE_FILE_POSTING : ROLE_FILE;
    case ACTION_JOIN_ON_FILE:
        return ROLE_FILE;
    default:
        return ROLE_OTHER;
    }
}
