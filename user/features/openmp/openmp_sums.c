#include "features/openmp/openmp_sums.h"

#include <inttypes.h>

#include "base/units.h"
#include "report/filtered.h"
#include "report/rows.h"
#include "symbols/elf/qualifiers.h"
#include "trace/walker.h"

/* What one of the archive's regions is. */
struct region_meaning {
    const char *region; /* NULL for no construct */
    enum construct construct;
};

struct construct_sums {
    struct openmp_sums *sums;
    const struct reader *reader;
    struct time_range range;
    struct filtered_reader filtered;
    uint32_t unfinished, unstarted, result;
    struct region_meaning *meanings;
    struct rows rows;

    int32_t rank; /* this and the next two: of the thread */
    const char *process;
    const char *thread;
    uint32_t threads;
    GArray *cut_barriers;
};

/* A worker's implicit barrier that no master was seen to end. */
struct cut_barrier {
    struct thread_share *share;
    uint64_t begin;
    uint64_t end;
};

static struct region_meaning meaning_of(GStringChunk *names, const char *title)
{
    for (int construct = 0; construct < CONSTRUCTS && g_str_has_prefix(title, CONSTRUCT_PREFIX);
         construct++) {
        if (!g_str_has_prefix(title, construct_name(construct)))
            continue;
        const char *rest = title + strlen(construct_name(construct));
        if (!rest[0] || g_str_has_prefix(rest, REGION_MARK))
            return (struct region_meaning){
                g_string_chunk_insert_const(names, rest[0] ? rest + strlen(REGION_MARK) : OUTSIDE_REGIONS),
                construct};
    }
    return (struct region_meaning){0};
}

static struct thread_share *share_of(struct construct_sums *totals, const char *region)
{
    struct thread_share *share = rows_find(&totals->rows, (uintptr_t)region, totals->threads);
    share->region = region;
    share->process = totals->process;
    share->thread = totals->thread;
    share->rank = totals->rank;
    return share;
}

static const char *name_with_id(const struct construct_sums *totals, const struct walker *walker,
                                const char *comm, int64_t id)
{
    bool has_hosts = walker->trace->hosts->len > 1;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")%s%s", comm, id, has_hosts ? " on " : "",
                                            has_hosts ? walker->location->host : "");
    return g_string_chunk_insert_const(totals->sums->names, name);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct construct_sums *totals = self;
    const struct trace_thread *thread = &walker->thread;
    totals->rank = walker->location->rank;
    totals->process = name_with_id(totals, walker, thread->process_comm, thread->pid);
    totals->thread = name_with_id(totals, walker, thread->comm, thread->tid);
    totals->threads++;
}

static void note_least(struct construct_sum *sum, uint64_t duration)
{
    if (duration && (!sum->least_ns || duration < sum->least_ns))
        sum->least_ns = duration;
}

/* In the function that the region is named for. GCC often puts the call into whatever was inlined before it.
 */
static const struct trace_source *source_of_fork(const struct trace_context *fork, const char *region)
{
    for (const struct trace_context *caller = fork->parent; caller; caller = caller->parent) {
        size_t length = unqualified_length(caller->region->name);
        if (strncmp(region, caller->region->name, length) == 0 && strchr(".: ", region[length]))
            return caller->source;
    }
    return NULL;
}

static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
{
    struct construct_sums *totals = self;
    struct region_meaning meaning = totals->meanings[call->context->region->index];
    if (!walker->in_thread || !meaning.region)
        return;
    uint64_t begin = call->since;
    uint64_t time = walker->time;
    /* How long a worker's barrier had been over. */
    int64_t late = reader_number(totals->reader, totals->result, 0);
    if (meaning.construct == CONSTRUCT_IMPLICIT_BARRIER && late > 0)
        time -= MIN((uint64_t)late, time - begin);
    if (!time_range_touches(totals->range, begin, time))
        return;
    struct thread_share *share = share_of(totals, meaning.region);
    struct construct_sum *sum = &share->sums[meaning.construct];
    bool is_unfinished = reader_number(totals->reader, totals->unfinished, 0) > 0;
    sum->calls++;
    if (is_unfinished && meaning.construct == CONSTRUCT_IMPLICIT_BARRIER)
        g_array_append_val(totals->cut_barriers, ((struct cut_barrier){share, begin, time}));
    else
        sum->total_ns += time_range_overlap(totals->range, begin, time);
    if (!is_unfinished && !reader_number(totals->reader, totals->unstarted, 0))
        note_least(sum, time - begin);
    if (meaning.construct == CONSTRUCT_FORK && !share->source)
        share->source = source_of_fork(call->context, meaning.region);
}

static void note_detached(struct construct_sums *totals, uint64_t time)
{
    const struct trace_region *region = reader_region(totals->reader, totals->filtered.region);
    if (!region || !totals->meanings[region->index].region || time >= totals->range.to)
        return;
    uint64_t *at = &totals->sums->detached_at[construct_probed_as(totals->meanings[region->index].construct)];
    *at = *at ? *at : time + 1;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct construct_sums *totals = self;
    struct filtered_calls calls;
    if (metric->member_count == 1 && g_str_equal(metric->members[0]->name, DETACHED_METRIC))
        note_detached(totals, walker->time);
    if (!walker->in_thread || !filtered_read(&totals->filtered, walker->time, metric, values, &calls))
        return;
    struct region_meaning meaning = totals->meanings[calls.region->index];
    if (!meaning.region)
        return;
    struct construct_sum *sum = &share_of(totals, meaning.region)->sums[meaning.construct];
    sum->calls += calls.count;
    sum->total_ns += calls.total_ns;
    note_least(sum, calls.least_ns);
}

/* They lasted, as in a program that hangs, unless the probe that would have ended them was taken off. */
static void add_cut_barriers(const struct construct_sums *totals)
{
    uint64_t detached_at = totals->sums->detached_at[CONSTRUCT_PARALLEL];
    for (guint i = 0; i < totals->cut_barriers->len; i++) {
        const struct cut_barrier *cut = &g_array_index(totals->cut_barriers, struct cut_barrier, i);
        uint64_t end = detached_at ? CLAMP(detached_at - 1, cut->begin, cut->end) : cut->end;
        cut->share->sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns +=
            time_range_overlap(totals->range, cut->begin, end);
    }
}

bool openmp_sums_read(struct openmp_sums *sums, struct reader *reader, struct time_range range,
                      GError **error)
{
    static const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin, .call_leave = on_call_leave, .metric = on_metric};
    const GPtrArray *regions = reader_trace(reader)->regions;
    g_autoptr(GArray) cut_barriers = g_array_new(FALSE, FALSE, sizeof(struct cut_barrier));
    struct construct_sums totals = {
        .sums = sums,
        .reader = reader,
        .range = range,
        .unfinished = reader_attribute(reader, "unfinished"),
        .unstarted = reader_attribute(reader, "unstarted"),
        .result = reader_attribute(reader, "result"),
        .meanings = g_new0(struct region_meaning, regions->len + 1),
        .rows = rows_new(sizeof(struct thread_share)),
        .cut_barriers = cut_barriers,
    };
    *sums =
        (struct openmp_sums){.shares = g_ptr_array_ref(totals.rows.all), .names = g_string_chunk_new(KIB)};
    bool has_constructs = false;
    for (guint i = 0; i < regions->len; i++) {
        totals.meanings[i] = meaning_of(sums->names, ((const struct trace_region *)regions->pdata[i])->name);
        has_constructs |= totals.meanings[i].region != NULL;
    }
    filtered_reader_init(&totals.filtered, reader, range);
    bool is_read = !has_constructs || walker_run(reader, range, &visitor, &totals, error);
    add_cut_barriers(&totals);
    rows_clear(&totals.rows);
    g_free(totals.meanings);
    return is_read;
}

void openmp_sums_clear(struct openmp_sums *sums)
{
    g_ptr_array_unref(sums->shares);
    g_string_chunk_free(sums->names);
}
