/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What BPF and the loader share about calls. */
#pragma once

#include "duration_bins.h"
#include "records.h"

/* A function's number: a system call's own, then those of 32-bit programs, then whatever is probed. */
#define SYSCALL_NUMBERS 512U
#define FIRST_PROBED_FUNCTION (2 * SYSCALL_NUMBERS)

#define CALL_DEPTH_MAX 64U
#define CALL_WORDS_MAX 12U
#define CALL_THREADS_MAX 65535U
#define TALLIES_MAX 32U
#define BINS_PER_TALLY 16U /* on average: a thread's tallies share them */
#define TALLY_INTERVAL_NS 100000000ULL
#define PATH_BYTES 4096U
#define NAME_BYTES 256U
#define ERRNO_MAX 4095

/* Stored in journals: append only. BPF applies the first two. */
enum call_filter {
    FILTER_SHORT = 1,
    FILTER_STEADY = 2,
    FILTER_LOOPS = 4,
    FILTER_BLOCKS = 8,
    FILTER_VALUES = 16,
};

/* What all filters go by. */
#define FILTER_FIRST_KEPT 256U
#define FILTER_LONGEST_NS 1000000U
#define FILTER_NOISE_NS 5000U /* a call must be slower than usual by this much to be an outlier */

/* What one CPU has seen of a function. Times are in sixteenths of a nanosecond. */
struct function_stat {
    __u64 window_start;
    __u32 mean;
    __u32 deviation;
    __u16 function;
    __u16 seen;
    __u16 in_window;
    __u8 failures;
    __u8 is_frequent;
};

struct call_settings {
    __u32 filters;
    __u32 function_stats; /* a power of two */
    __u32 enabled;
    __u32 stacks;
    __u32 off_cpu;
    __u32 io;
    __u32 depth;   /* of open calls that a thread has room for */
    __u32 tallies; /* likewise; a power of two */
    __u32 threads;
};

struct call_control {
    __u32 generation; /* of the journal */
    __u32 is_ending;
    __u32 slots_used;
    __u32 last_handle;
    __u64 min_duration_ns;
    __u64 unpaired;     /* calls that could be neither followed nor counted */
    __u32 has_overflow; /* something waits in `spilled_tallies` or `queued_calls` */
    __u32 spilled;      /* entries of the first */
};

/* Stored in journals: append only. */
enum io_role {
    IO_NONE,
    IO_OPEN,
    IO_CLOSE,
    IO_DUPLICATE,
    IO_READ,
    IO_WRITE,
    IO_SEEK,
    IO_FLUSH,
    IO_TRANSFER,
};

/* Where a system call has its arguments, among those of its role. */
enum io_form {
    FORM_PLAIN,
    FORM_VECTOR,
    FORM_OPEN_AT,
    FORM_OPEN_HOW,
    FORM_CREAT,
    FORM_DUPLICATE_TO,
    FORM_FCNTL,
    FORM_SENDFILE,
};

enum syscall_flag {
    SYSCALL_SELECTED = 1,
    SYSCALL_SHOWN_AT_ENTRY = 2, /* its caller's stack is gone by the end */
    SYSCALL_FORKS = 4,
    SYSCALL_EXECUTES = 8,
};

struct syscall_plan {
    __u8 flags;
    __u8 role;
    __u8 form;
    __u8 unused;
};

enum call_record_kind {
    RECORD_CALL_BEGIN,
    RECORD_CALL_END,
    RECORD_WAIT_STACK,
    RECORD_TALLIES,
    RECORD_SPILLED_TALLY,
    RECORD_HANDLE,
    RECORD_MPI_PROCESS,
    RECORD_MPI_EVENT,
};

/* Stored in journals: append only. */
enum call_flag {
    CALL_UNFINISHED = 1, /* its return was not seen */
    CALL_UNSTARTED = 2,  /* nor its entry */
    CALL_FOUND = 4,      /* reported by the loader's visit, not by its own thread */
    CALL_STACK_LOST = 8,
    CALL_INSTANT = 16,
    CALL_WITHOUT_RESULT = 32, /* it ended with a jump */
    CALL_BY_OTHER = 64,       /* another thread reports its end, so its own may be waiting */
    CALL_EXCEPTION = 128,     /* kept, though its like are being filtered */
    CALL_PINNED = 256,        /* no filter may drop it */
    CALL_ONLY_COUNTED = 512,  /* it is shown only if it never ends */
    CALL_RECURSIVE = 1024,    /* it is inside another call of its function */
    CALL_OF_IO = 2048,        /* it is no system call, but has their words and their result */
    CALL_OF_POLLS = 4096,     /* it stands for a run of polls, and its word is their number */
};

/* Stored in journals. The words of an I/O call; those of an instant are its arguments. */
enum io_word {
    IO_WORD_ROLE,
    IO_WORD_HANDLE, /* what it acts on, or reads from */
    IO_WORD_OTHER,  /* what it makes, or writes to */
    IO_WORD_AMOUNT, /* bytes asked for; a seek's offset; the handle that a duplicate replaces */
    IO_WORD_FLAGS,  /* of open; a seek's whence */
    IO_WORDS,
};

struct call {
    __u64 begin;
    __s64 result;
    __u32 tid;
    __u32 function;
    __u8 level;
    __u8 word_count;
    __u16 flags;
    __u32 unused;
    __u64 words[CALL_WORDS_MAX]; /* only `word_count` are sent */
};

/* With this in its detail, a record is a sample_record, its stack, and then the call. */
#define CALL_HAS_STACK 0x8000U
/* With this too, its user registers are those of the call's origin. */
#define CALL_STACK_FROM_ORIGIN 0x4000U

struct call_record {
    struct record_header header;
    struct call call;
};

/* Calls with CALL_RECURSIVE have tallies of their own. */
#define TALLY_OF_RECURSION 0x10000U

/* Calls that were not kept. */
struct tally {
    __u32 function; /* perhaps with TALLY_OF_RECURSION */
    __u32 count;
    __u32 errors;
    __u32 unfinished;
    __u32 read_handle;
    __u32 written_handle;
    __u64 total_ns;
    __u64 least_ns;
    __u64 most_ns;
    __u64 bytes;
    __u64 until; /* the end of the last */
};

/* Stands for the bin of a call that was not timed. */
#define NO_DURATION_BIN DURATION_BINS

/* A slot of a thread's hash table of histogram bins. A bin whose count is full takes another slot. */
struct tally_bin {
    __u16 key;   /* the tally's index, and below it DURATION_BIN_BITS for the bin */
    __u16 count; /* 0 in a free slot */
};

/* All of a thread's tallies follow, used or not, and then all of its bins. */
struct tallies_record {
    struct record_header header; /* in the pool, its detail is the CPU of the first call */
    __u32 tid;
    __u32 used; /* a bit for each tally */
};

/* Past this many spilled tallies, new ones have no bin: the rest of the room is for counts and times. */
#define SPILLED_BINS_MAX 16384U
#define SPILLED_TALLIES_MAX 32768U

/* Calls for which neither their thread's tallies nor the ring had room are summed by this. */
struct spill_key {
    __u32 tid;
    __u32 function;
    __u32 bin;
    __u32 read_handle;
    __u32 written_handle;
};

/* Made by the loader. */
struct spilled_tally_record {
    struct record_header header;
    struct spill_key key;
    struct tally tally;
};

/* The names on the path follow, innermost first, each ending in a zero byte. */
struct handle_record {
    struct record_header header; /* detail: whether they reach the root */
    __u32 handle;
    __u32 descriptor;
    __u32 flags;
    __u32 names_bytes;
    __u64 file_system; /* its magic number */
    __u64 inode;
};

/* A function's caller, as its registers will be after the return. */
struct call_origin {
    __u64 ip;
    __u64 sp;
    __u64 fp;
    __u64 base; /* the one other register that some frames are found by */
};

enum call_kind {
    CALL_OF_SYSTEM,
    CALL_IN_USER,
    CALL_IN_KERNEL,    /* its origin has only an ip */
    CALL_AT_REGISTERS, /* an instant, whose stack is that of the user registers */
    CALL_OF_TEAM,      /* it has no stack, and another thread ends it */
};

/* In the `ended` of a CALL_OF_TEAM: the other thread has sent its end. */
#define TEAM_END_SENT 1ULL

struct open_call {
    __u64 begin;
    __u32 function;
    __u16 kind;
    __u16 flags;
    union {
        struct call_origin origin;
        volatile __u64 ended; /* of a CALL_OF_TEAM: 0, the time, or TEAM_END_SENT */
    };
};

/*
 * A thread sends its tallies when it makes a call or is interrupted, so the loader takes them from one that
 * does neither. It asks, waits until any program that has missed the question shows as `busy`, and copies
 * them. The copy counts only if the thread has not withdrawn the question by then. So the thread never waits,
 * and needs an atomic operation only after it was asked.
 */
enum handover {
    HANDOVER_NONE,
    HANDOVER_ASKED,
    HANDOVER_TAKEN, /* the thread must clear its tallies */
    HANDOVER_ENDED, /* the thread ended while its ring was full; the loader clears and frees its place */
};

/* Only its own thread changes it, but for a handover. Its tallies and bins follow, and then the open calls.
 */
struct thread_calls {
    __u32 busy; /* a program that interrupts another leaves it alone */
    __u32 depth;
    __u32 announced; /* outer calls that the loader has heard of */
    __u32 generation;
    __u32 handover; /* an enum handover */
    __u32 too_deep; /* open calls in the kernel that there was no room for */
    __u64 tallied_since;
    __u64 ended_at;              /* with HANDOVER_ENDED */
    __u64 moved;                 /* bytes, of the probed call that is ending */
    __u64 io[IO_WORDS];          /* of the system call that it is in */
    struct call_record outgoing; /* these would not fit the BPF stack */
    struct spill_key spill_key;
    struct tally spill;
    struct tally spill_sum;
    struct tallies_record tallies;
};

#define TALLIES_BYTES(tallies) \
    ((tallies) * (sizeof(struct tally) + BINS_PER_TALLY * sizeof(struct tally_bin)))
#define THREAD_CALLS_BYTES(tallies, depth) \
    (sizeof(struct thread_calls) + TALLIES_BYTES(tallies) + (depth) * sizeof(struct open_call))

_Static_assert(sizeof(struct call) <= SAMPLE_TRAILER_BYTES, "a call must fit behind its stack");
_Static_assert(sizeof(struct tally) == 64, "tallies are found by a shift");
