/* The entries about a budget, and the statistics that stand for what it left out. Append only. */
#pragma once

#include "format/entries.h"

enum {
    LEVEL_GONE = 63,              /* not even totals had room */
    THREAD_IS_AGGREGATE = 1 << 8, /* among THREAD_FLAGS */
};

/* ENTRY_BUDGET; 0 for no limit */
enum budget_field {
    BUDGET_BYTES,
    BUDGET_WINDOW,
};

/* ENTRY_THINNED */
enum thinned_field {
    THINNED_CUT_AT, /* the window's start; 0 while it holds the whole recording */
    THINNED_DAMAGED_BYTES,
    THINNED_SYMBOLS_CUT,
    THINNED_SAMPLE_PERIOD, /* at level 0 */
    THINNED_LEVELS,
};

/* ENTRY_WAIT_TALLY: time that is not on the thread's timeline. */
enum wait_tally_field {
    WAITS_TID,
    WAITS_COUNT,
    WAITS_THREADS,  /* that were folded into it */
    WAITS_SPAN,     /* all this happened so long before the entry's time, or less */
    WAITS_IN_STATE, /* plus the state */
    WAITS_FIELDS = WAITS_IN_STATE + STATE_EXITED,
};

/* ENTRY_ACTIVITY_TALLY; text: a name, such as "sda read" */
enum activity_tally_field {
    ACTIVITY_KIND,
    ACTIVITY_COUNT,
    ACTIVITY_TIME,
    ACTIVITY_BYTES,
    ACTIVITY_FIELDS,
};

enum activity_kind {
    ACTIVITY_BLOCK,
    ACTIVITY_IRQ,
    ACTIVITY_IDLE,
    ACTIVITY_KINDS,
};
