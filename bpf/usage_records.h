/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What a thread has used: from the iterator at each poll, and through RING_PROCESSES at exec and exit. */
#pragma once

#include "records.h"

enum usage_member {
    USAGE_USER_TIME, /* in a record, this and the next are sampled at the tick, and only give a proportion */
    USAGE_SYSTEM_TIME,
    USAGE_GUEST_TIME,
    USAGE_WAIT_TIME,
    USAGE_IO_DELAY,
    USAGE_MINOR_FAULTS,
    USAGE_MAJOR_FAULTS,
    USAGE_SWITCHES,
    USAGE_FORCED_SWITCHES,
    USAGE_READ_BYTES,
    USAGE_WRITE_BYTES,
    USAGE_CANCELLED_BYTES,
    USAGE_READ_CHARACTERS,
    USAGE_WRITE_CHARACTERS,
    USAGE_COUNTERS,
    /* Of the whole process. */
    USAGE_RESIDENT = USAGE_COUNTERS,
    USAGE_VIRTUAL,
    USAGE_PEAK_RESIDENT,
    USAGE_MEMBERS,
};

enum usage_kind {
    USAGE_POLLED,
    USAGE_EXITING,
    USAGE_ENDED, /* made by the loader from a task record; it has only a CPU time */
    USAGE_EXECUTED,
};

/* detail: whether all threads of the process have begun to exit */
struct usage_record {
    struct record_header header;
    __u64 address; /* of the task: unlike its id, the same after an exec */
    __u64 start_time;
    __u64 cpu_time;
    __u64 process_start_time;
    __u32 pid;
    __u32 maxrss_pages; /* the peak before the last exec; once all threads exit, that of the whole life */
    __u64 values[USAGE_MEMBERS];
};
