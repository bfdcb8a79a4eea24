#include "convert/summary.h"

#include <inttypes.h>
#include <math.h>

#include "base/hints.h"
#include "base/message.h"
#include "convert/replayer.h"
#include "format/mpi_names.h"
#include "format/mpi_stacks.h"

enum {
    TOP_FUNCTIONS = 5,
    NAME_COLUMNS = 70
};

static const char *const truncation_reasons[STACK_OUTCOMES] = {
    [STACK_BEYOND_SNAPSHOT] = "larger than the copy",
    [STACK_NO_RULE] = "in code without unwind data",
    [STACK_NO_FILE] = "in a file that could not be read",
    [STACK_NO_MAPPING] = "at an address outside any known code",
    [STACK_BAD_RULE] = "at an unwind rule that could not be followed",
    [STACK_TOO_DEEP] = "past the depth limit",
    [STACK_32_BIT] = "in a 32-bit process",
    [STACK_NO_FRAME_POINTER] = "in code without frame pointers",
    [STACK_IN_TRUNCATED_CALL] = "inside a call whose own stack is truncated or was not taken",
};

static const char *hint_for_loss(int cause)
{
    if (cause == GAP_SAMPLE_RING)
        return HINT(" ", "raise -m", "lower -F",
                    hint_applies("lower -F") ? "use --call-graph=fp" : "raise -c");
    if (cause == GAP_CALL_RING)
        return HINT(" ", "raise -m", "use --min-duration", "use --no-call-stacks");
    return g_str_has_suffix(gap_losses[cause], "a ring was full.") ? HINT(" ", "raise -m") : "";
}

static void append_stacks(GString *text, const uint64_t *outcomes)
{
    uint64_t truncated = 0;
    for (int outcome = 0; outcome < STACK_OUTCOMES; outcome++)
        truncated += stack_is_truncated(outcome) ? outcomes[outcome] : 0;
    uint64_t user = outcomes[STACK_COMPLETE] + truncated;
    if (user == 0)
        return;
    /* Rounded down, so that 100% means all. */
    g_string_append_printf(text, "\ncomplete stacks: %.1f%% of %" PRIu64 " user stacks",
                           floor(1000.0 * (double)outcomes[STACK_COMPLETE] / (double)user) / 10, user);
    for (int outcome = 0; outcome < STACK_OUTCOMES; outcome++)
        if (stack_is_truncated(outcome) && outcomes[outcome])
            g_string_append_printf(text, "\n  %" PRIu64 " truncated %s%s", outcomes[outcome],
                                   truncation_reasons[outcome],
                                   outcome == STACK_BEYOND_SNAPSHOT && hint_applies("raise --stack-size")
                                       ? " (raise --stack-size)"
                                       : "");
}

static uint32_t region_of(const struct catalog *catalog, uint32_t context)
{
    return catalog_site_at(catalog, catalog_context_at(catalog, context)->site)->region;
}

static struct mpi_stack_node node_at(const void *tree, uint32_t context)
{
    const struct catalog *catalog = tree;
    const struct catalog_region *region = catalog_region_at(catalog, region_of(catalog, context));
    uint32_t parent = catalog_context_at(catalog, context)->parent;
    return (struct mpi_stack_node){parent == NO_REFERENCE ? NO_MPI_FRAME : parent,
                                   catalog->strings->pdata[region->group],
                                   mpi_standard_name(catalog->strings->pdata[region->name]) != NULL};
}

/* By region, for g_free. */
static uint64_t *count_samples(const struct timeline *timeline)
{
    const struct catalog *catalog = timeline->catalog;
    const struct stack_tree *stacks = &timeline->stacks;
    uint64_t *samples = g_new0(uint64_t, catalog->regions->len);
    g_autofree struct mpi_stack_place *places = mpi_stacks_place(catalog, catalog->contexts->len, node_at);
    /* A recorded call and its sampled symbol are two regions. */
    g_autoptr(GHashTable) functions = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint node = 0; node < stacks->nodes->len; node++) {
        uint32_t context = stacks->contexts[node];
        if (context == NO_REFERENCE)
            continue;
        uint32_t region =
            region_of(catalog, places[context].call == NO_MPI_FRAME ? context : places[context].call);
        uint64_t *sum = &samples[region];
        const char *function =
            mpi_standard_name(catalog->strings->pdata[catalog_region_at(catalog, region)->name]);
        if (function && g_hash_table_contains(functions, function))
            sum = g_hash_table_lookup(functions, function);
        else if (function)
            g_hash_table_insert(functions, (char *)function, sum);
        *sum += stack_tree_node(stacks, node)->samples;
    }
    return samples;
}

static void append_top_functions(GString *text, const struct timeline *timeline, uint64_t samples)
{
    const struct catalog *catalog = timeline->catalog;
    guint count = catalog->regions->len;
    if (samples == 0)
        return;
    uint64_t *left = count_samples(timeline);
    g_string_append(text, "\ntop functions:");
    for (int rank = 0; rank < TOP_FUNCTIONS; rank++) {
        guint best = 0;
        for (guint region = 1; region < count; region++)
            best = left[region] > left[best] ? region : best;
        if (left[best] == 0)
            break;
        const struct catalog_region *region = catalog_region_at(timeline->catalog, best);
        const char *name = timeline->catalog->strings->pdata[region->name];
        g_autofree char *shown = g_utf8_substring(name, 0, MIN(g_utf8_strlen(name, -1), NAME_COLUMNS));
        g_autofree char *binary = g_path_get_basename(timeline->catalog->strings->pdata[region->group]);
        g_string_append_printf(text, "\n  %5.1f%%  %s%s  in %s", 100.0 * (double)left[best] / (double)samples,
                               shown, g_str_equal(shown, name) ? "" : "...", binary);
        left[best] = 0;
    }
    g_free(left);
}

static void warn_of_gaps(const struct session *session)
{
    for (int cause = 0; cause < GAP_CAUSES; cause++)
        if (session->lost[cause] && gap_losses[cause])
            message_warning("lost %" PRIu64 " %s%s", session->lost[cause], gap_losses[cause],
                            hint_for_loss(cause));
    if (session->mappings_lost)
        message_warning("user frames are [unknown] from each loss of mappings until /proc was read again.");
    if (session->orphans)
        message_warning("lost %" PRIu64 " records, whose threads or definitions are missing.",
                        session->orphans);
    if (session->lost[GAP_THROTTLED])
        message_warning("the kernel throttled sampling %" PRIu64 " times, so samples undercount.%s",
                        session->lost[GAP_THROTTLED], HINT(" ", "lower -F", "raise -c"));
    if (session->damaged_bytes)
        message_warning("the archive is partial: %" PRIu64
                        " bytes of the journal are damaged and were skipped. The journal is kept.",
                        session->damaged_bytes);
    for (guint i = 0; i < session->notices->len; i++)
        message_warning("%s", (const char *)session->notices->pdata[i]);
    if (!session->finished)
        message_warning("the recording was cut short, and its last moments may be partial.");
}

void summary_print(const struct timeline *timeline, const char *quoted_path, uint64_t archive_bytes)
{
    const struct session *session = timeline->session;
    uint64_t samples = 0;
    for (int outcome = 0; outcome < STACK_OUTCOMES; outcome++)
        samples += timeline->outcomes[outcome];
    guint processes = timeline->processes->len;
    bool has_aggregates = false;
    for (guint i = 0; i < processes; i++)
        has_aggregates |= ((const struct timeline_process *)timeline->processes->pdata[i])->pid == 0;
    g_autofree char *size = g_format_size_full(archive_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text,
                    "recorded %.3f s of %s%u process%s: %" PRIu64 " samples, %" PRIu64 " lost records, %s",
                    (double)(session->end - session->start) / 1e9, has_aggregates ? "at least " : "",
                    processes, processes == 1 ? "" : "es", samples, session_lost_records(session), size);
    append_stacks(text, timeline->outcomes);
    append_top_functions(text, timeline, samples);
    FOR_REPLAYERS_WITH (summarize, active, timeline)
        active->replayer->summarize(active->state, text);
    g_string_append_printf(text, "\nnext: " PROGRAM_NAME " report %s%s%s", quoted_path[0] == '-' ? "./" : "",
                           quoted_path, samples ? "" : " --view processes");
    message_status_clear();
    warn_of_gaps(session);
    message_notice("%s", text->str);
}
