/* Threads of one process that start together and run the same code, of which some have much less to do. */
#include <inttypes.h>

#include "base/units.h"
#include "tools/advice/scan.h"

enum {
    TOP_FUNCTIONS = 4,
    LEADERS_TRIED = 4,
};

#define LEAST_WORK_S 0.001
#define LEADER_BUSY_SHARE 0.7 /* of its life; in a pool that mostly sleeps, nobody waits for the busiest */
#define TOGETHER_SHARE 0.2    /* of the leader's life, between its start and a peer's */
#define TOP_SHARE 0.05        /* of a thread's samples */

struct peer_thread {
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
    const struct peer_thread *leader;
    const struct peer_thread *lightest;
    unsigned size;
    double work_s;
    double idle_s;
};

struct imbalance_sums {
    struct advice_scan *scan;
    GArray *workers;
    double *weights; /* of the present thread's samples, by region */
    GArray *sampled; /* the regions that have one */
    double all_weight;
    double waiting_weight;
};

static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, double weight)
{
    struct imbalance_sums *sums = self;
    if (!walker->in_thread || !(weight > 0))
        return;
    struct context_traits traits = scan_traits(sums->scan, context);
    sums->all_weight += weight;
    if (traits.traits & (TRAIT_IN_RUNTIME | TRAIT_CONTENDS)) {
        sums->waiting_weight += weight;
        return;
    }
    if (sums->weights[traits.own_region] == 0)
        g_array_append_val(sums->sampled, traits.own_region);
    sums->weights[traits.own_region] += weight;
}

static int compare_weights(const void *one, const void *other, void *weights)
{
    double first = ((const double *)weights)[*(const uint32_t *)one];
    double second = ((const double *)weights)[*(const uint32_t *)other];
    return (first < second) - (first > second);
}

static void take_top_functions(struct imbalance_sums *sums, struct peer_thread *worker)
{
    g_array_sort_with_data(sums->sampled, compare_weights, sums->weights);
    double least = TOP_SHARE * (sums->all_weight - sums->waiting_weight);
    for (guint i = 0; i < sums->sampled->len; i++) {
        uint32_t region = g_array_index(sums->sampled, uint32_t, i);
        if (i == 0 || (i < TOP_FUNCTIONS && sums->weights[region] >= least))
            worker->top[i] = sums->scan->trace->regions->pdata[region];
        sums->weights[region] = 0;
    }
    g_array_set_size(sums->sampled, 0);
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    struct imbalance_sums *sums = self;
    const struct advice_scan *scan = sums->scan;
    const uint64_t *spent_ns = walker->spent_ns;
    double working_share = sums->all_weight > 0 ? 1 - sums->waiting_weight / sums->all_weight : 0;
    struct peer_thread worker = {
        .process = walker->thread.process,
        .command = walker->thread.process_comm,
        .host = walker->location->host,
        .pid = walker->thread.pid,
        .tid = walker->thread.tid,
        .begin_s = (double)MAX(walker->thread_since, scan->range.from) / NS_PER_S,
        .end_s = (double)MIN(walker->time, scan->range.to) / NS_PER_S,
        .work_s = working_share * (double)spent_ns[THREAD_RUNNING] / NS_PER_S,
        .hindered_s =
            (working_share * (double)spent_ns[THREAD_RUNNABLE] + (double)spent_ns[THREAD_BLOCKED]) / NS_PER_S,
    };
    take_top_functions(sums, &worker);
    sums->all_weight = sums->waiting_weight = 0;
    if (worker.work_s >= LEAST_WORK_S && !walker->is_aggregate && !scan->trace->lacks_scheduling)
        g_array_append_val(sums->workers, worker);
}

static bool share_code(const struct peer_thread *one, const struct peer_thread *other)
{
    for (int i = 0; i < TOP_FUNCTIONS && one->top[i]; i++)
        for (int k = 0; k < TOP_FUNCTIONS; k++)
            if (one->top[i] == other->top[k])
                return true;
    return false;
}

/* `workers` are those of one process from the leader on, the busiest first. */
static struct team gather_team(const struct peer_thread *workers, guint count)
{
    const struct peer_thread *leader = &workers[0];
    struct team team = {leader, leader, 1, leader->work_s, 0};
    double life_s = leader->end_s - leader->begin_s;
    if (leader->work_s + leader->hindered_s < LEADER_BUSY_SHARE * life_s)
        return team;
    for (const struct peer_thread *peer = leader + 1; peer < workers + count; peer++) {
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
    const struct peer_thread *first = one;
    const struct peer_thread *second = other;
    if (first->process != second->process)
        return first->process < second->process ? -1 : 1;
    return (first->work_s < second->work_s) - (first->work_s > second->work_s);
}

static void find_imbalance(const struct advice_scan *scan, struct team team, double idle_s,
                           struct verdict *verdict)
{
    const struct peer_thread *leader = team.leader;
    double mean_s = team.work_s / team.size;
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_IMBALANCE,
            {idle_s, scan_work_s(scan) + idle_s},
            verdict_text(verdict, "%s (%" PRId64 ")%s", leader->command, leader->pid,
                         scan_on_host(scan, verdict, leader->host)),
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
    struct imbalance_sums *sums = self;
    GArray *workers = sums->workers;
    g_array_sort(workers, compare_workers);
    struct team worst = {0};
    double idle_s = 0;
    for (guint first = 0, end = 0; first < workers->len; first = end) {
        const struct peer_thread *process = &g_array_index(workers, struct peer_thread, first);
        while (end < workers->len && process[end - first].process == process->process)
            end++;
        struct team team = {0};
        for (guint i = 0; i < MIN(end - first, LEADERS_TRIED) && team.size < 2; i++)
            team = gather_team(process + i, end - first - i);
        idle_s += team.idle_s;
        worst = team.idle_s > worst.idle_s ? team : worst;
    }
    if (worst.leader)
        find_imbalance(sums->scan, worst, idle_s, verdict);
    if (sums->scan->trace->lacks_scheduling || !sums->scan->has_samples)
        verdict->lacks[CAUSE_IMBALANCE] = "samples and scheduling";
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct imbalance_sums *sums = g_new(struct imbalance_sums, 1);
    *sums = (struct imbalance_sums){.scan = scan,
                                    .workers = g_array_new(FALSE, FALSE, sizeof(struct peer_thread)),
                                    .weights = g_new0(double, scan->trace->regions->len + 1),
                                    .sampled = g_array_new(FALSE, FALSE, sizeof(uint32_t))};
    return sums;
}

static void free_sums(void *self)
{
    struct imbalance_sums *sums = self;
    g_array_unref(sums->workers);
    g_array_unref(sums->sampled);
    g_free(sums->weights);
    g_free(sums);
}

static const struct walker_visitor visitor = {.thread_end = on_thread_end, .sample = on_sample};

const struct check imbalance_check = {begin, &visitor, conclude, free_sums};
