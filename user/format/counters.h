/* The entries of perf counters. Append fields only. */
#pragma once

#include "counter_records.h"

/* ENTRY_COUNTER; texts: name, unit */
enum counter_field {
    COUNTER_NUMBER,
    COUNTER_COUNTS_TIME,     /* in nanoseconds */
    COUNTER_SCALE,           /* the bits of a double that a count is multiplied by; 0 for none */
    COUNTER_NEEDS_NO_SWITCH, /* it starts for a thread even if the kernel does not report the switch to it */
};

/* ENTRY_COUNTS: the gain of each counter; then, if any had to wait for the hardware, for how long each did.
 */
enum counts_field {
    COUNTS_TID,
    COUNTS_ELAPSED,
    COUNTS_WORDS
};

/* In an archive, a class of counters is known by this member, as lo2s's are. */
#define COUNTERS_TIME "time_enabled"
#define COUNTERS_TIME_MEANING "the time that the counters cover"
/* After an event's name: the part of that time for which its value is an estimate. */
#define COUNTER_MISSED "::time_missed"
#define COUNTER_MISSED_MEANING "multiplexed: the time for which the value is an estimate"
