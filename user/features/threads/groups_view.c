/* The view `groups`: ranks, threads or processes that behave alike, and the few that do not. */
#include <inttypes.h>
#include <math.h>

#include "base/hints.h"
#include "base/message.h"
#include "features/threads/clusters.h"
#include "report/code_sums.h"
#include "report/mpi_frames.h"

static const char *const groupings[] = {"auto", "thread", "process", "rank", NULL};
static const char *const plurals[] = {
    [WORKERS_ARE_THREADS] = "threads", [WORKERS_ARE_PROCESSES] = "processes", [WORKERS_ARE_RANKS] = "ranks"};

enum {
    TOP_FUNCTION,
    GROUP,
    SIZE,
    OUTLIER,
    CPU_S,
    MIN_CPU_S,
    MAX_CPU_S,
    WAITING_S,
    TOP_PCT,
    COMMAND,
    MEMBERS, /* from here on, sentences */
    DIFFERENCE,
    COLUMN_COUNT,
};

static const struct column columns[COLUMN_COUNT] = {
    [TOP_FUNCTION] = {"top_function", COLUMN_TEXT},
    [GROUP] = {"group", COLUMN_INTEGER},
    [SIZE] = {"size", COLUMN_INTEGER},
    [OUTLIER] = {"outlier", COLUMN_TEXT},
    [CPU_S] = {"cpu_s", COLUMN_SECONDS},
    [MIN_CPU_S] = {"min_cpu_s", COLUMN_SECONDS},
    [MAX_CPU_S] = {"max_cpu_s", COLUMN_SECONDS},
    [WAITING_S] = {"waiting_s", COLUMN_SECONDS},
    [TOP_PCT] = {"top_pct", COLUMN_PERCENT},
    [COMMAND] = {"command", COLUMN_TEXT},
    [MEMBERS] = {"members", COLUMN_TEXT},
    [DIFFERENCE] = {"difference", COLUMN_TEXT},
};

enum {
    OUTLIER_FRACTION = 10, /* of all, at most; but one may always be an outlier */
    OUTLIERS_NAMED = 200,  /* characters in the caption */
};

struct grouping {
    const struct profile *profile;
    enum worker_unit unit;
    guint worker_count;
    const struct cluster *largest;
    GString *outliers;
};

/* Where in the library a waiting rank happens to spin says nothing, so all of that counts for the MPI call.
 */
static uint32_t *label_contexts(const struct profile *profile)
{
    const struct trace *trace = profile->trace;
    uint32_t *labels = g_new0(uint32_t, trace->context_count + 1);
    for (uint32_t i = 0; i < trace->context_count; i++) {
        const struct trace_context *context = &trace->contexts[i];
        uint32_t outer = context->parent ? labels[trace_context_index(trace, context->parent)] : 0;
        labels[i] = context->parent && mpi_function_name(trace->regions->pdata[outer])
                        ? outer
                        : profile_function(profile, context);
    }
    return labels;
}

static int64_t number_of(const struct worker *worker, enum worker_unit unit)
{
    return unit == WORKERS_ARE_RANKS     ? worker->location->rank
           : unit == WORKERS_ARE_THREADS ? worker->identity.tid
                                         : worker->identity.pid;
}

static int compare_numbers(const void *one, const void *other)
{
    int64_t first = *(const int64_t *)one, second = *(const int64_t *)other;
    return (first > second) - (first < second);
}

/* As --rank, --thread and --process take it: "0-2,5". */
static char *list_members(const struct cluster *cluster, enum worker_unit unit)
{
    g_autoptr(GArray) sorted = g_array_new(FALSE, FALSE, sizeof(int64_t));
    for (guint i = 0; i < cluster->members->len; i++)
        g_array_append_val(sorted, (int64_t){number_of(cluster->members->pdata[i], unit)});
    g_array_sort(sorted, compare_numbers);
    const int64_t *numbers = (const void *)sorted->data;
    GString *list = g_string_new(NULL);
    for (guint first = 0, last = 0; first < sorted->len; first = ++last) {
        while (last + 1 < sorted->len && numbers[last + 1] - 1 <= numbers[last])
            last++;
        g_string_append_printf(list, "%s%" PRId64, first ? "," : "", numbers[first]);
        if (numbers[last] > numbers[first])
            g_string_append_printf(list, "-%" PRId64, numbers[last]);
    }
    return g_string_free(list, FALSE);
}

static const char *region_name(const struct profile *profile, uint32_t region)
{
    return ((const struct trace_region *)profile->trace->regions->pdata[region])->name;
}

/* In the mean member, beyond that of `base`, which may be NULL. */
static double surplus(const struct profile *profile, const struct cluster *cluster,
                      const struct cluster *base, uint32_t region)
{
    return cluster_weight(profile, cluster, &cluster->functions[region]) -
           (base ? cluster_weight(profile, base, &base->functions[region]) : 0);
}

static uint32_t greatest_surplus(const struct profile *profile, const struct cluster *cluster,
                                 const struct cluster *base)
{
    uint32_t greatest = 0;
    for (uint32_t region = 1; region < profile->trace->regions->len; region++)
        if (surplus(profile, cluster, base, region) > surplus(profile, cluster, base, greatest))
            greatest = region;
    return greatest;
}

static char *describe_difference(const struct profile *profile, const struct cluster *cluster,
                                 const struct cluster *base)
{
    uint32_t regions[] = {greatest_surplus(profile, cluster, base), greatest_surplus(profile, base, cluster)};
    double amounts[] = {surplus(profile, cluster, base, regions[0]),
                        surplus(profile, base, cluster, regions[1])};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(regions); i++)
        if (amounts[i] > 0 && amounts[i] >= amounts[!i] / OUTLIER_FRACTION)
            g_string_append_printf(text, "%s%.*f %s %s in %s", text->len ? ", " : "",
                                   profile->weighs_events && profile->counts_whole_events ? 0 : 3, amounts[i],
                                   profile->weighs_events ? profile->event : "s", i ? "less" : "more",
                                   region_name(profile, regions[i]));
    return g_string_free(g_string_append(text, text->len ? " than in group 1" : ""), FALSE);
}

static void fill_times(struct cell *cells, const struct grouping *grouping, const struct cluster *cluster)
{
    double sum = 0, least = INFINITY, most = 0, waiting_ns = 0;
    bool knows_waits = !grouping->profile->trace->lacks_scheduling;
    for (guint i = 0; i < cluster->members->len; i++) {
        const struct worker *worker = cluster->members->pdata[i];
        if (!worker->cpu_s.filled)
            return;
        sum += worker->cpu_s.real;
        least = fmin(least, worker->cpu_s.real);
        most = fmax(most, worker->cpu_s.real);
        for (int state = THREAD_RUNNABLE; state < THREAD_STATE_COUNT; state++)
            waiting_ns += (double)worker->spent_ns[state];
        knows_waits &= !worker->is_scattered;
    }
    cells[CPU_S] = CELL_REAL(sum / cluster->members->len);
    cells[MIN_CPU_S] = CELL_REAL(least);
    cells[MAX_CPU_S] = CELL_REAL(most);
    cells[WAITING_S] = knows_waits ? CELL_REAL(waiting_ns / 1e9 / cluster->members->len) : CELL_EMPTY;
}

static void add_cluster(struct table *table, const struct grouping *grouping, const struct cluster *cluster)
{
    const struct profile *profile = grouping->profile;
    guint size = cluster->members->len;
    bool is_outlier = size <= MAX(grouping->worker_count / OUTLIER_FRACTION, 1) &&
                      2 * size <= grouping->largest->members->len;
    g_autofree char *members = list_members(cluster, grouping->unit);
    g_autofree char *difference =
        cluster == grouping->largest ? NULL : describe_difference(profile, cluster, grouping->largest);
    const struct trace_thread *first = &((const struct worker *)cluster->members->pdata[0])->identity;
    struct cell cells[COLUMN_COUNT] = {
        [GROUP] = CELL_INTEGER(table->rows->len + 1),
        [SIZE] = CELL_INTEGER(size),
        [OUTLIER] = CELL_TEXT(is_outlier ? "yes" : "no"),
        [COMMAND] = CELL_TEXT(grouping->unit == WORKERS_ARE_THREADS ? first->comm : first->process_comm),
        [MEMBERS] = CELL_TEXT(members),
        [DIFFERENCE] = text_or_empty(difference),
    };
    fill_times(cells, grouping, cluster);
    if (profile_weight(profile, &cluster->sum) > 0) {
        uint32_t top = greatest_surplus(profile, cluster, NULL);
        cells[TOP_FUNCTION] = CELL_TEXT(region_name(profile, top));
        cells[TOP_PCT] = cost_share(profile, &cluster->functions[top], &cluster->sum);
    }
    table_add_row(table, cells);
    if (is_outlier)
        g_string_append_printf(grouping->outliers, "%s%s", grouping->outliers->len ? "," : "", members);
}

static struct table *tabulate(const struct profile *profile, const GPtrArray *workers, enum worker_unit unit)
{
    struct table *table = table_new(columns, COLUMN_COUNT);
    table->note_count = COLUMN_COUNT - MEMBERS;
    if (profile->all.samples == 0) {
        table->caption = g_strdup("No samples, by which to tell what is alike.");
        return table;
    }
    g_autoptr(GPtrArray) clusters = clusters_find(profile, workers);
    g_autoptr(GString) outliers = g_string_new(NULL);
    struct grouping grouping = {profile, unit, workers->len, clusters->len ? clusters->pdata[0] : NULL,
                                outliers};
    for (guint i = 0; i < clusters->len; i++)
        add_cluster(table, &grouping, clusters->pdata[i]);
    table->caption = g_strdup_printf("%u %s in %u %s. Outliers: %s", workers->len,
                                     workers->len == 1 ? groupings[unit + 1] : plurals[unit], clusters->len,
                                     clusters->len == 1 ? "group" : "groups",
                                     outliers->len > OUTLIERS_NAMED ? "see below"
                                     : outliers->len                ? outliers->str
                                                                    : "none");
    return table;
}

static struct table *compute(struct reader *reader, const struct view_options *options, GError **error)
{
    const struct trace *trace = reader_trace(reader);
    /* After "auto", the groupings are in the order of the units. */
    enum worker_unit unit = options->grouping   ? options->grouping - 1
                            : trace->rank_count ? WORKERS_ARE_RANKS
                                                : WORKERS_ARE_THREADS;
    if (unit == WORKERS_ARE_RANKS && trace->rank_count == 0) {
        fail(error, "the archive knows of no MPI ranks.%s",
             HINT("\n", "record with --mpi", "use --by process"));
        return NULL;
    }
    struct profile profile;
    struct table *table = NULL;
    if (profile_init(&profile, trace, options, error)) {
        uint32_t *labels = label_contexts(&profile);
        g_autoptr(GPtrArray) workers =
            worker_sums_read(reader, &profile, options->range, unit, labels, error);
        g_free(labels);
        table = workers ? tabulate(&profile, workers, unit) : NULL;
    }
    profile_clear(&profile);
    return table;
}

const struct view groups_view = {
    .name = "groups", .compute = compute, .groupings = groupings, .traits = VIEW_WEIGHS};
