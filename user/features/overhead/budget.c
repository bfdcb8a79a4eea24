#include "features/overhead/budget.h"

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "format/calls.h"

/* What may be spent beyond the budget, so that a short run or a burst is recorded whole. */
#define ALLOWANCE_NS (150 * NS_PER_MS)
/* The shares of the budget that samples and probes are left, whatever the rest costs. */
#define SAMPLES_SHARE_LEAST 0.25
#define PROBES_SHARE_LEAST 0.5
/* The shares of the excess that they must have caused to be turned down, where the budget is out of reach. */
#define SAMPLES_CAUSE_LEAST 0.5
#define PROBES_CAUSE_LEAST 0.1

enum {
    SLOWDOWNS_MAX = 4,
    NAMES_SAID_MOST = 8,
};

struct detached_probe {
    uint32_t function;
    uint64_t calls_per_s;
    uint64_t time;
};

struct overhead_budget {
    const struct tracer *tracer;
    const struct record_config *config;
    double excess_ns;
    struct overhead_costs causes; /* of the excess: each window's part of it, divided as its costs were */
    unsigned slowdowns;
    GArray *detached;
    bool has_said_kept;
};

/* One turn of detaching. */
struct detaching {
    struct overhead_budget *budget;
    const struct overhead_window *window;
    struct journal_stream *session;
    GString *names;
    unsigned count;
};

struct overhead_budget *budget_new(const struct tracer *tracer, const struct record_config *config)
{
    struct overhead_budget *budget = g_new(struct overhead_budget, 1);
    *budget = (struct overhead_budget){.tracer = tracer,
                                       .config = config,
                                       .detached = g_array_new(FALSE, FALSE, sizeof(struct detached_probe))};
    return budget;
}

void budget_free(struct overhead_budget *budget)
{
    g_array_unref(budget->detached);
    g_free(budget);
}

static void append_detached(struct journal_stream *session, const struct detached_probe *probe)
{
    journal_append(session, &(struct journal_entry){
                                .kind = ENTRY_DETACHED,
                                .time = probe->time,
                                ENTRY_FIELDS([DETACHED_FUNCTION] = probe->function, [DETACHED_CALLS_PER_S] =
                                                                                        probe->calls_per_s)});
}

void budget_describe(const struct overhead_budget *budget, struct journal_stream *session)
{
    for (guint i = 0; i < budget->detached->len; i++)
        append_detached(session, &g_array_index(budget->detached, struct detached_probe, i));
}

static bool is_detached(const struct overhead_budget *budget, uint32_t function)
{
    for (guint i = 0; i < budget->detached->len; i++)
        if (g_array_index(budget->detached, struct detached_probe, i).function == function)
            return true;
    return false;
}

static bool detach(struct detaching *turn, const struct probe_cost *probe)
{
    /* Its last tallies may come a window later. */
    if (is_detached(turn->budget, probe->function))
        return true;
    struct detached_probe detached = {
        probe->function, (uint64_t)((double)probe->calls * NS_PER_S / turn->window->length_ns), clock_now()};
    const char *name = NULL;
    FOR_SOURCES_WITH (detach_function, active, turn->budget->tracer)
        name = name ? name : active->source->detach_function(active->state, probe->function);
    if (!name)
        return false;
    g_array_append_val(turn->budget->detached, detached);
    append_detached(turn->session, &detached);
    if (turn->count++ < NAMES_SAID_MOST)
        g_string_append_printf(turn->names, "%s'%s'", turn->names->len ? ", " : "", name);
    return true;
}

static int compare_probes(const void *one, const void *other)
{
    double first = ((const struct probe_cost *)one)->cost_ns;
    double second = ((const struct probe_cost *)other)->cost_ns;
    return (first < second) - (first > second);
}

static bool is_essential(const struct overhead_budget *budget, uint32_t function)
{
    bool found = false;
    FOR_SOURCES_WITH (is_essential, active, budget->tracer)
        found |= active->source->is_essential(active->state, function);
    return found;
}

/* A flight recorder waits for a later moment, whose window would have no call of a detached function. Returns
 * the name of one that stays for that reason, or NULL. */
static const char *kept_for_window(const struct overhead_budget *budget, uint32_t function)
{
    const char *name = NULL;
    if (!budget->config->size.window_ns || budget->config->limits.max_overhead_given)
        return NULL;
    FOR_SOURCES_WITH (chosen_name, active, budget->tracer)
        name = name ? name : active->source->chosen_name(active->state, function);
    return name;
}

/* Once, for the costliest. */
static void say_kept(struct overhead_budget *budget, const struct overhead_window *window, double share)
{
    const char *costliest = NULL;
    double cost = 0;
    for (guint i = 0; !budget->has_said_kept && i < window->probes->len; i++) {
        const struct probe_cost *probe = &g_array_index(window->probes, struct probe_cost, i);
        const char *name = kept_for_window(budget, probe->function);
        cost += name ? probe->cost_ns : 0;
        costliest = costliest ? costliest : name;
    }
    if (cost <= share)
        return;
    budget->has_said_kept = true;
    message_warning(
        "probes take %.0f%% of the target's time, most of all those of '%s'. They stay, so that the "
        "flight recorder has their calls.\nGive --max-overhead to have them detached instead.",
        MIN(100 * cost / window->length_ns, 100), costliest);
}

/* Those that were called first, so that they have their rates. */
static void detach_essentials(struct detaching *turn, const GArray *called)
{
    for (guint i = 0; i < called->len; i++)
        detach(turn, &g_array_index(called, struct probe_cost, i));
    for (uint32_t function = FIRST_PROBED_FUNCTION; function <= UINT16_MAX; function++)
        if (is_essential(turn->budget, function))
            detach(turn, &(struct probe_cost){.function = function});
}

static void say_detached(const struct detaching *turn)
{
    if (turn->count > NAMES_SAID_MOST)
        g_string_append_printf(turn->names, " and %u more", turn->count - NAMES_SAID_MOST);
    if (turn->count)
        message_warning(
            "no longer probing %s, to stay within --max-overhead %g. Later calls are not counted.",
            turn->names->str, turn->budget->config->limits.max_overhead);
}

/* The costliest first. The essential ones go only for a budget that was asked for, and then all at once. */
static bool detach_probes(struct overhead_budget *budget, const struct overhead_window *window,
                          double allowed_ns, struct journal_stream *session)
{
    g_autoptr(GString) names = g_string_new(NULL);
    struct detaching turn = {budget, window, session, names, 0};
    const double *parts = window->costs.parts;
    /* What the probes' own records cost goes with them. */
    double others = parts[OVERHEAD_SAMPLES] + parts[OVERHEAD_SCHEDULING] + parts[OVERHEAD_OTHER];
    double share = MAX(allowed_ns - others, allowed_ns * PROBES_SHARE_LEAST);
    double remaining = parts[OVERHEAD_PROBES];
    g_array_sort(window->probes, compare_probes);
    say_kept(budget, window, share);
    g_autoptr(GArray) essentials = g_array_new(FALSE, FALSE, sizeof(struct probe_cost));
    g_autoptr(GArray) rest = g_array_new(FALSE, FALSE, sizeof(struct probe_cost));
    double essential_cost = 0;
    for (guint i = 0; i < window->probes->len; i++) {
        const struct probe_cost *probe = &g_array_index(window->probes, struct probe_cost, i);
        bool stays = is_essential(budget, probe->function) || kept_for_window(budget, probe->function);
        essential_cost += stays ? probe->cost_ns : 0;
        g_array_append_vals(stays ? essentials : rest, probe, 1);
    }
    if (budget->config->limits.max_overhead_given && essential_cost > share) {
        detach_essentials(&turn, essentials);
        remaining -= essential_cost;
        essential_cost = 0;
    }
    share = essential_cost + MAX(share - essential_cost, allowed_ns * PROBES_SHARE_LEAST);
    for (guint i = 0; i < rest->len && remaining > share; i++) {
        const struct probe_cost *probe = &g_array_index(rest, struct probe_cost, i);
        remaining -= detach(&turn, probe) ? probe->cost_ns : 0;
    }
    say_detached(&turn);
    return remaining < parts[OVERHEAD_PROBES];
}

static void slow_sampling(struct overhead_budget *budget)
{
    const struct record_config *config = budget->config;
    if (budget->slowdowns == SLOWDOWNS_MAX ||
        (config->sampling.rate_given && !config->limits.max_overhead_given))
        return;
    g_autofree char *reason =
        g_strdup_printf("to stay within --max-overhead %g", config->limits.max_overhead);
    FOR_SOURCES_WITH (slow_down, active, budget->tracer) {
        unsigned halvings = active->source->slow_down(active->state, reason);
        if (!halvings)
            continue;
        budget->slowdowns++;
        message_warning("now sampling at 1/%u of the first rate, %s.", 1U << halvings, reason);
        budget->excess_ns /= 2;
    }
}

/*
 * System calls and scheduling are never turned down, and may be past any budget. Less of a part helps only if
 * it caused a fair share of the excess. One window cannot tell that: the real cause may pause in it.
 */
static bool helps_to_lower(const struct overhead_budget *budget, enum overhead_part part, double share_least)
{
    return budget->causes.parts[part] >= share_least * overhead_costs_sum(&budget->causes);
}

static void book(struct overhead_budget *budget, const struct overhead_costs *costs, double allowed_ns,
                 double allowance)
{
    double spent = overhead_costs_sum(costs);
    double added = MAX(spent - allowed_ns, 0);
    budget->excess_ns = CLAMP(budget->excess_ns + spent - allowed_ns, 0, allowance);
    /* The older causes make room for the new. */
    double earlier = overhead_costs_sum(&budget->causes);
    double kept = earlier > 0 ? MAX(budget->excess_ns - added, 0) / earlier : 0;
    for (int part = 0; part < OVERHEAD_PARTS; part++)
        budget->causes.parts[part] =
            kept * budget->causes.parts[part] + (added > 0 ? added * costs->parts[part] / spent : 0);
}

void budget_spend(struct overhead_budget *budget, const struct overhead_window *window,
                  struct journal_stream *session)
{
    double percent = budget->config->limits.max_overhead;
    double allowed_ns = window->length_ns * percent / (100 + percent);
    /* The allowance is what the default budget would spend in 7.5 s, and a smaller one gets its share. */
    double allowance = ALLOWANCE_NS * MIN(percent / 2, 1);
    book(budget, &window->costs, allowed_ns, allowance);
    if (percent >= 100 || budget->excess_ns < allowance)
        return;
    if (helps_to_lower(budget, OVERHEAD_PROBES, PROBES_CAUSE_LEAST) &&
        detach_probes(budget, window, allowed_ns, session))
        return;
    double samples_ns = window->costs.parts[OVERHEAD_SAMPLES];
    double others_ns = overhead_costs_sum(&window->costs) - samples_ns;
    bool can_reach_budget = others_ns <= allowed_ns * (1 - SAMPLES_SHARE_LEAST);
    if (samples_ns >= allowed_ns * SAMPLES_SHARE_LEAST &&
        helps_to_lower(budget, OVERHEAD_SAMPLES,
                       can_reach_budget ? SAMPLES_SHARE_LEAST : SAMPLES_CAUSE_LEAST))
        slow_sampling(budget);
}
