#include "features/openmp/openmp_sums.h"

#include <inttypes.h>

#include "base/units.h"
#include "report/filtered.h"
#include "report/rows.h"
#include "symbols/elf/qualifiers.h"
#include "trace/walker.h"

/* What one of the archive's regions is. */
struct meaning {
    const char *region; /* NULL for no construct */
    enum construct construct;
};

struct census {
    struct openmp_sums *sums;
    const struct reader *reader;
    struct time_range range;
    struct filtered_reader filtered;
    uint32_t unfinished, unstarted, result;
    struct meaning *meanings;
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

static struct meaning meaning_of(GStringChunk *names, const char *title)
{
    for (int construct = 0; construct < CONSTRUCTS && g_str_has_prefix(title, CONSTRUCT_PREFIX);
         construct++) {
        if (!g_str_has_prefix(title, construct_name(construct)))
            continue;
        const char *rest = title + strlen(construct_name(construct));
        if (!rest[0] || g_str_has_prefix(rest, REGION_MARK))
            return (struct meaning){
                g_string_chunk_insert_const(names, rest[0] ? rest + strlen(REGION_MARK) : OUTSIDE_REGIONS),
                construct};
    }
    return (struct meaning){0};
}

static struct thread_share *share_of(struct census *census, const char *region)
{
    struct thread_share *share = rows_find(&census->rows, (uintptr_t)region, census->threads);
    share->region = region;
    share->process = census->process;
    share->thread = census->thread;
    share->rank = census->rank;
    return share;
}

static const char *name_with_id(const struct census *census, const struct walker *walker, const char *comm,
                                int64_t id)
{
    bool has_hosts = walker->trace->hosts->len > 1;
    g_autofree char *name = g_strdup_printf("%s (%" PRId64 ")%s%s", comm, id, has_hosts ? " on " : "",
                                            has_hosts ? walker->location->host : "");
    return g_string_chunk_insert_const(census->sums->names, name);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct census *census = self;
    const struct trace_thread *thread = &walker->thread;
    census->rank = walker->location->rank;
    census->process = name_with_id(census, walker, thread->process_comm, thread->pid);
    census->thread = name_with_id(census, walker, thread->comm, thread->tid);
    census->threads++;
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
    struct census *census = self;
    struct meaning meaning = census->meanings[call->context->region->index];
    if (!walker->in_thread || !meaning.region)
        return;
    uint64_t begin = call->since;
    uint64_t time = walker->time;
    /* How long a worker's barrier had been over. */
    int64_t late = reader_number(census->reader, census->result, 0);
    if (meaning.construct == CONSTRUCT_IMPLICIT_BARRIER && late > 0)
        time -= MIN((uint64_t)late, time - begin);
    if (!time_range_touches(census->range, begin, time))
        return;
    struct thread_share *share = share_of(census, meaning.region);
    struct construct_sum *sum = &share->sums[meaning.construct];
    bool is_unfinished = reader_number(census->reader, census->unfinished, 0) > 0;
    sum->calls++;
    if (is_unfinished && meaning.construct == CONSTRUCT_IMPLICIT_BARRIER)
        g_array_append_val(census->cut_barriers, ((struct cut_barrier){share, begin, time}));
    else
        sum->total_ns += time_range_overlap(census->range, begin, time);
    if (!is_unfinished && !reader_number(census->reader, census->unstarted, 0))
        note_least(sum, time - begin);
    if (meaning.construct == CONSTRUCT_FORK && !share->source)
        share->source = source_of_fork(call->context, meaning.region);
}

static void note_detached(struct census *census, uint64_t time)
{
    const struct trace_region *region = reader_region(census->reader, census->filtered.region);
    if (!region || !census->meanings[region->index].region || time >= census->range.to)
        return;
    uint64_t *at = &census->sums->detached_at[construct_probed_as(census->meanings[region->index].construct)];
    *at = *at ? *at : time + 1;
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct census *census = self;
    struct filtered_calls calls;
    if (metric->member_count == 1 && g_str_equal(metric->members[0]->name, DETACHED_METRIC))
        note_detached(census, walker->time);
    if (!walker->in_thread || !filtered_read(&census->filtered, walker->time, metric, values, &calls))
        return;
    struct meaning meaning = census->meanings[calls.region->index];
    if (!meaning.region)
        return;
    struct construct_sum *sum = &share_of(census, meaning.region)->sums[meaning.construct];
    sum->calls += calls.count;
    sum->total_ns += calls.total_ns;
    note_least(sum, calls.least_ns);
}

/* They lasted, as in a program that hangs, unless the probe that would have ended them was taken off. */
static void add_cut_barriers(const struct census *census)
{
    uint64_t detached_at = census->sums->detached_at[CONSTRUCT_PARALLEL];
    for (guint i = 0; i < census->cut_barriers->len; i++) {
        const struct cut_barrier *cut = &g_array_index(census->cut_barriers, struct cut_barrier, i);
        uint64_t end = detached_at ? CLAMP(detached_at - 1, cut->begin, cut->end) : cut->end;
        cut->share->sums[CONSTRUCT_IMPLICIT_BARRIER].total_ns +=
            time_range_overlap(census->range, cut->begin, end);
    }
}

bool openmp_sums_read(struct openmp_sums *sums, struct reader *reader, struct time_range range,
                      GError **error)
{
    static const struct walker_visitor visitor = {
        .thread_begin = on_thread_begin, .call_leave = on_call_leave, .metric = on_metric};
    const GPtrArray *regions = reader_trace(reader)->regions;
    g_autoptr(GArray) cut_barriers = g_array_new(FALSE, FALSE, sizeof(struct cut_barrier));
    struct census census = {
        .sums = sums,
        .reader = reader,
        .range = range,
        .unfinished = reader_attribute(reader, "unfinished"),
        .unstarted = reader_attribute(reader, "unstarted"),
        .result = reader_attribute(reader, "result"),
        .meanings = g_new0(struct meaning, regions->len + 1),
        .rows = rows_new(sizeof(struct thread_share)),
        .cut_barriers = cut_barriers,
    };
    *sums =
        (struct openmp_sums){.shares = g_ptr_array_ref(census.rows.all), .names = g_string_chunk_new(KIB)};
    bool has_constructs = false;
    for (guint i = 0; i < regions->len; i++) {
        census.meanings[i] = meaning_of(sums->names, ((const struct trace_region *)regions->pdata[i])->name);
        has_constructs |= census.meanings[i].region != NULL;
    }
    filtered_reader_init(&census.filtered, reader, range);
    bool is_read = !has_constructs || walker_run(reader, range, &visitor, &census, error);
    add_cut_barriers(&census);
    rows_clear(&census.rows);
    g_free(census.meanings);
    return is_read;
}

void openmp_sums_clear(struct openmp_sums *sums)
{
    g_ptr_array_unref(sums->shares);
    g_string_chunk_free(sums->names);
}
