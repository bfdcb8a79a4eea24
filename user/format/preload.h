/*
 * What the preload library and the recorder share. Each calling thread makes one `struct preload_memory`, and
 * hands it over through the recorder's socket. The recorder trusts no byte of it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "mpi_records.h"

#define PRELOAD_LIBRARY "libbpftrace-otf2-preload.so"

/* "VERSION,UID,FLAGS,LEAST_NS,SOCKET": the recorder's user, the least duration of a timed call that is kept,
 * and the name of an abstract socket. */
#define PRELOAD_VARIABLE "BPFTRACE_OTF2_PRELOAD"
#define PRELOAD_VERSION 1U
#define PRELOAD_SOCKET_BYTES 100U

enum preload_flag {
    PRELOAD_ONLY_TOTALS = 1,
    PRELOAD_KEEPS_ALL = 2,
    PRELOAD_CALL_PATHS = 4,
    PRELOAD_MARKS_BEGINNINGS = 8, /* of short calls too, as system calls inside them are recorded */
};

enum {
    PRELOAD_RING_BYTES = 4 << 20,
    PRELOAD_TOTALS_MAX = 4096,
    PRELOAD_PATHS_MAX = 8192,
    PRELOAD_DEPTH_MAX = 500,
    PRELOAD_PATH_FRAMES_MAX = 65536, /* of all of a thread's paths together */
    PRELOAD_NAME_BYTES = 4000,
    PRELOAD_RECORD_BYTES_MAX = 4096,
    /* Unless there are only totals, a call this long is always kept. */
    PRELOAD_LONG_CALL_NS = 1000000,
    /* A rank's allowance of calls and messages on the timeline. */
    PRELOAD_RECORDS_PER_S = 50000,
    PRELOAD_RECORDS_SAVED = 500000,
};

enum preload_record_kind {
    PRELOAD_PADDING,
    PRELOAD_PATH,
    PRELOAD_PROCESS,
    PRELOAD_FILE,
    PRELOAD_BEGIN,
    PRELOAD_END,
    PRELOAD_EVENT,
    PRELOAD_TOTAL,
    PRELOAD_RECORD_KINDS,
};

/* Records are in time order. Sizes are multiples of this one. */
struct preload_header {
    uint64_t time;
    uint16_t kind;
    uint16_t bytes;
    uint16_t function; /* a row of format/mpi_functions.h */
    uint16_t path;     /* 0 for none */
};

/* Defines its header's path. Path 1 begins anew, and the thread has forgotten all others. */
struct preload_path {
    struct preload_header header;
    uint64_t depth;
    uint64_t is_truncated;
    uint64_t return_addresses[PRELOAD_DEPTH_MAX]; /* innermost first; only `depth` are sent */
};

struct preload_process {
    struct preload_header header;
    struct mpi_process_record process;
};

struct preload_file {
    struct preload_header header;
    struct mpi_event made; /* its `request` is the file's number in the process */
    uint64_t flags;        /* as open() takes them */
    char name[PRELOAD_NAME_BYTES];
};

/* PRELOAD_BEGIN and PRELOAD_END. A short call has only the second. */
struct preload_call {
    struct preload_header header;
    uint64_t begin;
    int64_t result;  /* with a file, the bytes moved */
    uint64_t amount; /* with a file, the bytes asked for; otherwise the polls that it stands for, or 0 */
    uint64_t file;   /* its number in the process, or 0 */
};

struct preload_event {
    struct preload_header header;
    uint64_t begin; /* of its call */
    uint64_t unused;
    struct mpi_event event;
};

/* Calls that are not on the timeline, or with a `kind` other than MPI_COUNTED their messages. */
struct preload_total {
    struct preload_header header;
    uint64_t since; /* the messages were posted after all kept ones before this time, and before all after */
    uint64_t until;
    uint64_t count;
    uint64_t total_ns;
    uint64_t least_ns;
    uint64_t most_ns;
    uint64_t bin;  /* of the calls' durations; of messages, the binary digits of their sizes */
    uint64_t file; /* the calls moved `event.bytes` there */
    struct mpi_event event;
};

/* What a hang or a crash leaves to be seen. It is whole if `begin` is the same before and after reading it.
 */
struct preload_open_call {
    _Atomic uint64_t begin; /* 0 between calls */
    _Atomic uint64_t until; /* of a run of polls: the end of the last; otherwise 0 */
    _Atomic uint64_t polls;
    uint16_t function;
    uint16_t path;
    uint32_t event_count;
    uint64_t amount; /* these two as in its PRELOAD_BEGIN */
    uint64_t file;
    struct mpi_event events[2]; /* what it was given to send, to receive or to take part in */
};

/* Why calls were only counted, or not even that. */
enum preload_shortage {
    PRELOAD_OVER_RATE = 1,
    PRELOAD_RING_FULL = 2,
    PRELOAD_IN_CALLBACK = 4,
};

struct preload_memory {
    /* These two are set before the memory is handed over. */
    uint64_t tid;
    uint64_t library_address; /* of code in the MPI library */

    _Atomic uint64_t head;
    _Atomic uint64_t lost;
    _Atomic uint64_t shortages;
    _Atomic uint64_t is_counting;
    _Atomic uint64_t calls;
    _Atomic uint64_t total_count; /* of those that have yet to enter the ring */
    _Atomic uint64_t flushes;     /* odd while they are entering it */
    _Alignas(64) struct preload_open_call open;

    /* The recorder's side. */
    _Alignas(128) _Atomic uint64_t tail;
    _Atomic uint64_t is_closed;

    _Alignas(128) struct preload_total totals[PRELOAD_TOTALS_MAX];
    _Alignas(4096) uint8_t ring[PRELOAD_RING_BYTES];
};
