/*
 * Why threads waited for a CPU. Where they wanted more of some CPUs than these have while others that they
 * may use stood free, they are pinned badly. What a cgroup's quota held back is throttling. The rest is
 * oversubscription.
 */
#include <inttypes.h>

#include "base/hints.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "tools/advice/cpusets.h"
#include "tools/advice/scan.h"
#include "tools/advice/throttling.h"

/* Even an idle CPU takes a while to wake. */
#define WAKE_UP_S 0.0005
/* Threads that are free to move queue everywhere. A CPU with less than this of the longest queue had none. */
#define CROWDED_SHARE 0.1
/* By how much the mean number of threads must pass that of their CPUs. */
#define SPARE_THREADS 0.1

struct queue_cpu {
    const char *host;
    uint32_t number;
    struct time_bins wanted; /* by recorded threads, running or queued */
    struct time_bins taken;  /* by any task, where the archive says */
    struct time_bins idle;   /* by --sysstat */
    bool knows_idle;
    double queued_s;
    bool is_crowded;
    const struct cpuset *cpuset; /* of a crowded one; NULL when unknown */
};

struct crowded_cpuset {
    const struct cpuset *cpuset; /* NULL for the whole host */
    uint32_t size;
    double excess_s;
    double free_cpus; /* a mean weighted by the excess */
    bool knows_idle;
};

struct queued_process {
    const char *host;
    const char *command;
    int64_t pid;
    double queued_s;
};

struct queue_host {
    const char *name;
    uint32_t cpu_count;
    GPtrArray *cpus;
    double queued_s;
    bool knows_others; /* whether `taken` or `idle` was recorded */
    struct throttling throttling;

    GString *crowded;
    uint32_t crowded_count;
    double excess_s; /* wanted beyond what the crowded CPUs have */
    double pinned_s; /* the part that free CPUs had room for */
    double crowding; /* threads that wanted the crowded CPUs, as a mean weighted by the excess */
    double held_s;   /* queued because of a quota */
    struct crowded_cpuset worst;
    double unshared_s; /* queued for other reasons than pinning and throttling */
};

struct queues {
    struct advice_scan *scan;
    struct rows hosts;
    struct rows cpus;
    struct rows processes;
    struct cpusets cpusets;
    struct queue_host *host;
    struct queue_cpu *cpu;
    struct queued_process *process;
    enum thread_state previous;
};

static struct queue_cpu *find_cpu(struct queues *queues, struct queue_host *host, uint32_t number)
{
    if (queues->cpu && queues->cpu->number == number && queues->cpu->host == host->name)
        return queues->cpu;
    struct queue_cpu *cpu = queues->cpu = rows_find(&queues->cpus, (uintptr_t)host, number);
    if (!cpu->host) {
        cpu->host = host->name;
        cpu->number = number;
        g_ptr_array_add(host->cpus, cpu);
    }
    return cpu;
}

static struct queue_host *find_host(struct queues *queues, const char *name)
{
    struct queue_host *host = rows_find(&queues->hosts, (uintptr_t)name, 0);
    if (!host->name)
        *host = (struct queue_host){.name = name, .cpus = g_ptr_array_new(), .crowded = g_string_new(NULL)};
    return host;
}

static void on_location_begin(void *self, const struct walker *walker)
{
    struct queues *queues = self;
    const struct trace_location *location = walker->location;
    queues->host = find_host(queues, location->host);
    queues->host->cpu_count = MAX(queues->host->cpu_count, location->host_cpu_count);
    queues->host->knows_others |= location->cpu != TRACE_ABSENT;
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct queues *queues = self;
    const struct trace_thread *thread = &walker->thread;
    struct queued_process *process = queues->process = rows_find(&queues->processes, thread->process, 0);
    *process =
        (struct queued_process){queues->host->name, thread->process_comm, thread->pid, process->queued_s};
    queues->previous = THREAD_SLEEPING;
}

static void on_stay(void *self, const struct walker *walker, const struct stay *stay)
{
    struct queues *queues = self;
    bool is_queued = stay->state == THREAD_RUNNABLE;
    bool only_wakes = is_queued && queues->previous != THREAD_RUNNING && stay->seconds < WAKE_UP_S;
    queues->previous = stay->state;
    if (only_wakes || (!is_queued && stay->state != THREAD_RUNNING))
        return;
    double queued_s = is_queued ? stay->seconds : 0;
    queues->host->queued_s += queued_s;
    queues->process->queued_s += queued_s;
    if (walker->cpu == TRACE_ABSENT)
        return;
    struct queue_cpu *cpu = find_cpu(queues, queues->host, (uint32_t)walker->cpu);
    cpu->queued_s += queued_s;
    time_bins_add(&cpu->wanted, &queues->scan->scale, stay->span, stay->seconds);
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    struct queues *queues = self;
    if (walker->location->cpu != TRACE_ABSENT && g_str_equal(call->context->region->binary, TASKS_GROUP) &&
        walker->time > call->since)
        time_bins_add(&find_cpu(queues, queues->host, (uint32_t)walker->location->cpu)->taken,
                      &queues->scan->scale, (struct time_range){call->since, walker->time},
                      (double)(walker->time - call->since) / NS_PER_S);
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct queues *queues = self;
    cpusets_read(&queues->cpusets, queues->host->name, walker->time, metric, values);
}

static void take_idle_time(struct queues *queues, const struct host_counter *idle)
{
    const char *scope = idle->metric->scope;
    guint64 number = 0;
    if (!g_str_has_prefix(scope, "cpu ") ||
        !g_ascii_string_to_unsigned(scope + strlen("cpu "), 10, 0, UINT16_MAX, &number, NULL))
        return;
    struct queue_host *host = find_host(queues, idle->host);
    host->knows_others = true;
    struct queue_cpu *cpu = find_cpu(queues, host, (uint32_t)number);
    for (int i = 0; i < BIN_COUNT; i++)
        cpu->idle.of[i] += idle->bins.of[i];
    cpu->knows_idle = true;
}

static void take_counters(struct queues *queues)
{
    const GPtrArray *counters = queues->scan->counters.all;
    for (guint i = 0; i < counters->len; i++) {
        const struct host_counter *counter = counters->pdata[i];
        if (counter->name == COUNTER_CPU_IDLE || counter->name == COUNTER_CPU_IOWAIT)
            take_idle_time(queues, counter);
    }
}

static int compare_cpus(const void *one, const void *other)
{
    return (int)(*(const struct queue_cpu *const *)one)->number -
           (int)(*(const struct queue_cpu *const *)other)->number;
}

static void mark_crowded(const struct queues *queues, struct queue_host *host)
{
    double longest_s = 0;
    for (guint i = 0; i < host->cpus->len; i++)
        longest_s = MAX(longest_s, ((const struct queue_cpu *)host->cpus->pdata[i])->queued_s);
    for (guint i = 0; i < host->cpus->len; i++) {
        struct queue_cpu *cpu = host->cpus->pdata[i];
        cpu->is_crowded = cpu->queued_s > CROWDED_SHARE * longest_s;
        cpu->cpuset = cpu->is_crowded ? cpusets_find(&queues->cpusets, host->name, cpu->number) : NULL;
    }
}

/* As "0-3,8". */
static void list_crowded(struct queue_host *host)
{
    int64_t previous = -2;
    gsize run_start = 0;
    for (guint i = 0; i < host->cpus->len; i++) {
        uint32_t number = ((const struct queue_cpu *)host->cpus->pdata[i])->number;
        if (!((const struct queue_cpu *)host->cpus->pdata[i])->is_crowded)
            continue;
        if (number == previous + 1) {
            g_string_append_printf(g_string_truncate(host->crowded, run_start), "-%u", number);
        } else {
            g_string_append_printf(host->crowded, "%s%u", host->crowded_count ? "," : "", number);
            run_start = host->crowded->len;
        }
        previous = number;
        host->crowded_count++;
    }
}

static double free_in_bin_s(const struct queue_cpu *cpu, int bin, double bin_s)
{
    double free_s = bin_s - MAX(cpu->wanted.of[bin], cpu->taken.of[bin]);
    return MAX(cpu->knows_idle ? MIN(free_s, cpu->idle.of[bin]) : free_s, 0);
}

/* What the crowded CPUs of one cpuset could have passed to its others. NULL stands for the whole host. */
static void add_pinning(struct queue_host *host, const struct cpuset *cpuset, const struct bin_scale *scale)
{
    struct time_bins excess = {0};
    struct time_bins free = {0};
    struct time_bins idle_while_crowded = {0};
    uint32_t size = cpuset ? g_hash_table_size(cpuset->cpus) : MAX(host->cpu_count, host->cpus->len);
    uint32_t unused = size;
    for (guint i = 0; i < host->cpus->len; i++) {
        const struct queue_cpu *cpu = host->cpus->pdata[i];
        if (cpuset && !cpuset_has(cpuset, cpu->number))
            continue;
        unused--;
        for (int bin = 0; bin < BIN_COUNT; bin++) {
            struct time_bins *spare = cpu->is_crowded ? &idle_while_crowded : &free;
            spare->of[bin] += (float)free_in_bin_s(cpu, bin, scale->bin_s);
            if (cpu->is_crowded && cpu->cpuset == cpuset)
                excess.of[bin] += (float)MAX(cpu->wanted.of[bin] - scale->bin_s, 0);
        }
    }
    struct time_bins idle;
    bool is_measured =
        cpuset && !host->knows_others && cpuset_other_idle_time(cpuset, scale, &idle_while_crowded, &idle);
    double excess_s = time_bins_sum(&excess);
    double free_cpus = 0;
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        double free_s = free.of[bin] + unused * scale->bin_s;
        free_s = is_measured ? MIN(free_s, idle.of[bin]) : free_s;
        host->pinned_s += MIN(excess.of[bin], free_s);
        free_cpus += free_s / scale->bin_s * excess.of[bin] / MAX(excess_s, 1e-9);
    }
    if (excess_s >= host->worst.excess_s)
        host->worst =
            (struct crowded_cpuset){cpuset, size, excess_s, free_cpus, is_measured || host->knows_others};
}

static void sum_crowding(const struct queues *queues, struct queue_host *host)
{
    const struct bin_scale *scale = &queues->scan->scale;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < host->cpus->len; i++) {
        const struct queue_cpu *cpu = host->cpus->pdata[i];
        if (cpu->is_crowded && g_hash_table_add(seen, (void *)cpu->cpuset))
            add_pinning(host, cpu->cpuset, scale);
    }
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        double wanted_s = 0;
        double excess_s = 0;
        for (guint i = 0; i < host->cpus->len; i++) {
            const struct queue_cpu *cpu = host->cpus->pdata[i];
            wanted_s += cpu->is_crowded ? cpu->wanted.of[bin] : 0;
            excess_s += cpu->is_crowded ? MAX(cpu->wanted.of[bin] - scale->bin_s, 0) : 0;
        }
        host->excess_s += excess_s;
        host->crowding += excess_s * wanted_s / scale->bin_s;
    }
    host->crowding /= MAX(host->excess_s, 1e-9);
}

/* The mean number of threads on each CPU that had any, weighted by the time that quotas held CPUs back. */
static double threads_per_throttled_cpu(const struct queue_host *host, double bin_s)
{
    double threads = 0;
    double cpus = 0;
    for (guint i = 0; i < host->cpus->len; i++) {
        const struct queue_cpu *cpu = host->cpus->pdata[i];
        for (int bin = 0; bin < BIN_COUNT; bin++) {
            threads += host->throttling.bins.of[bin] * cpu->wanted.of[bin];
            cpus += host->throttling.bins.of[bin] * MIN(cpu->wanted.of[bin], bin_s);
        }
    }
    return cpus > 0 ? threads / cpus : 1;
}

/*
 * While a quota holds a CPU back, all threads there wait for the quota and not for each other. A cgroup may
 * hold unrecorded tasks too, so the recorded ones lost at most the time that they queued.
 */
static void subtract_throttling(const struct advice_scan *scan, struct queue_host *host)
{
    host->throttling = throttling_of(&scan->counters, host->name);
    double per_cpu = threads_per_throttled_cpu(host, scan->scale.bin_s);
    host->held_s = host->throttling.throttled_s * per_cpu;
    if (!scan->trace->lacks_scheduling)
        host->held_s = MIN(host->held_s, host->queued_s);
    double held_excess_s = MIN(host->held_s * (1 - 1 / per_cpu), host->excess_s);
    host->pinned_s *= 1 - held_excess_s / MAX(host->excess_s, 1e-9);
    host->excess_s -= held_excess_s;
}

static void divide_queueing(const struct queues *queues, struct queue_host *host)
{
    g_ptr_array_sort(host->cpus, compare_cpus);
    mark_crowded(queues, host);
    list_crowded(host);
    sum_crowding(queues, host);
    subtract_throttling(queues->scan, host);
    double unheld_s = MAX(host->queued_s - host->held_s, 0);
    host->pinned_s = MIN(host->pinned_s, unheld_s);
    host->unshared_s = unheld_s - host->pinned_s;
}

static const char *most_queued_process(const struct queues *queues, const struct queue_host *host,
                                       struct verdict *verdict)
{
    const struct queued_process *worst = &(struct queued_process){.command = ""};
    for (guint i = 0; i < queues->processes.all->len; i++) {
        const struct queued_process *process = queues->processes.all->pdata[i];
        worst = process->host == host->name && process->queued_s > worst->queued_s ? process : worst;
    }
    return verdict_text(verdict, "%s (%" PRId64 ")%s", worst->command, worst->pid,
                        scan_on_host(queues->scan, verdict, host->name));
}

static const char *describe_crowding(const struct queue_host *host, struct verdict *verdict)
{
    return verdict_text(verdict, "%.1f threads at a time wanted CPU%s %s", host->crowding,
                        host->crowded_count == 1 ? "" : "s", host->crowded->str);
}

static bool is_confined(const struct queue_host *host)
{
    return host->worst.cpuset && host->worst.size < host->cpu_count;
}

static void find_pinning(const struct queues *queues, const struct queue_host *host, struct loss loss,
                         struct verdict *verdict)
{
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_BAD_PINNING, loss, most_queued_process(queues, host, verdict),
            verdict_text(verdict, "%s and queued there, while others of the %s's %u CPUs %s.",
                         describe_crowding(host, verdict), is_confined(host) ? "cpuset" : "host",
                         host->worst.size, host->worst.knows_idle ? "were idle" : "ran no recorded thread"),
            "Give each busy thread a CPU of its own: check taskset, OMP_PLACES and OMP_PROC_BIND, mpirun "
            "--bind-to and --map-by, or srun --cpus-per-task. If the job has only these CPUs, start fewer "
            "threads.",
            "--view sched"});
}

static const char *describe_other_cpus(const struct queue_host *host, struct verdict *verdict)
{
    if (is_confined(host))
        return verdict_text(verdict, " Their cpuset has only CPU%s %s.", host->worst.size == 1 ? "" : "s",
                            host->worst.cpuset->list);
    if (!host->worst.knows_idle || host->crowded_count >= host->worst.size)
        return "";
    return verdict_text(verdict, " Meanwhile only %.1f of the host's other CPUs were idle.",
                        host->worst.free_cpus);
}

static bool knows_quotas(const struct queues *queues, const struct queue_host *host)
{
    return host->throttling.worst.name || cpusets_know_quotas(&queues->cpusets, host->name);
}

static void find_oversubscription(const struct queues *queues, const struct queue_host *host,
                                  struct loss loss, struct verdict *verdict)
{
    struct finding finding = {CAUSE_OVERSUBSCRIPTION, loss, most_queued_process(queues, host, verdict),
                              .see = "--view sched"};
    /* Other tasks can push two threads onto one CPU, now this one and now that, without their being too many.
     */
    bool outnumber_cpus = host->crowding > host->crowded_count + SPARE_THREADS;
    if (outnumber_cpus && host->excess_s - host->pinned_s >= host->unshared_s / 2) {
        finding.evidence = verdict_text(verdict, "%s. They were ready to run, but queued for %.2f s.%s",
                                        describe_crowding(host, verdict), host->queued_s,
                                        describe_other_cpus(host, verdict));
        finding.remedy = "Start no more busy threads and ranks than the job has CPUs: check OMP_NUM_THREADS, "
                         "the threads of libraries such as BLAS, make -j and the ranks per node.";
    } else {
        finding.evidence = verdict_text(
            verdict,
            "Threads were ready to run, but queued for %.2f s, mostly because other tasks had their CPUs%s.",
            host->queued_s, knows_quotas(queues, host) ? "" : ", or a cgroup's quota held them back");
        finding.remedy = verdict_text(verdict, "Keep other work off these CPUs, or ask for the whole node.%s",
                                      HINT(" To name those tasks, record with ", "-a"));
    }
    verdict_add(verdict, finding);
}

/* Losses are summed over the hosts, and the worst host gives the evidence. */
static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct queues *queues = self;
    const struct advice_scan *scan = queues->scan;
    take_counters(queues);
    const struct queue_host *most_pinned = NULL;
    const struct queue_host *most_queued = NULL;
    const struct queue_host *most_held = NULL;
    double whole_s = scan_work_s(scan) + scan->state_s[THREAD_RUNNABLE];
    struct loss pinned = {0, whole_s};
    struct loss queued = pinned;
    struct loss held = pinned;
    for (guint i = 0; i < queues->hosts.all->len; i++) {
        struct queue_host *host = queues->hosts.all->pdata[i];
        divide_queueing(queues, host);
        pinned.lost_s += host->pinned_s;
        queued.lost_s += host->unshared_s;
        held.lost_s += host->held_s;
        most_pinned = !most_pinned || host->pinned_s > most_pinned->pinned_s ? host : most_pinned;
        most_queued = !most_queued || host->unshared_s > most_queued->unshared_s ? host : most_queued;
        most_held = !most_held || host->held_s > most_held->held_s ? host : most_held;
    }
    if (most_pinned && loss_matters(pinned))
        find_pinning(queues, most_pinned, pinned, verdict);
    if (most_queued && loss_matters(queued))
        find_oversubscription(queues, most_queued, queued, verdict);
    if (most_held && loss_matters(held))
        throttling_add_finding(scan, &most_held->throttling.worst, held, verdict);
    if (scan->trace->lacks_scheduling)
        verdict->lacks[CAUSE_OVERSUBSCRIPTION] = verdict->lacks[CAUSE_BAD_PINNING] = "scheduling";
    const char *unread = "no quota was read";
    /* A throttled thread is a queued one. */
    if (most_queued && !knows_quotas(queues, most_queued) &&
        (scan->trace->lacks_scheduling || loss_matters(queued)))
        verdict->lacks[CAUSE_CGROUP_THROTTLING] =
            queues->cpusets.all.all->len ? unread : verdict_lack("--sysstat=cgroup", unread);
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct queues *queues = g_new(struct queues, 1);
    *queues = (struct queues){.scan = scan,
                              .hosts = rows_new(sizeof(struct queue_host)),
                              .cpus = rows_new(sizeof(struct queue_cpu)),
                              .processes = rows_new(sizeof(struct queued_process)),
                              .cpusets = cpusets_new()};
    return queues;
}

static void free_queues(void *self)
{
    struct queues *queues = self;
    for (guint i = 0; i < queues->hosts.all->len; i++) {
        struct queue_host *host = queues->hosts.all->pdata[i];
        g_ptr_array_unref(host->cpus);
        g_string_free(host->crowded, TRUE);
    }
    rows_clear(&queues->hosts);
    rows_clear(&queues->cpus);
    rows_clear(&queues->processes);
    cpusets_clear(&queues->cpusets);
    g_free(queues);
}

static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                              .thread_begin = on_thread_begin,
                                              .stay = on_stay,
                                              .call_leave = on_call_leave,
                                              .metric = on_metric};

const struct check cpu_queues_check = {begin, &visitor, conclude, free_queues};
