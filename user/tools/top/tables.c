#include "tools/top/tables.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/date.h"
#include "base/hints.h"
#include "journal/reader.h"
#include "record/sample_events.h"

enum {
    BINARY_NAME_COLUMNS = 24
};

struct top_tables {
    const struct record_config *config;
    struct functions *functions;
    struct threads *threads;
    GHashTable *stacks; /* by CPU: the functions of its last sample, outermost first */
    uint64_t samples_ever;
    uint64_t lost_ever;
    char *notice;
    bool lost_switches;

    /* Of this interval: */
    uint64_t from;
    uint64_t to;
    uint64_t samples;
    uint64_t weight;
    uint64_t lost;
};

void picture_clear(struct picture *picture)
{
    g_clear_pointer(&picture->headline, g_free);
    g_clear_pointer(&picture->notice, g_free);
    for (int view = 0; view < TOP_VIEWS; view++)
        g_clear_pointer(&picture->tables[view], table_free);
}

struct top_tables *top_tables_new(const struct record_config *config, uint64_t start)
{
    struct top_tables *tables = g_new(struct top_tables, 1);
    *tables = (struct top_tables){
        .config = config,
        .functions = functions_new(),
        .threads = threads_new(config->scheduling),
        .stacks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
        .from = start,
        .to = start,
    };
    return tables;
}

void top_tables_free(struct top_tables *tables)
{
    threads_free(tables->threads);
    functions_free(tables->functions);
    g_hash_table_unref(tables->stacks);
    g_free(tables->notice);
    g_free(tables);
}

static void visit_piece(struct top_tables *tables, const GByteArray *piece, unsigned classes,
                        entry_visitor visit)
{
    struct journal_reader *reader =
        piece->len ? journal_reader_new_in((struct journal_store){-1, piece->data, piece->len}, NULL) : NULL;
    if (!reader)
        return;
    journal_reader_merge(reader, classes, visit, tables);
    journal_reader_free(reader);
}

static bool read_name(void *tables, const struct journal_entry *entry)
{
    functions_read(((struct top_tables *)tables)->functions, entry);
    return true;
}

void top_tables_read_names(struct top_tables *tables, const GByteArray *piece)
{
    visit_piece(tables, piece, STREAMS_OF(STREAM_SESSION) | STREAMS_OF(STREAM_SYMBOLS), read_name);
}

static const GPtrArray *follow_stack(struct top_tables *tables, uint32_t cpu,
                                     const struct stack_change *change)
{
    GPtrArray *stack = g_hash_table_lookup(tables->stacks, GUINT_TO_POINTER(cpu));
    if (!stack)
        g_hash_table_insert(tables->stacks, GUINT_TO_POINTER(cpu), stack = g_ptr_array_new());
    g_ptr_array_set_size(stack, (int)MIN(change->shared, stack->len));
    for (uint32_t i = 0; i < change->added; i++)
        g_ptr_array_add(stack, functions_find(tables->functions, stack_change_frame(change, i)));
    return stack;
}

static void read_sample(struct top_tables *tables, const struct journal_entry *entry)
{
    struct stack_change change;
    if (!stack_decode(entry, SAMPLE_STACK, &change))
        return;
    const GPtrArray *stack = follow_stack(tables, entry->cpu, &change);
    if (stack->len == 0 || entry_field(entry, SAMPLE_TID) == TID_IDLE)
        return;
    const struct sampling_config *sampling = &tables->config->sampling;
    uint64_t weight = entry_field(entry, SAMPLE_PERIOD) ? entry_field(entry, SAMPLE_PERIOD)
                                                        : sample_events_period(sampling);
    tables->samples++;
    tables->samples_ever++;
    tables->weight += weight;
    for (guint i = 0; i < stack->len; i++) {
        struct top_function *function = stack->pdata[i];
        function->total += function->last_sample == tables->samples_ever ? 0 : weight;
        function->last_sample = tables->samples_ever;
    }
    struct top_function *leaf = stack->pdata[stack->len - 1];
    leaf->self += weight;
    leaf->self_ever += weight;
    threads_add_sample(tables->threads, entry, leaf, event_counts_time(&sampling->event) ? weight : 0);
}

static void set_notice(struct top_tables *tables, char *notice)
{
    g_free(tables->notice);
    tables->notice = notice;
}

static void read_gap(struct top_tables *tables, const struct journal_entry *entry)
{
    if (entry_field(entry, GAP_CAUSE) == GAP_THROTTLED) {
        set_notice(tables, g_strconcat("the kernel has throttled sampling.",
                                       HINT(" ", "lower -F", "raise -c"), NULL));
        return;
    }
    tables->lost += entry_field(entry, GAP_COUNT);
    tables->lost_switches |= entry_field(entry, GAP_CAUSE) == GAP_SCHED_RING;
}

static bool read_event(void *context, const struct journal_entry *entry)
{
    struct top_tables *tables = context;
    if (entry->kind == ENTRY_SAMPLE)
        read_sample(tables, entry);
    else if (entry->kind == ENTRY_GAP)
        read_gap(tables, entry);
    else if (entry->kind == ENTRY_NOTICE)
        set_notice(tables, g_strdup(entry->texts[0]));
    else if (entry->kind == ENTRY_SLOWED)
        set_notice(tables, g_strdup_printf("sampling has been slowed %s.", entry->texts[0]));
    else
        threads_read(tables->threads, entry);
    return true;
}

void top_tables_read_events(struct top_tables *tables, const GByteArray *piece, uint64_t until)
{
    visit_piece(tables, piece,
                STREAMS_OF(STREAM_SESSION) | STREAMS_OF(STREAM_TASKS) | STREAMS_OF(STREAM_SCHED) |
                    STREAMS_OF(STREAM_SAMPLES),
                read_event);
    if (tables->lost_switches)
        threads_forget_states(tables->threads, until);
    tables->lost_switches = false;
    tables->to = until;
    g_hash_table_remove_all(tables->stacks);
    functions_end_piece(tables->functions);
}

static char *shorten(const char *binary)
{
    char *name = g_utf8_make_valid(binary, -1);
    if (g_utf8_strlen(name, -1) > BINARY_NAME_COLUMNS)
        memcpy(g_utf8_offset_to_pointer(name, BINARY_NAME_COLUMNS - 1), "+", sizeof "+");
    return name;
}

static struct table *list_functions(const struct top_tables *tables)
{
    bool counts_time = event_counts_time(&tables->config->sampling.event);
    const struct column columns[FUNCTIONS_COLUMNS] = {
        [FUNCTIONS_FUNCTION] = {"function", COLUMN_TEXT},
        [FUNCTIONS_SELF_PCT] = {"self_pct", COLUMN_PERCENT},
        [FUNCTIONS_TOTAL_PCT] = {"total_pct", COLUMN_PERCENT},
        [FUNCTIONS_SELF_EVER] = {counts_time ? "self_s" : "self_events",
                                 counts_time ? COLUMN_SECONDS : COLUMN_INTEGER},
        [FUNCTIONS_BINARY] = {"binary", COLUMN_TEXT},
    };
    struct table *table = table_new(columns, FUNCTIONS_COLUMNS);
    const double percent = 100 / (double)MAX(tables->weight, 1);
    g_autoptr(GList) all = functions_list(tables->functions);
    for (const GList *link = all; link; link = link->next) {
        const struct top_function *function = link->data;
        if (!function->total && !function->self_ever)
            continue;
        g_autofree char *binary = shorten(function->binary);
        const struct cell cells[FUNCTIONS_COLUMNS] = {
            [FUNCTIONS_FUNCTION] = CELL_TEXT(function->name),
            [FUNCTIONS_SELF_PCT] = CELL_REAL((double)function->self * percent),
            [FUNCTIONS_TOTAL_PCT] = CELL_REAL((double)function->total * percent),
            [FUNCTIONS_SELF_EVER] = counts_time ? CELL_REAL((double)function->self_ever / 1e9)
                                                : CELL_INTEGER(function->self_ever),
            [FUNCTIONS_BINARY] = binary[0] ? CELL_TEXT(binary) : CELL_EMPTY,
        };
        table_add_row(table, cells);
    }
    return table;
}

static char *write_headline(const struct top_tables *tables, guint threads, uint64_t cpu_ns)
{
    double elapsed = (double)MAX(tables->to - tables->from, 1);
    g_autofree char *time = date_local_time((int64_t)(tables->to + clock_offset(CLOCK_REALTIME)));
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%.8s  %.1f s, %u thread%s, %.2f CPUs, %" PRIu64 " samples of %s, %" PRIu64 " lost",
                    time, elapsed / 1e9, threads, threads == 1 ? "" : "s", (double)cpu_ns / elapsed,
                    tables->samples, tables->config->sampling.event.name, tables->lost);
    if (tables->lost_ever > tables->lost)
        g_string_append_printf(line, " (%" PRIu64 " in all)", tables->lost_ever);
    return g_string_free(line, FALSE);
}

struct picture top_tables_take_picture(struct top_tables *tables)
{
    uint64_t cpu_ns = 0;
    struct picture picture = {
        .notice = g_strdup(tables->notice),
        .tables = {[TOP_FUNCTIONS] = list_functions(tables),
                   [TOP_THREADS] = threads_end_interval(tables->threads, tables->from, tables->to, &cpu_ns)},
    };
    tables->lost_ever += tables->lost;
    picture.headline = write_headline(tables, picture.tables[TOP_THREADS]->rows->len, cpu_ns);
    functions_end_interval(tables->functions);
    tables->from = tables->to;
    tables->samples = tables->weight = tables->lost = 0;
    return picture;
}
