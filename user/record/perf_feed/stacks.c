#include "record/perf_feed/stacks.h"

#include "base/units.h"
#include "record/perf_feed/registers.h"
#include "symbols/elf/kernel_addresses.h"
#include "symbols/unwinder.h"

/* A sample takes all of its size in the ring, however little of the stack is in use. */
#define COPY_USUAL_BYTES (16 * KIB)
#define COPY_DEFAULT_BYTES (64 * KIB)
#define COPY_MOST_BYTES (64 * KIB - WORD_BYTES)

enum {
    SAMPLES_PER_RING = 64,
    SAMPLES_PER_RING_LEAST = 4,
    POINTER_LEAF_BYTES = 2 * WORD_BYTES,
    ARGUMENTS_MAX = 1 << 16,
};

struct perf_chain {
    const uint64_t *words;
    size_t length;
};

static uint32_t copy_bytes(const struct sampling_config *config, size_t ring_bytes)
{
    uint64_t wanted = config->stack_bytes == COPY_DEFAULT_BYTES
                          ? MAX(ring_bytes / SAMPLES_PER_RING, COPY_USUAL_BYTES)
                          : config->stack_bytes;
    return (uint32_t)MIN(wanted, MIN(ring_bytes / SAMPLES_PER_RING_LEAST, COPY_MOST_BYTES));
}

void perf_feed_stacks_request(const struct sampling_config *config, size_t ring_bytes,
                              struct perf_event_attr *attr)
{
    /* Asked for a period that is fixed, a software event would sample every occurrence. */
    attr->sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ID | (attr->freq ? PERF_SAMPLE_PERIOD : 0);
    if (config->call_graph == CALL_GRAPH_NONE)
        return;
    attr->sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    attr->exclude_callchain_kernel = attr->exclude_kernel;
    attr->exclude_callchain_user = config->call_graph == CALL_GRAPH_DWARF;
    attr->sample_regs_user = perf_feed_register_mask;
    attr->sample_stack_user =
        attr->exclude_callchain_user ? copy_bytes(config, ring_bytes) : POINTER_LEAF_BYTES;
}

struct sample perf_feed_sample_of(const struct perf_sample *record, const struct perf_event_attr *attr)
{
    return (struct sample){record->time, attr->freq ? record->words[0] : 0, record->pid, record->tid};
}

/* The return addresses after the context's mark and its leaf. */
static struct perf_chain callers_in(struct perf_chain all, uint64_t context)
{
    size_t first = 0;
    while (first < all.length && all.words[first] != context)
        first++;
    size_t end = MIN(first + 1, all.length);
    while (end < all.length && all.words[end] < PERF_CONTEXT_MAX)
        end++;
    first = MIN(first + 2, end);
    return (struct perf_chain){all.words + first, end - first};
}

/* Where the kernel put argc and argv, which is the dynamic linker's outermost frame. 0 if it was not copied.
 */
static uint64_t find_first_frame(struct snapshot *snapshot)
{
    uint64_t count = 0;
    for (uint64_t at = snapshot->start; snapshot_read(snapshot, at, &count); at += WORD_BYTES) {
        uint64_t last = at;
        uint64_t word = 1;
        uint64_t found = 0;
        while (found < count && count < ARGUMENTS_MAX &&
               snapshot_read(snapshot, at + (found + 1) * WORD_BYTES, &word) && word > last &&
               word - at < UINT32_MAX) {
            last = word;
            found++;
        }
        if (count && found == count && at % (2 * (uint64_t)WORD_BYTES) == 0 &&
            snapshot_read(snapshot, at + (count + 1) * WORD_BYTES, &word) && word == 0)
            return at;
    }
    return 0;
}

static enum stack_outcome unwind_copy(const struct pt_regs *registers, struct snapshot snapshot,
                                      const struct delivery *delivery)
{
    /* perf copies nothing below the stack pointer. An epilogue's table still places the frame pointer there
     * once it has been popped, and then the register has that value. */
    struct stack_window red_zone;
    const uint64_t frame_pointer = FP_OF(registers);
    for (size_t offset = 0; offset < PAGE_BYTES; offset += WORD_BYTES)
        memcpy(red_zone.bytes + offset, &frame_pointer, WORD_BYTES);
    red_zone.address = snapshot.start - PAGE_BYTES;
    snapshot.windows = &red_zone;
    snapshot.window_count = 1;

    uint32_t kernel_depth = delivery->stack->depth;
    enum stack_outcome outcome = unwind_snapshot(delivery->locator, registers, 0, &snapshot, delivery->stack);
    uint64_t first_frame = outcome == STACK_NO_RULE ? find_first_frame(&snapshot) : 0;
    if (!first_frame)
        return outcome;
    delivery->stack->depth = kernel_depth;
    return unwind_snapshot(delivery->locator, registers, first_frame, &snapshot, delivery->stack);
}

enum stack_outcome perf_feed_stack_read(const struct perf_sample *record, const struct perf_event_attr *attr,
                                        const struct delivery *delivery)
{
    struct stack *stack = delivery->stack;
    bool in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
    stack->depth = 0;
    /* A counter's interrupt may arrive just after the thread has entered the kernel. */
    if (in_kernel && !attr->exclude_kernel)
        stack_push(stack, BINARY_ID_KERNEL, kernel_address_substitute(record->ip));
    if (!(attr->sample_type & PERF_SAMPLE_CALLCHAIN)) {
        if (!in_kernel)
            unwind_leaf(delivery->locator, record->ip, stack);
        return in_kernel ? STACK_KERNEL_ONLY : STACK_LEAF_ONLY;
    }

    const uint64_t *at = record->words + attr->freq;
    const struct perf_chain all = {at + 1, *at};
    at += 1 + all.length;
    struct perf_chain kernel = callers_in(all, PERF_CONTEXT_KERNEL);
    for (size_t i = 0; i < kernel.length; i++)
        stack_push(stack, BINARY_ID_KERNEL, kernel_address_substitute(kernel.words[i] - 1));
    uint64_t abi = *at++;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return STACK_KERNEL_ONLY;
    const struct pt_regs registers = perf_feed_registers(at, abi == PERF_SAMPLE_REGS_ABI_32, in_kernel);
    at += __builtin_popcountll(attr->sample_regs_user);
    uint64_t room = *at++;
    struct snapshot snapshot = {
        .start = SP_OF(&registers), .size = room ? at[room / WORD_BYTES] : 0, .bytes = (const uint8_t *)at};
    /* Inside execve and exit, the registers are those of memory that is gone. */
    if (in_kernel && snapshot.size == 0 && stack->depth)
        return STACK_KERNEL_ONLY;
    if (attr->exclude_callchain_user)
        return unwind_copy(&registers, snapshot, delivery);
    const struct pointer_leaf leaf = perf_feed_pointer_leaf(&registers, &snapshot);
    struct perf_chain user = callers_in(all, PERF_CONTEXT_USER);
    return unwind_pointer_chain(delivery->locator, &leaf, false, user.words, user.length, stack);
}
