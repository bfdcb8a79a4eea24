#include "report/worker_sums.h"

#include <float.h>
#include <math.h>

#include "base/pair_map.h"
#include "base/prefetch.h"
#include "base/units.h"
#include "report/mpi_frames.h"

enum {
    LOOK_AHEAD = 16,
    IDLE_FRACTION = 100,   /* of a thread's life */
    FUNCTIONS_KEPT = 2048, /* of a worker; any other has less than 0.05% of its weight */
};

struct worker_sums {
    const struct profile *profile;
    enum worker_unit unit;
    const uint32_t *labels;
    bool keeps_functions;
    GPtrArray *workers;
    struct pair_map by_key;
    struct cost *by_region; /* all zeros between two threads */
    GArray *regions;        /* where it is not */

    struct worker *worker; /* NULL outside a thread that counts */
    double thread_sampled_s;
    struct mpi_frame *mpi_frames; /* NULL unless the workers are ranks */
    double thread_own_s;          /* sampled, without what the MPI library does of its own accord */
    bool thread_calls_mpi;
};

static struct worker *find_worker(struct worker_sums *sums, const struct walker *walker)
{
    const struct trace_thread *thread = &walker->thread;
    const struct trace_location *location = walker->location;
    uint32_t *slot = sums->unit == WORKERS_ARE_RANKS
                         ? pair_map_claim(&sums->by_key, 0, (uint32_t)location->rank)
                         : pair_map_claim(&sums->by_key, thread->process,
                                          sums->unit == WORKERS_ARE_THREADS ? (uint32_t)thread->tid : 0);
    /* A process can use a tid twice. */
    if (!*slot || (sums->unit == WORKERS_ARE_THREADS && !thread->resumes)) {
        struct worker worker = {
            .identity = *thread, .location = location, .life = {UINT64_MAX, 0}, .cpu_s = CELL_REAL(0)};
        g_ptr_array_add(sums->workers, g_memdup2(&worker, sizeof worker));
        *slot = sums->workers->len;
    }
    return sums->workers->pdata[*slot - 1];
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct worker_sums *sums = self;
    if (walker->thread.is_aside ||
        (sums->unit == WORKERS_ARE_RANKS && walker->location->rank == TRACE_ABSENT))
        return;
    sums->worker = find_worker(sums, walker);
    sums->thread_calls_mpi = false;
    sums->worker->is_scattered |= walker->location->cpu != TRACE_ABSENT;
}

static void end_delay(struct worker *worker, const struct walker *walker)
{
    struct time_range delay = {MAX(walker->state_since, walker->range.from),
                               MIN(walker->time, walker->range.to)};
    if (walker->state != THREAD_RUNNABLE || delay.from >= delay.to)
        return;
    worker->delays++;
    worker->delayed_ns += delay.to - delay.from;
    if (delay.to - delay.from > worker->longest_delay.to - worker->longest_delay.from)
        worker->longest_delay = delay;
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    struct worker *worker = ((struct worker_sums *)self)->worker;
    if (worker && !wait)
        end_delay(worker, walker);
    if (!worker || !wait || !time_range_contains(walker->range, walker->time))
        return;
    if (walker_has_run(walker)) {
        worker->switches++;
        worker->preemptions += wait_state(wait) == THREAD_RUNNABLE;
    } else if (wait_state(wait) == THREAD_RUNNABLE) {
        worker->wakeups +=
            walker->previous_state == THREAD_SLEEPING || walker->previous_state == THREAD_BLOCKED;
    }
}

static void on_cpu_change(void *self, const struct walker *walker, int32_t cpu)
{
    struct worker *worker = ((struct worker_sums *)self)->worker;
    if (worker && walker->cpu != TRACE_ABSENT && walker->cpu != cpu)
        worker->migrations += time_range_contains(walker->range, walker->time);
}

static void add_to_region(struct worker_sums *sums, uint32_t region, const struct cost *cost)
{
    if (sums->by_region[region].samples == 0)
        g_array_append_val(sums->regions, region);
    cost_add(&sums->by_region[region], cost);
}

static guint count_heavier(const GArray *functions, double weight)
{
    guint count = 0;
    for (guint i = 0; i < functions->len; i++)
        count += g_array_index(functions, struct function_cost, i).weight > weight;
    return count;
}

static void copy_between(GArray *kept, const GArray *functions, double above, double up_to)
{
    for (guint i = 0; i < functions->len && kept->len < FUNCTIONS_KEPT; i++) {
        const struct function_cost *function = &g_array_index(functions, struct function_cost, i);
        if (function->weight > above && function->weight <= up_to)
            g_array_append_vals(kept, function, 1);
    }
}

/* Bisects for the weight of the last one to keep, which is much faster than sorting. */
static GArray *copy_heaviest(const GArray *functions, double top_weight)
{
    GArray *kept = g_array_new(FALSE, FALSE, sizeof(struct function_cost));
    if (functions->len <= FUNCTIONS_KEPT)
        return g_array_append_vals(kept, functions->data, functions->len);
    double low = 0;
    double high = top_weight;
    for (int step = 0; step < FLT_MANT_DIG && high - low > high / 100; step++) {
        double middle = (low + high) / 2;
        *(count_heavier(functions, middle) > FUNCTIONS_KEPT ? &low : &high) = middle;
    }
    copy_between(kept, functions, high, INFINITY);
    copy_between(kept, functions, low, high);
    return kept;
}

/* Moves `by_region` into the worker, whose earlier threads may have had the same functions. */
static void keep_functions(struct worker_sums *sums, struct worker *worker)
{
    for (guint i = 0; worker->functions && i < worker->functions->len; i++) {
        const struct function_cost *kept = &g_array_index(worker->functions, struct function_cost, i);
        struct cost cost = function_cost_expand(kept);
        add_to_region(sums, kept->region, &cost);
    }
    g_clear_pointer(&worker->functions, g_array_unref);
    g_autoptr(GArray) functions =
        g_array_sized_new(FALSE, FALSE, sizeof(struct function_cost), sums->regions->len);
    for (guint i = 0; i < sums->regions->len; i++) {
        uint32_t region = g_array_index(sums->regions, uint32_t, i);
        const struct cost *cost = &sums->by_region[region];
        struct function_cost function = {region, MIN(cost->samples, UINT32_MAX),
                                         profile_weight(sums->profile, cost)};
        sums->by_region[region] = (struct cost){0};
        g_array_append_val(functions, function);
        if (function.weight > worker->top.weight)
            worker->top = function;
    }
    g_array_set_size(sums->regions, 0);
    if (sums->keeps_functions || worker->is_scattered)
        worker->functions = copy_heaviest(functions, worker->top.weight);
}

static void on_sampled(void *self, const uint32_t *contexts, size_t count, const struct cost *costs)
{
    struct worker_sums *sums = self;
    sums->thread_sampled_s = sums->thread_own_s = 0;
    if (!sums->worker || count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        uint32_t context = contexts[i];
        uint32_t ahead = contexts[MIN(i + LOOK_AHEAD, count - 1)];
        prefetch(&costs[ahead]);
        prefetch(&sums->labels[ahead]);
        add_to_region(sums, sums->labels[context], &costs[context]);
        cost_add(&sums->worker->sampled, &costs[context]);
        sums->thread_sampled_s += costs[context].seconds;
        if (sums->mpi_frames && (sums->mpi_frames[context].call || !sums->mpi_frames[context].entry))
            sums->thread_own_s += costs[context].seconds;
    }
    keep_functions(sums, sums->worker);
}

static void on_call_enter(void *self, G_GNUC_UNUSED const struct walker *walker,
                          const struct trace_context *context)
{
    ((struct worker_sums *)self)->thread_calls_mpi |= context->region->paradigm == TRACE_PARADIGM_MPI;
}

/* An MPI library starts threads that sleep until the job ends. They have no stacks to tell them by. */
static bool is_idle_helper(const struct worker_sums *sums, const struct walker *walker)
{
    double life_s = (double)time_range_overlap(walker->range, walker->thread_since, walker->time) / NS_PER_S;
    return sums->mpi_frames && walker->thread.tid != walker->thread.pid && !sums->thread_calls_mpi &&
           sums->thread_own_s < life_s / IDLE_FRACTION;
}

static void on_thread_end(void *self, const struct walker *walker, const struct trace_thread_end *end)
{
    struct worker_sums *sums = self;
    struct worker *worker = g_steal_pointer(&sums->worker);
    struct time_range range = walker->range;
    if (!worker || !time_range_touches(range, walker->thread_since, walker->time))
        return;
    worker->life = (struct time_range){MIN(worker->life.from, MAX(walker->thread_since, range.from)),
                                       MAX(worker->life.to, MIN(walker->time, range.to))};
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        if (state == THREAD_RUNNING || !is_idle_helper(sums, walker))
            worker->spent_ns[state] += walker->spent_ns[state];
    if (walker_cpu_time_applies(walker, end)) {
        worker->cpu_s.real += (double)end->cpu_ns / 1e9;
    } else if (sums->profile->trace->lacks_scheduling) {
        worker->cpu_s.real += sums->thread_sampled_s;
        worker->cpu_s.filled &= sums->profile->knows_time;
    } else {
        worker->cpu_s.real += (double)walker->spent_ns[THREAD_RUNNING] / 1e9;
    }
}

static void free_worker(void *worker)
{
    g_clear_pointer(&((struct worker *)worker)->functions, g_array_unref);
    g_free(worker);
}

static uint32_t *label_by_function(const struct profile *profile)
{
    uint32_t *labels = g_new(uint32_t, profile->trace->context_count + 1);
    for (uint32_t i = 0; i < profile->trace->context_count; i++)
        labels[i] = profile_function(profile, &profile->trace->contexts[i]);
    return labels;
}

GPtrArray *worker_sums_read(struct reader *reader, struct profile *profile, struct time_range range,
                            enum worker_unit unit, const uint32_t *labels, GError **error)
{
    static const struct walker_visitor visitor = {.thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .cpu_change = on_cpu_change,
                                                  .call_enter = on_call_enter};
    g_autoptr(GPtrArray) all = g_ptr_array_new_with_free_func(free_worker);
    g_autoptr(GArray) regions = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree uint32_t *own_labels = labels ? NULL : label_by_function(profile);
    struct worker_sums sums = {profile,
                               unit,
                               labels ? labels : own_labels,
                               labels != NULL,
                               all,
                               .regions = regions,
                               .mpi_frames =
                                   unit == WORKERS_ARE_RANKS ? mpi_frames_find(profile->trace) : NULL,
                               .by_region = g_new0(struct cost, profile->trace->regions->len + 1)};
    bool is_read =
        profile_read(profile, reader, range, &(struct profile_observer){{visitor, &sums}, on_sampled}, error);
    pair_map_clear(&sums.by_key);
    g_free(sums.by_region);
    g_free(sums.mpi_frames);
    if (!is_read)
        return NULL;
    GPtrArray *living = g_ptr_array_new_with_free_func(free_worker);
    g_ptr_array_set_free_func(all, NULL);
    for (guint i = 0; i < all->len; i++) {
        struct worker *worker = all->pdata[i];
        if (worker->life.from <= worker->life.to)
            g_ptr_array_add(living, worker);
        else
            free_worker(worker);
    }
    return living;
}

void worker_add_columns(struct table *table, const struct trace *trace, enum worker_unit unit)
{
    table_add_column(table, (struct column){"command", COLUMN_TEXT}, "command");
    table_add_column(table, (struct column){"pid", COLUMN_INTEGER}, "pid");
    if (unit == WORKERS_ARE_THREADS)
        table_add_column(table, (struct column){"tid", COLUMN_INTEGER}, "tid");
    table_add_column(table, (struct column){"rank", COLUMN_INTEGER}, trace->rank_count ? "rank" : NULL);
    table_add_column(table, (struct column){"host", COLUMN_TEXT}, trace->hosts->len > 1 ? "host" : NULL);
}

struct cell *worker_fill_cells(struct cell *cells, const struct trace_thread *thread,
                               const struct trace_location *location, enum worker_unit unit)
{
    *cells++ = CELL_TEXT(unit == WORKERS_ARE_THREADS ? thread->comm : thread->process_comm);
    *cells++ = number_or_empty(thread->pid);
    if (unit == WORKERS_ARE_THREADS)
        *cells++ = number_or_empty(thread->tid);
    *cells++ = number_or_empty(location->rank);
    *cells++ = CELL_TEXT(location->host);
    return cells;
}
