/* Which process is which rank: by its library, by its launcher, or by a guess. */
#pragma once

#include "convert/timeline.h"
#include "format/mpi.h"

struct mpi_claims {
    struct timeline *timeline;
    GHashTable *found;     /* claims from before the start, by the kernel's pid */
    GHashTable *vouched;   /* for by the launcher only, by process */
    GHashTable *guessed;   /* likewise, for a process that has only mapped an MPI library */
    GHashTable *undecoded; /* the kernel's pids of those whose arguments are not read */
    uint64_t without_rank;
};

void mpi_claims_init(struct mpi_claims *claims, struct timeline *timeline);
void mpi_claims_clear(struct mpi_claims *claims);

/* An ENTRY_MPI_PROCESS. */
void mpi_claims_read(struct mpi_claims *claims, const struct journal_entry *entry);

/* The global rank, or NO_REFERENCE. Ask late, because the library may yet correct the launcher. */
uint32_t mpi_claims_settle(struct mpi_claims *claims, struct timeline_process *process);

/* Gives each rank that nothing has claimed to the longest-lived guess. */
void mpi_claims_close(struct mpi_claims *claims, bool may_add_jobs);
