#include "convert/burst_weights.h"

#include <math.h>

#include "convert/timeline.h"

enum {
    /* Fewer might well be none, which no factor can make up for. Such threads are weighed together. */
    SAMPLES_EXPECTED_LEAST = 30,
};

/* A smaller correction is not worth an attribute on each sample, and a larger one has another cause. */
#define CORRECTION_LEAST 0.01
#define FACTOR_MOST 2.0

static bool applies(const struct session *session)
{
    return session->event_counts_time && session->sampling_sees_all && session->scheduling &&
           !session->waits_thinned;
}

void bursts_start_running(struct bursts *bursts, uint64_t time)
{
    if (!bursts->is_running)
        bursts->running_since = time;
    bursts->is_running = true;
}

void bursts_stop_running(struct bursts *bursts, const struct timeline *timeline)
{
    if (!bursts->is_running)
        return;
    uint64_t ran = timeline->now - bursts->running_since;
    bursts->running_ns += ran;
    bursts->burst_ns += bursts->was_woken ? MIN(ran, timeline->session->period) : 0;
    bursts->is_running = bursts->was_woken = false;
}

uint64_t bursts_add_sample(struct bursts *bursts, const struct timeline *timeline, uint64_t period)
{
    const struct session *session = timeline->session;
    period &= ~SAMPLE_IN_BURST;
    if (!bursts->was_woken || !bursts->is_running || !applies(session) ||
        timeline->now - bursts->running_since >= session->period)
        return period;
    bursts->sampled_ns += period ? period : session->period;
    return period | SAMPLE_IN_BURST;
}

/* A surplus of the kernel's count is the cost of wake-ups. A deficit is stolen time, which hits anywhere. */
static double charged_ns(const struct timeline_thread *thread)
{
    const struct bursts *bursts = &thread->bursts;
    if (!thread->cpu_time || !bursts->burst_ns)
        return (double)bursts->burst_ns;
    if (thread->cpu_time >= bursts->running_ns)
        return (double)(bursts->burst_ns + thread->cpu_time - bursts->running_ns);
    return (double)bursts->burst_ns * (double)thread->cpu_time / (double)bursts->running_ns;
}

static bool is_enough(const struct session *session, double burst_ns)
{
    /* The highest bit is the slowest rate. */
    double period = ldexp((double)session->period, (int)g_bit_storage(session->rates) - 1);
    return burst_ns >= SAMPLES_EXPECTED_LEAST * period;
}

static double factor_for(double charged, double sampled)
{
    bool is_plausible = charged < FACTOR_MOST * sampled && sampled < FACTOR_MOST * charged;
    return is_plausible && fabs(charged / sampled - 1) >= CORRECTION_LEAST ? charged / sampled : 0;
}

/* Samples that are missing for another reason must stay missing. */
static bool lacks_records(const struct session *session)
{
    static const enum gap_cause causes[] = {GAP_SCHED_RING, GAP_SAMPLE_RING, GAP_TASK_RING, GAP_RECURSION,
                                            GAP_THROTTLED};
    bool lacks = session->damaged_bytes || session->orphans;
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++)
        lacks |= session->lost[causes[i]] > 0;
    return lacks;
}

void bursts_settle(struct timeline *timeline)
{
    const struct session *session = timeline->session;
    if (!applies(session) || lacks_records(session))
        return;
    double rest_charged = 0;
    double rest_sampled = 0;
    for (guint i = 0; i < timeline->threads->len; i++) {
        const struct timeline_thread *thread = timeline->threads->pdata[i];
        if (!is_enough(session, (double)thread->bursts.burst_ns)) {
            rest_charged += charged_ns(thread);
            rest_sampled += (double)thread->bursts.sampled_ns;
        }
    }
    double rest_factor = is_enough(session, rest_charged) ? factor_for(rest_charged, rest_sampled) : 0;
    for (guint i = 0; i < timeline->threads->len; i++) {
        struct timeline_thread *thread = timeline->threads->pdata[i];
        thread->bursts.factor = is_enough(session, (double)thread->bursts.burst_ns)
                                    ? factor_for(charged_ns(thread), (double)thread->bursts.sampled_ns)
                                    : rest_factor;
    }
}
