#include "report/profile.h"

#include <string.h>

#include "base/prefetch.h"
#include "base/units.h"
#include "report/profile_weight.h"

enum {
    SAMPLES_AT_ONCE = 64
};

struct profile_sample {
    uint32_t context;
    bool counts_time;
    double weight;
    double events;
};

struct profile_collector {
    struct profile *profile;
    const struct profile_observer *observer; /* may be NULL */
    bool in_thread;
    struct counter_follower counter;
    /* The current thread's samples, which wait until its running time is known. */
    struct cost *thread_costs;
    double *thread_periods;  /* of generators that do not count time */
    GArray *thread_contexts; /* the indices where it has samples */
    double thread_total;     /* of the periods */
    bool holds_samples;
    /* These wait while their costs are fetched into the cache. All are of one thread, or of none. */
    struct profile_sample fresh[SAMPLES_AT_ONCE];
    unsigned fresh_count;
};

static struct cost *current_costs(const struct profile_collector *collector)
{
    return collector->in_thread && collector->holds_samples ? collector->thread_costs
                                                            : collector->profile->costs;
}

static void add_fresh_samples(struct profile_collector *collector)
{
    struct cost *costs = current_costs(collector);
    bool is_held = costs == collector->thread_costs;
    for (unsigned i = 0; i < collector->fresh_count; i++) {
        const struct profile_sample *sample = &collector->fresh[i];
        struct cost *cost = &costs[sample->context];
        if (is_held && cost->samples == 0)
            g_array_append_vals(collector->thread_contexts, &sample->context, 1);
        cost_add(cost, &(struct cost){.seconds = sample->counts_time ? sample->weight : 0,
                                      .events = sample->events,
                                      .event_squares = sample->events * sample->events,
                                      .samples = 1});
        if (!sample->counts_time && is_held && !collector->profile->trace->lacks_scheduling) {
            collector->thread_periods[sample->context] += sample->weight;
            collector->thread_total += sample->weight;
        }
    }
    collector->fresh_count = 0;
}

static void on_thread_begin(void *self, G_GNUC_UNUSED const struct walker *walker)
{
    struct profile_collector *collector = self;
    add_fresh_samples(collector);
    collector->in_thread = true;
}

static void release_samples(struct profile_collector *collector, double running_s)
{
    const uint32_t *contexts = (const void *)collector->thread_contexts->data;
    guint count = collector->thread_contexts->len;
    for (guint i = 0; collector->thread_total > 0 && i < count; i++) {
        collector->thread_costs[contexts[i]].seconds +=
            running_s * collector->thread_periods[contexts[i]] / collector->thread_total;
        collector->thread_periods[contexts[i]] = 0;
    }
    if (collector->observer)
        collector->observer->thread_sampled(collector->observer->client.self, contexts, count,
                                            collector->thread_costs);
    for (guint i = 0; i < count; i++) {
        cost_add(&collector->profile->costs[contexts[i]], &collector->thread_costs[contexts[i]]);
        collector->thread_costs[contexts[i]] = (struct cost){0};
    }
    g_array_set_size(collector->thread_contexts, 0);
    collector->thread_total = 0;
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    struct profile_collector *collector = self;
    add_fresh_samples(collector);
    release_samples(collector, (double)walker->spent_ns[THREAD_RUNNING] / NS_PER_S);
    collector->profile->unsampled_events += counter_follower_end_thread(&collector->counter);
    collector->in_thread = false;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct profile_collector *collector = self;
    if (collector->in_thread)
        counter_follower_read(&collector->counter, metric, values,
                              time_range_contains(walker->range, walker->time));
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      const struct trace_context *context, const struct trace_generator *generator,
                      double weight)
{
    struct profile_collector *collector = self;
    struct profile *profile = collector->profile;
    uint32_t index = trace_context_index(profile->trace, context);
    bool is_counted = !generator->counts_time && g_strcmp0(generator->event, profile->event) == 0;
    double events = profile->weighs_counter ? counter_follower_take(&collector->counter)
                    : is_counted            ? weight
                                            : 0;
    prefetch(&current_costs(collector)[index]);
    collector->fresh[collector->fresh_count++] =
        (struct profile_sample){index, generator->counts_time, weight, events};
    if (collector->fresh_count == SAMPLES_AT_ONCE)
        add_fresh_samples(collector);
}

static const struct trace_generator *find_generator(const struct trace *trace, bool counts_time)
{
    for (guint i = 0; i < trace->generators->len; i++)
        if (((const struct trace_generator *)trace->generators->pdata[i])->counts_time == counts_time)
            return trace->generators->pdata[i];
    return NULL;
}

bool profile_knows_time(const struct trace *trace)
{
    return !trace->lacks_scheduling || find_generator(trace, true);
}

bool profile_shares_out_time(const struct trace *trace)
{
    return find_generator(trace, false);
}

/* The event that weighs samples by default; NULL for time, which is all that merged recordings may share. */
static const struct trace_generator *find_default_weight(const struct trace *trace)
{
    const struct trace_generator *counted = find_generator(trace, false);
    for (guint i = 0; counted && profile_knows_time(trace) && i < trace->generators->len; i++)
        if (!g_str_equal(((const struct trace_generator *)trace->generators->pdata[i])->event,
                         counted->event))
            return NULL;
    return counted;
}

static guint hash_region(const void *key)
{
    const struct trace_region *region = key;
    return g_str_hash(region->name) ^ g_str_hash(region->binary);
}

static gboolean regions_look_alike(const void *left_key, const void *right_key)
{
    const struct trace_region *left = left_key, *right = right_key;
    return strcmp(left->name, right->name) == 0 && strcmp(left->binary, right->binary) == 0;
}

static void find_functions(struct profile *profile)
{
    const GPtrArray *regions = profile->trace->regions;
    g_autoptr(GHashTable) seen = g_hash_table_new(hash_region, regions_look_alike);
    for (guint i = 0; i < regions->len; i++) {
        const struct trace_region *first = g_hash_table_lookup(seen, regions->pdata[i]);
        if (!first)
            g_hash_table_add(seen, regions->pdata[i]);
        profile->functions[i] = first ? first->index : i;
    }
}

bool profile_init(struct profile *profile, const struct trace *trace, const struct view_options *options,
                  GError **error)
{
    const struct trace_generator *counted = find_default_weight(trace);
    *profile = (struct profile){
        .trace = trace,
        .costs = g_new0(struct cost, trace->context_count + 1),
        .functions = g_new0(uint32_t, trace->regions->len + 1),
        .picked = g_new0(bool, trace->regions->len + 1),
        .knows_time = profile_knows_time(trace),
        .event = counted ? counted->event : NULL,
        .counts_whole_events = true,
        .weighs_events = counted,
    };
    find_functions(profile);
    return profile_choose_weight(profile, options->weight, error) &&
           profile_pick_functions(profile, options->functions, error);
}

bool profile_read(struct profile *profile, struct reader *reader, struct time_range range,
                  const struct profile_observer *observer, GError **error)
{
    const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin,
        .thread_end = on_thread_end,
        .sample = profile->skips_samples ? NULL : on_sample,
        .metric = profile->weighs_counter ? on_metric : NULL,
    };
    const struct trace *trace = profile->trace;
    struct profile_collector collector = {
        .profile = profile,
        .observer = observer,
        .thread_costs = g_new0(struct cost, trace->context_count + 1),
        .thread_periods = g_new0(double, trace->context_count + 1),
        .thread_contexts = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .holds_samples = observer || find_generator(trace, false),
    };
    counter_follower_init(&collector.counter, trace, profile->weighs_counter ? profile->event : NULL);
    struct walker_client clients[2] = {{visitor, &collector}};
    if (observer)
        clients[1] = observer->client;
    bool is_read = walker_run_all(reader, range, clients, observer ? 2 : 1, error);
    add_fresh_samples(&collector);
    for (uint32_t i = 0; i < trace->context_count; i++)
        cost_add(&profile->all, &profile->costs[i]);
    counter_follower_clear(&collector.counter);
    g_array_unref(collector.thread_contexts);
    g_free(collector.thread_periods);
    g_free(collector.thread_costs);
    return is_read;
}

void profile_clear(struct profile *profile)
{
    g_free(profile->costs);
    g_free(profile->functions);
    g_free(profile->picked);
}

struct cost *profile_collect(struct reader *reader, struct time_range range, GError **error)
{
    struct profile profile;
    bool is_read = profile_init(&profile, reader_trace(reader), &(struct view_options){0}, error) &&
                   profile_read(&profile, reader, range, NULL, error);
    struct cost *costs = is_read ? g_steal_pointer(&profile.costs) : NULL;
    profile_clear(&profile);
    return costs;
}
