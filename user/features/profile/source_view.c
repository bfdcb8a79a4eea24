/* The view `source`: sampled lines among their neighbours, file by file and in order. */
#include <string.h>

#include "base/message.h"
#include "features/profile/source_files.h"
#include "report/code_sums.h"

enum {
    SOURCE,
    COSTS,
    FILE_NAME = COSTS + COST_COLUMNS,
    LINE,
    FUNCTION,
    COLUMN_COUNT = FUNCTION + 1 + EVENT_COLUMNS,
};

enum {
    NEIGHBOURS = 3,
    TEXT_ROWS = 100,
};

struct source_listing {
    const struct profile *profile;
    struct source_files *files;
    struct table *table;
    GHashTable *file_ranks; /* by path: the place of its hottest line */
};

static bool key_of_line(const struct profile *profile, const struct trace_context *context,
                        struct code_key *key)
{
    key->wide = (uintptr_t)context->source;
    return context->source && profile->picked[context->region->index];
}

static const struct trace_source *source_of(const void *sum)
{
    return ((const struct code_sum *)sum)->example->source;
}

static int hotter_first(const void *one, const void *other, void *profile)
{
    const struct code_sum *first = one, *second = other;
    double difference = profile_weight(profile, &second->self) - profile_weight(profile, &first->self);
    if (difference == 0)
        difference = profile_weight(profile, &second->total) - profile_weight(profile, &first->total);
    return (difference > 0) - (difference < 0);
}

static int in_reading_order(const void *one, const void *other, void *file_ranks)
{
    const struct trace_source *first = source_of(one), *second = source_of(other);
    if (strcmp(first->file, second->file) == 0)
        return (first->line > second->line) - (first->line < second->line);
    return GPOINTER_TO_UINT(g_hash_table_lookup(file_ranks, first->file)) <
                   GPOINTER_TO_UINT(g_hash_table_lookup(file_ranks, second->file))
               ? -1
               : 1;
}

/* `sum` is NULL for a neighbour. */
static void add_line(struct source_listing *listing, const char *file, uint32_t line,
                     const struct code_sum *sum)
{
    struct cell cells[COLUMN_COUNT] = {[SOURCE] = CELL_TEXT(source_files_line(listing->files, file, line)),
                                       [FILE_NAME] = CELL_TEXT(file),
                                       [LINE] = CELL_INTEGER(line),
                                       [FUNCTION] = sum ? CELL_TEXT(sum->example->region->name) : CELL_EMPTY};
    if (sum)
        cost_add_row(listing->table, cells, COSTS, listing->profile, sum);
    else
        table_add_row(listing->table, cells);
}

/* The lines of the first `count` sums, and those around them, of which some may have been sampled too. */
static void add_lines(struct source_listing *listing, const GArray *sums, guint count)
{
    g_autoptr(GArray) hot =
        g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(struct code_sum)), sums->data, count);
    g_autoptr(GArray) all = g_array_copy((GArray *)sums);
    g_array_sort_with_data(hot, in_reading_order, listing->file_ranks);
    g_array_sort_with_data(all, in_reading_order, listing->file_ranks);
    const struct code_sum *next = (const void *)all->data, *end = next + all->len;
    struct trace_source done = {"", 0};
    for (guint i = 0; i < count; i++) {
        const struct trace_source *middle = source_of(&g_array_index(hot, struct code_sum, i));
        if (strcmp(done.file, middle->file) != 0)
            done = (struct trace_source){middle->file, 0};
        done.line = MAX(done.line, middle->line - MIN(middle->line, NEIGHBOURS + 1));
        uint32_t last = MIN(middle->line + NEIGHBOURS, source_files_lines(listing->files, done.file)->len);
        while (done.line < last) {
            done.line++;
            const struct code_sum here = {.example = &(struct trace_context){.source = &done}};
            while (next < end && in_reading_order(next, &here, listing->file_ranks) < 0)
                next++;
            bool was_sampled = next < end && in_reading_order(next, &here, listing->file_ranks) == 0;
            add_line(listing, done.file, done.line, was_sampled ? next : NULL);
        }
    }
}

/* As many of the hottest lines as fit, with their neighbours. */
static void add_hottest(struct source_listing *listing, const GArray *sums, size_t limit)
{
    struct table *table = listing->table;
    add_lines(listing, sums, sums->len);
    guint all_rows = table->rows->len;
    if (!limit || all_rows <= limit)
        return;
    guint fitting = 1;
    for (guint too_many = sums->len; fitting + 1 < too_many;) {
        guint tried = (fitting + too_many) / 2;
        g_ptr_array_set_size(table->rows, 0);
        add_lines(listing, sums, tried);
        *(table->rows->len <= limit ? &fitting : &too_many) = tried;
    }
    g_ptr_array_set_size(table->rows, 0);
    add_lines(listing, sums, fitting);
    table->rows_omitted = all_rows - table->rows->len;
}

static struct table *new_table(const struct profile *profile)
{
    struct table *table = table_new(&(struct column){"source", COLUMN_TEXT}, 1);
    cost_add_columns(table);
    table_add_column(table, (struct column){"file", COLUMN_PATH}, "file");
    table_add_column(table, (struct column){"line", COLUMN_INTEGER}, "line");
    table_add_column(table, (struct column){"function", COLUMN_TEXT}, NULL);
    cost_add_event_columns(table, profile);
    table_hide_column(table, COSTS + COST_TOTAL_S);
    table_hide_column(table, COSTS + COST_SAMPLES);
    table->is_listing = true;
    return table;
}

static struct table *tabulate(const struct profile *profile, const struct view_options *options)
{
    g_autoptr(GHashTable) file_ranks = g_hash_table_new(g_str_hash, g_str_equal);
    struct source_listing listing = {profile, source_files_new(options->source_dirs), new_table(profile),
                                     file_ranks};
    g_autoptr(GArray) sums = code_sums_by(profile, key_of_line);
    g_array_sort_with_data(sums, hotter_first, (void *)profile);
    g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(struct code_sum));
    struct cost shown = {0};
    for (guint i = 0; i < sums->len; i++) {
        const struct code_sum *sum = &g_array_index(sums, struct code_sum, i);
        const struct trace_source *source = source_of(sum);
        if (!source_files_line(listing.files, source->file, source->line))
            continue;
        if (!g_hash_table_contains(file_ranks, source->file))
            g_hash_table_insert(file_ranks, (char *)source->file, GUINT_TO_POINTER(i));
        g_array_append_vals(found, sum, 1);
        cost_add(&shown, &sum->self);
    }
    if (found->len) {
        add_hottest(&listing, found, options->row_limit);
        listing.table->caption =
            g_strdup_printf("The lines of the source at hand have %.1f%% as their self cost.",
                            cost_share(profile, &shown, &profile->all).real);
    } else if (profile->all.samples) {
        message_warning(
            "%s", sums->len
                      ? "no sampled line is in a file below --source-dir.\n--view lines --format csv shows "
                        "the recorded paths."
                      : "no line is known.\nCompile with -g, or install the debug files, and record again.");
    }
    source_files_free(listing.files);
    code_warn_of_probed_samples(profile);
    return listing.table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    if (options->source_dirs)
        return code_view_compute(reader, options, tabulate, error);
    fail(error, "the view 'source' reads files only below a folder that you name.\nAdd --source-dir DIR.");
    return NULL;
}

const struct view source_view = {
    .name = "source", .compute = compute, .traits = VIEW_OF_CODE | VIEW_SHOWS_SOURCE, .text_rows = TEXT_ROWS};
