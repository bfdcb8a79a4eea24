/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Exact totals and histograms of the calls that are not kept, by thread, function and file. */
#pragma once

#include "call_threads.h"

/* What a call adds to its tally. */
struct call_outcome {
    __u64 end;
    __s64 result;
    __u32 flags;
    __u32 is_kept; /* whatever its duration */
};

static __always_inline void tallies_send_if_due(struct thread_calls *calls, __u64 time)
{
    if (calls->tallies.used && time - calls->tallied_since >= TALLY_INTERVAL_NS)
        tallies_send(calls->tallies.tid, time);
}

/* Beside a function's number and TALLY_OF_RECURSION, as a global function has only five arguments. */
enum {
    COUNTED_UNFINISHED = TALLY_OF_RECURSION << 1,
    COUNTED_SYSTEM_CALL = TALLY_OF_RECURSION << 2,
};

int tally_count(__u32 tid, __u32 subject, __u64 begin, __u64 end, __s64 result);

/* Without a beginning, the call is counted and not timed. */
static __always_inline void tally_add(struct thread_calls *calls, const struct open_call *call,
                                      const struct call_outcome *outcome)
{
    __u32 subject = call->function | (call->flags & CALL_RECURSIVE) * (TALLY_OF_RECURSION / CALL_RECURSIVE) |
                    (outcome->flags & CALL_UNFINISHED) * COUNTED_UNFINISHED |
                    (call->kind == CALL_OF_SYSTEM ? COUNTED_SYSTEM_CALL : 0);
    tally_count(calls->tallies.tid, subject, call->begin, outcome->end, outcome->result);
}
