// SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only)
/* Samples: the kernel stack, and the user stack as raw bytes or by frame pointers. */
#include <linux/bpf_perf_event.h>

#include "scope.h"

enum {
    KERNEL_CHAIN,
    USER_CHAIN
};
enum {
    COMPARED_WORDS = 32
};

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL
#define WORD sizeof(__u64)

/* Indexed by CPU, because a per-CPU array cannot hold values this large. Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sample_scratch));
} sample_scratch SEC(".maps");

/* By tid; written by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct window_list);
} stack_windows SEC(".maps");

struct loop {
    struct sample_scratch *scratch;
    const struct window_list *windows;
    __u64 start;
    __u64 end;
    __u64 offset;
};

/* The verifier must see the bound on the very register that is added. */
static __always_inline void *record_at(struct sample_scratch *scratch, __u64 offset, __u64 largest)
{
    barrier_var(offset);
    if (offset > largest)
        offset = largest;
    barrier_var(offset);
    return (void *)&scratch->record + offset;
}

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
    hash = (hash ^ word) * HASH_MULTIPLIER;
    return hash ^ (hash >> 32);
}

/* Whether the loader has the chain with this hash. If not, it is about to. */
static __always_inline bool chain_is_known(struct sample_scratch *scratch, int table,
                                           struct chain_reference *chain, __u64 words)
{
    __u64 hash = scratch->hash | 1;
    __u32 slot = (hash >> 32) % CHAIN_SLOTS;
    bool known = scratch->chain_hashes[table][slot] == hash;
    scratch->chain_hashes[table][slot] = hash;
    *chain = (struct chain_reference){.slot = slot, .sent = known ? CHAIN_KNOWN : words};
    return known;
}

static long hash_kernel_frame(__u32 index, struct loop *loop)
{
    __u64 *frames = record_at(loop->scratch, sizeof(struct sample_record) + index * WORD, SAMPLE_FIXED_BYTES);
    loop->scratch->hash = mix(loop->scratch->hash, *frames);
    return 0;
}

/* The leaf is left out, as it differs from sample to sample while its callers do not. */
static __always_inline __u64 add_kernel_chain(void *context, struct sample_scratch *scratch, __u64 skipped)
{
    long bytes = bpf_get_stack(context, &scratch->record + 1, KERNEL_DEPTH_MAX * WORD, skipped);
    if (bytes <= 0)
        return 0;
    struct loop loop = {.scratch = scratch};
    scratch->hash = bytes;
    bpf_loop(bytes / WORD, hash_kernel_frame, &loop, 0);
    scratch->record.header.detail |= SAMPLE_KERNEL_CHAIN;
    return chain_is_known(scratch, KERNEL_CHAIN, &scratch->record.kernel_chain, bytes / WORD) ? 0 : bytes;
}

static long follow_frame_pointer(__u32 index, struct loop *loop)
{
    struct sample_scratch *scratch = loop->scratch;
    struct {
        __u64 caller;
        __u64 return_address;
    } frame = {0};
    __u64 pointer = scratch->cursor;
    if (pointer && (pointer % WORD || bpf_probe_read_user(&frame, sizeof frame, (void *)pointer) ||
                    !frame.return_address))
        return 1;
    __u64 *word =
        record_at(scratch, loop->offset + index * WORD, SAMPLE_FIXED_BYTES + POINTER_DEPTH_MAX * WORD);
    *word = frame.return_address;
    scratch->hash = mix(scratch->hash, frame.return_address);
    scratch->length++;
    scratch->cursor = frame.caller;
    return !pointer || frame.caller == pointer;
}

static __always_inline __u64 add_pointer_chain(struct sample_scratch *scratch,
                                               const struct pt_regs *registers, __u64 offset)
{
    struct pointer_leaf leaf = {.ip = registers->rip, .code_segment = registers->cs};
    struct loop loop = {.scratch = scratch, .offset = offset + sizeof leaf};
    bool walks = settings.call_graph == CALL_GRAPH_FP;
    scratch->cursor = registers->rbp;
    if (walks)
        bpf_probe_read_user(leaf.stack_top, sizeof leaf.stack_top, (void *)registers->rsp);
    __builtin_memcpy(record_at(scratch, offset, SAMPLE_FIXED_BYTES), &leaf, sizeof leaf);
    if (!walks)
        return sizeof leaf;

    scratch->hash = 1;
    scratch->length = 0;
    bpf_loop(POINTER_DEPTH_MAX, follow_frame_pointer, &loop, 0);
    __u64 words = scratch->length;
    scratch->record.header.detail |= SAMPLE_USER_CHAIN;
    return sizeof leaf +
           (chain_is_known(scratch, USER_CHAIN, &scratch->record.user_chain, words) ? 0 : words * WORD);
}

/* The nearest known end of a stack: the main one's, a thread's (glibc puts its TLS there) or the signal
 * stack's. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 stack_pointer)
{
    __u64 ends[] = {task->mm->start_stack, task->thread.fsbase, task->sas_ss_sp + task->sas_ss_size};
    __u64 top = -1ULL;
#pragma unroll
    for (int i = 0; i < 3; i++)
        if (ends[i] >= stack_pointer && ends[i] < top)
            top = ends[i];
    return top;
}

/* A page that cannot be read arrives as zeros. */
static long copy_stack_page(__u32 index, struct loop *loop)
{
    __u64 page = (loop->start & ~(PAGE_BYTES - 1ULL)) + (__u64)index * PAGE_BYTES;
    __u64 from = index ? page : loop->start;
    if (from >= loop->end)
        return 1;
    __u64 bytes = (page + PAGE_BYTES < loop->end ? page + PAGE_BYTES : loop->end) - from;
    void *target = record_at(loop->scratch, loop->offset + from - loop->start,
                             SAMPLE_FIXED_BYTES + settings.stack_bytes);
    barrier_var(bytes);
    if (bytes <= PAGE_BYTES && bpf_probe_read_user(target, bytes, (void *)from) == 0)
        loop->scratch->length = from + bytes - loop->start;
    return 0;
}

static long compare_block(__u32 index, struct loop *loop)
{
    __u64 depth = (index + 1ULL) * COMPARED_WORDS * WORD;
    __u64 last_end = LAST_SNAPSHOT_OFFSET(settings.stack_bytes) + settings.stack_bytes;
    const __u64 *now = record_at(loop->scratch, loop->offset + loop->scratch->length - depth,
                                 SAMPLE_FIXED_BYTES + settings.stack_bytes);
    const __u64 *before = record_at(loop->scratch, last_end - depth, last_end);
#pragma unroll
    for (int i = 0; i < COMPARED_WORDS; i++)
        if (now[i] != before[i])
            return 1;
    loop->scratch->record.unchanged_bytes = depth;
    return 0;
}

/* Outer frames seldom change between two samples. Both snapshots are lined up at their outer end. */
static __always_inline void drop_unchanged(struct sample_scratch *scratch, struct loop *loop)
{
    __u64 length = scratch->length;
    __u64 comparable = length < scratch->mirrored_bytes ? length : scratch->mirrored_bytes;
    bpf_loop(comparable / (COMPARED_WORDS * WORD), compare_block, loop, 0);
    __u64 last_end = LAST_SNAPSHOT_OFFSET(settings.stack_bytes) + settings.stack_bytes;
    void *copy = record_at(scratch, last_end - length, last_end);
    void *snapshot = record_at(scratch, loop->offset, SAMPLE_FIXED_BYTES);
    __u64 changed = length - scratch->record.unchanged_bytes;
    barrier_var(changed);
    if (changed <= settings.stack_bytes)
        bpf_probe_read_kernel(copy, changed, snapshot);
    scratch->mirrored_bytes = length;
    scratch->length = changed;
}

static long copy_window(__u32 index, struct loop *loop)
{
    struct sample_record *record = &loop->scratch->record;
    __u64 page = loop->windows->pages[index % WINDOWS_MAX];
    if (page >= loop->start && page + PAGE_BYTES <= loop->end)
        return 0;
    struct stack_window *window =
        record_at(loop->scratch, loop->offset + record->window_count * sizeof *window,
                  SAMPLE_FIXED_BYTES + settings.stack_bytes + (WINDOWS_MAX - 1) * sizeof *window);
    window->address = page;
    if (bpf_probe_read_user(window->bytes, PAGE_BYTES, (void *)page) == 0)
        record->window_count++;
    return 0;
}

static __always_inline __u64 add_snapshot(struct sample_scratch *scratch, struct task_struct *task,
                                          const struct pt_regs *registers, __u64 offset)
{
    struct sample_record *record = &scratch->record;
    struct loop loop = {
        .scratch = scratch,
        .start = (registers->rsp & ~(WORD - 1)) - RED_ZONE_BYTES,
        .offset = offset + sizeof *registers,
    };
    __u64 bytes = (stack_top(task, registers->rsp) - loop.start) & ~(WORD - 1);
    void *target = record_at(scratch, loop.offset, SAMPLE_FIXED_BYTES);
    barrier_var(bytes);
    if (bytes > settings.stack_bytes)
        bytes = settings.stack_bytes;
    barrier_var(bytes);
    loop.end = loop.start + bytes;
    scratch->length = bytes;
    /* One absent page fails the whole read. */
    if (bpf_probe_read_user(target, bytes, (void *)loop.start) != 0) {
        scratch->length = 0;
        bpf_loop(settings.stack_bytes / PAGE_BYTES + 2, copy_stack_page, &loop, 0);
    }
    if (settings.stack_changes)
        drop_unchanged(scratch, &loop);
    record->stack_bytes = scratch->length;
    loop.offset += scratch->length;

    const struct window_list *windows = bpf_map_lookup_elem(&stack_windows, &record->tid);
    if (windows) {
        loop.windows = windows;
        bpf_loop(windows->count, copy_window, &loop, 0);
    }
    return sizeof *registers + record->stack_bytes + record->window_count * sizeof(struct stack_window);
}

static __always_inline __u64 add_user_half(struct sample_scratch *scratch, struct task_struct *task,
                                           __u64 offset)
{
    /* Inside execve, the registers are one program's and the memory another's. */
    if (!task->mm || (task->flags & PF_KTHREAD) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    struct pt_regs *registers = record_at(scratch, offset, SAMPLE_FIXED_BYTES);
    bpf_probe_read_kernel(registers, sizeof *registers, (void *)bpf_task_pt_regs(task));
    if (!registers->rip) /* a worker of io_uring */
        return 0;
    scratch->record.header.detail |= SAMPLE_HAS_USER;
    scratch->record.first_frame = task->mm->start_stack;
    if (settings.call_graph == CALL_GRAPH_DWARF)
        return add_snapshot(scratch, task, registers, offset);
    return add_pointer_chain(scratch, registers, offset);
}

/* `ip` is 0 where the kernel stack must supply the leaf. */
static __always_inline void take_sample(void *context, struct task_struct *task, __u64 ip, __u64 period)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct sample_scratch *scratch = bpf_map_lookup_elem(&sample_scratch, &cpu);
    if (!scratch)
        return;
    bool in_kernel = (__s64)ip <= 0;
    struct sample_record *record = &scratch->record;
    *record = (struct sample_record){
        .header = {.time = bpf_ktime_get_ns(),
                   .kind = RECORD_SAMPLE,
                   .detail = in_kernel ? SAMPLE_IN_KERNEL : 0},
        .tid = task->pid,
        .pid = task->tgid,
        .period = period,
        .ip = ip,
    };
    __u64 size = sizeof *record;
    if (in_kernel && (settings.call_graph != CALL_GRAPH_NONE || !ip))
        size += add_kernel_chain(context, scratch, ip ? 1 : 0);
    if (!in_kernel || settings.call_graph != CALL_GRAPH_NONE)
        size += add_user_half(scratch, task, size);

    __u64 largest = SAMPLE_FIXED_BYTES + settings.stack_bytes + WINDOWS_MAX * sizeof(struct stack_window);
    barrier_var(size);
    if (size <= largest && ring_send(RING_SAMPLES, &record->header, size))
        return;
    scratch->mirrored_bytes = 0;
    scratch->chain_hashes[KERNEL_CHAIN][record->kernel_chain.slot % CHAIN_SLOTS] = 0;
    scratch->chain_hashes[USER_CHAIN][record->user_chain.slot % CHAIN_SLOTS] = 0;
}

/* An idle CPU is of interest for the interrupts that it handles. */
static __always_inline bool is_sampled(struct task_struct *task)
{
    if (!control.recording)
        return false;
    if (task->pid == TID_IDLE)
        return settings.scope == SCOPE_SYSTEM && settings.cpu_timelines;
    return task->tgid != (int)control.launching_pid && is_recorded(task);
}

SEC("perf_event")
int sample_event(struct bpf_perf_event_data *event)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_sampled(task))
        take_sample(event, task, event->regs.rip, event->sample_period);
    return 0;
}

/* A tracepoint takes no perf_event program, and calls this one at every hit. Returning 1 lets other users see
 * it. */
SEC("tracepoint")
int sample_tracepoint(void *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct ring_counters *counters = counters_of(ring_index(bpf_get_smp_processor_id(), RING_SAMPLES));
    if (counters && is_sampled(task) && ++counters->occurrences >= settings.tracepoint_period) {
        counters->occurrences = 0;
        take_sample(context, task, 0, settings.tracepoint_period);
    }
    return 1;
}
