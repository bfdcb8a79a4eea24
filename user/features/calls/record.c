/* The ring of calls and waits, which system calls and probes share. */
#include "record/skeleton.h"

#include <errno.h>

#include "base/message.h"
#include "base/units.h"
#include "features/calls/call_collector.h"
#include "features/calls/config.h"
#include "features/calls/handle_paths.h"
#include "features/calls/syscall_table.h"
#include "journal/functions.h"
#include "journal/stack.h"
#include "record/iterator.h"
#include "record/stack_reader.h"
#include "record/tracer.h"
#include "symbols/elf/kernel_addresses.h"

#define POOL_LEAST_BYTES (16 * MIB)
#define POOL_BYTES_PER_CPU (MIB / 2)

enum {
    HANDLES_MAX = 32768,
    SYSCALL_TALLIES = 16,
    CPU_OF_COLLECTED = 0xfff0, /* of a stream that no CPU has */
    RETURNS_IN_FLIGHT_US = 200,
};

_Static_assert(CALL_WORDS + CALL_WORDS_MAX + STACK_FIELDS_MAX <= ENTRY_FIELDS_MAX,
               "a call must fit an entry");

struct call_source {
    const struct record_config *config;
    const struct tracer *tracer;
    struct tracer_bpf *bpf;
    struct stack_reader *stacks;
    struct handle_paths *paths;
    struct call_collector *collector; /* NULL when only waits are recorded */
    struct journal_stream *collected; /* these three take the collector's records */
    struct stack stack;
    uint64_t fields[ENTRY_FIELDS_MAX];
    GArray **counts;
    uint64_t unpaired;
    uint64_t tidied_at;
    unsigned cpu_count;
    struct stack_history histories[];
};

static bool is_wanted(const struct record_config *config)
{
    return config_has_calls(config) || call_config(config)->off_cpu;
}

static void plan_syscalls(const struct call_config *config, struct tracer_bpf *bpf)
{
    struct syscall_plan *plans = bpf->rodata->syscall_plans;
    for (uint32_t function = 0; function < FIRST_PROBED_FUNCTION; function++)
        plans[function] = syscall_plan_of(function, config->posix_io);
    for (guint i = 0; config->syscalls && i < config->syscalls->len; i++)
        plans[g_array_index(config->syscalls, uint32_t, i)].flags |= SYSCALL_SELECTED;
    bpf_program__set_autoload(bpf->progs.syscall_entered, true);
    bpf_program__set_autoload(bpf->progs.syscall_left, true);
    if (config->posix_io)
        bpf_map__set_max_entries(bpf->maps.handles, HANDLES_MAX);
}

static void size_pool(const struct source_setup *setup, struct call_settings *settings)
{
    struct tracer_bpf *bpf = setup->bpf;
    bool probes = setup->config->needs.probed_calls;
    settings->depth = probes ? CALL_DEPTH_MAX : 1;
    settings->tallies = probes ? TALLIES_MAX : SYSCALL_TALLIES;
    settings->function_stats = (probes ? 2 : 1) * FIRST_PROBED_FUNCTION;
    if (settings->filters)
        bpf_map__set_max_entries(bpf->maps.function_stats, settings->function_stats);
    size_t thread_bytes = THREAD_CALLS_BYTES(settings->tallies, settings->depth);
    uint64_t pool_bytes = (probes ? 2 : 1) * MAX(POOL_LEAST_BYTES, setup->cpu_count * POOL_BYTES_PER_CPU);
    settings->threads = (uint32_t)MIN(pool_bytes / thread_bytes, CALL_THREADS_MAX);
    bpf_map__set_max_entries(bpf->maps.call_slots, TID_LIMIT * sizeof(uint16_t) / PAGE_BYTES);
    bpf_map__set_max_entries(bpf->maps.call_pool, settings->threads);
    bpf_map__set_value_size(bpf->maps.call_pool, (uint32_t)thread_bytes);
    bpf_map__set_max_entries(bpf->maps.free_call_slots, settings->threads);
    bpf_map__set_max_entries(bpf->maps.queued_calls, settings->threads);
    bpf_map__set_max_entries(bpf->maps.spilled_tallies, SPILLED_TALLIES_MAX);
    bpf_program__set_autoload(bpf->progs.calls_executed, true);
    bpf_program__set_autoload(bpf->progs.calls_exiting, true);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    const struct call_config *config = call_config(setup->config);
    const struct limit_config *limits = &setup->config->limits;
    struct call_settings *settings = &setup->bpf->rodata->call_settings;
    *settings = (struct call_settings){
        .filters = limits->filters & (FILTER_SHORT | FILTER_STEADY),
        .enabled = config_has_calls(setup->config),
        .stacks = !limits->no_call_stacks && setup->config->sampling.call_graph != CALL_GRAPH_NONE,
        .off_cpu = config->off_cpu,
        .io = config->posix_io,
    };
    setup->bpf->bss->call_control.min_duration_ns = limits->min_duration_ns;
    if (settings->enabled)
        size_pool(setup, settings);
    if (config->syscalls || config->posix_io)
        plan_syscalls(config, setup->bpf);
    bpf_program__set_autoload(setup->bpf->progs.visit_calls, true);

    struct call_source *calls = g_malloc0(sizeof *calls + setup->cpu_count * sizeof(struct stack_history));
    calls->config = setup->config;
    calls->tracer = setup->tracer;
    calls->bpf = setup->bpf;
    calls->stacks = *setup->stacks;
    calls->counts = setup->tracer->call_counts;
    calls->paths = handle_paths_new(setup->config->rotate_ns);
    calls->cpu_count = setup->cpu_count;
    return calls;
}

static void destroy(void *state)
{
    struct call_source *calls = state;
    for (unsigned cpu = 0; cpu < calls->cpu_count; cpu++)
        stack_history_clear(&calls->histories[cpu]);
    g_clear_pointer(&calls->collector, call_collector_free);
    handle_paths_free(calls->paths);
    g_free(calls);
}

static bool start(void *state, GError **error)
{
    struct call_source *calls = state;
    return !calls->bpf->rodata->call_settings.enabled ||
           (calls->collector = call_collector_new(calls->bpf, error));
}

static void visit_threads(const struct call_source *calls)
{
    if (!iterator_run(calls->bpf->links.visit_calls))
        message_warning("cannot read the calls that threads are in: %s.", g_strerror(errno));
}

static void set_journal(void *state, struct journal *journal)
{
    struct call_source *calls = state;
    g_clear_pointer(&calls->collected, journal_stream_free);
    if (!journal)
        return;
    calls->collected = journal_stream_new(journal, STREAM_CALLS, CPU_OF_COLLECTED);
    handle_paths_begin_journal(calls->paths);

    if (calls->tidied_at)
        calls->bpf->bss->call_control.generation++;
    visit_threads(calls);
}

static void describe(void *state, struct journal_stream *session)
{
    const struct call_source *calls = state;
    const struct call_config *config = call_config(calls->config);
    journal_append(session, &(struct journal_entry){
                                .kind = ENTRY_CALL_SETTINGS,
                                ENTRY_FIELDS([CALL_SETTINGS_WAIT_THRESHOLD] = config->off_cpu_threshold_ns,
                                             [CALL_SETTINGS_OFF_CPU] = config->off_cpu,
                                             [CALL_SETTINGS_FILTERS] = calls->config->limits.filters)});
    for (uint32_t function = 0; function < FIRST_PROBED_FUNCTION; function++) {
        const struct syscall_plan *plan = &calls->bpf->rodata->syscall_plans[function];
        if (syscall_name(function) && ((plan->flags & SYSCALL_SELECTED) || plan->role != IO_NONE))
            journal_append_function(session, function, FUNCTION_SYSCALL, syscall_name(function),
                                    SYSCALLS_GROUP);
    }
}

static void tidy(void *state, uint64_t now, struct journal_stream *session)
{
    struct call_source *calls = state;
    if (!session)
        return;
    uint64_t unpaired = __atomic_load_n(&calls->bpf->bss->call_control.unpaired, __ATOMIC_RELAXED);
    uint64_t from = calls->tidied_at ? calls->tidied_at : now;
    if (unpaired > calls->unpaired)
        journal_append(
            session, &(struct journal_entry){
                         .kind = ENTRY_GAP,
                         .time = from,
                         ENTRY_FIELDS([GAP_DURATION] = now - MIN(from, now), [GAP_CAUSE] = GAP_CALL_UNPAIRED,
                                      [GAP_COUNT] = unpaired - calls->unpaired)});
    calls->unpaired = unpaired;
    calls->tidied_at = now;
}

/* A kernel function's stack was taken later, from further in. */
static void cut_to_caller(struct stack *stack, uint64_t caller)
{
    uint32_t first = 0;
    while (first < stack->depth && stack->frames[first].binary == BINARY_ID_KERNEL &&
           stack->frames[first].address != caller)
        first++;
    if (first && (first == stack->depth || stack->frames[first].binary != BINARY_ID_KERNEL))
        stack->frames[--first].address = caller;
    stack->depth -= first;
    memmove(stack->frames, stack->frames + first, stack->depth * sizeof *stack->frames);
}

static const struct call *read_stack(const struct call_source *calls, const struct record_header *header,
                                     const struct delivery *delivery)
{
    struct stack *stack = delivery->stack;
    if (!(header->detail & CALL_HAS_STACK)) {
        const struct call *call = &((const struct call_record *)header)->call;
        stack->depth = 0;
        if (call->flags & CALL_STACK_LOST)
            stack_push(stack, BINARY_ID_TRUNCATED, 0);
        return call;
    }
    const struct sample_record *record = (const void *)header;
    const uint8_t *end = NULL;
    enum stack_outcome outcome =
        stack_reader_read(calls->stacks, record, (unsigned)record->scratch_level, delivery, &end);
    if (stack_is_truncated(outcome))
        stack_push(stack, BINARY_ID_TRUNCATED, outcome);
    if (record->ip)
        cut_to_caller(stack, kernel_address_substitute(record->ip - 1));
    return (const void *)end;
}

/* For an entry without a stack. If it begins a block, the next stack must not lean on the block before. */
static struct journal_stream *stream_of(struct call_source *calls, const struct delivery *delivery)
{
    if (journal_stream_is_fresh(delivery->stream))
        calls->histories[delivery->cpu].depth = 0;
    return delivery->stream;
}

static void recall_handle(struct call_source *calls, uint64_t handle, uint64_t time,
                          const struct delivery *delivery)
{
    handle_paths_recall(calls->paths, handle, time, stream_of(calls, delivery));
}

static void count_calls(struct call_source *calls, unsigned cpu, uint32_t function, uint64_t count)
{
    if (function >= calls->counts[cpu]->len)
        g_array_set_size(calls->counts[cpu], function + 1);
    g_array_index(calls->counts[cpu], uint64_t, function) += count;
}

static void consume_call(struct call_source *calls, const struct record_header *header,
                         const struct delivery *delivery)
{
    static const enum entry_kind kinds[] = {[RECORD_CALL_BEGIN] = ENTRY_CALL_BEGIN,
                                            [RECORD_CALL_END] = ENTRY_CALL_END,
                                            [RECORD_WAIT_STACK] = ENTRY_WAIT_STACK};
    const struct call *call = read_stack(calls, header, delivery);
    if ((header->detail & CALL_HAS_STACK) && locator_must_wait(delivery->locator))
        return;
    if (call->function < FIRST_PROBED_FUNCTION && call->word_count) {
        recall_handle(calls, call->words[IO_WORD_HANDLE], header->time, delivery);
        recall_handle(calls,
                      call->words[call->words[IO_WORD_ROLE] == IO_DUPLICATE ? IO_WORD_AMOUNT : IO_WORD_OTHER],
                      header->time, delivery);
    }
    if (header->kind == RECORD_CALL_END)
        count_calls(calls, delivery->cpu, call->function, 1);
    uint64_t *fields = delivery->fields;
    fields[CALL_TID] = call->tid;
    fields[CALL_FUNCTION] = call->function;
    fields[CALL_LEVEL] = MIN(call->level + calls->config->needs.preloaded_calls, (int)CALL_DEPTH_MAX - 1);
    fields[CALL_FLAGS] = call->flags;
    fields[CALL_AGE] = call->begin ? header->time - call->begin : 0;
    fields[CALL_RESULT] = zigzag_encode((uint64_t)call->result);
    fields[CALL_WORD_COUNT] = call->word_count;
    uint32_t count = CALL_WORDS;
    for (unsigned i = 0; i < call->word_count; i++)
        fields[count++] = call->words[i];
    if (delivery->stack->depth)
        count +=
            stack_encode(&calls->histories[delivery->cpu], delivery->stream, delivery->stack, fields + count);
    journal_append(
        delivery->stack->depth ? delivery->stream : stream_of(calls, delivery),
        &(struct journal_entry){
            .kind = kinds[header->kind], .time = header->time, .fields = fields, .field_count = count});
}

/* Its bins stand in the delivery's fields already. */
static void append_tally(struct call_source *calls, uint32_t tid, uint64_t time, const struct tally *tally,
                         uint32_t bin_count, const struct delivery *delivery)
{
    recall_handle(calls, tally->read_handle, time, delivery);
    recall_handle(calls, tally->written_handle, time, delivery);
    uint32_t function = tally->function & ~TALLY_OF_RECURSION;
    count_calls(calls, delivery->cpu, function, tally->count);
    if (tally->function & TALLY_OF_RECURSION)
        delivery->fields[TALLY_HISTOGRAM + bin_count++] =
            tally_bin_field(TALLY_RECURSIVE_TIME, tally->total_ns);
    const uint64_t totals[TALLY_HISTOGRAM] = {
        [TALLY_TID] = tid,
        [TALLY_FUNCTION] = function,
        [TALLY_AGE] = time - MIN(time, tally->until),
        [TALLY_COUNT] = tally->count,
        [TALLY_ERRORS] = tally->errors,
        [TALLY_UNFINISHED] = tally->unfinished,
        [TALLY_READ_HANDLE] = tally->read_handle,
        [TALLY_WRITTEN_HANDLE] = tally->written_handle,
        [TALLY_TOTAL] = tally->total_ns,
        [TALLY_LEAST] = MIN(tally->least_ns, tally->most_ns),
        [TALLY_MOST] = tally->most_ns,
        [TALLY_BYTES] = tally->bytes,
        [TALLY_ROLE] =
            function < FIRST_PROBED_FUNCTION ? calls->bpf->rodata->syscall_plans[function].role : IO_NONE,
        [TALLY_FIRST_BUCKET] = TALLY_BUCKETS,
    };
    memcpy(delivery->fields, totals, sizeof totals);
    journal_append(stream_of(calls, delivery),
                   &(struct journal_entry){.kind = ENTRY_CALL_TALLY,
                                           .time = time,
                                           .fields = delivery->fields,
                                           .field_count = TALLY_HISTOGRAM + bin_count});
}

static void consume_tallies(struct call_source *calls, const struct tallies_record *record,
                            const struct delivery *delivery)
{
    uint32_t tally_count = calls->bpf->rodata->call_settings.tallies;
    const struct tally *tallies = (const void *)(record + 1);
    const struct tally_bin *slots = (const void *)(tallies + tally_count);
    struct tally_bin bins[TALLIES_MAX * BINS_PER_TALLY];
    uint32_t bin_count = 0;
    for (uint32_t slot = 0; slot < tally_count * BINS_PER_TALLY; slot++)
        if (slots[slot].count && tally_field_bin(slots[slot].key) != NO_DURATION_BIN)
            bins[bin_count++] = slots[slot];
    for (uint32_t index = 0; index < tally_count; index++) {
        if (!(record->used >> index & 1))
            continue;
        uint32_t own = 0;
        for (const struct tally_bin *bin = bins; bin < bins + bin_count; bin++)
            if (bin->key >> DURATION_BIN_BITS == index)
                delivery->fields[TALLY_HISTOGRAM + own++] =
                    tally_bin_field(tally_field_bin(bin->key), bin->count);
        append_tally(calls, record->tid, record->header.time, &tallies[index], own, delivery);
    }
}

static void consume_spilled_tally(struct call_source *calls, const struct spilled_tally_record *record,
                                  const struct delivery *delivery)
{
    delivery->fields[TALLY_HISTOGRAM] = tally_bin_field(record->key.bin, record->tally.count);
    append_tally(calls, record->key.tid, record->header.time, &record->tally,
                 record->key.bin != NO_DURATION_BIN, delivery);
}

static void consume(void *state, const struct record_header *header, const struct delivery *delivery)
{
    struct call_source *calls = state;
    if (header->kind == RECORD_TALLIES)
        consume_tallies(calls, (const void *)header, delivery);
    else if (header->kind == RECORD_SPILLED_TALLY)
        consume_spilled_tally(calls, (const void *)header, delivery);
    else if (header->kind == RECORD_HANDLE)
        handle_paths_append(calls->paths, (const void *)header, stream_of(calls, delivery));
    else if (header->kind == RECORD_CALL_BEGIN || header->kind == RECORD_CALL_END ||
             header->kind == RECORD_WAIT_STACK)
        consume_call(calls, header, delivery);
    else
        FOR_SOURCES_WITH (consume_beside_calls, active, calls->tracer)
            active->source->consume_beside_calls(active->state, header, stream_of(calls, delivery));
}

static void take_collected(void *state, const struct record_header *record)
{
    struct call_source *calls = state;
    /* Their cost belongs to the CPU that made the calls. */
    unsigned cpu = record->kind == RECORD_TALLIES && record->detail < calls->cpu_count ? record->detail : 0;
    consume(calls, record,
            &(struct delivery){
                .cpu = cpu, .stream = calls->collected, .stack = &calls->stack, .fields = calls->fields});
}

static void run_collector(struct call_source *calls, enum collection collection)
{
    if (!calls->collector || !calls->collected)
        return;
    call_collector_run(calls->collector, collection, take_collected, calls);
    journal_flush(calls->collected);
}

static void collect(void *state, bool all)
{
    run_collector(state, all ? COLLECT_ALL : COLLECT_OVERDUE);
}

static void set_enabled(void *state, bool enabled)
{
    struct call_source *calls = state;
    if (enabled)
        return;
    g_usleep(RETURNS_IN_FLIGHT_US);
    calls->bpf->bss->call_control.is_ending = true;
    visit_threads(calls);
    run_collector(calls, COLLECT_LAST);
}

const struct source calls_source = {
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .start = start,
    .set_enabled = set_enabled,
    .ring = RING_CALLS,
    .stream = STREAM_CALLS,
    .overflow = GAP_CALL_RING,
    .consume = consume,
    .collect = collect,
    .describe = describe,
    .set_journal = set_journal,
    .tidy = tidy,
};
