/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Counters run per CPU. Each reading charges what they gained to the task that has had the CPU. */
#pragma once

#include "call_threads.h"
#include "counter_records.h"
#include "perf_types.h"
#include "scope.h"

extern const volatile __u32 counter_count;
extern const volatile __u32 counters_cover_idle;
extern const volatile __u8 counter_kinds[COUNTERS_MAX];
extern __u32 counters_running;
extern __u32 counters_saw_launch;
extern __u32 counters_generation; /* odd while the loader replaces events */

struct cpu_counters {
    __u64 owner; /* the address of the task that is being counted, or 0 */
    __u64 busy;  /* a sample may interrupt a reading */
    __u64 read_at;
    __u64 generation;
    __u64 addresses[COUNTERS_MAX]; /* of the events */
    __u64 values[COUNTERS_MAX];
    __u64 waits[COUNTERS_MAX];
    __u64 booked_waits[COUNTERS_MAX];
    __u64 waiting_since[COUNTERS_MAX];
    struct counts_record record;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct cpu_counters));
} cpu_counters __weak SEC(".maps");

/* By CPU, then by counter. A slot is empty where that kind of core lacks the event. */
struct {
    __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} counter_events __weak SEC(".maps");

/* A software event's count is a plain word. The helper takes several times as long, as it reads a clock too.
 */
SUBPROGRAM int counters_locate(struct cpu_counters *cpu, __u64 first_slot)
{
    __u32 generation = *(volatile __u32 *)&counters_generation;
    /* Through memory, because the verifier allows no arithmetic on a map's address. */
    volatile __u64 *laundered = &cpu->generation;
    *laundered = (__u64)&counter_events;
    void **slots = (void *)*laundered + bpf_core_field_offset(struct bpf_array, ptrs);
    for (__u64 i = 0; i < counter_count && i < COUNTERS_MAX; i++) {
        struct bpf_event_entry *entry = NULL;
        bpf_probe_read_kernel(&entry, sizeof(void *), slots + first_slot + i);
        cpu->addresses[i] = (__u64)BPF_CORE_READ(entry, event);
    }
    cpu->generation = generation & ~1U;
    return 0;
}

extern void *bpf_rdonly_cast(const void *object, __u32 type) __ksym __weak;

/* 0 for an empty slot. With the cast, it is one instruction and no call. */
static __always_inline __u64 software_count(__u64 event, bool casts)
{
    __u64 offset = bpf_core_field_offset(struct perf_event, count);
    if (casts && bpf_core_enum_value_exists(enum special_kfunc_type, KF_bpf_rdonly_cast))
        return *(__u64 *)(bpf_rdonly_cast((void *)event, bpf_core_type_id_kernel(struct perf_event)) +
                          offset);
    __u64 count = 0;
    bpf_probe_read_kernel(&count, sizeof count, (void *)event + offset);
    return count;
}

/* The kernel books a wait only at its end. Until then, we time it from the first reading that saw it. */
SUBPROGRAM __u64 counters_time_waited(struct cpu_counters *cpu, __u64 number)
{
    number %= COUNTERS_MAX;
    struct perf_event *event = (void *)cpu->addresses[number];
    __u64 booked = BPF_CORE_READ(event, total_time_enabled) - BPF_CORE_READ(event, total_time_running);
    if (BPF_CORE_READ(event, oncpu) >= 0) {
        cpu->waiting_since[number] = 0;
        return booked;
    }
    if (!cpu->waiting_since[number] || booked != cpu->booked_waits[number])
        cpu->waiting_since[number] = cpu->read_at;
    cpu->booked_waits[number] = booked;
    return booked + cpu->read_at - cpu->waiting_since[number];
}

/* An event starts anew when its CPU has been offline. */
static __always_inline __u64 counter_gain(__u64 *last, __u64 value)
{
    __s64 gain = value - *last;
    *last = value;
    return gain & ~(gain >> 63);
}

/* Returns `now`. Sends nothing for TID_OTHER. */
static __always_inline __u64 counters_read(struct cpu_counters *cpu, __u32 tid, __u64 switches, __u64 now,
                                           bool casts)
{
    struct counts_record *record = &cpu->record;
    __u32 count = counter_count;
    __u32 first_slot = bpf_get_smp_processor_id() * count;
    __u64 any_wait = 0;
    cpu->busy = true;
    barrier();
    if (cpu->generation != counters_generation)
        counters_locate(cpu, first_slot);
    record->elapsed = counter_gain(&cpu->read_at, now);
    for (__u64 i = 0; i < count && i < COUNTERS_MAX; i++) {
        enum counter_kind kind = counter_kinds[i];
        struct bpf_perf_event_value reading = {0};
        if (kind == COUNTER_SOFTWARE) {
            reading.counter = software_count(cpu->addresses[i], casts);
        } else if (kind == COUNTER_HARDWARE) {
            bpf_perf_event_read_value(&counter_events, first_slot + i, &reading, sizeof reading);
        } else if (kind == COUNTER_UNTIMED) {
            __s64 value = bpf_perf_event_read(&counter_events, first_slot + i);
            reading.counter = value & ~(value >> 63);
            reading.enabled = counters_time_waited(cpu, i);
        }
        __u64 wait = counter_gain(&cpu->waits[i], reading.enabled - reading.running);
        record->words[i] = kind == COUNTER_CLOCK      ? record->elapsed
                           : kind == COUNTER_SWITCHES ? switches
                                                      : counter_gain(&cpu->values[i], reading.counter);
        record->words[(count + i) % (2 * COUNTERS_MAX)] = wait;
        any_wait |= wait;
    }
    __u64 words = any_wait ? 2 * count : count;
    if (tid != TID_OTHER && words <= 2 * COUNTERS_MAX) {
        /* Before the sample or exit that follows, even on a coarse clock. */
        record->header = (struct record_header){.time = now - 1, .detail = words};
        record->tid = tid;
        ring_send(RING_COUNTERS, &record->header,
                  __builtin_offsetof(struct counts_record, words) + words * sizeof(__u64));
    }
    barrier();
    cpu->busy = false;
    return now;
}

SUBPROGRAM __u64 counters_read_at_sample(struct cpu_counters *cpu, __u32 tid)
{
    return counters_read(cpu, tid, 0, bpf_ktime_get_ns(), false);
}

/* No SUBPROGRAM, which would be in every object: bpftool links a kernel function's name from only one. */
static __noinline __u64 counters_read_at_switch(struct cpu_counters *cpu, __u32 tid, __u64 switches,
                                                __u64 now)
{
    return counters_read(cpu, tid, switches, now, true);
}

static __always_inline struct cpu_counters *counters_here(void)
{
    __u32 only = 0;
    return counter_count && counters_running ? bpf_map_lookup_elem(&cpu_counters, &only) : NULL;
}

/* After scope_of(). */
static __always_inline bool is_counted(struct task_struct *task)
{
    if (task->pid == TID_IDLE)
        return counters_cover_idle;
    return mark_of(task->pid) == MARK_RECORDED &&
           (counters_saw_launch || task->tgid != (int)control.launching_pid);
}

/* For the running task, after scope_of() and before the sample takes its time. */
static __always_inline void counters_at_sample(struct task_struct *task)
{
    struct cpu_counters *cpu = counters_here();
    /* With another owner, a switch has been reported and is about to happen. */
    if (!cpu || cpu->busy || (cpu->owner && cpu->owner != (__u64)task) || !is_counted(task))
        return;
    counters_read_at_sample(cpu, cpu->owner ? task->pid : TID_OTHER);
    cpu->owner = (__u64)task;
}

/* At every switch, after scope_of() for both tasks and before an exit is reported. */
static __always_inline void counters_at_switch(struct task_struct *previous, struct task_struct *next,
                                               __u64 now)
{
    struct cpu_counters *cpu = counters_here();
    if (!cpu)
        return;
    bool charges = cpu->owner == (__u64)previous && is_counted(previous);
    bool goes_on = is_counted(next);
    if (charges || goes_on) {
        __u64 time = counters_read_at_switch(cpu, charges ? previous->pid : TID_OTHER,
                                             !(previous->__state & TASK_DEAD), now);
        barrier_var(time); /* a result must be read: see SUBPROGRAM */
    }
    cpu->owner = goes_on ? (__u64)next : 0;
}
