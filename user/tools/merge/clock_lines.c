/* One straight line for each clock, from what its links say about it and its peers. */
#include "tools/merge/clocks.h"
#include "tools/merge/links.h"

enum {
    SETTLING_SWEEPS = 200,
    ROUNDING_NS = 4,
    FIRST_TOLERANCE_NS = 256,
};

static const double LEAST_DOUBT_OF_DRIFT = 1e-12;
static const double LARGEST_DRIFT = 0.25;

/* The value of the second clock less that of the first. */
struct difference {
    uint32_t clocks[2];
    struct offset_estimate estimate;
};

struct fit {
    const struct host_clock *clocks;
    uint32_t count;
    const GArray *links;
    double *rates;
    double *offsets;
    double tolerance; /* by which the lines may miss a link */
};

static int compare_doubts(const void *one, const void *other)
{
    double a = ((const struct difference *)one)->estimate.doubt;
    double b = ((const struct difference *)other)->estimate.doubt;
    return (a > b) - (a < b);
}

/* Along a spanning tree of the surest differences. Each join moves the set that lacks the lower clock. */
static void follow_tree(double *values, uint32_t count, GArray *differences)
{
    g_autofree uint32_t *sets = sets_new(count);
    g_autofree uint32_t *next_in_set = sets_new(count);
    g_array_sort(differences, compare_doubts);
    for (guint i = 0; i < differences->len; i++) {
        const struct difference *step = &g_array_index(differences, struct difference, i);
        uint32_t first = set_root(sets, step->clocks[0]);
        uint32_t second = set_root(sets, step->clocks[1]);
        if (!set_join(sets, first, second))
            continue;
        double lack = values[step->clocks[0]] + step->estimate.value - values[step->clocks[1]];
        uint32_t member = MAX(first, second);
        do {
            values[member] += second > first ? lack : -lack;
            member = next_in_set[member];
        } while (member != MAX(first, second));
        uint32_t after_first = next_in_set[first];
        next_in_set[first] = next_in_set[second];
        next_in_set[second] = after_first;
    }
}

/* Towards weighted least squares: a tree alone would leave all its errors to the links that close a cycle. */
static void settle(double *values, uint32_t count, GArray *differences)
{
    memset(values, 0, count * sizeof *values);
    follow_tree(values, count, differences);
    struct pull {
        double sum;
        double weight;
    } *pulls = g_new(struct pull, count);
    for (int sweep = 0; sweep < SETTLING_SWEEPS; sweep++) {
        memset(pulls, 0, count * sizeof *pulls);
        for (guint i = 0; i < differences->len; i++) {
            const struct difference *step = &g_array_index(differences, struct difference, i);
            double weight = 1 / (step->estimate.doubt * step->estimate.doubt);
            double lack = values[step->clocks[0]] + step->estimate.value - values[step->clocks[1]];
            for (int end = 0; end < 2; end++) {
                pulls[step->clocks[end]].sum += weight * (end ? lack : -lack);
                pulls[step->clocks[end]].weight += weight;
            }
        }
        for (uint32_t i = 0; i < count; i++)
            values[i] += pulls[i].weight > 0 ? pulls[i].sum / pulls[i].weight / 2 : 0;
    }
    g_free(pulls);
}

static void anchor(const struct fit *fit, double *values)
{
    for (uint32_t i = fit->count; i-- > 0;)
        values[i] -= values[fit->clocks[i].reference];
}

static void fit_rates(struct fit *fit, bool guesses)
{
    g_autoptr(GArray) differences = g_array_new(FALSE, FALSE, sizeof(struct difference));
    for (guint i = 0; i < fit->links->len; i++) {
        const struct link *link = &g_array_index(fit->links, struct link, i);
        if (!link_is_two_way(link) && !guesses)
            continue;
        struct offset_estimate drift = link_is_two_way(link) ? link_drift(link) : link_drift_one_way(link);
        struct difference step = {{link->clocks[0], link->clocks[1]},
                                  {log1p(drift.value), MAX(drift.doubt, LEAST_DOUBT_OF_DRIFT)}};
        g_array_append_val(differences, step);
    }
    settle(fit->rates, fit->count, differences);
    anchor(fit, fit->rates);
    for (uint32_t i = 0; i < fit->count; i++)
        fit->rates[i] = exp(CLAMP(fit->rates[i], -LARGEST_DRIFT, LARGEST_DRIFT));
}

/* Of the second clock's offset less the first's. */
struct bounds {
    double least;
    double greatest;
};

static struct bounds bounds_of(const struct fit *fit, const struct link *link)
{
    double first_rate = fit->rates[link->clocks[0]];
    double rate = fit->rates[link->clocks[1]] / first_rate;
    double by_dates = (double)(fit->clocks[link->clocks[1]].date_ns - fit->clocks[link->clocks[0]].date_ns);
    return (struct bounds){first_rate * link_least_start(link, rate) - by_dates,
                           first_rate * link_greatest_start(link, rate) - by_dates};
}

/* Bellman and Ford's way to satisfy bounds on differences. False when they contradict each other. */
static bool push_into_bounds(const struct fit *fit, const struct bounds *bounds, double *offsets)
{
    for (uint32_t round = 0; round <= fit->count; round++) {
        bool moved = false;
        for (guint i = 0; i < fit->links->len; i++) {
            const uint32_t *clocks = g_array_index(fit->links, struct link, i).clocks;
            double least[] = {offsets[clocks[1]] - bounds[i].greatest, offsets[clocks[0]] + bounds[i].least};
            for (int end = 0; end < 2; end++) {
                double needed = least[end] + ROUNDING_NS - fit->tolerance;
                moved = moved || offsets[clocks[end]] < needed - 1;
                offsets[clocks[end]] = MAX(offsets[clocks[end]], needed);
            }
        }
        if (!moved)
            return true;
    }
    return false;
}

static void fit_offsets(struct fit *fit)
{
    g_autoptr(GArray) differences = g_array_new(FALSE, FALSE, sizeof(struct difference));
    struct bounds *bounds = g_new(struct bounds, fit->links->len + 1);
    for (guint i = 0; i < fit->links->len; i++) {
        const struct link *link = &g_array_index(fit->links, struct link, i);
        struct bounds range = bounds[i] = bounds_of(fit, link);
        bool dates_fit = range.least <= 0 && range.greatest >= 0;
        struct difference step = {
            {link->clocks[0], link->clocks[1]},
            {dates_fit ? 0 : (range.least + range.greatest) / 2, fabs(range.greatest - range.least) + 1}};
        if (link_is_two_way(link))
            g_array_append_val(differences, step);
    }
    double *settled = g_new(double, fit->count);
    settle(settled, fit->count, differences);
    fit->tolerance = 0;
    while (true) {
        memcpy(fit->offsets, settled, fit->count * sizeof *settled);
        if (push_into_bounds(fit, bounds, fit->offsets))
            break;
        fit->tolerance = MAX(2 * fit->tolerance, FIRST_TOLERANCE_NS);
    }
    g_free(settled);
    g_free(bounds);
    anchor(fit, fit->offsets);
}

static struct fit fit_lines(const struct host_clock *clocks, uint32_t count, const GArray *links,
                            bool guesses)
{
    struct fit fit = {clocks, count, links, g_new(double, count), g_new(double, count), 0};
    fit_rates(&fit, guesses);
    fit_offsets(&fit);
    return fit;
}

static void clear_fit(struct fit *fit)
{
    g_free(fit->rates);
    g_free(fit->offsets);
}

static void note_leeways(struct host_clock *clocks, const struct fit *fit)
{
    for (guint i = 0; i < fit->links->len; i++) {
        const struct link *link = &g_array_index(fit->links, struct link, i);
        struct bounds range = bounds_of(fit, link);
        for (int end = 0; end < 2; end++) {
            double *leeway = &clocks[link->clocks[end]].leeway_ns;
            *leeway = fmin(*leeway, fabs(range.greatest - range.least));
        }
    }
}

void clocks_fit_lines(struct host_clock *clocks, uint32_t count, struct sync_points *sync_points)
{
    if (count == 0)
        return;
    g_autoptr(GArray) links = links_collect(sync_points, count);
    g_autofree uint32_t *sets = sets_new(count);
    bool has_one_way = false;
    for (guint i = 0; i < links->len; i++) {
        const struct link *link = &g_array_index(links, struct link, i);
        set_join(sets, link->clocks[0], link->clocks[1]);
        has_one_way = has_one_way || !link_is_two_way(link);
    }
    for (uint32_t i = 0; i < count; i++)
        clocks[i].reference = set_root(sets, i);

    struct fit fit = fit_lines(clocks, count, links, false);
    if (fit.tolerance > 0 && has_one_way) {
        struct fit guessed = fit_lines(clocks, count, links, true);
        bool is_better = guessed.tolerance < fit.tolerance;
        clear_fit(is_better ? &fit : &guessed);
        fit = is_better ? guessed : fit;
    }
    for (uint32_t i = 0; i < count; i++) {
        clocks[i].offset_ns = llround(fit.offsets[i]);
        clocks[i].drift = fit.rates[i] - 1;
        clocks[i].leeway_ns = INFINITY;
    }
    note_leeways(clocks, &fit);
    clear_fit(&fit);
}
