// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Counting calls, and the ways in which tallies reach the loader. Each function is for a thread whose calls
 * are locked. */
#include "call_tallies.h"

enum {
    TALLY_PLACES = 4, /* that a tally or a bin may have */
    BINS_BETWEEN_TALLIES = 83,
    BINS_BETWEEN_PLACES = 61,
    BIN_COUNT_MAX = 0xffff,
};

/* Sized and emptied by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct spill_key);
    __type(value, struct tally);
} spilled_tallies SEC(".maps");

static __always_inline void tallies_clear(struct thread_calls *calls)
{
    calls->tallies.used = 0;
    volatile __u64 *words = (void *)tally_bin_at(calls, 0);
    __u64 count = call_settings.tallies * BINS_PER_TALLY * sizeof(struct tally_bin) / sizeof *words;
    for (__u64 word = 0; word < count; word += 4)
        for (int i = 0; i < 4; i++)
            words[word + i] = 0;
}

/* False when the ring is full; they then stay as they are. */
static __always_inline bool send_and_clear(struct thread_calls *calls, __u64 time)
{
    if (ring_fullness(RING_CALLS) >= FULL_FOR_CALLS)
        return false;
    calls->tallies.header = (struct record_header){.time = time, .kind = RECORD_TALLIES};
    if (!ring_send(RING_CALLS, &calls->tallies.header,
                   sizeof calls->tallies + TALLIES_BYTES(call_settings.tallies)))
        return false;
    tallies_clear(calls);
    return true;
}

/* 0, or -1 when the ring is full. */
__noinline int tallies_send(__u32 tid, __u64 time)
{
    struct thread_calls *calls = calls_find_if_enabled(tid);
    return calls && send_and_clear(calls, time) ? 0 : -1;
}

/* Ends a handover. Tallies that the loader has asked for and not taken are due at once. */
__noinline int tallies_reclaim(__u32 tid)
{
    struct thread_calls *calls = calls_find_if_enabled(tid);
    if (!calls)
        return 0;
    if (__sync_lock_test_and_set(&calls->handover, HANDOVER_NONE) == HANDOVER_TAKEN)
        tallies_clear(calls);
    calls->tallied_since = 0;
    return 0;
}

/* For a thread that ends. Its calls are no longer its own afterwards. */
__noinline int tallies_release(__u32 tid, __u64 time)
{
    struct thread_calls *calls = calls_find_if_enabled(tid);
    __u16 *slot = slot_of(tid);
    if (!calls || !slot)
        return 0;
    if (!calls->tallies.used || tallies_send(tid, time) == 0) {
        calls_free(tid);
        return 0;
    }
    *slot = 0;
    calls->ended_at = time;
    __sync_lock_test_and_set(&calls->handover, HANDOVER_ENDED);
    return 0;
}

static long count_tally_as_lost(__u32 index, struct thread_calls **calls)
{
    if ((*calls)->tallies.used >> index & 1)
        count_unpaired(tally_at(*calls, index)->count);
    return 0;
}

/* Likewise, for one that has left the scope: the journal has no place for its tallies. */
__noinline int tallies_abandon(__u32 tid)
{
    struct thread_calls *calls = calls_find_if_enabled(tid);
    if (!calls)
        return 0;
    bpf_loop(call_settings.tallies, count_tally_as_lost, &calls, 0);
    tallies_clear(calls);
    calls_free(tid);
    return 0;
}

static __always_inline void tally_join(struct tally *sum, const struct tally *later)
{
    sum->count += later->count;
    sum->errors += later->errors;
    sum->unfinished += later->unfinished;
    sum->total_ns += later->total_ns;
    sum->bytes += later->bytes;
    sum->until = later->until;
    if (later->least_ns < sum->least_ns)
        sum->least_ns = later->least_ns;
    if (later->most_ns > sum->most_ns)
        sum->most_ns = later->most_ns;
}

/* The loader may remove an entry at any moment, so one is replaced whole, and only if it is still there. */
static __always_inline void tally_spill(struct thread_calls *calls)
{
    const struct tally *known = bpf_map_lookup_elem(&spilled_tallies, &calls->spill_key);
    if (!known && call_control.spilled >= SPILLED_BINS_MAX) {
        calls->spill_key.bin = NO_DURATION_BIN;
        known = bpf_map_lookup_elem(&spilled_tallies, &calls->spill_key);
    }
    if (known) {
        calls->spill_sum = *known;
        tally_join(&calls->spill_sum, &calls->spill);
    }
    if (!known ||
        bpf_map_update_elem(&spilled_tallies, &calls->spill_key, &calls->spill_sum, BPF_EXIST) != 0) {
        if (bpf_map_update_elem(&spilled_tallies, &calls->spill_key, &calls->spill, BPF_NOEXIST) == 0)
            __sync_fetch_and_add(&call_control.spilled, 1);
        else
            count_unpaired(calls->spill.count);
    }
    call_control.has_overflow = true;
    calls->spill.count = 0;
}

static __always_inline bool tally_is_of(const struct tally *tally, __u32 function, __u32 read, __u32 written)
{
    return tally->function == function && tally->read_handle == read && tally->written_handle == written;
}

static __always_inline __u64 first_tally_place(__u32 function, __u32 read, __u32 written)
{
    return ((function + 64 * read + 4096 * written) * 0x9e3779b1U >> 27) & (call_settings.tallies - 1);
}

/*
 * With one place for each, two functions that take turns would send a record for every call. TALLIES_MAX when
 * all are taken.
 */
static __always_inline __u64 tally_place(struct thread_calls *calls, __u32 function, __u32 read,
                                         __u32 written)
{
    __u64 first = first_tally_place(function, read, written);
#pragma unroll
    for (__u64 step = 0; step < TALLY_PLACES; step++) {
        __u64 index = (first + step) & (call_settings.tallies - 1);
        if (!(calls->tallies.used >> index & 1) ||
            tally_is_of(tally_at(calls, index), function, read, written))
            return index;
    }
    return TALLIES_MAX;
}

/* False when all of the bin's places are taken. */
static __always_inline bool count_in_bin(struct thread_calls *calls, __u64 index, __u64 bin)
{
    __u16 key = index << DURATION_BIN_BITS | bin;
#pragma unroll
    for (__u64 step = 0; step < TALLY_PLACES; step++) {
        struct tally_bin *slot =
            tally_bin_at(calls, bin + index * BINS_BETWEEN_TALLIES + step * BINS_BETWEEN_PLACES);
        if (!slot->count || (slot->key == key && slot->count < BIN_COUNT_MAX)) {
            slot->key = key;
            slot->count++;
            return true;
        }
    }
    return false;
}

static __always_inline struct tally *tally_begin(struct tally *tally, __u32 function, __u32 read,
                                                 __u32 written)
{
    *tally = (struct tally){
        .function = function, .read_handle = read, .written_handle = written, .least_ns = -1ULL};
    return tally;
}

/* Counts the call in its bin. When there is no room, and none can be made, its tally is the thread's `spill`.
 */
static __always_inline struct tally *tally_claim(struct thread_calls *calls, __u32 function, __u32 read,
                                                 __u32 written, __u64 bin, __u64 time)
{
    __u64 index = tally_place(calls, function, read, written);
    if (index == TALLIES_MAX || !count_in_bin(calls, index, bin)) {
        if (!send_and_clear(calls, time)) {
            calls->spill_key = (struct spill_key){calls->tallies.tid, function, bin, read, written};
            return tally_begin(&calls->spill, function, read, written);
        }
        index = first_tally_place(function, read, written);
        *tally_bin_at(calls, bin + index * BINS_BETWEEN_TALLIES) =
            (struct tally_bin){index << DURATION_BIN_BITS | bin, 1};
    }
    if (calls->tallies.used >> index & 1)
        return tally_at(calls, index);
    if (!calls->tallies.used) {
        calls->tallied_since = time;
        calls->tallies.header.detail = bpf_get_smp_processor_id();
    }
    calls->tallies.used |= 1U << index;
    return tally_begin(tally_at(calls, index), function, read, written);
}

__noinline int tally_count(__u32 tid, __u32 subject, __u64 begin, __u64 end, __s64 result)
{
    struct thread_calls *calls = calls_find_if_enabled(tid);
    if (!calls)
        return 0;
    bool is_system_call = subject & COUNTED_SYSTEM_CALL;
    __u64 role = call_settings.io && is_system_call ? calls->io[IO_WORD_ROLE] : IO_NONE;
    __u32 handle = calls->io[IO_WORD_HANDLE];
    /* Other calls on a file count with its reads, and move nothing. */
    __u32 read = role == IO_NONE || role == IO_WRITE || role == IO_FLUSH ? 0 : handle;
    __u32 written = role == IO_TRANSFER                    ? calls->io[IO_WORD_OTHER]
                    : role == IO_WRITE || role == IO_FLUSH ? handle
                                                           : 0;
    __u64 duration = end - begin;
    __u64 bin = begin ? duration_bin(duration) : NO_DURATION_BIN;
    __u32 function = subject % COUNTED_UNFINISHED;
    struct tally *tally = tally_claim(calls, function, read, written, bin, end);
    tally->until = end;
    tally->count++;
    tally->unfinished += subject / COUNTED_UNFINISHED & 1;
    if (is_system_call && result < 0 && result >= -ERRNO_MAX)
        tally->errors++;
    else if (role == IO_READ || role == IO_WRITE || role == IO_TRANSFER)
        tally->bytes += result;
    tally->bytes += calls->moved;
    if (begin) {
        tally->total_ns += duration;
        if (duration < tally->least_ns)
            tally->least_ns = duration;
        if (duration > tally->most_ns)
            tally->most_ns = duration;
    }
    if (calls->spill.count)
        tally_spill(calls);
    return 0;
}
