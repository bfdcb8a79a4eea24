/* Threads of one process that start together and run the same code, of which some have much less to do. */
#include <inttypes.h>

#include "base/units.h"
#include "tools/advice/survey.h"

enum {
    TOP_FUNCTIONS = 4,
    LEADERS_TRIED = 4,
};

#define LEAST_WORK_S 0.001
#define LEADER_BUSY_SHARE 0.7 /* of its life; in a pool that mostly sleeps, nobody waits for the busiest */
#define TOGETHER_SHARE 0.2    /* of the leader's life, between its start and a peer's */
#define TOP_SHARE 0.05        /* of a thread's samples */

struct worker {
    uint64_t process;
    const char *command;
    const char *host;
    int64_t pid;
    int64_t tid;
    double begin_s;
    double end_s;
    double work_s;
    double hindered_s; /* queued or blocked */
    const struct trace_region *top[TOP_FUNCTIONS];
};

struct team {
    const struct worker *leader;
    const struct worker *lightest;
    unsigned size;
    double work_s;
    double idle_s;
};

struct census {
    struct survey *survey;
    GArray *workers;
    double *weights; /* of the present thread's samples, by region */
    GArray *sampled; /* the regions that have one */
    double all_weight;
    double waiting_weight;
};

static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, double weight)
{
    struct census *census = self;
    if (!walker->in_thread || !(weight > 0))
        return;
    struct context_traits traits = survey_traits(census->survey, context);
    census->all_weight += weight;
    if (traits.traits & (TRAIT_IN_RUNTIME | TRAIT_CONTENDS)) {
        census->waiting_weight += weight;
        return;
    }
    if (census->weights[traits.own_region] == 0)
        g_array_append_val(census->sampled, traits.own_region);
    census->weights[traits.own_region] += weight;
}

static int compare_weights(const void *one, const void *other, void *weights)
{
    double first = ((const double *)weights)[*(const uint32_t *)one];
    double second = ((const double *)weights)[*(const uint32_t *)other];
    return (first < second) - (first > second);
}

static void take_top_functions(struct census *census, struct worker *worker)
{
    g_array_sort_with_data(census->sampled, compare_weights, census->weights);
    double least = TOP_SHARE * (census->all_weight - census->waiting_weight);
    for (guint i = 0; i < census->sampled->len; i++) {
        uint32_t region = g_array_index(census->sampled, uint32_t, i);
        if (i == 0 || (i < TOP_FUNCTIONS && census->weights[region] >= least))
            worker->top[i] = census->survey->trace->regions->pdata[region];
        census->weights[region] = 0;
    }
    g_array_set_size(census->sampled, 0);
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    struct census *census = self;
    const struct survey *survey = census->survey;
    const uint64_t *spent_ns = walker->spent_ns;
    double working_share = census->all_weight > 0 ? 1 - census->waiting_weight / census->all_weight : 0;
    struct worker worker = {
        .process = walker->thread.process,
        .command = walker->thread.process_comm,
        .host = walker->location->host,
        .pid = walker->thread.pid,
        .tid = walker->thread.tid,
        .begin_s = (double)MAX(walker->thread_since, survey->range.from) / NS_PER_S,
        .end_s = (double)MIN(walker->time, survey->range.to) / NS_PER_S,
        .work_s = working_share * (double)spent_ns[THREAD_RUNNING] / NS_PER_S,
        .hindered_s =
            (working_share * (double)spent_ns[THREAD_RUNNABLE] + (double)spent_ns[THREAD_BLOCKED]) / NS_PER_S,
    };
    take_top_functions(census, &worker);
    census->all_weight = census->waiting_weight = 0;
    if (worker.work_s >= LEAST_WORK_S && !walker->stands_in && !survey->trace->lacks_scheduling)
        g_array_append_val(census->workers, worker);
}

static bool share_code(const struct worker *one, const struct worker *other)
{
    for (int i = 0; i < TOP_FUNCTIONS && one->top[i]; i++)
        for (int k = 0; k < TOP_FUNCTIONS; k++)
            if (one->top[i] == other->top[k])
                return true;
    return false;
}

/* `workers` are those of one process from the leader on, the busiest first. */
static struct team gather_team(const struct worker *workers, guint count)
{
    const struct worker *leader = &workers[0];
    struct team team = {leader, leader, 1, leader->work_s, 0};
    double life_s = leader->end_s - leader->begin_s;
    if (leader->work_s + leader->hindered_s < LEADER_BUSY_SHARE * life_s)
        return team;
    for (const struct worker *peer = leader + 1; peer < workers + count; peer++) {
        if (!share_code(leader, peer) || peer->begin_s >= leader->end_s || peer->end_s <= leader->begin_s)
            continue;
        /* One that starts later takes the place of one that has finished. */
        if (peer->begin_s > leader->begin_s + TOGETHER_SHARE * life_s) {
            team.idle_s -= peer->work_s;
            continue;
        }
        double idle_s = MIN(leader->work_s, life_s - peer->hindered_s) - peer->work_s;
        team = (struct team){leader, peer, team.size + 1, team.work_s + peer->work_s,
                             team.idle_s + MAX(idle_s, 0)};
    }
    team.idle_s = MAX(team.idle_s, 0);
    return team;
}

static int compare_workers(const void *one, const void *other)
{
    const struct worker *first = one;
    const struct worker *second = other;
    if (first->process != second->process)
        return first->process < second->process ? -1 : 1;
    return (first->work_s < second->work_s) - (first->work_s > second->work_s);
}

static void find_imbalance(const struct survey *survey, struct team team, double idle_s,
                           struct verdict *verdict)
{
    const struct worker *leader = team.leader;
    double mean_s = team.work_s / team.size;
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_IMBALANCE,
            {idle_s, survey_work_s(survey) + idle_s},
            verdict_text(verdict, "%s (%" PRId64 ")%s", leader->command, leader->pid,
                         survey_on_host(survey, verdict, leader->host)),
            verdict_text(verdict,
                         "Of %u threads that run the same code, thread %" PRId64
                         " worked for %.2f s, most of "
                         "all in %s, and thread %" PRId64 " for only %.2f s; the mean is %.2f s.",
                         team.size, leader->tid, leader->work_s, leader->top[0]->name, team.lightest->tid,
                         team.lightest->work_s, mean_s),
            "Split the work evenly or hand it out in smaller pieces, such as with schedule(dynamic), and "
            "shorten what only one thread does.",
            "--view threads"});
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct census *census = self;
    GArray *workers = census->workers;
    g_array_sort(workers, compare_workers);
    struct team worst = {0};
    double idle_s = 0;
    for (guint first = 0, end = 0; first < workers->len; first = end) {
        const struct worker *process = &g_array_index(workers, struct worker, first);
        while (end < workers->len && process[end - first].process == process->process)
            end++;
        struct team team = {0};
        for (guint i = 0; i < MIN(end - first, LEADERS_TRIED) && team.size < 2; i++)
            team = gather_team(process + i, end - first - i);
        idle_s += team.idle_s;
        worst = team.idle_s > worst.idle_s ? team : worst;
    }
    if (worst.leader)
        find_imbalance(census->survey, worst, idle_s, verdict);
    if (census->survey->trace->lacks_scheduling || !census->survey->has_samples)
        verdict->lacks[CAUSE_IMBALANCE] = "samples and scheduling";
    return true;
}

static void *begin(struct survey *survey)
{
    struct census *census = g_new(struct census, 1);
    *census = (struct census){.survey = survey,
                              .workers = g_array_new(FALSE, FALSE, sizeof(struct worker)),
                              .weights = g_new0(double, survey->trace->regions->len + 1),
                              .sampled = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    return census;
}

static void free_census(void *self)
{
    struct census *census = self;
    g_array_unref(census->workers);
    g_array_unref(census->sampled);
    g_free(census->weights);
    g_free(census);
}

static const struct walker_visitor visitor = {.thread_end = on_thread_end, .sample = on_sample};

const struct check imbalance_check = {begin, &visitor, conclude, free_census};
