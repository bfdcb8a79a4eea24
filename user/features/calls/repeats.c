#include "features/calls/repeats.h"

#include <math.h>

#include "base/pair_map.h"
#include "call_records.h"

enum {
    FIRST_ITERATIONS = 3,
    CANDIDATES_MAX = 16,
    ITERATIONS_REMEMBERED = 2,
    LEARNING_CALLS = 8,
    CAPACITY_LEAST = 16,
};

struct average {
    float mean;
    float deviation;
};

struct remembered {
    struct repeated_call call;
    uint32_t previous;       /* how far back the same two calls last followed each other; or 0 */
    struct average duration; /* of the calls at this place in their iterations */
};

struct repeats {
    repeat_listener drop;
    void *context;
    uint32_t longest;
    uint32_t capacity;
    struct remembered *calls; /* a ring */
    uint64_t *last_seen;      /* by the hash of two calls, the count of calls after them */
    uint64_t count;

    uint32_t period;  /* 0 outside a loop */
    uint64_t matched; /* calls since it was found */
    unsigned regular; /* iterations in a row */
    bool has_outlier; /* this iteration */
    struct average iteration;
};

struct repeats *repeats_new(uint32_t longest, repeat_listener drop, void *context)
{
    return g_memdup2(&(struct repeats){.drop = drop, .context = context, .longest = longest},
                     sizeof(struct repeats));
}

void repeats_free(struct repeats *repeats)
{
    g_free(repeats->calls);
    g_free(repeats->last_seen);
    g_free(repeats);
}

/* 0 is the newest. */
static struct remembered *before(const struct repeats *repeats, uint64_t distance)
{
    return &repeats->calls[(repeats->count - 1 - distance) & (repeats->capacity - 1)];
}

static uint64_t reach(const struct repeats *repeats)
{
    return MIN(repeats->count, repeats->capacity);
}

static void remember(struct repeats *repeats, const struct repeated_call *call)
{
    if (repeats->count == repeats->capacity && repeats->capacity < ITERATIONS_REMEMBERED * repeats->longest) {
        repeats->capacity = MAX(2 * repeats->capacity, CAPACITY_LEAST);
        repeats->calls = g_renew(struct remembered, repeats->calls, repeats->capacity);
        g_free(repeats->last_seen);
        repeats->last_seen = g_new0(uint64_t, 4 * (size_t)repeats->capacity);
    }
    uint64_t pair = pair_hash(call->site + (repeats->count ? 3 * before(repeats, 0)->call.site : 0), 1);
    uint64_t *last = &repeats->last_seen[pair & (4 * repeats->capacity - 1)];
    uint64_t distance = *last ? repeats->count + 1 - *last : 0;
    *last = ++repeats->count;
    *before(repeats, 0) = (struct remembered){
        *call, distance <= repeats->longest ? (uint32_t)distance : 0, {(float)call->duration, 0}};
}

static uint64_t matching_calls(const struct repeats *repeats, uint64_t period)
{
    uint64_t count = 0;
    while (count + period < reach(repeats) &&
           before(repeats, count)->call.site == before(repeats, count + period)->call.site)
        count++;
    return count;
}

/* The distance at which the most calls repeat. Inside an inner loop that is the outer one's. */
static uint32_t find_period(const struct repeats *repeats)
{
    uint32_t best = 0;
    uint64_t most = 0;
    uint32_t distance = 0;
    for (int tried = 0; tried < CANDIDATES_MAX && before(repeats, distance)->previous; tried++) {
        distance += before(repeats, distance)->previous;
        if (distance > repeats->longest || distance >= reach(repeats))
            break;
        uint64_t matching = matching_calls(repeats, distance);
        if (matching > most) {
            most = matching;
            best = distance;
        }
    }
    return best;
}

/* Whether the value is further than `slack` from the average, which it then moves no more than that would. */
static bool learn(struct average *average, float value, float slack)
{
    float step = CLAMP(value - average->mean, -slack, slack);
    bool is_far = fabsf(value - average->mean) > slack;
    average->mean += step / LEARNING_CALLS;
    average->deviation += (fabsf(step) - average->deviation) / LEARNING_CALLS;
    return is_far;
}

static void judge_call(struct repeats *repeats)
{
    struct remembered *call = before(repeats, 0);
    struct average usual = before(repeats, repeats->period)->duration;
    if (usual.mean == 0)
        return;
    call->duration = usual;
    float slack = MAX(MAX(8 * usual.deviation, usual.mean), FILTER_NOISE_NS);
    repeats->has_outlier |= call->call.duration && learn(&call->duration, (float)call->call.duration, slack);
}

static void end_iteration(struct repeats *repeats)
{
    uint32_t period = repeats->period;
    uint64_t number = repeats->matched / period;
    struct average *usual = &repeats->iteration;
    float time = (float)(before(repeats, 0)->call.time - before(repeats, period)->call.time);
    if (number <= FIRST_ITERATIONS)
        *usual = (struct average){number == 1 ? time : MIN(time, usual->mean), 0};
    bool differs = learn(usual, time, MAX(MAX(6 * usual->deviation, usual->mean / 2), FILTER_NOISE_NS));
    repeats->regular = differs || repeats->has_outlier ? 0 : repeats->regular + 1;
    repeats->has_outlier = false;

    /* Where an iteration begins is not known, so one is dropped only between two that are regular too. */
    uint64_t middle = number - 1;
    if (repeats->regular < 3 || middle <= FIRST_ITERATIONS || (middle & (middle - 1)) == 0 ||
        repeats->count <= FILTER_FIRST_KEPT + 2 * (uint64_t)period)
        return;
    for (uint32_t distance = period; distance < 2 * period; distance++)
        if (before(repeats, distance)->call.number != NOT_DROPPABLE)
            repeats->drop(repeats->context, before(repeats, distance)->call.number);
}

void repeats_add(struct repeats *repeats, const struct repeated_call *call)
{
    remember(repeats, call);
    if (!repeats->period || before(repeats, repeats->period)->call.site != call->site) {
        repeats->period = find_period(repeats);
        repeats->matched = repeats->regular = repeats->has_outlier = 0;
    }
    if (!repeats->period)
        return;
    judge_call(repeats);
    if (++repeats->matched % repeats->period == 0)
        end_iteration(repeats);
}
