#include "record/stack_reader.h"

#include "call_records.h"
#include "record/skeleton.h"
#include "record/windows.h"
#include "symbols/elf/kernel_addresses.h"
#include "symbols/unwinder.h"

enum {
    PRECISE_SKID_MAX = 256
};

#define USER_ADDRESS_BITS (~(UINT64_C(1) << 55)) /* on arm64, that one marks the kernel's */

struct kernel_chain {
    size_t length;
    uint64_t words[];
};

/* What BPF keeps in one scratch. */
struct mirror {
    struct kernel_chain **kernel_chains;
    struct kernel_chain **user_chains;
    uint8_t *last_snapshot; /* lined up at the end */
};

struct stack_reader {
    const struct sampling_config *config;
    const struct processes *processes;
    struct windows *windows;
    unsigned levels;
    unsigned mirror_count;
    struct mirror mirrors[];
};

static bool is_wanted(const struct record_config *config)
{
    return config->sampling.enabled || config->needs.wait_stacks || config_has_calls(config);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    const struct sampling_config *config = &setup->config->sampling;
    struct tracer_bpf *bpf = setup->bpf;
    if (!bpf)
        return NULL;
    unsigned levels =
        setup->config->needs.wait_stacks || config_has_calls(setup->config) ? SCRATCH_LEVELS : 1;
    bpf->rodata->settings.call_graph = config->call_graph;
    bpf->rodata->settings.stack_bytes = config->stack_bytes;
    bpf->rodata->settings.stack_changes = config->stack_changes;
    bpf->rodata->settings.scratch_levels = levels;
    bpf->rodata->settings.signature_bits = USER_ADDRESS_BITS & ~code_address(USER_ADDRESS_BITS);
    bpf_map__set_max_entries(bpf->maps.sample_scratch, setup->cpu_count * levels);
    bpf_map__set_value_size(bpf->maps.sample_scratch,
                            SAMPLE_SCRATCH_BYTES(config->stack_bytes, config->stack_changes));

    struct stack_reader *reader =
        g_malloc0(sizeof *reader + sizeof(struct mirror) * setup->cpu_count * levels);
    reader->config = config;
    reader->processes = setup->processes;
    reader->windows = windows_new(bpf->maps.stack_windows);
    reader->levels = levels;
    reader->mirror_count = setup->cpu_count * levels;
    *setup->stacks = reader;
    return reader;
}

static void free_chains(struct kernel_chain **slots)
{
    for (size_t i = 0; slots && i < CHAIN_SLOTS; i++)
        g_free(slots[i]);
    g_free(slots);
}

static void destroy(void *state)
{
    struct stack_reader *reader = state;
    if (!reader)
        return;
    for (struct mirror *mirror = reader->mirrors; mirror < reader->mirrors + reader->mirror_count; mirror++) {
        free_chains(mirror->kernel_chains);
        free_chains(mirror->user_chains);
        g_free(mirror->last_snapshot);
    }
    windows_free(reader->windows);
    g_free(reader);
}

static void tidy(void *state, uint64_t now, G_GNUC_UNUSED struct journal_stream *session)
{
    if (state)
        windows_expire(((struct stack_reader *)state)->windows, now);
}

/* Keeps the chain if it follows at *at, and moves past it. */
static const struct kernel_chain *take_chain(struct kernel_chain ***slots, struct chain_reference reference,
                                             const uint8_t **at)
{
    static const struct kernel_chain empty;
    if (!*slots)
        *slots = g_new0(struct kernel_chain *, CHAIN_SLOTS);
    struct kernel_chain **slot = &(*slots)[reference.slot];
    if (reference.sent != CHAIN_KNOWN) {
        size_t bytes = reference.sent * sizeof(uint64_t);
        *slot = g_realloc(*slot, sizeof **slot + bytes);
        (*slot)->length = reference.sent;
        memcpy((*slot)->words, *at, bytes);
        *at += bytes;
    }
    return *slot ? *slot : &empty;
}

static void push_kernel_frames(struct mirror *mirror, const struct sample_record *record, const uint8_t **at,
                               struct stack *stack)
{
    if ((record->header.detail & SAMPLE_IN_KERNEL) && record->ip)
        stack_push(stack, BINARY_ID_KERNEL, kernel_address_substitute(record->ip));
    if (!(record->header.detail & SAMPLE_KERNEL_CHAIN))
        return;
    const struct kernel_chain *chain = take_chain(&mirror->kernel_chains, record->kernel_chain, at);
    for (size_t i = 0; i < chain->length; i++)
        stack_push(stack, BINARY_ID_KERNEL, kernel_address_substitute(chain->words[i] - 1));
}

static const uint8_t *merge_changes(struct mirror *mirror, uint32_t capacity,
                                    const struct sample_record *record, const uint8_t *changed)
{
    if (!mirror->last_snapshot)
        mirror->last_snapshot = g_malloc0(capacity);
    return memcpy(mirror->last_snapshot + capacity - record->unchanged_bytes - record->stack_bytes, changed,
                  record->stack_bytes);
}

static enum stack_outcome push_snapshot_frames(struct stack_reader *reader, struct mirror *mirror,
                                               const struct sample_record *record, const uint8_t **at,
                                               const struct delivery *delivery)
{
    const struct pt_regs *registers = (const void *)*at;
    const uint8_t *bytes = *at + sizeof *registers;
    struct snapshot snapshot = {
        .start = SP_OF(registers) / WORD_BYTES * WORD_BYTES - RED_ZONE_BYTES,
        .size = (uint64_t)record->stack_bytes + record->unchanged_bytes,
        .bytes = reader->config->stack_changes
                     ? merge_changes(mirror, reader->config->stack_bytes, record, bytes)
                     : bytes,
        .windows = (const void *)(bytes + record->stack_bytes),
        .window_count = (uint32_t)record->window_count,
        .is_outside_call = record->header.detail & CALL_STACK_FROM_ORIGIN,
    };
    *at = (const uint8_t *)(snapshot.windows + snapshot.window_count);
    enum stack_outcome outcome =
        unwind_snapshot(delivery->locator, registers, record->first_frame, &snapshot, delivery->stack);
    if (locator_must_wait(delivery->locator))
        return outcome;
    windows_learn(reader->windows, record->tid, &snapshot, outcome == STACK_BEYOND_SNAPSHOT,
                  record->header.time);

    /* A precise event names an instruction shortly before the one that was interrupted. */
    struct location precise;
    if (!(record->header.detail & SAMPLE_IN_KERNEL) && IP_OF(registers) - record->ip - 1 < PRECISE_SKID_MAX &&
        locator_find(delivery->locator, record->ip, &precise))
        delivery->stack->frames[0] = precise.frame;
    return outcome;
}

static enum stack_outcome push_user_frames(struct stack_reader *reader, struct mirror *mirror,
                                           const struct sample_record *record, const uint8_t **at,
                                           const struct delivery *delivery)
{
    locator_select(delivery->locator, processes_find(reader->processes, record->pid), record->header.time);
    if (reader->config->call_graph == CALL_GRAPH_DWARF)
        return push_snapshot_frames(reader, mirror, record, at, delivery);
    const struct pointer_leaf *leaf = (const void *)*at;
    *at += sizeof *leaf;
    if (!(record->header.detail & SAMPLE_USER_CHAIN)) {
        unwind_leaf(delivery->locator, record->header.kind == RECORD_SAMPLE ? record->ip : leaf->ip,
                    delivery->stack);
        return STACK_LEAF_ONLY;
    }
    const struct kernel_chain *chain = take_chain(&mirror->user_chains, record->user_chain, at);
    return unwind_pointer_chain(delivery->locator, leaf, record->header.detail & CALL_STACK_FROM_ORIGIN,
                                chain->words, chain->length, delivery->stack);
}

enum stack_outcome stack_reader_read(struct stack_reader *reader, const struct sample_record *record,
                                     unsigned level, const struct delivery *delivery, const uint8_t **end)
{
    struct mirror *mirror = &reader->mirrors[delivery->cpu * reader->levels + level];
    *end = (const uint8_t *)(record + 1);
    delivery->stack->depth = 0;
    push_kernel_frames(mirror, record, end, delivery->stack);
    if (!(record->header.detail & SAMPLE_HAS_USER))
        return STACK_KERNEL_ONLY;
    return push_user_frames(reader, mirror, record, end, delivery);
}

const struct source stacks_source = {
    .traits = SOURCE_WITHOUT_BPF, .is_wanted = is_wanted, .create = create, .destroy = destroy, .tidy = tidy};
