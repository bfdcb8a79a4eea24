#include "tools/diff/comparison.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/hints.h"
#include "base/message.h"
#include "report/code_sums.h"
#include "report/mpi_folding.h"
#include "report/mpi_frames.h"
#include "report/profile_weight.h"
#include "tools/diff/matched_names.h"
#include "tools/diff/sampling_noise.h"

enum {
    NAME,
    AMOUNTS,
    DELTA = AMOUNTS + SIDE_COUNT,
    CHANGE_PCT,
    NOISE,
    SIGNIFICANT,
    SHARES,
    SAMPLES = SHARES + SIDE_COUNT,
    BINARY = SAMPLES + SIDE_COUNT,
    FILE_NAME,
    LINE,
    COLUMN_COUNT,
};

static const char *const side_names[SIDE_COUNT] = {"A", "B"};

struct compared_pair {
    const struct trace_context *example; /* of the heaviest code that goes by this name */
    const char *function;                /* its name in both archives */
    double example_weight;
    struct cost costs[SIDE_COUNT];
    double amounts[SIDE_COUNT];
    double delta;
    double noise;
};

struct comparison {
    const struct comparison_options *options;
    struct profile profiles[SIDE_COUNT];
    GPtrArray *names[SIDE_COUNT]; /* by region */
    GPtrArray *pairs;
    GHashTable *by_name;
    struct compared_pair whole;
};

static bool exceeds_noise(const struct compared_pair *pair)
{
    return fabs(pair->delta) > pair->noise;
}

static bool is_time(const struct profile *profile)
{
    return !profile->weighs_events || !profile->counts_whole_events;
}

static const char *weight_name(const struct profile *profile)
{
    return profile->weighs_events ? profile->event : "CPU time";
}

static const char *last_component(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Two builds lie in different folders, and often have different names. */
static char *shared_name(enum compared_unit unit, const char *function, const struct trace_context *context)
{
    if (unit == COMPARE_BINARIES)
        return g_strdup(last_component(context->region->binary));
    if (unit == COMPARE_LINES && context->source)
        return g_strdup_printf("%s at %s:%" PRIu32, function, last_component(context->source->file),
                               context->source->line);
    return g_strdup(function);
}

/* Lets the first region of a name stand for all, so that a stack with several of them counts once. */
static void unite_namesakes(struct profile *profile, const GPtrArray *names, enum compared_unit unit)
{
    const GPtrArray *regions = profile->trace->regions;
    g_autoptr(GHashTable) firsts = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < regions->len; i++) {
        const struct trace_region *region = regions->pdata[i];
        const char *name = unit == COMPARE_BINARIES ? last_component(region->binary) : names->pdata[i];
        if (!g_hash_table_contains(firsts, name))
            g_hash_table_insert(firsts, (char *)name, GUINT_TO_POINTER(i));
        profile->functions[i] = GPOINTER_TO_UINT(g_hash_table_lookup(firsts, name));
    }
}

static bool key_of_namesakes(const struct profile *profile, const struct trace_context *context,
                             struct code_key *key)
{
    key->narrow = profile_function(profile, context);
    return profile->picked[context->region->index];
}

/* One side may have the recorded MPI_Send where the other has only samples of PMPI_Send. */
static void fold_mpi(struct comparison *comparison)
{
    g_autoptr(GHashTable) picked = g_hash_table_new(g_str_hash, g_str_equal);
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct profile *profile = &comparison->profiles[side];
        for (guint i = 0; i < profile->trace->regions->len; i++) {
            const char *name = mpi_function_name(profile->trace->regions->pdata[i]);
            if (name && profile->picked[i])
                g_hash_table_add(picked, (char *)name);
        }
    }
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct profile *profile = &comparison->profiles[side];
        for (guint i = 0; i < profile->trace->regions->len; i++) {
            const char *name = mpi_function_name(profile->trace->regions->pdata[i]);
            if (!name || !g_hash_table_contains(picked, name))
                continue;
            profile->picked[i] = true;
            g_free(comparison->names[side]->pdata[i]);
            comparison->names[side]->pdata[i] = g_strdup(name);
        }
        mpi_fold_library(profile);
    }
}

static void add_side(struct comparison *comparison, enum side side)
{
    const struct comparison_options *options = comparison->options;
    struct profile *profile = &comparison->profiles[side];
    unite_namesakes(profile, comparison->names[side], options->unit);
    g_autoptr(GArray) sums =
        code_sums_by(profile, options->unit == COMPARE_LINES ? code_key_of_line : key_of_namesakes);
    for (guint i = 0; i < sums->len; i++) {
        const struct code_sum *sum = &g_array_index(sums, struct code_sum, i);
        const struct cost *cost = options->with_callees ? &sum->total : &sum->self;
        if (profile_weight(profile, cost) <= 0)
            continue;
        const char *function = comparison->names[side]->pdata[sum->example->region->index];
        g_autofree char *name = shared_name(options->unit, function, sum->example);
        struct compared_pair *pair = g_hash_table_lookup(comparison->by_name, name);
        if (!pair) {
            pair = g_new0(struct compared_pair, 1);
            g_ptr_array_add(comparison->pairs, pair);
            g_hash_table_insert(comparison->by_name, g_steal_pointer(&name), pair);
        }
        cost_add(&pair->costs[side], cost);
        if (!pair->example || profile_weight(profile, cost) > pair->example_weight) {
            pair->example = sum->example;
            pair->function = function;
            pair->example_weight = profile_weight(profile, cost);
        }
    }
    comparison->whole.costs[side] = profile->all;
}

/* Where samples weigh differently, the heavy ones make the noise. */
static double grain(const struct profile *profile, const struct cost *cost)
{
    if (profile_weight(profile, cost) <= 0)
        cost = &profile->all;
    return profile->weighs_events ? cost->event_squares / cost->events
                                  : cost->seconds / (double)cost->samples;
}

static void judge(const struct comparison *comparison, struct compared_pair *pair, double deviations)
{
    const struct profile *first = &comparison->profiles[SIDE_A];
    struct sampled_estimate estimates[SIDE_COUNT];
    for (int side = 0; side < SIDE_COUNT; side++) {
        const struct profile *profile = &comparison->profiles[side];
        double scale = comparison->options->by_shares
                           ? profile_weight(first, &first->all) / profile_weight(profile, &profile->all)
                           : 1;
        pair->amounts[side] = scale * profile_weight(profile, &pair->costs[side]);
        estimates[side] =
            (struct sampled_estimate){pair->amounts[side], scale * grain(profile, &pair->costs[side])};
    }
    pair->delta = pair->amounts[SIDE_B] - pair->amounts[SIDE_A];
    pair->noise = sampling_noise(estimates[SIDE_A], estimates[SIDE_B], deviations);
}

static int compare_pairs(const void *one, const void *other)
{
    const struct compared_pair *first = *(const struct compared_pair *const *)one,
                               *second = *(const struct compared_pair *const *)other;
    if (exceeds_noise(first) != exceeds_noise(second))
        return exceeds_noise(first) ? -1 : 1;
    double difference = fabs(second->delta) - fabs(first->delta);
    return difference != 0 ? (difference > 0) - (difference < 0) : strcmp(first->function, second->function);
}

static struct table *new_table(const struct profile *profile, enum compared_unit unit)
{
    bool of_events = profile->weighs_events;
    enum column_type type = is_time(profile) ? COLUMN_SECONDS : COLUMN_INTEGER;
    const struct column columns[COLUMN_COUNT] = {
        [NAME] = {unit == COMPARE_BINARIES ? "binary" : "function", COLUMN_TEXT},
        [AMOUNTS + SIDE_A] = {of_events ? "a_events" : "a_s", type},
        [AMOUNTS + SIDE_B] = {of_events ? "b_events" : "b_s", type},
        [DELTA] = {of_events ? "delta_events" : "delta_s", type},
        [CHANGE_PCT] = {"change_pct", COLUMN_PERCENT},
        [NOISE] = {of_events ? "noise_events" : "noise_s", type},
        [SIGNIFICANT] = {"significant", COLUMN_TEXT},
        [SHARES + SIDE_A] = {"a_pct", COLUMN_PERCENT},
        [SHARES + SIDE_B] = {"b_pct", COLUMN_PERCENT},
        [SAMPLES + SIDE_A] = {"a_samples", COLUMN_INTEGER},
        [SAMPLES + SIDE_B] = {"b_samples", COLUMN_INTEGER},
        [BINARY] = {"binary", COLUMN_PATH},
        [FILE_NAME] = {"file", COLUMN_PATH},
        [LINE] = {"line", COLUMN_INTEGER},
    };
    struct table *table = table_new(columns, unit == COMPARE_BINARIES ? BINARY
                                             : unit == COMPARE_LINES  ? COLUMN_COUNT
                                                                      : FILE_NAME);
    for (int side = 0; side < SIDE_COUNT; side++)
        table_hide_column(table, SAMPLES + side);
    return table;
}

static struct cell amount_cell(const struct profile *profile, double amount)
{
    return is_time(profile) ? CELL_REAL(amount) : CELL_INTEGER(round(CLAMP(amount, -0x1p62, 0x1p62)));
}

static void add_row(struct table *table, const struct comparison *comparison,
                    const struct compared_pair *pair)
{
    const struct profile *profiles = comparison->profiles;
    const struct trace_region *region = pair->example->region;
    const struct trace_source *source = pair->example->source;
    struct cell cells[COLUMN_COUNT] = {
        [NAME] = comparison->options->unit == COMPARE_BINARIES ? text_or_empty(last_component(region->binary))
                                                               : CELL_TEXT(pair->function),
        [DELTA] = amount_cell(profiles, pair->delta),
        [CHANGE_PCT] =
            pair->amounts[SIDE_A] > 0 ? CELL_REAL(100 * pair->delta / pair->amounts[SIDE_A]) : CELL_EMPTY,
        [NOISE] = amount_cell(profiles, pair->noise),
        [SIGNIFICANT] = CELL_TEXT(exceeds_noise(pair) ? "yes" : "no"),
        [BINARY] = text_or_empty(region->binary),
        [FILE_NAME] = text_or_empty(source ? source->file : NULL),
        [LINE] = source && source->line ? CELL_INTEGER(source->line) : CELL_EMPTY,
    };
    for (int side = 0; side < SIDE_COUNT; side++) {
        cells[AMOUNTS + side] = amount_cell(profiles, pair->amounts[side]);
        cells[SHARES + side] = cost_share(&profiles[side], &pair->costs[side], &profiles[side].all);
        cells[SAMPLES + side] = CELL_INTEGER(pair->costs[side].samples);
    }
    table_add_row(table, cells);
}

static char *describe(const struct comparison *comparison)
{
    const struct profile *profiles = comparison->profiles;
    const struct compared_pair *whole = &comparison->whole;
    int digits = is_time(profiles) ? 3 : 0;
    const char *unit = is_time(profiles) ? " s" : "";
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s: %.*f%s in A, %.*f%s in B", weight_name(profiles), digits,
                    whole->amounts[SIDE_A], unit, digits,
                    profile_weight(&profiles[SIDE_B], &whole->costs[SIDE_B]), unit);
    if (comparison->options->by_shares)
        g_string_append(text, ", which is scaled to A's total");
    else
        g_string_append_printf(text, " (%+.1f%%, %s sampling noise)",
                               100 * whole->delta / whole->amounts[SIDE_A],
                               exceeds_noise(whole) ? "beyond" : "within");
    unsigned changes = 0;
    for (guint i = 0; i < comparison->pairs->len; i++)
        changes += exceeds_noise(comparison->pairs->pdata[i]);
    g_string_append_printf(text, ". Rows that changed beyond noise: %u of %u.", changes,
                           comparison->pairs->len);
    return g_string_free(text, FALSE);
}

static struct growth find_growth(const struct comparison *comparison)
{
    const struct compared_pair *whole = &comparison->whole;
    const struct compared_pair *largest =
        !comparison->options->functions && whole->delta > whole->noise ? whole : NULL;
    for (guint i = 0; i < comparison->pairs->len; i++) {
        const struct compared_pair *pair = comparison->pairs->pdata[i];
        if (pair->delta > pair->noise && (!largest || pair->delta >= largest->delta))
            largest = pair;
    }
    struct growth growth = {.is_time = is_time(comparison->profiles)};
    if (!largest)
        return growth;
    g_autofree char *row =
        largest == whole ? NULL : shared_name(comparison->options->unit, largest->function, largest->example);
    growth.name = row ? g_strdup_printf("'%s'", row) : g_strdup("the total");
    growth.amount = largest->delta;
    growth.pct = 100 * largest->delta / whole->amounts[SIDE_A];
    return growth;
}

static struct table *tabulate(struct comparison *comparison)
{
    GPtrArray *pairs = comparison->pairs;
    matched_names_find(
        (const struct trace *[]){comparison->profiles[SIDE_A].trace, comparison->profiles[SIDE_B].trace},
        comparison->names);
    if (comparison->options->unit == COMPARE_FUNCTIONS && !comparison->options->unfolds_mpi)
        fold_mpi(comparison);
    add_side(comparison, SIDE_A);
    add_side(comparison, SIDE_B);
    double deviations = sampling_noise_deviations(pairs->len + 1);
    judge(comparison, &comparison->whole, deviations);
    for (guint i = 0; i < pairs->len; i++)
        judge(comparison, pairs->pdata[i], deviations);
    g_ptr_array_sort(pairs, compare_pairs);
    struct table *table = new_table(comparison->profiles, comparison->options->unit);
    for (guint i = 0; i < pairs->len; i++)
        add_row(table, comparison, pairs->pdata[i]);
    table->caption = describe(comparison);
    return table;
}

static bool pick_functions(struct profile *profiles, const GPtrArray *patterns, GError **error)
{
    for (int side = 0; patterns && side < SIDE_COUNT; side++)
        memset(profiles[side].picked, false, profiles[side].trace->regions->len);
    for (guint i = 0; patterns && i < patterns->len; i++) {
        bool is_in_a = profile_pick_function(&profiles[SIDE_A], patterns->pdata[i], NULL);
        if (!profile_pick_function(&profiles[SIDE_B], patterns->pdata[i], is_in_a ? NULL : error) && !is_in_a)
            return false;
    }
    return true;
}

static bool read_profiles(struct comparison *comparison, struct reader *const *readers, GError **error)
{
    const struct comparison_options *options = comparison->options;
    struct profile *profiles = comparison->profiles;
    for (int side = 0; side < SIDE_COUNT; side++) {
        if (!profile_init(&profiles[side], reader_trace(readers[side]),
                          &(struct view_options){.weight = options->weight}, error)) {
            g_prefix_error(error, "%s: ", side_names[side]);
            return false;
        }
    }
    if (g_ascii_strcasecmp(weight_name(&profiles[SIDE_A]), weight_name(&profiles[SIDE_B])) != 0)
        return fail(error, "cannot compare %s in A with %s in B.%s", weight_name(&profiles[SIDE_A]),
                    weight_name(&profiles[SIDE_B]),
                    HINT("\n", "add --weight time", "record both with the same event"));
    if (!pick_functions(profiles, options->functions, error))
        return false;
    for (int side = 0; side < SIDE_COUNT; side++) {
        struct profile *profile = &profiles[side];
        if (!profile_read(profile, readers[side], options->ranges[side], NULL, error))
            return false;
        if (!(profile_weight(profile, &profile->all) > 0))
            return fail(
                error,
                "cannot compare: %s has no samples of %s.\nWiden the selection, or record a longer run.",
                side_names[side], weight_name(profile));
    }
    return true;
}

struct table *comparison_compute(struct reader *const readers[SIDE_COUNT],
                                 const struct comparison_options *options, struct growth *growth,
                                 GError **error)
{
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) names_in_a = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) names_in_b = g_ptr_array_new_with_free_func(g_free);
    struct comparison comparison = {
        .options = options, .names = {names_in_a, names_in_b}, .pairs = pairs, .by_name = by_name};
    struct table *table = read_profiles(&comparison, readers, error) ? tabulate(&comparison) : NULL;
    if (table)
        *growth = find_growth(&comparison);
    for (int side = 0; side < SIDE_COUNT; side++)
        profile_clear(&comparison.profiles[side]);
    return table;
}
