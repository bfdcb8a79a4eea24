#include "report/code_sums.h"

#include <inttypes.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/pair_map.h"
#include "report/profile_weight.h"

/* One for each context. Indices are plus one, so that zero means none. */
struct context_node {
    struct cost inclusive;
    uint32_t sum;
    uint32_t next_child;
    uint32_t next_sibling;
};

static struct code_sum *sum_of(GArray *sums, const struct context_node *node)
{
    return node->sum ? &g_array_index(sums, struct code_sum, node->sum - 1) : NULL;
}

static void open_frame(struct code_sum *sum, const struct context_node *node)
{
    /* Only the outermost frame adds to the total, so that recursion counts once. */
    if (sum && sum->open_frames++ == 0)
        cost_add(&sum->total, &node->inclusive);
}

static void add_totals_below(const struct trace *trace, uint32_t root, struct context_node *nodes,
                             GArray *sums)
{
    open_frame(sum_of(sums, &nodes[root]), &nodes[root]);
    for (const struct trace_context *context = &trace->contexts[root]; context;) {
        struct context_node *node = &nodes[trace_context_index(trace, context)];
        if (node->next_child) {
            const struct context_node *child = &nodes[node->next_child - 1];
            context = &trace->contexts[node->next_child - 1];
            node->next_child = child->next_sibling;
            open_frame(sum_of(sums, child), child);
            continue;
        }
        struct code_sum *sum = sum_of(sums, node);
        if (sum)
            sum->open_frames--;
        context = context->parent;
    }
}

GArray *code_sums_by(const struct profile *profile, code_key_finder find_key)
{
    const struct trace *trace = profile->trace;
    GArray *sums = g_array_new(FALSE, FALSE, sizeof(struct code_sum));
    struct context_node *nodes = g_new0(struct context_node, trace->context_count + 1);
    struct pair_map by_key = {0};
    /* Children come after their parents, so each node is complete when its turn comes. */
    for (uint32_t i = trace->context_count; i-- > 0;) {
        const struct trace_context *context = &trace->contexts[i];
        struct context_node *node = &nodes[i];
        cost_add(&node->inclusive, &profile->costs[i]);
        if (node->inclusive.samples == 0)
            continue;
        struct code_key key = {0};
        if (find_key(profile, context, &key)) {
            uint32_t *slot = pair_map_claim(&by_key, key.wide, key.narrow);
            if (!*slot)
                *slot = g_array_append_val(sums, (struct code_sum){.example = context})->len;
            node->sum = *slot;
            cost_add(&sum_of(sums, node)->self, &profile->costs[i]);
        }
        if (!context->parent) {
            add_totals_below(trace, i, nodes, sums);
            continue;
        }
        struct context_node *parent = &nodes[trace_context_index(trace, context->parent)];
        cost_add(&parent->inclusive, &node->inclusive);
        node->next_sibling = parent->next_child;
        parent->next_child = i + 1;
    }
    pair_map_clear(&by_key);
    g_free(nodes);
    return sums;
}

bool code_key_of_function(const struct profile *profile, const struct trace_context *context,
                          struct code_key *key)
{
    key->narrow = profile_function(profile, context);
    return profile->picked[key->narrow];
}

bool code_key_of_binary(const struct profile *profile, const struct trace_context *context,
                        struct code_key *key)
{
    key->wide = (uintptr_t)context->region->binary;
    return profile->picked[context->region->index];
}

bool code_key_of_line(const struct profile *profile, const struct trace_context *context,
                      struct code_key *key)
{
    key->wide = (uintptr_t)context->source;
    return code_key_of_function(profile, context, key);
}

void cost_add_columns(struct table *table)
{
    static const struct column columns[COST_COLUMNS] = {
        [COST_SELF_S] = {"self_s", COLUMN_SECONDS},     [COST_TOTAL_S] = {"total_s", COLUMN_SECONDS},
        [COST_SELF_PCT] = {"self_pct", COLUMN_PERCENT}, [COST_TOTAL_PCT] = {"total_pct", COLUMN_PERCENT},
        [COST_SAMPLES] = {"samples", COLUMN_INTEGER},
    };
    for (size_t i = 0; i < COST_COLUMNS; i++)
        table_add_column(table, columns[i], columns[i].name);
}

struct column cost_event_column(const struct profile *profile, const char *name)
{
    return (struct column){name, profile->counts_whole_events ? COLUMN_INTEGER : COLUMN_SECONDS};
}

void cost_add_event_columns(struct table *table, const struct profile *profile)
{
    if (!profile->event)
        return;
    table_add_column(table, cost_event_column(profile, "self_events"), "self_events");
    table_add_column(table, cost_event_column(profile, "total_events"), "total_events");
}

struct cell cost_seconds(const struct profile *profile, const struct cost *cost)
{
    return profile->knows_time ? CELL_REAL(cost->seconds) : CELL_EMPTY;
}

struct cell cost_share(const struct profile *profile, const struct cost *part, const struct cost *whole)
{
    double all = profile_weight(profile, whole);
    return all > 0 ? CELL_REAL(100 * profile_weight(profile, part) / all) : CELL_EMPTY;
}

struct cell cost_events(const struct profile *profile, const struct cost *cost)
{
    return profile->counts_whole_events ? CELL_INTEGER(MIN(cost->events + 0.5, 0x1p62))
                                        : CELL_REAL(cost->events);
}

void cost_add_row(struct table *table, struct cell *cells, size_t first, const struct profile *profile,
                  const struct code_sum *sum)
{
    cells[first + COST_SELF_S] = cost_seconds(profile, &sum->self);
    cells[first + COST_TOTAL_S] = cost_seconds(profile, &sum->total);
    cells[first + COST_SELF_PCT] = cost_share(profile, &sum->self, &profile->all);
    cells[first + COST_TOTAL_PCT] = cost_share(profile, &sum->total, &profile->all);
    cells[first + COST_SAMPLES] = CELL_INTEGER(sum->self.samples);
    if (profile->event) {
        cells[table->column_count - 2] = cost_events(profile, &sum->self);
        cells[table->column_count - 1] = cost_events(profile, &sum->total);
    }
    table_add_row(table, cells);
}

static char *describe(const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    const struct cost *all = &profile->all;
    if (all->samples == 0 && trace->lacks_scheduling)
        return g_strdup("No samples.");
    if (all->samples == 0)
        return g_strconcat("No samples.", HINT(" For CPU time from the scheduler, try ", "--view processes"),
                           NULL);
    const struct trace_generator *generator = trace->generators->pdata[0];
    g_autofree char *events = profile_sampled_events(trace, " and ");
    bool is_mixed = !g_str_equal(events, generator->event);
    GString *text = g_string_new(NULL);
    if (profile->knows_time)
        g_string_printf(text, "%.3f s of CPU time in ", all->seconds);
    g_string_append_printf(text, "%" PRIu64 " %s of %s", all->samples,
                           all->samples == 1 ? "sample" : "samples", events);
    if (!profile->knows_time)
        g_string_append(text, ". " NO_CPU_TIME);
    else if (profile_shares_out_time(trace))
        g_string_append(text, ". Times are shared out by these samples, and so only estimates");
    if (is_mixed && !profile->weighs_counter)
        g_string_append_printf(text, ". Shares are of %s%s", profile->weighs_events ? profile->event : "time",
                               hint_applies("--weight") ? "; --weight chooses" : "");
    if (profile->weighs_counter)
        g_string_append_printf(text,
                               ". Shares are of %.*f %s; another %.*f came after a thread's last sample",
                               profile->counts_whole_events ? 0 : 3, all->events, profile->event,
                               profile->counts_whole_events ? 0 : 3, profile->unsampled_events);
    return g_string_free(text, FALSE);
}

struct table *code_view_compute(struct reader *reader, const struct view_options *options,
                                struct table *(*tabulate)(const struct profile *,
                                                          const struct view_options *),
                                GError **error)
{
    struct profile profile;
    struct table *table = NULL;
    if (profile_init(&profile, reader_trace(reader), options, error) &&
        profile_read(&profile, reader, options->range, NULL, error)) {
        table = tabulate(&profile, options);
        g_autofree char *remark = g_steal_pointer(&table->caption);
        g_autofree char *summary = describe(&profile);
        table->caption = g_strjoin(". ", summary, profile.all.samples ? remark : NULL, NULL);
    }
    profile_clear(&profile);
    return table;
}

void code_warn_of_probed_samples(const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    uint64_t samples = 0;
    const char *example = NULL;
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        if (profile->costs[i].samples && profile->picked[context->region->index] &&
            context->region->file[0] && !context->source && context->offset == TRACE_NO_OFFSET) {
            samples += profile->costs[i].samples;
            example = context->region->name;
        }
    }
    if (example)
        message_warning("probed functions, such as %s, have no lines or addresses for %" PRIu64
                        " of the samples.\n"
                        "Record without probes on them to see those.",
                        example, samples);
}
