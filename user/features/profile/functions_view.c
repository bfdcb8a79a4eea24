/* The views `functions` and `binaries`: CPU time in each, and in it and all that it calls. */
#include "report/code_sums.h"
#include "report/mpi_folding.h"

enum {
    NAME,
    COSTS,
    BINARY = COSTS + COST_COLUMNS, /* of a function */
    COLUMN_COUNT = BINARY + 1 + EVENT_COLUMNS,
};

static struct table *tabulate(const struct profile *profile, bool by_function)
{
    struct table *table = table_new(&(struct column){by_function ? "function" : "binary", COLUMN_TEXT}, 1);
    cost_add_columns(table);
    if (by_function)
        table_add_column(table, (struct column){"binary", COLUMN_PATH}, "binary");
    cost_add_event_columns(table, profile);
    g_autoptr(GArray) sums = code_sums_by(profile, by_function ? code_key_of_function : code_key_of_binary);
    for (guint i = 0; i < sums->len; i++) {
        const struct code_sum *sum = &g_array_index(sums, struct code_sum, i);
        const struct trace_region *region =
            by_function ? profile->trace->regions->pdata[profile_function(profile, sum->example)]
                        : sum->example->region;
        struct cell cells[COLUMN_COUNT] = {
            [NAME] = by_function ? CELL_TEXT(region->name) : text_or_empty(region->binary),
            [BINARY] = text_or_empty(region->binary),
        };
        cost_add_row(table, cells, COSTS, profile, sum);
    }
    table_sort(table, NAME);
    table_sort(table, COSTS + COST_TOTAL_PCT);
    table_sort(table, COSTS + COST_SELF_PCT);
    return table;
}

static struct table *list_functions(const struct profile *profile, const struct view_options *options)
{
    if (options->unfolds_mpi)
        return tabulate(profile, true);
    struct profile folded = mpi_folding_copy(profile);
    bool has_folded = mpi_fold_library(&folded);
    struct table *table = tabulate(&folded, true);
    mpi_folding_clear_copy(&folded);
    if (has_folded)
        table->caption =
            g_strdup("MPI calls include the library's functions; report --unfold-mpi shows those");
    return table;
}

static struct table *list_binaries(const struct profile *profile,
                                   G_GNUC_UNUSED const struct view_options *options)
{
    return tabulate(profile, false);
}

static struct table *compute_functions(struct reader *reader, const struct view_options *options,
                                       GError **error)
{
    return code_view_compute(reader, options, list_functions, error);
}

static struct table *compute_binaries(struct reader *reader, const struct view_options *options,
                                      GError **error)
{
    return code_view_compute(reader, options, list_binaries, error);
}

const struct view functions_view = {
    .name = "functions", .compute = compute_functions, .traits = VIEW_OF_CODE | VIEW_FOLDS_MPI};
const struct view binaries_view = {.name = "binaries", .compute = compute_binaries, .traits = VIEW_OF_CODE};
