/* MPI's records inside their calls. A record may be reported before its call is, and then waits for it. */
#pragma once

#include "convert/timeline.h"

struct held_record {
    uint64_t time;
    struct track_event event;
    uint64_t operands[4];
    unsigned operand_count;
};

/* Of a thread's latest call. */
struct mpi_caller *mpi_caller_new(struct timeline *timeline, struct timeline_thread *thread);
void mpi_caller_free(void *caller);

/* `begin` is that of the call. */
void mpi_caller_add(struct mpi_caller *caller, uint64_t begin, const struct held_record *record);

/* What the call shows if it never returns. The peer and the tag may be OTF2_UNDEFINED_UINT32. */
void mpi_caller_set_given(struct mpi_caller *caller, uint64_t begin, uint32_t comm, uint32_t peer,
                          uint32_t tag);

void mpi_caller_enter(struct mpi_caller *caller, uint64_t begin, uint64_t time);
void mpi_caller_leave(struct mpi_caller *caller, uint64_t begin, bool has_returned);

/* Adds a put, a get or an accumulation, whose operands lack the number that its completion refers to. */
void mpi_caller_access(struct mpi_caller *caller, uint64_t begin, struct held_record record);

/* Completes the accesses to a target of a window, or with OTF2_UNDEFINED_UINT32 to all. */
void mpi_caller_complete(struct mpi_caller *caller, uint64_t begin, uint32_t comm, uint32_t target);
