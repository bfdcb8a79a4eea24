/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/*
 * The bins of a histogram of durations: one for each nanosecond up to 31, and then 16 for each power of two.
 * So a bin's middle is within 3.1% of all that is in it. Journals store their numbers.
 */
#pragma once

#include <linux/types.h>

#define DURATION_STEP_BITS 4U
#define DURATION_STEPS (1U << DURATION_STEP_BITS)
#define DURATION_BINS 720U /* the last begins at 76 hours, and has no upper end */
#define DURATION_BIN_BITS 10U

static inline __attribute__((always_inline)) __u64 duration_bin(__u64 nanoseconds)
{
    __u64 shift = 0;
    __u64 rest = nanoseconds >> (DURATION_STEP_BITS + 1);
#ifdef __bpf__
    for (int bits = 32; bits > 0; bits /= 2) {
        /* Without a branch, for the verifier's sake and the processor's. */
        __u64 step = ((0 - (rest >> bits)) >> 63) * bits;
        __asm__ volatile("" : "+r"(step));
        shift += step;
        rest >>= step;
    }
#else
    shift = 63 - (__u64)__builtin_clzll(rest | 1);
    rest >>= shift;
#endif
    shift += rest;
    __u64 bin = shift * DURATION_STEPS + (nanoseconds >> shift);
    return bin < DURATION_BINS ? bin : DURATION_BINS - 1;
}

/* The shortest duration in that bin. */
static inline __u64 duration_bin_start(__u64 bin)
{
    return bin < DURATION_STEPS ? bin : (DURATION_STEPS + bin % DURATION_STEPS) << (bin / DURATION_STEPS - 1);
}
