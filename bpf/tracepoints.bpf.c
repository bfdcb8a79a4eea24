// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Any tracepoint's data, as it is, for the tasks in scope. */
#include "scope.h"
#include "tracepoint_records.h"

enum {
    LET_OTHERS_SEE_IT = 1,
    SCRATCHES = 2, /* a system call's hit can be interrupted by another */
    MOST_BYTES = HIT_BYTES_MAX + HIT_POINTERS_MAX * HIT_STRING_BYTES,
};

struct hit_scratch {
    __u64 taken;
    struct hit_record record;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SCRATCHES);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct hit_scratch) + MOST_BYTES);
} hit_scratch SEC(".maps");

/* By the attachment's cookie. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct hit_layout);
} hit_layouts SEC(".maps");

static __always_inline __u64 at_most(__u64 value, __u64 most)
{
    barrier_var(value);
    if (value > most)
        value = most;
    barrier_var(value);
    return value;
}

static __always_inline struct hit_scratch *take_scratch(void)
{
    for (__u32 i = 0; i < SCRATCHES; i++) {
        __u32 key = i;
        struct hit_scratch *scratch = bpf_map_lookup_elem(&hit_scratch, &key);
        if (scratch && !__sync_lock_test_and_set(&scratch->taken, true))
            return scratch;
    }
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), RING_TRACEPOINTS));
    if (counters)
        __sync_fetch_and_add(&counters->lost, 1);
    return NULL;
}

struct hit {
    const void *data;
    const struct hit_layout *layout;
    struct hit_record *record;
};

static long include_dynamic_field(__u32 index, struct hit *hit)
{
    __u32 place = hit->layout->dynamic[index % HIT_DYNAMIC_MAX].place;
    __u32 word = 0;
    if (!place || bpf_probe_read_kernel(&word, sizeof word, hit->data + place))
        return 1;
    __u32 end = hit->layout->dynamic[index % HIT_DYNAMIC_MAX].base + (word & 0xffff) + (word >> 16);
    if (end > hit->record->data_bytes)
        hit->record->data_bytes = end;
    return 0;
}

static __always_inline __u64 copy_hit(struct hit *hit)
{
    const struct hit_layout *layout = hit->layout;
    struct hit_record *record = hit->record;
    record->data_bytes = layout->fixed_bytes;
    if (layout->dynamic[0].place)
        bpf_loop(HIT_DYNAMIC_MAX, include_dynamic_field, hit, 0);
    __u64 size = at_most(record->data_bytes, HIT_BYTES_MAX);
    record->data_bytes = size;
    bpf_probe_read_kernel(record->bytes, size, hit->data);
    __builtin_memset(record->string_bytes, 0, sizeof record->string_bytes);
#pragma unroll
    for (__u32 i = 0; i < HIT_POINTERS_MAX; i++) {
        const void *string = NULL;
        if (!layout->pointers[i])
            break;
        bpf_probe_read_kernel(&string, sizeof string, hit->data + layout->pointers[i]);
        void *target = record->bytes + at_most(size, MOST_BYTES - HIT_STRING_BYTES);
        long bytes = layout->in_user_memory ? bpf_probe_read_user_str(target, HIT_STRING_BYTES, string)
                                            : bpf_probe_read_kernel_str(target, HIT_STRING_BYTES, string);
        record->string_bytes[i] = bytes > 0 ? bytes : 0;
        size += record->string_bytes[i];
    }
    return at_most(size, MOST_BYTES);
}

static __always_inline bool is_traced(struct task_struct *task)
{
    if (!control.recording)
        return false;
    if (task->pid == TID_IDLE)
        return settings.scope == SCOPE_SYSTEM && settings.cpu_timelines;
    return task->tgid != (int)control.launching_pid && is_recorded(task);
}

SEC("tracepoint")
int tracepoint_hit(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (!is_traced(task))
        return LET_OTHERS_SEE_IT;
    __u32 number = bpf_get_attach_cookie(context);
    const struct hit_layout *layout = bpf_map_lookup_elem(&hit_layouts, &number);
    struct hit_scratch *scratch = layout ? take_scratch() : NULL;
    if (!scratch)
        return LET_OTHERS_SEE_IT;
    struct hit hit = {context, layout, &scratch->record};
    scratch->record.header = (struct record_header){.time = bpf_ktime_get_ns(), .detail = number};
    scratch->record.tid = task->pid;
    ring_send(RING_TRACEPOINTS, &scratch->record.header, sizeof scratch->record + copy_hit(&hit));
    scratch->taken = false;
    return LET_OTHERS_SEE_IT;
}

/* For the estimate of overhead: while one system call has a tracepoint on, all take a slower path. */
SEC("tp_btf/sys_enter")
int syscall_counted(void *context)
{
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), RING_TRACEPOINTS));
    if (counters && mark_of(bpf_get_current_task_btf()->pid) == MARK_RECORDED)
        counters->occurrences++;
    return 0;
}
