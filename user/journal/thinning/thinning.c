/* The passes, and the choice of levels. */
#include <math.h>

#include "journal/thinning/reducer.h"

#define DEFINITIONS (STREAMS_OF(STREAM_SESSION) | STREAMS_OF(STREAM_SYMBOLS))

enum {
    EMPTY_ARCHIVE_BYTES = 12 * 1024, /* with its folders */
    SLOT_BYTES = 64,                 /* the least that a busy slot costs */
    SHARE_WORTH_THINNING = 16,       /* while recording, a smaller part of the target is left alone */
    SLIGHT_BYTES = 2048,             /* not worth losing the last files, threads or samples for */
    LEVEL_MOST = LEVEL_GONE - 1,
    FIRST_THREAD_LEVEL = 17,
    FIRST_FILE_LEVEL = 6,
};

static bool goes_on(const struct thinning *thinning)
{
    return !thinning->stop || !*thinning->stop;
}

static void enter_window(struct thinning *thinning)
{
    thinning->pass.in_window = true;
    threads_enter_window(thinning);
    REDUCERS_CALL(enter_window, thinning);
}

static bool visit_event(void *context, const struct journal_entry *entry)
{
    struct thinning *thinning = context;
    if (thinning->is_dump && entry->time > thinning->end)
        return true;
    if (!thinning->pass.in_window && entry->time > thinning->start)
        enter_window(thinning);
    thinning->pass.now = MAX(thinning->pass.now, entry->time);
    rules_apply(thinning, entry);
    return goes_on(thinning);
}

static bool visit_definition(void *context, const struct journal_entry *entry)
{
    struct thinning *thinning = context;
    (thinning->pass.out ? rules_apply : scan_session)(thinning, entry);
    return goes_on(thinning);
}

static void run_events(struct thinning *thinning)
{
    journal_reader_merge(thinning->reader, (STREAMS_OF(STREAM_CLASSES) - 1) & ~DEFINITIONS, visit_event,
                         thinning);
    if (!thinning->pass.in_window)
        enter_window(thinning);
    thinning->pass.now = MAX(thinning->pass.now, thinning->end);
    threads_finish(thinning);
    REDUCERS_CALL(finish, thinning);
}

struct thinning *thinning_new(struct journal_reader *reader, bool is_last, const atomic_bool *stop)
{
    struct thinning *thinning = g_new0(struct thinning, 1);
    thinning->reader = reader;
    thinning->stop = stop;
    thinning->is_last = is_last;
    thinning->texts = g_string_chunk_new(4 * KIB);
    thinning->definitions = g_hash_table_new(NULL, NULL);
    thinning->spans = g_byte_array_new();
    thinning->threads = g_ptr_array_new_with_free_func(g_free);
    thinning->processes = g_ptr_array_new_with_free_func(g_free);
    rules_prepare();
    REDUCERS_CALL(create, thinning);
    journal_reader_merge(reader, STREAMS_OF(STREAM_SESSION), visit_definition, thinning);
    thinning->end = MAX(thinning->end, thinning->start);
    uint64_t window = thinning->budget.window_ns;
    if (window && thinning->end - thinning->start > window) {
        thinning->start = thinning->end - window;
        thinning->is_cut = true;
    }
    pass_begin(thinning, NULL);
    run_events(thinning);
    pass_end(thinning);
    thinning->damaged_bytes += journal_reader_damaged_bytes(reader);
    if (!thinning->levels[DETAIL_SAMPLES])
        thinning->first_period =
            thinning->session_period
                ? thinning->session_period
                : (uint64_t)MIN(thinning->sampled_weight / (double)MAX(thinning->sample_count, 1), 0x1p62) >>
                      thinning->halvings;
    return thinning;
}

void thinning_free(struct thinning *thinning)
{
    REDUCERS_CALL(destroy, thinning);
    g_ptr_array_unref(thinning->processes);
    g_ptr_array_unref(thinning->threads);
    g_byte_array_unref(thinning->spans);
    g_hash_table_unref(thinning->definitions);
    g_string_chunk_free(thinning->texts);
    g_free(thinning);
}

struct thinning_result thinning_write(struct thinning *thinning, struct journal *out)
{
    pass_begin(thinning, out);
    thinning->pass.costs[DETAILS] = EMPTY_ARCHIVE_BYTES;
    run_events(thinning);
    /* Last, when it is known which of them are needed. */
    journal_reader_merge(thinning->reader, STREAMS_OF(STREAM_SESSION), visit_definition, thinning);
    pass_flush_sums(thinning);
    pass_end(thinning);
    struct thinning_result result = {.event_bytes = journal_size(out)};
    symbols_write(thinning);
    session_write_marks(thinning);
    pair_map_clear(&thinning->pass.frames);
    /* A damaged journal may have series among its definitions. */
    g_clear_pointer(&thinning->pass.series, g_hash_table_unref);
    for (int detail = 0; detail <= DETAILS; detail++)
        result.estimate += thinning->pass.costs[detail];
    return result;
}

/* Files and threads cannot be had back from totals, and so may take more than others. */
static double share_of(enum detail detail)
{
    return detail == DETAIL_FILES ? 8 : detail == DETAIL_THREADS ? 2 : detail == DETAIL_SAMPLES ? 4 : 1;
}

enum {
    SLOTS_LEAST_BITS = 5
};

static unsigned highest_useful_level(const struct thinning *thinning, enum detail detail)
{
    if (detail == DETAIL_SAMPLES)
        return MIN(thinning->levels[detail] + thinning->halvings + binary_digits(thinning->sample_count),
                   LEVEL_MOST - MIN(binary_digits(thinning->first_period), LEVEL_MOST));
    if (detail == DETAIL_FILES || detail == DETAIL_THREADS)
        return LEVEL_MOST;
    /* A sum leaves the window only as a whole. The last pass cuts first, and may go further. */
    if (thinning->budget.window_ns && !thinning->is_last)
        return binary_digits(thinning->budget.window_ns >> SLOTS_LEAST_BITS | 1);
    return MIN(binary_digits(thinning->end - thinning->start) + 1, LEVEL_MOST);
}

static bool can_raise(const struct thinning *thinning, enum detail detail)
{
    return thinning->pass.costs[detail] && thinning->levels[detail] < highest_useful_level(thinning, detail);
}

/* The bytes for each share, such that the details which need less leave the rest to the others. */
static double bytes_per_share(const struct thinning *thinning, uint64_t target)
{
    const uint64_t *costs = thinning->pass.costs;
    double low = 0;
    for (double high = (double)target; high - low > 1;) {
        double middle = (low + high) / 2;
        double total = (double)costs[DETAILS];
        for (int detail = 0; detail < DETAILS; detail++)
            total += can_raise(thinning, detail) ? fmin((double)costs[detail], middle * share_of(detail))
                                                 : (double)costs[detail];
        *(total > (double)target ? &high : &low) = middle;
    }
    /* What is at its coarsest and still too large must not starve the others. */
    return fmax(low, (double)target / SHARE_WORTH_THINNING);
}

/* Wider slots do nothing for files that are used once each, so those are folded before calls lose their
 * times. */
static unsigned level_before_folding_files(const struct thinning *thinning)
{
    if (!can_raise(thinning, DETAIL_FILES) || thinning->pass.costs[DETAIL_FILES] <= SLIGHT_BYTES)
        return UINT_MAX;
    return MIN(binary_digits((thinning->end - thinning->start) >> SLOTS_LEAST_BITS | 1),
               highest_useful_level(thinning, DETAIL_CALLS));
}

static void raise_level(struct thinning *thinning, enum detail detail, double allowed)
{
    unsigned level = thinning->levels[detail];
    unsigned steps = (unsigned)fmax(ceil(log2((double)thinning->pass.costs[detail] / allowed)), 1);
    if (level || detail == DETAIL_SAMPLES)
        level += steps;
    else if (detail == DETAIL_FILES || detail == DETAIL_THREADS)
        level = detail == DETAIL_FILES ? FIRST_FILE_LEVEL : FIRST_THREAD_LEVEL;
    else
        level = binary_digits(
            (uint64_t)((double)(thinning->end - thinning->start) / fmax(allowed / SLOT_BYTES, 1)));
    if (detail == DETAIL_CALLS)
        level = MIN(level, level_before_folding_files(thinning));
    thinning->levels[detail] = (uint8_t)CLAMP(level, 1, highest_useful_level(thinning, detail));
}

/* When even totals are too large, as with thousands of functions or tracepoints. */
static bool give_up_largest(struct thinning *thinning, uint64_t least)
{
    int largest = -1;
    for (int detail = 0; detail < DETAILS; detail++) {
        if (detail == DETAIL_FILES || detail == DETAIL_THREADS || detail == DETAIL_WAITS ||
            detail == DETAIL_GAPS || can_raise(thinning, detail) || thinning->pass.costs[detail] <= least)
            continue;
        largest = detail;
        least = thinning->pass.costs[detail];
    }
    if (largest >= 0)
        thinning->levels[largest] = LEVEL_GONE;
    return largest >= 0;
}

bool thinning_tighten(struct thinning *thinning, uint64_t target)
{
    /* Calls that are down to their totals are many because files are. */
    uint64_t *costs = thinning->pass.costs;
    if (thinning->levels[DETAIL_CALLS] >= level_before_folding_files(thinning)) {
        costs[DETAIL_FILES] += costs[DETAIL_CALLS];
        costs[DETAIL_CALLS] = 0;
    }
    double per_share = bytes_per_share(thinning, target);
    uint8_t *levels = thinning->levels;
    bool raised = false;
    for (int detail = 0; detail < DETAILS; detail++) {
        double allowed = fmax(per_share * share_of(detail), 1);
        uint64_t cost = thinning->pass.costs[detail];
        if (!can_raise(thinning, detail) || (double)cost <= allowed ||
            cost <= MIN(SLIGHT_BYTES, target / SHARE_WORTH_THINNING) ||
            (!thinning->is_last && cost < target / SHARE_WORTH_THINNING))
            continue;
        raise_level(thinning, detail, allowed);
        raised = true;
    }
    /* Only sums can be folded. */
    levels[DETAIL_WAITS] = MAX(levels[DETAIL_WAITS], levels[DETAIL_THREADS] > 0);
    levels[DETAIL_CALLS] = MAX(levels[DETAIL_CALLS], levels[DETAIL_FILES] > 0);
    return raised || (thinning->is_last && give_up_largest(thinning, target / SHARE_WORTH_THINNING));
}

unsigned thinning_level(const struct thinning *thinning, enum detail detail)
{
    return thinning->levels[detail];
}

unsigned thinning_halvings_due(const struct thinning *thinning)
{
    return thinning->levels[DETAIL_SAMPLES] - MIN(thinning->levels[DETAIL_SAMPLES], thinning->halvings);
}
