/* Checks the straight lines against every synchronisation point, and bends them where that is needed. */
#include "tools/merge/clocks.h"

enum {
    FINEST_BEND_SHIFT = 20, /* a millisecond */
    KNOTS_MAX = 1 << 23,    /* of all clocks together */
    ROUNDS_MAX = 200,
    ROUNDING_NS = 2,
};

/* NTP slews each of two clocks by half of this at most. */
static const double STEEPEST_BEND = 1e-3;
/* Beyond it, floats round by more than a few nanoseconds, and the synchronisation points are not to be
 * believed anyway. */
static const double LARGEST_BEND_NS = 1e8;

struct clock_check {
    struct host_clock *clocks;
    bool bends;
    struct disorder disorder;
};

static void bend_up(struct host_clock *clock, int64_t elapsed, int64_t lack)
{
    float needed =
        nextafterf((float)(clock_bend_at(clock, elapsed) + (double)(lack + ROUNDING_NS)), INFINITY);
    float *knot = &clock->bends[(elapsed - clock->first) >> clock->bend_shift];
    knot[0] = MAX(knot[0], needed);
    knot[1] = MAX(knot[1], needed);
}

static void check_sync_point(void *self, const struct sync_point *sync_point)
{
    struct clock_check *check = self;
    int64_t latest = INT64_MIN;
    for (const struct moment *at = sync_point->departures;
         at < sync_point->departures + sync_point->departure_count; at++)
        latest = MAX(latest, clock_corrected(&check->clocks[at->clock], at->time));
    int64_t worst = 0;
    for (const struct moment *at = sync_point->arrivals;
         at < sync_point->arrivals + sync_point->arrival_count; at++) {
        int64_t lack = latest - clock_corrected(&check->clocks[at->clock], at->time);
        if (lack > 0 && check->bends)
            bend_up(&check->clocks[at->clock], at->time, lack);
        worst = MAX(worst, lack);
    }
    check->disorder.sync_points += worst > 0;
    check->disorder.worst_ns = MAX(check->disorder.worst_ns, (uint64_t)worst);
}

static struct disorder check_all(struct host_clock *clocks, struct sync_points *sync_points, bool bends)
{
    struct clock_check check = {.clocks = clocks, .bends = bends};
    sync_points_visit(sync_points, check_sync_point, &check);
    return check.disorder;
}

static size_t knot_count(const struct host_clock *clock)
{
    return ((clock->last - clock->first) >> clock->bend_shift) + 2;
}

/* Spreads each bend to both sides, so that no duration changes by much. Gives the largest. */
static double smooth(struct host_clock *clock)
{
    float fall = (float)ldexp(STEEPEST_BEND, (int)clock->bend_shift);
    float *bends = clock->bends;
    size_t count = knot_count(clock);
    for (size_t i = 1; i < count; i++)
        bends[i] = MAX(bends[i], bends[i - 1] - fall);
    float largest = bends[count - 1];
    for (size_t i = count - 1; i-- > 0;) {
        bends[i] = MAX(bends[i], bends[i + 1] - fall);
        largest = MAX(largest, bends[i]);
    }
    return largest;
}

/* Delaying an arrival delays the departures near it, so it takes rounds. Contradictions would take forever.
 */
static void bend(struct host_clock *clocks, uint32_t count, struct sync_points *sync_points,
                 struct clock_outcome *outcome)
{
    for (struct host_clock *clock = clocks; clock < clocks + count; clock++) {
        for (clock->bend_shift = FINEST_BEND_SHIFT; knot_count(clock) > KNOTS_MAX / count + 2;)
            clock->bend_shift++;
        clock->bends = g_new0(float, knot_count(clock));
    }
    double largest = 0;
    for (int round = 0; round < ROUNDS_MAX && largest < LARGEST_BEND_NS; round++) {
        if (check_all(clocks, sync_points, true).sync_points == 0) {
            outcome->remaining = (struct disorder){0};
            outcome->largest_bend_ns = (uint64_t)ceil(largest);
            return;
        }
        for (uint32_t i = 0; i < count; i++)
            largest = fmax(largest, smooth(&clocks[i]));
    }
    for (uint32_t i = 0; i < count; i++)
        g_clear_pointer(&clocks[i].bends, g_free);
}

void clocks_correct(struct host_clock *clocks, uint32_t count, struct sync_points *sync_points,
                    struct clock_outcome *outcome)
{
    *outcome = (struct clock_outcome){.by_dates = check_all(clocks, sync_points, false)};
    clocks_fit_lines(clocks, count, sync_points);
    /* Dates that contradict nothing are the better guess: the lines assume equal delays both ways. */
    for (uint32_t i = 0; i < count && outcome->by_dates.sync_points == 0; i++) {
        clocks[i].offset_ns = 0;
        clocks[i].drift = 0;
    }
    if (outcome->by_dates.sync_points)
        outcome->remaining = check_all(clocks, sync_points, false);
    if (outcome->remaining.sync_points)
        bend(clocks, count, sync_points, outcome);
}
