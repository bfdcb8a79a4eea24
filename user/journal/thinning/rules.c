/* What becomes of each kind of entry, and roughly what it costs in an archive. */
#include "journal/thinning/pass.h"

static void keep(struct thinning *thinning, const struct journal_entry *entry)
{
    if (entry->stream == STREAM_SESSION)
        pass_emit_once(thinning, entry);
    else if (thinning->pass.in_window)
        pass_emit(thinning, entry);
}

static void write_anew(G_GNUC_UNUSED struct thinning *thinning,
                       G_GNUC_UNUSED const struct journal_entry *entry)
{
}

/* A kind without a row is kept as it is, and cannot be thinned. */
static const struct {
    thinning_rule *rule;
    enum detail detail;
    uint8_t bytes;
    uint8_t bytes_per_field; /* that is not 0 */
} rules[ENTRY_KINDS] = {
    [ENTRY_SESSION] = {thin_session, DETAILS, 0, 0},
    [ENTRY_CPU] = {keep, DETAILS, 100, 0},
    [ENTRY_PROGRESS] = {write_anew, DETAILS, 0, 0},
    [ENTRY_THINNED] = {write_anew, DETAILS, 0, 0},
    [ENTRY_OVERHEAD] = {thin_overhead, DETAILS, 0, 0},
    [ENTRY_GAP] = {thin_gap, DETAIL_GAPS, 100, 0},
    [ENTRY_THREAD] = {thin_thread, DETAIL_THREADS, 200, 0},
    [ENTRY_THREAD_END] = {thin_thread_end, DETAIL_THREADS, 30, 0},
    [ENTRY_CPU_TIME] = {thin_cpu_time, DETAIL_THREADS, 10, 0},
    [ENTRY_CONTAINER] = {thin_container, DETAILS, 0, 0},
    [ENTRY_STATE] = {thin_state, DETAIL_THREADS, 0, 0},
    [ENTRY_RENAME] = {thin_rename, DETAIL_NAMES, 20, 0},
    [ENTRY_EXEC] = {thin_rename, DETAIL_NAMES, 15, 0},
    [ENTRY_SWITCH] = {thin_switch, DETAIL_WAITS, 20, 0},
    [ENTRY_CPU_OFFLINE] = {thin_offline, DETAIL_WAITS, 20, 0},
    [ENTRY_WAKE] = {thin_wake, DETAIL_WAITS, 20, 0},
    [ENTRY_WAIT_STACK] = {thin_wait_stack, DETAIL_WAITS, 5, 0},
    [ENTRY_WAIT_TALLY] = {thin_wait_tally, DETAIL_WAITS, 25, 4},
    [ENTRY_SAMPLE] = {thin_sample, DETAIL_SAMPLES, 18, 0},
    [ENTRY_FUNCTION] = {thin_function, DETAIL_CALLS, 10, 0},
    [ENTRY_CALL_BEGIN] = {thin_call, DETAIL_CALLS, 0, 0},
    [ENTRY_CALL_END] = {thin_call, DETAIL_CALLS, 25, 4},
    [ENTRY_CALL_TALLY] = {thin_call_tally, DETAIL_CALLS, 15, 5},
    [ENTRY_HANDLE] = {thin_handle, DETAIL_CALLS, 30, 0},
    [ENTRY_MPI] = {thin_mpi, DETAILS, 0, 0},
    [ENTRY_MPI_PROCESS] = {thin_mpi_process, DETAILS, 60, 0},
    [ENTRY_MPI_EVENT] = {thin_mpi_event, DETAIL_CALLS, 20, 0},
    [ENTRY_BLOCK_DEVICE] = {thin_activity_definition, DETAIL_BLOCK, 0, 0},
    [ENTRY_BLOCK_ISSUE] = {thin_block_issue, DETAIL_BLOCK, 60, 0},
    [ENTRY_BLOCK_COMPLETE] = {thin_block_complete, DETAIL_BLOCK, 20, 0},
    [ENTRY_IRQ_NAME] = {thin_activity_definition, DETAIL_CPUS, 0, 0},
    [ENTRY_IDLE_STATE] = {thin_activity_definition, DETAIL_CPUS, 0, 0},
    [ENTRY_IRQ] = {thin_irq, DETAIL_CPUS, 14, 0},
    [ENTRY_IDLE] = {thin_idle, DETAIL_CPUS, 18, 0},
    [ENTRY_FREQUENCY] = {thin_frequency, DETAIL_CPUS, 20, 0},
    [ENTRY_ACTIVITY_TALLY] = {thin_activity_tally, DETAIL_CPUS, 15, 3},
    [ENTRY_COUNTER] = {pass_emit_once, DETAIL_COUNTERS, 30, 0},
    [ENTRY_COUNTS] = {thin_counts, DETAIL_COUNTERS, 12, 5},
    [ENTRY_TRACEPOINT] = {pass_emit_once, DETAIL_TRACEPOINTS, 40, 0},
    [ENTRY_TRACEPOINT_FIELD] = {pass_emit_once, DETAIL_TRACEPOINTS, 40, 0},
    [ENTRY_TRACEPOINT_HIT] = {thin_hit, DETAIL_TRACEPOINTS, 15, 4},
    [ENTRY_SERIES] = {thin_series, DETAIL_SERIES, 20, 0},
    [ENTRY_SERIES_MEMBER] = {thin_series_member, DETAIL_SERIES, 20, 0},
    [ENTRY_SERIES_VALUES] = {thin_series_values, DETAIL_SERIES, 30, 5},
};

void rules_apply(struct thinning *thinning, const struct journal_entry *entry)
{
    (rules[entry->kind].rule ? rules[entry->kind].rule : keep)(thinning, entry);
}

enum detail rules_detail(const struct journal_entry *entry)
{
    if (entry->kind == ENTRY_ACTIVITY_TALLY && entry->stream == STREAM_BLOCK)
        return DETAIL_BLOCK;
    return rules[entry->kind].rule ? rules[entry->kind].detail : DETAILS;
}

uint64_t rules_cost(const struct journal_entry *entry)
{
    uint64_t cost = rules[entry->kind].bytes;
    for (uint32_t i = 0; rules[entry->kind].bytes_per_field && i < entry->field_count; i++)
        cost += entry->fields[i] ? rules[entry->kind].bytes_per_field : 0;
    /* Texts often repeat, and an archive has each once. */
    for (int i = 0; i < ENTRY_TEXTS_MAX; i++)
        cost += entry->texts[i] ? strlen(entry->texts[i]) / 2 : 0;
    return cost;
}
