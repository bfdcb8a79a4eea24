#include "report/profile_weight.h"

#include <math.h>
#include <string.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/text.h"
#include "format/counters.h"
#include "format/tracepoints.h"
#include "symbols/elf/qualifiers.h"

#define TIME "time"

enum {
    NAMES_SHOWN = 20
};

bool metric_is_of_counters(const struct trace_metric *metric)
{
    for (uint32_t i = 0; i < metric->member_count; i++)
        if (g_str_equal(metric->members[i]->name, COUNTERS_TIME))
            return true;
    return false;
}

/* Of its name as it was typed; 0 for a member that is no thread's counter or tracepoint. */
static size_t counter_name_length(const struct trace_metric *metric, const struct trace_member *member)
{
    if (metric->scope)
        return 0;
    if (member->is_relative && g_str_has_suffix(member->name, TRACEPOINT_HIT))
        return strlen(member->name) - strlen(TRACEPOINT_HIT);
    return member->accumulates && !g_str_has_prefix(member->name, "time_") &&
                   !g_str_has_suffix(member->name, COUNTER_MISSED) && metric_is_of_counters(metric)
               ? strlen(member->name)
               : 0;
}

/* lo2s has its counters on locations of their own, as instances of such a class. */
static const struct trace_member *find_counter(const struct trace *trace, const char *name, GString *others)
{
    unsigned shown = 0;
    for (guint i = 0; i < trace->metrics->len; i++) {
        const struct trace_metric *metric = trace->metrics->pdata[i];
        for (uint32_t k = 0; !metric->has_instances && k < metric->member_count; k++) {
            const struct trace_member *member = metric->members[k];
            size_t length = counter_name_length(metric, member);
            if (length && length == strlen(name) && g_ascii_strncasecmp(member->name, name, length) == 0)
                return member;
            if (length && shown++ < NAMES_SHOWN)
                g_string_append_printf(others, ", %.*s", (int)length, member->name);
        }
    }
    return NULL;
}

char *profile_sampled_events(const struct trace *trace, const char *separator)
{
    g_autoptr(GPtrArray) events = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < trace->generators->len; i++) {
        char *event = (char *)((const struct trace_generator *)trace->generators->pdata[i])->event;
        if (g_hash_table_add(seen, event))
            g_ptr_array_add(events, event);
    }
    return g_strjoinv(separator, (char **)events->pdata);
}

bool profile_choose_weight(struct profile *profile, const char *weight, GError **error)
{
    if (!weight)
        return true;
    const struct trace *trace = profile->trace;
    g_autofree char *name = g_strstrip(g_strdup(weight));
    if (g_ascii_strcasecmp(name, TIME) == 0) {
        profile->weighs_events = false;
        return profile->knows_time || fail(error, "--weight: " NO_CPU_TIME ".\nLeave out --weight.");
    }
    for (guint i = 0; i < trace->generators->len; i++) {
        const struct trace_generator *sampled = trace->generators->pdata[i];
        if (g_ascii_strcasecmp(name, sampled->event) == 0) {
            profile->weighs_events = !sampled->counts_time;
            profile->event = sampled->counts_time ? NULL : sampled->event;
            return true;
        }
    }
    g_autofree char *events = profile_sampled_events(trace, ", ");
    g_autoptr(GString) known = g_string_new(TIME);
    if (events[0])
        g_string_append_printf(known, ", %s", events);
    const struct trace_member *counter = find_counter(trace, name, known);
    g_autofree char *counting = g_strconcat("-E ", name, NULL);
    if (!counter)
        return fail(error, "--weight: the archive has no counter '%s' beside its samples.\nChoose from %s%s.",
                    name, known->str, hint_applies(counting) ? "; or record it with -E" : "");
    profile->event = counter->name;
    profile->counts_whole_events = counter->is_relative || g_str_equal(counter->unit, "#");
    profile->weighs_events = profile->weighs_counter = true;
    return true;
}

/* Names also match without their qualifier, and C++ names without their parameters. */
static bool function_matches(const char *pattern, const char *name)
{
    size_t length = strlen(pattern);
    if (g_ascii_strncasecmp(pattern, name, length) == 0 &&
        (!name[length] || name[length] == '(' || length == unqualified_length(name)))
        return true;
    if (!strpbrk(pattern, "*?"))
        return false;
    g_autofree char *lower = g_ascii_strdown(name, -1);
    g_autofree char *valid = g_utf8_make_valid(lower, -1);
    g_autofree char *bare = g_strndup(valid, unqualified_length(valid));
    return g_pattern_match_simple(pattern, valid) || g_pattern_match_simple(pattern, bare);
}

static bool refuse_function(const GPtrArray *regions, const char *pattern, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < regions->len; i++)
        g_ptr_array_add(names, (char *)((const struct trace_region *)regions->pdata[i])->name);
    g_autofree char *nearest = text_nearest(pattern, (const char *const *)names->pdata, names->len);
    if (nearest)
        return fail(error, "--function: the archive has no function '%s'.\nDid you mean %s?", pattern,
                    nearest);
    return fail(error,
                "--function: the archive has no function '%s'.\nPut * around a part of a name, or see --view "
                "functions.",
                pattern);
}

bool profile_pick_function(struct profile *profile, const char *typed, GError **error)
{
    const GPtrArray *regions = profile->trace->regions;
    g_autofree char *lower = g_strstrip(g_ascii_strdown(typed, -1));
    g_autofree char *pattern = g_utf8_make_valid(lower, -1);
    bool found = false;
    for (guint i = 0; i < regions->len; i++)
        if (function_matches(pattern, ((const struct trace_region *)regions->pdata[i])->name))
            found = profile->picked[i] = true;
    return found || refuse_function(regions, typed, error);
}

bool profile_pick_functions(struct profile *profile, const GPtrArray *patterns, GError **error)
{
    memset(profile->picked, !patterns, profile->trace->regions->len);
    for (guint i = 0; patterns && i < patterns->len; i++)
        if (!profile_pick_function(profile, patterns->pdata[i], error))
            return false;
    return true;
}

void counter_follower_init(struct counter_follower *follower, const struct trace *trace, const char *name)
{
    *follower = (struct counter_follower){.members = g_new0(uint16_t, trace->metrics->len + 1)};
    for (guint i = 0; name && i < trace->metrics->len; i++) {
        const struct trace_metric *metric = trace->metrics->pdata[i];
        for (uint32_t k = 0; k < metric->member_count; k++)
            if (g_str_equal(metric->members[k]->name, name) &&
                counter_name_length(metric, metric->members[k]))
                follower->members[i] = (uint16_t)(k + 1);
    }
}

void counter_follower_clear(struct counter_follower *follower)
{
    g_free(follower->members);
}

void counter_follower_read(struct counter_follower *follower, const struct trace_metric *metric,
                           const double *values, bool in_range)
{
    int position = follower->members[metric->index] - 1;
    if (position < 0 || !(fabs(values[position]) < 0x1p64))
        return;
    double gain = values[position] - (metric->members[position]->accumulates ? follower->last : 0);
    follower->last = values[position];
    /* The estimate of a multiplexed counter can fall. */
    follower->pending += in_range ? fmax(gain, 0) : 0;
}
