/* MPI ranks that wait for each other, and ranks that have more to do than the rest. */
#include "base/units.h"
#include "features/mpi/call_sites.h"
#include "features/mpi/mpi_time.h"
#include "features/mpi/wait_summary.h"
#include "tools/advice/scan.h"

struct rank_sums {
    struct mpi_time time; /* first, as its visitor is given the whole */
    struct advice_scan *scan;
};

struct job_waits {
    unsigned ranks;
    double time_s;
    double mpi_s;
    double setup_s;
    const struct mpi_process *busiest;
    const struct mpi_process *lightest;
};

static const char *const remedy_by_kind[WAIT_KIND_COUNT] = {
    [WAIT_LATE_SENDER] = "Even out the work before the send, or send earlier; or post MPI_Irecv and compute "
                         "while the message is under way.",
    [WAIT_LATE_RECEIVER] = "Post the receive earlier, with MPI_Irecv, or send with MPI_Isend and go on.",
    [WAIT_AT_BARRIER] = "Even out the work before the barrier, or remove it if nothing depends on it.",
    [WAIT_AT_N_BY_N] = "Even out the work before the collective, or overlap it with work through its "
                       "non-blocking form.",
    [WAIT_LATE_BROADCAST] = "Take work off the root, or let the other ranks go on through MPI_Ibcast.",
    [WAIT_EARLY_REDUCE] =
        "Even out the work before the reduction, or let the root go on through MPI_Ireduce.",
    [WAIT_EARLY_BROADCAST] =
        "Even out the receivers' work before the broadcast, or let the root go on through "
        "MPI_Ibcast or MPI_Iscatter.",
    [WAIT_LATE_REDUCE] =
        "Take work off the root, or let the other ranks go on through MPI_Ireduce or MPI_Igather.",
    [WAIT_AT_SCAN] = "Even out the work before the scan, or overlap it with work through MPI_Iscan.",
    [WAIT_FOR_NEIGHBOUR] =
        "Even out the work among neighbours, or begin the exchange with its non-blocking form and "
        "compute the interior meanwhile.",
    [WAIT_AT_FENCE] =
        "Even out the work between fences, or synchronize only the ranks that exchange data, with "
        "MPI_Win_post and MPI_Win_start or with locks.",
    [WAIT_LOCK_CONTENTION] = "Do no work while holding the lock, or use a shared lock with MPI_Accumulate or "
                             "MPI_Fetch_and_op.",
    [WAIT_LATE_POST] = "Call MPI_Win_post as soon as the window may be accessed, and before other work.",
    [WAIT_LATE_COMPLETE] = "Call MPI_Win_complete right after the last access, or let the target work "
                           "between MPI_Win_post and MPI_Win_wait.",
    [WAIT_AT_COLLECTIVE_IO] =
        "Even out the work before the collective read or write, or use its non-blocking or "
        "independent form.",
    [WAIT_AT_CREATE] =
        "Make communicators and windows and open files once, and use them again; otherwise even out "
        "the work before the call.",
    [WAIT_AT_FREE] =
        "Keep communicators, windows and files for later use; otherwise even out the work before the call.",
    [WAIT_AT_FINALIZE] =
        "Spread the last work, such as the output, over all ranks; the others hold their CPUs "
        "until it is done.",
};

static const char *const remedy_by_activity[ACTIVITY_KIND_COUNT] = {
    [ACTIVITY_PREEMPTED] = "The late rank had lost its CPU. Give each rank one of its own, and keep other "
                           "tasks off it.",
    [ACTIVITY_IO] = "The late rank was doing I/O. Do it less often, spread it over the ranks, or overlap it "
                    "with work.",
    [ACTIVITY_MPI] = "The late rank was itself in MPI. Follow its waits back to the rank that is late first.",
};

static double outside_mpi_s(const struct mpi_time *time, const struct mpi_process *rank)
{
    uint64_t all = mpi_process_time(time, rank);
    return (double)(all - MIN(all, rank->totals.total_ns)) / NS_PER_S;
}

static struct job_waits sum_job(const struct mpi_time *time)
{
    struct job_waits job = {0};
    for (guint i = 0; i < time->processes.all->len; i++) {
        const struct mpi_process *rank = time->processes.all->pdata[i];
        if (!rank->has_calls || rank->rank == TRACE_ABSENT || mpi_process_time(time, rank) == 0)
            continue;
        job.ranks++;
        job.time_s += (double)mpi_process_time(time, rank) / NS_PER_S;
        job.mpi_s += (double)rank->totals.total_ns / NS_PER_S;
        job.setup_s += (double)rank->setup_ns / NS_PER_S;
        if (!job.busiest || outside_mpi_s(time, rank) > outside_mpi_s(time, job.busiest))
            job.busiest = rank;
        if (!job.lightest || outside_mpi_s(time, rank) < outside_mpi_s(time, job.lightest))
            job.lightest = rank;
    }
    return job;
}

/* A rank with less to do loses the difference only as far as it spends it in MPI. */
static void find_imbalance(const struct rank_sums *sums, struct job_waits job, struct verdict *verdict)
{
    const struct mpi_time *time = &sums->time;
    double most_s = outside_mpi_s(time, job.busiest);
    double idle_s = 0;
    for (guint i = 0; i < time->processes.all->len; i++) {
        const struct mpi_process *rank = time->processes.all->pdata[i];
        if (rank->has_calls && rank->rank != TRACE_ABSENT &&
            time_range_touches((struct time_range){job.busiest->begin, job.busiest->end}, rank->begin,
                               rank->end))
            idle_s += MIN(most_s - outside_mpi_s(time, rank), (double)rank->totals.total_ns / NS_PER_S);
    }
    verdict_add(verdict,
                (struct finding){
                    CAUSE_IMBALANCE,
                    {idle_s, job.time_s},
                    verdict_text(verdict, "rank %d%s", job.busiest->rank,
                                 scan_on_host(sums->scan, verdict, job.busiest->host)),
                    verdict_text(verdict,
                                 "Of %u ranks, rank %d spent %.2f s outside MPI and rank %d only %.2f s; the "
                                 "mean is %.2f s.",
                                 job.ranks, job.busiest->rank, most_s, job.lightest->rank,
                                 outside_mpi_s(time, job.lightest), (job.time_s - job.mpi_s) / job.ranks),
                    "Divide the work evenly among the ranks, and spread what only one of them does.",
                    "--view mpi"});
}

static const char *choose_remedy(const struct wait_group *group)
{
    double by_activity[ACTIVITY_KIND_COUNT] = {0};
    for (guint i = 0; i < group->causes->len; i++) {
        const struct activity *activity = &g_array_index(group->causes, struct wait_cause, i).activity;
        by_activity[activity->kind] += activity->ns;
    }
    for (int kind = 0; kind < ACTIVITY_KIND_COUNT; kind++)
        if (remedy_by_activity[kind] && by_activity[kind] > (double)group->total_ns / 2)
            return remedy_by_activity[kind];
    return remedy_by_kind[group->kind];
}

static struct finding describe_waits(const struct wait_summary *summary, struct loss loss,
                                     struct verdict *verdict)
{
    const struct wait_group *worst = summary->groups->pdata[0];
    const struct trace_context *site = call_site_of(worst->context);
    g_autofree char *causes = wait_group_describe_causes(worst);
    const char *subject =
        verdict_text(verdict, "%s%s%s", worst->context ? worst->context->region->name : "MPI",
                     site ? " in " : "", site ? site->region->name : "");
    return (struct finding){CAUSE_MPI_WAITS,
                            loss,
                            subject,
                            verdict_text(verdict, "The largest part is %.2f s of %s at %s. Meanwhile, %s.",
                                         (double)worst->total_ns / NS_PER_S, wait_kind_names[worst->kind],
                                         subject, causes),
                            choose_remedy(worst),
                            "--view waits"};
}

/* The ranks' time leaves out MPI_Finalize. */
static double time_with_waits_s(const struct wait_summary *summary, struct job_waits job)
{
    for (guint i = 0; i < summary->groups->len; i++) {
        const struct wait_group *group = summary->groups->pdata[i];
        job.time_s += group->kind == WAIT_AT_FINALIZE ? (double)group->total_ns / NS_PER_S : 0;
    }
    return job.time_s;
}

static bool find_waits(const struct advice_scan *scan, struct job_waits job, struct verdict *verdict,
                       GError **error)
{
    struct wait_summary *summary = wait_summary_read(scan->reader, scan->range, WAITS_BY_SITE, error);
    if (!summary)
        return false;
    struct loss loss = {(double)summary->total_ns / NS_PER_S, time_with_waits_s(summary, job)};
    bool is_read = !loss_matters(loss) || wait_summary_explain(summary, scan->reader, error);
    if (is_read && loss_matters(loss))
        verdict_add(verdict, describe_waits(summary, loss, verdict));
    if (summary->has_records && summary->has_totals)
        verdict->lacks[CAUSE_MPI_WAITS] = verdict_lack("--no-filter", "messages that were only counted");
    else if (!summary->has_records || *summary->gaps)
        verdict->lacks[CAUSE_MPI_WAITS] = summary->has_records
                                              ? "unmatched messages"
                                              : verdict_lack("--mpi=trace", "no message was recorded");
    wait_summary_free(summary);
    return is_read;
}

static bool uses_mpi_library(const struct trace *trace)
{
    for (guint i = 0; i < trace->regions->len; i++)
        if (strstr(((const struct trace_region *)trace->regions->pdata[i])->binary, "/libmpi"))
            return true;
    return false;
}

static bool conclude(void *self, struct verdict *verdict, GError **error)
{
    struct rank_sums *sums = self;
    mpi_time_finish(&sums->time);
    struct job_waits job = sum_job(&sums->time);
    if (!job.busiest) {
        verdict->lacks[CAUSE_MPI_WAITS] =
            uses_mpi_library(sums->scan->trace) ? verdict_lack("--mpi", "no call was recorded") : NULL;
        return true;
    }
    find_imbalance(sums, job, verdict);
    /* Waits are a part of the time in MPI, and to find them takes further visits. */
    return !loss_matters((struct loss){job.mpi_s + job.setup_s, job.time_s}) ||
           find_waits(sums->scan, job, verdict, error);
}

static void *begin(struct advice_scan *scan)
{
    struct rank_sums *sums = g_new(struct rank_sums, 1);
    sums->scan = scan;
    mpi_time_init(&sums->time, scan->reader, scan->range);
    return sums;
}

static void free_sums(void *self)
{
    mpi_time_clear(&((struct rank_sums *)self)->time);
    g_free(self);
}

const struct check mpi_check = {begin, &mpi_time_visitor, conclude, free_sums};
