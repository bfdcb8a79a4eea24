/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The filters that learn in the kernel: for calls that are short and frequent, and for those that never vary.
 */
#pragma once

#include "call_tallies.h"

enum {
    FRACTION_BITS = 4,
    LEARNING_BITS = 4, /* each call moves the averages a sixteenth of the way */
    SETTLING_CALLS = 16,
    FIRST_FAILURES_KEPT = 16,
    SHORT_NS = 20000,
    FREQUENT_CALLS = 100, /* in a window */
    FREQUENCY_WINDOW_NS = 100000000,
};

/* By function; sized by the loader. Two programs may race for one, which only blurs it. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct function_stat);
} function_stats __weak SEC(".maps");

enum verdict {
    VERDICT_KEEP,
    VERDICT_EXCEPTION,
    VERDICT_DROP,
};

static __always_inline __u32 larger(__u32 one, __u32 other)
{
    return one > other ? one : other;
}

static __always_inline struct function_stat *function_stat_of(__u32 function)
{
    __u32 index = function & (call_settings.function_stats - 1);
    return call_settings.filters ? bpf_map_lookup_elem(&function_stats, &index) : NULL;
}

static __always_inline bool is_short(const struct function_stat *function_stat)
{
    return (call_settings.filters & FILTER_SHORT) && function_stat->is_frequent &&
           function_stat->mean < SHORT_NS << FRACTION_BITS;
}

static __always_inline bool is_steady(const struct function_stat *function_stat)
{
    return (call_settings.filters & FILTER_STEADY) && function_stat->deviation <= function_stat->mean / 4;
}

/* For a call that is kept because something happened inside it. */
static __always_inline __u32 exception_flag(__u32 function)
{
    const struct function_stat *function_stat = function_stat_of(function);
    bool filtering = function_stat && function_stat->function == function &&
                     function_stat->seen >= FILTER_FIRST_KEPT &&
                     (is_short(function_stat) || is_steady(function_stat));
    return filtering ? CALL_EXCEPTION : 0;
}

static __always_inline void learn_frequency(struct function_stat *function_stat, __u64 time)
{
    __u64 elapsed = time - function_stat->window_start;
    if (elapsed >= FREQUENCY_WINDOW_NS) {
        function_stat->is_frequent =
            function_stat->in_window >= FREQUENT_CALLS && elapsed < 2ULL * FREQUENCY_WINDOW_NS;
        function_stat->window_start = time;
        function_stat->in_window = 0;
    }
    if (function_stat->in_window < FREQUENT_CALLS)
        function_stat->in_window++;
    else
        function_stat->is_frequent = true;
}

static __always_inline void learn_duration(struct function_stat *function_stat, __u32 duration,
                                           __u32 distance)
{
    function_stat->mean += ((__s32)duration - (__s32)function_stat->mean) >> LEARNING_BITS;
    function_stat->deviation += ((__s32)distance - (__s32)function_stat->deviation) >> LEARNING_BITS;
}

SUBPROGRAM enum verdict filters_judge(const struct open_call *call, const struct call_outcome *outcome)
{
    struct function_stat *function_stat = function_stat_of(call->function);
    if (!function_stat || outcome->end - call->begin >= FILTER_LONGEST_NS)
        return exception_flag(call->function) ? VERDICT_EXCEPTION : VERDICT_KEEP;
    __u32 duration = (outcome->end - call->begin) << FRACTION_BITS;
    if (function_stat->function != call->function || function_stat->seen == 0)
        *function_stat = (struct function_stat){.function = call->function, .mean = duration};
    learn_frequency(function_stat, outcome->end);

    __u32 distance =
        duration > function_stat->mean ? duration - function_stat->mean : function_stat->mean - duration;
    __u32 slack =
        larger(larger(8 * function_stat->deviation, function_stat->mean), FILTER_NOISE_NS << FRACTION_BITS);
    bool is_slow = duration > function_stat->mean + slack;
    bool filtering =
        function_stat->seen >= FILTER_FIRST_KEPT && (is_short(function_stat) || is_steady(function_stat));
    bool is_usual = (is_short(function_stat) && !is_slow) ||
                    (is_steady(function_stat) &&
                     distance <= larger(6 * function_stat->deviation, function_stat->mean / 2));
    /* An outlier must not hide the next one, but a lasting change is learnt. */
    if (is_slow && function_stat->seen >= SETTLING_CALLS)
        learn_duration(function_stat, function_stat->mean + slack / 4, slack / 4);
    else
        learn_duration(function_stat, duration, distance);
    if (function_stat->seen < FILTER_FIRST_KEPT)
        function_stat->seen++;
    if (call->kind == CALL_OF_SYSTEM && outcome->result < 0 &&
        function_stat->failures < FIRST_FAILURES_KEPT) {
        function_stat->failures++;
        is_usual = false;
    }
    return !filtering ? VERDICT_KEEP : is_usual ? VERDICT_DROP : VERDICT_EXCEPTION;
}
