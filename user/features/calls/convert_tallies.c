#include "features/calls/convert_tallies.h"

#include "convert/timeline_states.h"
#include "format/call_names.h"

_Static_assert(DURATION_BUCKETS == TALLY_BUCKETS, "the archive has the journal's buckets");

static const struct {
    enum tally_field field;
    const char *name;
    const char *description;
} numbers[] = {
    {TALLY_AGE, "age", "nanoseconds since the last of these calls"},
    {TALLY_ERRORS, "errors", "calls that failed"},
    {TALLY_UNFINISHED, "untimed", "calls whose return was not seen"},
    {TALLY_LEAST, "min", "nanoseconds of the shortest call"},
    {TALLY_MOST, "max", "nanoseconds of the longest call"},
    {TALLY_BYTES, "bytes", "bytes that the calls moved"},
};

struct totals {
    uint32_t region;
    struct tally_site site;
    uint64_t until; /* the end of the last call */
    GArray *sum;    /* see tally_sum_new() */
};

struct pending {
    uint64_t interval;
    struct pair_map index;
    GArray *totals;
};

struct tally_replay {
    GHashTable *pending; /* by thread */
    struct timeline *timeline;
    struct io_replay *io;
    uint32_t metric;
    uint32_t region;
    uint32_t operation;
    uint32_t source;
    uint32_t destination;
    uint32_t recursive;
    uint32_t numbers[G_N_ELEMENTS(numbers)];
    uint32_t buckets[TALLY_BUCKETS];
    uint32_t bins[DURATION_BINS]; /* plus one; made when first needed */
};

static void clear_totals(void *totals)
{
    g_array_unref(((struct totals *)totals)->sum);
}

static void free_pending(void *pointer)
{
    struct pending *pending = pointer;
    pair_map_clear(&pending->index);
    g_array_unref(pending->totals);
    g_free(pending);
}

struct tally_replay *tally_replay_new(struct timeline *timeline, struct io_replay *io)
{
    static const struct metric_member members[] = {
        {FILTERED_CALLS, "calls of the region that are not on the timeline", "#", OTF2_METRIC_RELATIVE_POINT,
         OTF2_TYPE_UINT64, 0},
        {FILTERED_TIME, "the time in those calls", "s", OTF2_METRIC_RELATIVE_POINT, OTF2_TYPE_UINT64, -9},
    };
    struct catalog *catalog = timeline->catalog;
    struct tally_replay *tallies = g_new0(struct tally_replay, 1);
    tallies->timeline = timeline;
    tallies->io = io;
    tallies->pending = g_hash_table_new_full(NULL, NULL, NULL, free_pending);
    tallies->metric = metrics_add_class(&timeline->metrics, members, G_N_ELEMENTS(members), true);
    tallies->region = catalog_attribute(catalog, "region", "the function that was called", OTF2_TYPE_REGION);
    tallies->operation = catalog_attribute(catalog, "operation", "what was done", OTF2_TYPE_STRING);
    tallies->source =
        catalog_attribute(catalog, "source", "what was read, or sought in", OTF2_TYPE_IO_HANDLE);
    tallies->destination =
        catalog_attribute(catalog, "destination", "what was written, or flushed", OTF2_TYPE_IO_HANDLE);
    tallies->recursive = catalog_attribute(
        catalog, RECURSIVE_ATTRIBUTE, "nanoseconds of calls inside another of the region", OTF2_TYPE_UINT64);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        tallies->numbers[i] =
            catalog_attribute(catalog, numbers[i].name, numbers[i].description, OTF2_TYPE_UINT64);
    for (unsigned i = 0; i < TALLY_BUCKETS; i++) {
        g_autofree char *name = g_strdup_printf(BUCKET_ATTRIBUTE_FORMAT, UINT64_C(1) << i);
        tallies->buckets[i] =
            catalog_attribute(catalog, name, "calls that took at least half of this", OTF2_TYPE_UINT64);
    }
    return tallies;
}

void tally_replay_free(struct tally_replay *tallies)
{
    g_hash_table_unref(tallies->pending);
    g_free(tallies);
}

static void add(const struct tally_replay *tallies, struct timeline_thread *thread,
                enum track_event_kind kind, uint32_t subject, uint64_t detail)
{
    states_add_event(tallies->timeline, thread,
                     (struct track_event){tallies->timeline->now, kind, subject, detail});
}

static void add_files(const struct tally_replay *tallies, struct timeline_thread *thread,
                      const uint64_t *fields)
{
    static const char *const operations[] = {
        [IO_OPEN] = "open", [IO_READ] = "read",   [IO_WRITE] = "write",
        [IO_SEEK] = "seek", [IO_FLUSH] = "flush", [IO_TRANSFER] = "transfer"};
    uint64_t role = fields[TALLY_ROLE];
    if (role >= G_N_ELEMENTS(operations) || !operations[role])
        return;
    add(tallies, thread, TRACK_ATTRIBUTE, tallies->operation,
        catalog_string(tallies->timeline->catalog, operations[role]));
    if (fields[TALLY_READ_HANDLE] || (fields[TALLY_BYTES] && role != IO_WRITE))
        add(tallies, thread, TRACK_ATTRIBUTE, tallies->source,
            io_replay_handle(tallies->io, fields[TALLY_READ_HANDLE]));
    if (fields[TALLY_WRITTEN_HANDLE] || (fields[TALLY_BYTES] && role != IO_READ))
        add(tallies, thread, TRACK_ATTRIBUTE, tallies->destination,
            io_replay_handle(tallies->io, fields[TALLY_WRITTEN_HANDLE]));
}

static uint32_t bin_attribute(struct tally_replay *tallies, uint64_t bin)
{
    if (!tallies->bins[bin]) {
        g_autofree char *name = g_strdup_printf(BIN_ATTRIBUTE_FORMAT, (uint64_t)duration_bin_start(bin));
        tallies->bins[bin] =
            1 + catalog_attribute(tallies->timeline->catalog, name,
                                  "calls that took this, or up to a sixteenth more", OTF2_TYPE_UINT64);
    }
    return tallies->bins[bin] - 1;
}

static void add_histogram(struct tally_replay *tallies, struct timeline_thread *thread, GArray *sum)
{
    uint64_t *buckets = &g_array_index(sum, uint64_t, TALLY_HISTOGRAM);
    for (guint i = TALLY_HISTOGRAM + TALLY_BUCKETS; i < sum->len; i++) {
        uint64_t bin = tally_field_bin(g_array_index(sum, uint64_t, i));
        uint64_t count = tally_field_count(g_array_index(sum, uint64_t, i));
        if (bin == TALLY_RECURSIVE_TIME)
            add(tallies, thread, TRACK_ATTRIBUTE, tallies->recursive, count);
        if (bin >= DURATION_BINS)
            continue;
        add(tallies, thread, TRACK_ATTRIBUTE, bin_attribute(tallies, bin), count);
        buckets[duration_bucket(duration_bin_start(bin))] += count;
    }
    for (unsigned bucket = 0; bucket < TALLY_BUCKETS; bucket++)
        if (buckets[bucket])
            add(tallies, thread, TRACK_ATTRIBUTE, tallies->buckets[bucket], buckets[bucket]);
}

static void write_totals(struct tally_replay *tallies, struct timeline_thread *thread, struct totals *totals)
{
    uint64_t *fields = (void *)totals->sum->data;
    fields[TALLY_AGE] = tallies->timeline->now - totals->until;
    add(tallies, thread, TRACK_ATTRIBUTE, tallies->region, totals->region);
    states_add_tally_site(tallies->timeline, thread, totals->site);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (fields[numbers[i].field])
            add(tallies, thread, TRACK_ATTRIBUTE, tallies->numbers[i], fields[numbers[i].field]);
    add_histogram(tallies, thread, totals->sum);
    add_files(tallies, thread, fields);
    add(tallies, thread, TRACK_OPERAND, 0, fields[TALLY_COUNT]);
    add(tallies, thread, TRACK_OPERAND, 0, fields[TALLY_TOTAL]);
    add(tallies, thread, TRACK_METRIC, tallies->metric, 0);
}

static void write_pending(struct tally_replay *tallies, struct timeline_thread *thread,
                          struct pending *pending)
{
    for (guint i = 0; i < pending->totals->len; i++)
        write_totals(tallies, thread, &g_array_index(pending->totals, struct totals, i));
    g_array_set_size(pending->totals, 0);
    pair_map_clear(&pending->index);
}

static GArray *sum_of(struct tally_replay *tallies, struct timeline_thread *thread, uint32_t region,
                      const struct journal_entry *entry)
{
    struct pending *pending = g_hash_table_lookup(tallies->pending, thread);
    if (!pending) {
        pending = g_new0(struct pending, 1);
        pending->totals = g_array_new(FALSE, FALSE, sizeof(struct totals));
        g_array_set_clear_func(pending->totals, clear_totals);
        g_hash_table_insert(tallies->pending, thread, pending);
    }
    uint64_t until = tallies->timeline->now - MIN(entry_field(entry, TALLY_AGE), tallies->timeline->now);
    uint64_t interval = until / MAX(tallies->timeline->tally_interval, TALLY_INTERVAL_NS);
    if (pending->interval != interval)
        write_pending(tallies, thread, pending);
    pending->interval = interval;
    struct tally_site site = thread->tally_site;
    thread->tally_site = NO_TALLY_SITE;
    uint64_t files = entry_field(entry, TALLY_READ_HANDLE) << 32 ^ entry_field(entry, TALLY_WRITTEN_HANDLE);
    uint32_t *slot = pair_map_claim(&pending->index, files ^ pair_hash(site.pending, site.comm), region);
    if (!*slot)
        *slot =
            g_array_append_vals(pending->totals, &(struct totals){region, site, until, tally_sum_new()}, 1)
                ->len;
    struct totals *totals = &g_array_index(pending->totals, struct totals, *slot - 1);
    totals->until = MAX(totals->until, until);
    return totals->sum;
}

void tally_replay_read(struct tally_replay *tallies, struct timeline_thread *thread, uint32_t region,
                       const struct journal_entry *entry)
{
    static const enum tally_field keys[] = {TALLY_ROLE, TALLY_READ_HANDLE, TALLY_WRITTEN_HANDLE};
    GArray *sum = sum_of(tallies, thread, region, entry);
    tally_sum_add(sum, entry);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++)
        g_array_index(sum, uint64_t, keys[i]) = entry_field(entry, keys[i]);
}

void tally_replay_drop(struct tally_replay *tallies, struct timeline_thread *thread, uint32_t region,
                       const struct journal_entry *call)
{
    uint64_t fields[CALL_AS_TALLY_FIELDS];
    call_as_tally(call, fields);
    tally_replay_read(tallies, thread, region,
                      &(struct journal_entry){.fields = fields, .field_count = G_N_ELEMENTS(fields)});
}

void tally_replay_end_thread(struct tally_replay *tallies, struct timeline_thread *thread)
{
    struct pending *pending = g_hash_table_lookup(tallies->pending, thread);
    if (pending)
        write_pending(tallies, thread, pending);
    g_hash_table_remove(tallies->pending, thread);
}
