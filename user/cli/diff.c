#include "cli/diff.h"

#include <math.h>
#include <stdlib.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/units.h"
#include "cli/scope_options.h"
#include "cli/table_options.h"
#include "tools/diff/comparison.h"

enum {
    EXIT_GREW = 3,
    BOTH_SIDES = SIDE_COUNT,
};

enum {
    OPTION_VIEW = OPTION_AFTER_TABLE,
    OPTION_COST,
    OPTION_SHARES,
    OPTION_WEIGHT,
    OPTION_FUNCTION,
    OPTION_UNFOLD_MPI,
    OPTION_FAIL_ABOVE,
    OPTION_SCOPES, /* of A, of B, and of both */
};

#define SCOPE_OF(side) (OPTION_SCOPES + (side)*SCOPE_OPTION_COUNT)

/* clang-format off */
#define SIDE_OPTIONS(side, prefix, name)                                                       \
    {SCOPE_OF(side) + SCOPE_FROM, prefix "from", "TIME", "--from for " name " alone."},        \
    {SCOPE_OF(side) + SCOPE_TO, prefix "to", "TIME", "--to for " name " alone."},              \
    {SCOPE_OF(side) + SELECT_PROCESS, prefix "process", "LIST", "--process for " name " alone."}, \
    {SCOPE_OF(side) + SELECT_THREAD, prefix "thread", "LIST", "--thread for " name " alone."}, \
    {SCOPE_OF(side) + SELECT_RANK, prefix "rank", "LIST", "--rank for " name " alone."},       \
    {SCOPE_OF(side) + SELECT_HOST, prefix "host", "LIST", "--host for " name " alone."}
/* clang-format on */

static const struct option_spec options[] = {
    {.help = "What to compare"},
    {OPTION_VIEW, "view", "functions|binaries|lines", "What each row is (default: functions)."},
    {OPTION_COST, "cost", "self|total", "A row's own cost (the default), or that with all it calls."},
    {OPTION_SHARES, "shares", NULL, "Scale B to A's total, for runs or slices of different lengths."},
    {OPTION_WEIGHT, "weight", "EVENT", "Time or a recorded counter (default: the sampled event)."},
    {OPTION_FUNCTION, "function", "NAME",
     "Only the functions of this name, which may have * and ?. Repeatable."},
    {OPTION_UNFOLD_MPI, "unfold-mpi", NULL,
     "Show the functions inside the MPI library, which otherwise count for their MPI call."},
    {OPTION_FAIL_ABOVE, "fail-above", "LIMIT",
     "Exit with 3 if a row or the total grew beyond noise, by more than this: 5% of A's total, or 200ms."},
    {.help = "Of what, on both sides"},
    SCOPE_OPTIONS(SCOPE_OF(BOTH_SIDES)),
    {.help = "Of what, on one side"},
    SIDE_OPTIONS(SIDE_A, "a-", "A"),
    SIDE_OPTIONS(SIDE_B, "b-", "B"),
    {.help = "Output"},
    TABLE_OPTIONS("text|csv|json"),
    {0},
};

struct growth_limit {
    const char *typed; /* NULL for none */
    double value;
    bool is_time; /* in seconds; otherwise per cent of A's total */
};

struct diff_config {
    struct comparison_options comparison;
    struct growth_limit limit;
    struct report_scope given[SIDE_COUNT + 1];
    unsigned given_options[SIDE_COUNT + 1]; /* a bit for each */
    struct table_options table;
};

static bool parse_limit(const char *text, struct growth_limit *limit, GError **error)
{
    g_autofree char *word = g_strstrip(g_strdup(text));
    char *end = NULL;
    *limit = (struct growth_limit){.typed = text, .value = g_ascii_strtod(word, &end)};
    bool is_number = end != word && isfinite(limit->value) && limit->value >= 0;
    if (is_number && (!*end || g_str_equal(g_strchug(end), "%")))
        return true;
    uint64_t nanoseconds = 0;
    if (!units_parse_time(text, &nanoseconds, NULL))
        return fail(error,
                    "'%s' is no limit.\nGive a share of A's total, such as 5%%, or a time, such as 200ms.",
                    text);
    limit->value = (double)nanoseconds / NS_PER_S;
    limit->is_time = true;
    return true;
}

static bool take_scope(struct diff_config *config, int id, const char *value, GError **error)
{
    int side = (id - OPTION_SCOPES) / SCOPE_OPTION_COUNT, option = (id - OPTION_SCOPES) % SCOPE_OPTION_COUNT;
    config->given_options[side] |= 1U << option;
    return scope_take_option(&config->given[side], option, value, error);
}

static bool handle_option(void *data, int id, const char *value, GError **error)
{
    static const char *const units[] = {
        [COMPARE_FUNCTIONS] = "functions", [COMPARE_BINARIES] = "binaries", [COMPARE_LINES] = "lines", NULL};
    static const char *const costs[] = {"self", "total", NULL};
    struct diff_config *config = data;
    struct comparison_options *chosen = &config->comparison;
    int index = 0;
    switch (id) {
    case OPTION_VIEW:
        if (!units_parse_choice(value, units, &index, error))
            return false;
        chosen->unit = index;
        return true;
    case OPTION_COST:
        if (!units_parse_choice(value, costs, &index, error))
            return false;
        chosen->with_callees = index;
        return true;
    case OPTION_SHARES:
        chosen->by_shares = true;
        return true;
    case OPTION_WEIGHT:
        chosen->weight = value;
        return true;
    case OPTION_FUNCTION:
        if (!chosen->functions)
            chosen->functions = g_ptr_array_new();
        g_ptr_array_add(chosen->functions, (char *)value);
        return true;
    case OPTION_UNFOLD_MPI:
        chosen->unfolds_mpi = true;
        return true;
    case OPTION_FAIL_ABOVE:
        return parse_limit(value, &config->limit, error);
    default:
        return id >= OPTION_SCOPES ? take_scope(config, id, value, error)
                                   : table_options_take(&config->table, id, value, NULL, error);
    }
}

static const struct report_scope *source_of(const struct diff_config *config, enum side side, int option)
{
    return &config->given[config->given_options[side] & 1U << option ? (int)side : BOTH_SIDES];
}

/* It borrows the lists of `config`. */
static struct report_scope scope_of(const struct diff_config *config, enum side side)
{
    struct report_scope scope = {.range = {source_of(config, side, SCOPE_FROM)->range.from,
                                           source_of(config, side, SCOPE_TO)->range.to}};
    for (int by = 0; by < SELECT_BY_COUNT; by++)
        scope.selection.lists[by] = source_of(config, side, by)->selection.lists[by];
    return scope;
}

static bool check_usage(const struct diff_config *config, const struct report_scope *scopes, char **operands,
                        GError **error)
{
    if (!operands[0] || (!operands[1] && !config->given_options[SIDE_A] && !config->given_options[SIDE_B]))
        return fail(error, "diff needs two archives, or two parts of one.\n"
                           "Name two folders, or one with options such as --a-rank 0 --b-rank 1.");
    if (operands[1] && operands[2])
        return fail(error,
                    "diff reads two archives, but '%s' is a third.\nSee '" PROGRAM_NAME " diff --help'.",
                    operands[2]);
    if (config->comparison.unfolds_mpi && config->comparison.unit != COMPARE_FUNCTIONS)
        return fail(
            error,
            "--unfold-mpi is only for --view functions.\nThe other views always show the MPI library.");
    return scope_check(&scopes[SIDE_A], error) && scope_check(&scopes[SIDE_B], error);
}

static int check_growth(const struct growth_limit *limit, const struct growth *growth)
{
    if (!limit->typed || !growth->name || (limit->is_time ? growth->amount : growth->pct) <= limit->value)
        return EXIT_SUCCESS;
    g_autoptr(GError) error = NULL;
    fail(&error, "%s grew by %.*f %s, which is %.1f%% of A's total: more than --fail-above %s.", growth->name,
         growth->is_time ? 3 : 0, growth->amount, growth->is_time ? "s" : "events", growth->pct,
         limit->typed);
    return command_failed(error, EXIT_GREW);
}

static int compare(const struct diff_config *config, struct reader *const *readers)
{
    g_autoptr(GError) error = NULL;
    struct growth growth = {0};
    struct table *table = comparison_compute(readers, &config->comparison, &growth, &error);
    g_autofree char *name G_GNUC_UNUSED = growth.name;
    for (int side = 0; side < SIDE_COUNT; side++) {
        /* That says more than that there are no samples. */
        g_autoptr(GError) missing = NULL;
        if ((table || reader_missed_selection(readers[side])) &&
            !scope_check_found(readers[side], &missing)) {
            g_clear_pointer(&table, table_free);
            g_prefix_error(&missing, side == SIDE_A ? "A: " : "B: ");
            return command_failed(missing, EXIT_FAILED);
        }
    }
    if (!table)
        return command_failed(error, EXIT_FAILED);
    if (config->limit.is_time && !growth.is_time) {
        table_free(table);
        fail(&error, "--fail-above is a time, but events are compared.%s",
             HINT("\n", "give a share", "add --weight time"));
        return command_failed(error, EXIT_USAGE);
    }
    int status = table_options_print(&config->table, table, table_options_limit(&config->table, 0));
    return status == EXIT_SUCCESS ? check_growth(&config->limit, &growth) : status;
}

static int open_and_compare(struct diff_config *config, char **operands)
{
    g_autoptr(GError) error = NULL;
    const struct report_scope scopes[SIDE_COUNT] = {scope_of(config, SIDE_A), scope_of(config, SIDE_B)};
    if (!check_usage(config, scopes, operands, &error))
        return command_failed(error, EXIT_USAGE);
    struct reader *readers[SIDE_COUNT] = {0};
    for (int side = 0; side < SIDE_COUNT && !error; side++) {
        config->comparison.ranges[side] = scopes[side].range;
        readers[side] = scope_open(&scopes[side], operands[operands[side] ? side : 0], &error);
        g_prefix_error(&error, side == SIDE_A ? "A: " : "B: ");
    }
    int status = error ? command_failed(error, EXIT_FAILED) : compare(config, readers);
    for (int side = 0; side < SIDE_COUNT; side++)
        g_clear_pointer(&readers[side], reader_close);
    return status;
}

static int run_diff(int argc, char **argv)
{
    struct diff_config config = {.given = {WHOLE_SCOPE, WHOLE_SCOPE, WHOLE_SCOPE},
                                 .table.format = &text_format};
    int status = open_and_compare(&config, command_parse(&diff_command, argc, argv, handle_option, &config));
    for (size_t i = 0; i < G_N_ELEMENTS(config.given); i++)
        trace_selection_clear(&config.given[i].selection);
    g_clear_pointer(&config.comparison.functions, g_ptr_array_unref);
    return status;
}

static const struct option_spec *list_options(void)
{
    return options;
}

const struct command diff_command = {
    .name = "diff",
    .usage = "A B [OPTIONS]\nDIR --a-OPTION VALUE --b-OPTION VALUE [OPTIONS]",
    .summary = "Compare two runs, time slices or ranks.",
    .options = list_options,
    .run = run_diff,
};
