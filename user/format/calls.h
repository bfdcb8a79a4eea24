/* The entries about calls and waits. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "call_records.h"
#include "format/entries.h"

enum function_kind {
    FUNCTION_SYSCALL,
    FUNCTION_PROBED,  /* its name and group are those of its frames in samples */
    FUNCTION_INSTANT, /* no frame of any stack */
    FUNCTION_MPI,     /* these two are probed */
    FUNCTION_OPENMP,
    FUNCTION_KINDS,
};

/* Probed functions come before these, and floating-point exceptions after them. */
#define FIRST_PRELOADED_FUNCTION 63001U
#define LAST_PRELOADED_FUNCTION 65000U

/* ENTRY_FUNCTION; texts: name, and the group that its region is in. */
enum function_field {
    FUNCTION_NUMBER,
    FUNCTION_KIND,
};

/*
 * ENTRY_CALL_BEGIN, ENTRY_CALL_END and ENTRY_WAIT_STACK. The words follow, and then the stack, if it has one.
 * Also ENTRY_TALLY_SITE, which says where the calls of its thread's next total were made.
 */
enum call_field {
    CALL_TID,
    CALL_FUNCTION,
    CALL_LEVEL,
    CALL_FLAGS,
    CALL_AGE,    /* at the entry's time */
    CALL_RESULT, /* zigzag */
    CALL_WORD_COUNT,
    CALL_WORDS,
};

/* Of the coarse histogram, by the number of binary digits in the duration. Only release 0.1 wrote one. */
#define TALLY_BUCKETS 40U

/*
 * ENTRY_CALL_TALLY. The histogram follows: the counts of the buckets from TALLY_FIRST_BUCKET to the last, and
 * then a tally_bin_field() for each bin that is used. No call is in both.
 */
enum tally_field {
    TALLY_TID,
    TALLY_FUNCTION,
    TALLY_AGE,
    TALLY_COUNT,
    TALLY_ERRORS,
    TALLY_UNFINISHED,
    TALLY_READ_HANDLE,
    TALLY_WRITTEN_HANDLE,
    TALLY_TOTAL,
    TALLY_LEAST,
    TALLY_MOST,
    TALLY_BYTES,
    TALLY_ROLE,
    TALLY_FIRST_BUCKET,
    TALLY_HISTOGRAM,
};

/* ENTRY_HANDLE; text: the path. */
enum handle_field {
    HANDLE_NUMBER,
    HANDLE_DESCRIPTOR,
    HANDLE_FLAGS, /* of open */
};

/* Handles from here on are files of MPI-IO. */
#define FIRST_MPI_HANDLE (UINT64_C(1) << 32)

/* In the IO_WORD_FLAGS of a read, a write or a flush. */
#define IO_IS_COLLECTIVE 1U

/* Whether the words of an ENTRY_CALL_BEGIN or ENTRY_CALL_END are IO_WORDS. */
static inline bool call_is_io(uint64_t function, uint64_t flags, uint64_t word_count)
{
    return (function < FIRST_PROBED_FUNCTION || (flags & CALL_OF_IO)) && word_count >= IO_WORDS;
}

/* ENTRY_DETACHED: the function is not seen from the entry's time on. */
enum detached_field {
    DETACHED_FUNCTION,
    DETACHED_CALLS_PER_S,
};

/* ENTRY_CALL_SETTINGS */
enum call_settings_field {
    CALL_SETTINGS_WAIT_THRESHOLD,
    CALL_SETTINGS_OFF_CPU,
    CALL_SETTINGS_FILTERS,
};

/* In place of a bin: the count is the nanoseconds of the calls that have CALL_RECURSIVE. */
#define TALLY_RECURSIVE_TIME ((1U << DURATION_BIN_BITS) - 1)

enum {
    CALL_AS_TALLY_FIELDS = TALLY_HISTOGRAM + 2
};

static inline uint64_t tally_bin_field(uint64_t bin, uint64_t count)
{
    return count << DURATION_BIN_BITS | bin;
}

static inline uint64_t tally_field_bin(uint64_t field)
{
    return field & ((1U << DURATION_BIN_BITS) - 1);
}

static inline uint64_t tally_field_count(uint64_t field)
{
    return field >> DURATION_BIN_BITS;
}

/* Fills the fields of an ENTRY_CALL_TALLY for one ENTRY_CALL_END, as BPF would have. */
void call_as_tally(const struct journal_entry *call, uint64_t fields[CALL_AS_TALLY_FIELDS]);

/* The fields of a tally of no calls. Its histogram has every bucket, and its bins stay in order. */
GArray *tally_sum_new(void);
/* Adds the counts, times, bytes and histogram of an ENTRY_CALL_TALLY. */
void tally_sum_add(GArray *sum, const struct journal_entry *tally);

#define SYSCALLS_GROUP "[syscalls]"
#define OPENMP_GROUP "[openmp]"
