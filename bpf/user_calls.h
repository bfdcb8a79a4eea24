/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* What all programs on user functions share. */
#pragma once

#include "probe_cookies.h"
#include "probe_registers.h"

static __always_inline bool is_open_at(struct thread_calls *calls, __u64 stack_pointer)
{
    const struct open_call *call = innermost_call(calls);
    return calls->depth && call->kind == CALL_IN_USER && call->origin.sp == stack_pointer;
}
