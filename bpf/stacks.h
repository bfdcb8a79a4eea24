/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Putting a stack into a record: the kernel's frames, and the user stack as raw bytes or by frame pointers.
 */
#pragma once

#include "call_records.h"
#include "probed_frames.h"
#include "task_registers.h"

/* Set by a file whose programs may sleep, and look at tasks other than the current one. */
#ifndef READS_OTHER_TASKS
#define READS_OTHER_TASKS 0
#endif

enum {
    KERNEL_CHAIN,
    USER_CHAIN
};
enum {
    COMPARED_WORDS = 32
};

#define HASH_MULTIPLIER 0x9e3779b97f4a7c15ULL
#define WORD sizeof(__u64)

/* Indexed by CPU and level, because a per-CPU array cannot hold values this large. Sized by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct sample_scratch));
} sample_scratch __weak SEC(".maps");

/* By tid; written by the loader. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct window_list);
} stack_windows __weak SEC(".maps");

struct loop {
    struct sample_scratch *scratch;
    struct task_struct *task;

    const struct window_list *windows;
    __u64 start;
    __u64 end;
    __u64 offset;
};

static __always_inline long read_user(const struct loop *loop, void *target, __u64 bytes, __u64 address)
{
    if (READS_OTHER_TASKS)
        return bpf_copy_from_user_task(target, bytes, (void *)address, loop->task, 0);
    return bpf_probe_read_user(target, bytes, (void *)address);
}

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

/* `first`, unless it is 0, takes the place of the first frame. */
static __always_inline __u64 add_kernel_frames(void *context, struct task_struct *task,
                                               struct sample_scratch *scratch, __u64 skipped, __u64 first)
{
    long bytes = READS_OTHER_TASKS
                     ? bpf_get_task_stack(task, &scratch->record + 1, KERNEL_DEPTH_MAX * WORD, skipped)
                     : bpf_get_stack(context, &scratch->record + 1, KERNEL_DEPTH_MAX * WORD, skipped);
    if (bytes <= 0)
        return 0;
    if (first)
        *(__u64 *)(&scratch->record + 1) = first;
    struct loop loop = {.scratch = scratch};
    scratch->hash = bytes;
    bpf_loop(bytes / WORD, hash_kernel_frame, &loop, 0);
    scratch->record.header.detail |= SAMPLE_KERNEL_CHAIN;
    return chain_is_known(scratch, KERNEL_CHAIN, &scratch->record.kernel_chain, bytes / WORD) ? 0 : bytes;
}

static __always_inline __u64 add_kernel_chain(void *context, struct task_struct *task,
                                              struct sample_scratch *scratch, __u64 skipped)
{
    return add_kernel_frames(context, task, scratch, skipped, 0);
}

static long restore_return_address(__u32 index, struct loop *loop)
{
    struct hijacked_return found;
    loop->scratch->cursor = hijacked_return_read(loop->scratch->cursor, &found);
    __u64 *word = record_at(loop->scratch, loop->offset + found.slot - loop->start,
                            SAMPLE_FIXED_BYTES + settings.stack_bytes);
    if (found.slot - loop->start < loop->scratch->length && *word == return_trampoline(loop->task))
        *word = found.address;
    return !loop->scratch->cursor;
}

/* In the `scratch->length` bytes at `loop->offset`, which were copied from `loop->start`. */
static __always_inline void restore_return_addresses(struct loop *loop)
{
    loop->scratch->cursor = first_hijacked_return(loop->task);
    if (loop->scratch->cursor)
        bpf_loop(HIJACKED_RETURNS_MAX, restore_return_address, loop, 0);
}

static long follow_frame_pointer(__u32 index, struct loop *loop)
{
    struct sample_scratch *scratch = loop->scratch;
    struct {
        __u64 caller;
        __u64 return_address;
    } frame = {0};
    __u64 pointer = scratch->cursor;
    if (pointer &&
        (pointer % WORD || read_user(loop, &frame, sizeof frame, pointer) || !frame.return_address))
        return 1;
    frame.return_address = code_address(frame.return_address);
    /* Hijacked returns come in the order of the frames. A loop over them here would exhaust the verifier. */
    if (scratch->hijacked && frame.return_address == return_trampoline(loop->task)) {
        struct hijacked_return found;
        scratch->hijacked = hijacked_return_read(scratch->hijacked, &found);
        if (found.slot != pointer + WORD)
            return 0;
        frame.return_address = found.address;
    }
    __u64 *word = record_at(scratch, loop->offset + scratch->length * WORD,
                            SAMPLE_FIXED_BYTES + POINTER_DEPTH_MAX * WORD);
    *word = frame.return_address;
    scratch->hash = mix(scratch->hash, frame.return_address);
    scratch->length++;
    scratch->cursor = frame.caller;
    return !pointer || frame.caller == pointer || scratch->length == POINTER_DEPTH_MAX;
}

static __always_inline __u64 add_pointer_chain(struct loop *loop, const struct pt_regs *registers,
                                               __u64 offset)
{
    struct sample_scratch *scratch = loop->scratch;
    struct pointer_leaf leaf = pointer_leaf_of(registers);
    __u64 *top = leaf_stack_top(&leaf);
    bool walks = settings.call_graph == CALL_GRAPH_FP;
    if (walks && top)
        read_user(loop, top, 2 * WORD, SP_OF(registers));
    loop->start = SP_OF(registers);
    __u64 frame_pointer = FP_OF(registers);
    __builtin_memcpy(record_at(scratch, offset, SAMPLE_FIXED_BYTES), &leaf, sizeof leaf);
    if (!walks)
        return sizeof leaf;
    if (top) {
        loop->offset = offset + ((void *)top - (void *)&leaf);
        scratch->length = 2 * WORD;
        restore_return_addresses(loop);
    }

    loop->offset = offset + sizeof leaf;
    scratch->cursor = frame_pointer;
    scratch->hijacked = first_hijacked_return(loop->task);
    scratch->hash = 1;
    scratch->length = 0;
    bpf_loop(POINTER_DEPTH_MAX + HIJACKED_RETURNS_MAX, follow_frame_pointer, loop, 0);
    __u64 words = scratch->length;
    scratch->record.header.detail |= SAMPLE_USER_CHAIN;
    return sizeof leaf +
           (chain_is_known(scratch, USER_CHAIN, &scratch->record.user_chain, words) ? 0 : words * WORD);
}

/* The nearest known end of a stack: the main one's, a thread's (glibc puts its TLS there) or the signal
 * stack's. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 stack_pointer)
{
    __u64 ends[] = {task->mm->start_stack, thread_pointer(task), task->sas_ss_sp + task->sas_ss_size};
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
    if (bytes <= PAGE_BYTES && read_user(loop, target, bytes, from) == 0)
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
    if (read_user(loop, window->bytes, PAGE_BYTES, page) == 0)
        record->window_count++;
    return 0;
}

static __always_inline __u64 add_snapshot(struct loop *loop, const struct pt_regs *registers, __u64 offset)
{
    struct sample_scratch *scratch = loop->scratch;
    struct sample_record *record = &scratch->record;
    loop->start = (SP_OF(registers) & ~(WORD - 1)) - RED_ZONE_BYTES;
    loop->offset = offset + sizeof *registers;
    __u64 bytes = (stack_top(loop->task, SP_OF(registers)) - loop->start) & ~(WORD - 1);
    void *target = record_at(scratch, loop->offset, SAMPLE_FIXED_BYTES);
    barrier_var(bytes);
    if (bytes > settings.stack_bytes)
        bytes = settings.stack_bytes;
    barrier_var(bytes);
    loop->end = loop->start + bytes;
    scratch->length = bytes;
    /* One absent page fails the whole read. */
    if (read_user(loop, target, bytes, loop->start) != 0) {
        scratch->length = 0;
        bpf_loop(settings.stack_bytes / PAGE_BYTES + 2, copy_stack_page, loop, 0);
    }
    restore_return_addresses(loop);
    if (settings.stack_changes)
        drop_unchanged(scratch, loop);
    record->stack_bytes = scratch->length;
    loop->offset += scratch->length;

    const struct window_list *windows = bpf_map_lookup_elem(&stack_windows, &record->tid);
    if (windows) {
        loop->windows = windows;
        bpf_loop(windows->count, copy_window, loop, 0);
    }
    return sizeof *registers + record->stack_bytes + record->window_count * sizeof(struct stack_window);
}

/* With an origin, the stack is the part outside that call.  */
static __always_inline __u64 add_user_half(struct sample_scratch *scratch, struct task_struct *task,
                                           __u64 offset, const struct call_origin *origin)
{
    /* Inside execve, the registers are one program's and the memory another's. */
    if (!task->mm || (task->flags & PF_KTHREAD) || BPF_CORE_READ_BITFIELD_PROBED(task, in_execve))
        return 0;
    struct pt_regs *registers = record_at(scratch, offset, SAMPLE_FIXED_BYTES);
    bpf_probe_read_kernel(registers, sizeof *registers, (void *)bpf_task_pt_regs(task));
    if (!IP_OF(registers)) /* a worker of io_uring */
        return 0;
    scratch->record.header.detail |= SAMPLE_HAS_USER;
    if (origin) {
        scratch->record.header.detail |= CALL_STACK_FROM_ORIGIN;
        rewind_to_origin(registers, origin);
    } else {
        undo_probe_trap(task, registers);
    }
    scratch->record.first_frame = task->mm->start_stack;
    struct loop loop = {.scratch = scratch, .task = task};
    if (settings.call_graph == CALL_GRAPH_DWARF)
        return add_snapshot(&loop, registers, offset);
    return add_pointer_chain(&loop, registers, offset);
}

static __always_inline struct sample_scratch *scratch_at(__u32 level)
{
    __u32 index = bpf_get_smp_processor_id() * settings.scratch_levels + level;
    return bpf_map_lookup_elem(&sample_scratch, &index);
}

/* For all but samples. Such a program may be preempted or interrupted by another. NULL when none is free. */
static __always_inline struct sample_scratch *scratch_claim(void)
{
#pragma unroll
    for (__u32 level = 1; level < SCRATCH_LEVELS; level++) {
        struct sample_scratch *scratch = scratch_at(level);
        if (scratch && __sync_val_compare_and_swap(&scratch->claimed, 0, level) == 0)
            return scratch;
    }
    return NULL;
}

static __always_inline void scratch_release(struct sample_scratch *scratch)
{
    barrier();
    scratch->claimed = 0;
}

static __always_inline __u64 largest_stack_record(void)
{
    return SAMPLE_FIXED_BYTES + settings.stack_bytes + WINDOWS_MAX * sizeof(struct stack_window);
}

static __always_inline bool scratch_send(enum ring_class class, struct sample_scratch *scratch, __u64 size)
{
    struct sample_record *record = &scratch->record;
    barrier_var(size);
    if (size <= largest_stack_record() + SAMPLE_TRAILER_BYTES && ring_send(class, &record->header, size))
        return true;
    scratch->mirrored_bytes = 0;
    scratch->chain_hashes[KERNEL_CHAIN][record->kernel_chain.slot % CHAIN_SLOTS] = 0;
    scratch->chain_hashes[USER_CHAIN][record->user_chain.slot % CHAIN_SLOTS] = 0;
    return false;
}
