#include "record/sample_timers.h"

#include <math.h>
#include <stdbool.h>

#include "base/units.h"

/* Sleeps are forgotten at this pace. Some eight a second are enough to keep a thread in step with a timer. */
#define SLEEPS_DECAY_NS (500.0 * NS_PER_MS)
#define SLEEPS_FOR_IRREGULAR 4
#define SLEEPS_FOR_REGULAR 1
/* The most by which a timer's rate differs from the mean: by chance, and to repay what is owed. */
#define RATE_SPREAD 0.3
#define REPAYMENT_MOST 0.1

enum {
    PAIRS = SAMPLE_TIMERS / 2,
    PERIODS_BETWEEN_DRAWS = 50, /* each draw interrupts the CPU twice */
};

void sample_timers_init(struct sample_timers *timers, uint64_t period, uint64_t now)
{
    *timers = (struct sample_timers){
        .mean_period = period, .periods = {period}, .started_at = {now}, .updated_at = now};
}

static bool is_irregular(const struct sample_timers *timers)
{
    return timers->periods[1];
}

/* `share` of the CPU's samples were that timer's to take. */
static void settle(struct sample_timers *timers, unsigned timer, double share, uint64_t now)
{
    uint64_t elapsed = now - timers->started_at[timer];
    uint64_t taken = elapsed / timers->periods[timer];
    timers->owed += share * (double)elapsed / (double)timers->mean_period - (double)taken;
}

/* One is as much faster as the other is slower, so the CPU's rate holds however late the next draw comes. */
static unsigned draw_pair(struct sample_timers *timers, unsigned pair, double periods_to_run, uint64_t now,
                          GRand *random)
{
    double samples_due = periods_to_run / PAIRS;
    double rate = 1 + CLAMP(timers->owed / PAIRS / samples_due, -REPAYMENT_MOST, REPAYMENT_MOST);
    double offset = g_rand_double_range(random, 0, RATE_SPREAD);
    for (unsigned timer = 2 * pair; timer < 2 * pair + 2; timer++) {
        timers->periods[timer] = (uint64_t)((double)(SAMPLE_TIMERS * timers->mean_period) /
                                            (rate + (timer % 2 ? offset : -offset)));
        timers->started_at[timer] = now;
    }
    timers->drawn_at = now;
    return 3U << 2 * pair;
}

static unsigned become_irregular(struct sample_timers *timers, uint64_t now, GRand *random)
{
    settle(timers, 0, 1, now);
    unsigned changed = 0;
    for (unsigned pair = 0; pair < PAIRS; pair++)
        changed |= draw_pair(timers, pair, PAIRS * PERIODS_BETWEEN_DRAWS, now, random);
    return changed;
}

static unsigned become_regular(struct sample_timers *timers, uint64_t now)
{
    for (unsigned timer = 0; timer < SAMPLE_TIMERS; timer++) {
        settle(timers, timer, 1.0 / SAMPLE_TIMERS, now);
        timers->periods[timer] = timer ? 0 : timers->mean_period;
    }
    timers->started_at[0] = now;
    return ALL_SAMPLE_TIMERS;
}

unsigned sample_timers_update(struct sample_timers *timers, uint64_t sleeps, uint64_t now, GRand *random)
{
    timers->recent_sleeps =
        (double)sleeps + timers->recent_sleeps * exp(-(double)(now - timers->updated_at) / SLEEPS_DECAY_NS);
    timers->updated_at = now;
    if (!is_irregular(timers))
        return timers->recent_sleeps >= SLEEPS_FOR_IRREGULAR ? become_irregular(timers, now, random) : 0;
    double periods_since_draw = (double)(now - timers->drawn_at) / (double)timers->mean_period;
    if (periods_since_draw < PERIODS_BETWEEN_DRAWS)
        return 0;
    if (timers->recent_sleeps < SLEEPS_FOR_REGULAR)
        return become_regular(timers, now);
    unsigned pair = timers->next_pair++ % PAIRS;
    for (unsigned timer = 2 * pair; timer < 2 * pair + 2; timer++)
        settle(timers, timer, 1.0 / SAMPLE_TIMERS, now);
    return draw_pair(timers, pair, PAIRS * periods_since_draw, now, random);
}
