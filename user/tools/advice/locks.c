/* Time asleep below a function that takes a lock, and CPU time in its slow path. */
#include <inttypes.h>

#include "report/rows.h"
#include "tools/advice/scan.h"

struct contention {
    const struct trace_context *context;
    double asleep_s;
    double spinning_s;
    uint64_t waits;
};

struct lock_sums {
    struct advice_scan *scan;
    struct rows by_context;
    double stackless_s; /* waits that could be for anything */
};

static struct contention *contention_at(struct lock_sums *sums, const struct trace_context *context)
{
    struct contention *contention = rows_find(&sums->by_context, (uintptr_t)context, 0);
    contention->context = context;
    return contention;
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    struct lock_sums *sums = self;
    if (!stay->context || stay->state == THREAD_RUNNABLE)
        return;
    sums->stackless_s += stay->context->parent ? 0 : stay->seconds;
    if (!(scan_traits(sums->scan, stay->context).traits & TRAIT_LOCKS))
        return;
    struct contention *contention = contention_at(sums, stay->context);
    contention->asleep_s += stay->seconds;
    contention->waits++;
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      const struct trace_context *context, const struct trace_generator *generator,
                      double weight)
{
    struct lock_sums *sums = self;
    if (generator->counts_time && (scan_traits(sums->scan, context).traits & TRAIT_CONTENDS))
        contention_at(sums, context)->spinning_s += weight;
}

static double lost_in(const struct contention *contention)
{
    return contention->asleep_s + contention->spinning_s;
}

static void add_contention(struct contention *sum, const struct contention *part)
{
    *sum = (struct contention){part->context, sum->asleep_s + part->asleep_s,
                               sum->spinning_s + part->spinning_s, sum->waits + part->waits};
}

static const char *remedy_for(const char *lock)
{
    if (g_str_equal(lock, GIL_FUNCTION))
        return "Python's GIL lets one thread compute at a time. Use processes, as with multiprocessing, or "
               "move the work into code that releases the GIL.";
    return "Hold the lock for less time, split it so that threads take different ones, or give each "
           "thread data of its own and combine them at the end.";
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct lock_sums *sums = self;
    struct rows by_caller = rows_new(sizeof(struct contention));
    struct contention all = {0};
    struct contention worst = {0};
    const char *lock = NULL;
    const char *caller = NULL;
    for (guint i = 0; i < sums->by_context.all->len; i++) {
        const struct contention *part = sums->by_context.all->pdata[i];
        context_find_lock(part->context, &lock, &caller);
        struct contention *sum = rows_find(&by_caller, (uintptr_t)caller, g_str_hash(lock));
        add_contention(sum, part);
        add_contention(&all, part);
        worst = lost_in(sum) > lost_in(&worst) ? *sum : worst;
    }
    rows_clear(&by_caller);

    const struct advice_scan *scan = sums->scan;
    double work_s = scan_work_s(scan);
    if (scan->trace->lacks_scheduling ||
        loss_matters((struct loss){sums->stackless_s, work_s + sums->stackless_s}))
        verdict->lacks[CAUSE_LOCK_WAITS] = verdict_lack("--off-cpu", "short waits have no stacks");
    if (!worst.context)
        return true;
    context_find_lock(worst.context, &lock, &caller);
    verdict_add(
        verdict,
        (struct finding){CAUSE_LOCK_WAITS,
                         {lost_in(&all), work_s + all.asleep_s},
                         caller,
                         verdict_text(verdict,
                                      "In %s, called by %s, threads slept for %.2f s in %" PRIu64
                                      " wait%s and spun for %.2f s. That is %.0f%% of all waiting for locks.",
                                      lock, caller, worst.asleep_s, worst.waits, worst.waits == 1 ? "" : "s",
                                      worst.spinning_s, 100 * lost_in(&worst) / lost_in(&all)),
                         remedy_for(lock),
                         worst.asleep_s > worst.spinning_s ? "--view offcpu --by stack" : "--view tree"});
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct lock_sums *sums = g_new(struct lock_sums, 1);
    *sums = (struct lock_sums){.scan = scan, .by_context = rows_new(sizeof(struct contention))};
    return sums;
}

static void free_sums(void *self)
{
    rows_clear(&((struct lock_sums *)self)->by_context);
    g_free(self);
}

static const struct walker_visitor visitor = {.stay = on_stay, .sample = on_sample};

const struct check locks_check = {begin, &visitor, conclude, free_sums};
