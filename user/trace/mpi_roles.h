/* What an MPI function means to the log, beyond its records. */
#pragma once

enum mpi_role {
    ROLE_UNSET,
    ROLE_OTHER,
    ROLE_START,
    ROLE_RECEIVE,
    ROLE_WAIT,
    ROLE_TEST,
    ROLE_PROBE,
    ROLE_POLLING_PROBE,
    ROLE_ACCESS,       /* or a flush */
    ROLE_FILE,         /* a call on a file, unless it is the next */
    ROLE_FILE_POSTING, /* it only begins a transfer */
};

enum mpi_role mpi_role_find(const char *name);
