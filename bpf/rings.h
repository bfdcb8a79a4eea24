/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The way out of the kernel. Whatever does not fit is counted. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "kernel_types.h"
#include "records.h"

extern const volatile struct settings settings;
extern struct control control;

struct ring_map {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16); /* a whole number of pages, of any size */
};

/* Both are indexed by ring_index(), and sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
    __uint(max_entries, 1);
    __type(key, __u32);
    __array(values, struct ring_map);
} rings __weak SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct ring_counters);
} ring_counters __weak SEC(".maps");

static __always_inline __u32 ring_index(__u32 cpu, enum ring_class class)
{
    return cpu * RING_CLASSES + class;
}

static __always_inline struct ring_counters *counters_of(__u32 index)
{
    return bpf_map_lookup_elem(&ring_counters, &index);
}

enum {
    TIMED_ONE_IN = 61, /* a prime, so as not to fall in step with a loop */
    ALWAYS_TIMED_BYTES = 1024,
    PREEMPTED_NS = 100000,
    INTERRUPTED_RUN_NS = 4000,
};

static __always_inline void time_sending(struct ring_counters *counters, __u64 stamp, bool is_costly)
{
    if (++counters->sent % TIMED_ONE_IN && !is_costly)
        return;
    __u64 now = bpf_ktime_get_ns();
    __u64 spent = now - (stamp > counters->timed_until ? stamp : counters->timed_until);
    counters->timed_until = now;
    if (spent < PREEMPTED_NS)
        counters->spent_ns += is_costly ? spent : spent * TIMED_ONE_IN;
}

/* For a program that mostly sends nothing, which counts its runs in the ring's `occurrences` and times some.
 */
struct run_timing {
    struct ring_counters *counters; /* NULL for a run that is not timed */
    __u64 start;
    __u32 sent;
};

static __always_inline struct run_timing run_timing_begin(enum ring_class class)
{
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), class));
    if (!counters || (__u32)++counters->occurrences % TIMED_ONE_IN)
        return (struct run_timing){0};
    return (struct run_timing){counters, bpf_ktime_get_ns(), counters->sent};
}

/* A run that has sent a record is timed with that. A long one was interrupted. */
static __always_inline void run_timing_end(const struct run_timing *timing)
{
    if (!timing->counters)
        return;
    __u64 spent = bpf_ktime_get_ns() - timing->start;
    if (timing->counters->sent == timing->sent && spent < INTERRUPTED_RUN_NS)
        timing->counters->spent_ns += spent * TIMED_ONE_IN;
}

static __always_inline bool ring_send(enum ring_class class, struct record_header *record, __u64 size)
{
    __u32 index = ring_index(bpf_get_smp_processor_id(), class);
    struct ring_counters *counters = counters_of(index);
    if (!counters)
        return false;
    record->lost = counters->lost;

    /* A wake-up costs an interrupt, and the loader also comes by on its own. */
    __u32 unsignalled = counters->unsignalled_bytes + size + BPF_RINGBUF_HDR_SZ;
    __u64 flags = BPF_RB_NO_WAKEUP;
    if (unsignalled >= settings.wake_bytes) {
        flags = BPF_RB_FORCE_WAKEUP;
        unsignalled = 0;
    }
    void *ring = bpf_map_lookup_elem(&rings, &index);
    if (!ring || bpf_ringbuf_output(ring, record, size, flags) != 0) {
        __sync_fetch_and_add(&counters->lost, 1);
        return false;
    }
    counters->unsignalled_bytes = unsignalled;
    time_sending(counters, record->time, class == RING_SAMPLES || size >= ALWAYS_TIMED_BYTES);
    return true;
}

/* Sixteenths of this CPU's ring that are in use. */
static __always_inline __u64 ring_fullness(enum ring_class class)
{
    __u32 index = ring_index(bpf_get_smp_processor_id(), class);
    void *ring = bpf_map_lookup_elem(&rings, &index);
    return ring ? bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) >> settings.ring_sixteenth_bits : 0;
}

static __always_inline void ring_count_loss(enum ring_class class)
{
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), class));
    if (counters)
        __sync_fetch_and_add(&counters->lost, 1);
}
