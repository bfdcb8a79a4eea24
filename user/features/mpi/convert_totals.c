#include "features/mpi/convert_totals.h"

#include "convert/timeline_states.h"
#include "mpi_records.h"

#define KEY_BYTES offsetof(struct counted_messages, since)

struct pending_totals {
    uint64_t interval;
    GHashTable *index;
    GPtrArray *totals;
};

struct total_writer {
    struct timeline *timeline;
    GHashTable *pending; /* by thread */
    uint32_t metric;
};

static guint hash_total(const void *pointer)
{
    const struct counted_messages *total = pointer;
    return (guint)pair_hash(pair_hash(total->site.pending, total->site.comm) + total->size_bits,
                            pair_hash(total->peer, total->tag) + total->region);
}

static gboolean agree(const void *first, const void *second)
{
    return memcmp(first, second, KEY_BYTES) == 0;
}

static void free_pending(void *pointer)
{
    struct pending_totals *pending = pointer;
    g_hash_table_unref(pending->index);
    g_ptr_array_unref(pending->totals);
    g_free(pending);
}

struct total_writer *total_writer_new(struct timeline *timeline)
{
    static const struct metric_member members[] = {
        {FILTERED_MESSAGES, "messages that are not on the timeline", "#", OTF2_METRIC_RELATIVE_POINT,
         OTF2_TYPE_UINT64, 0},
        {"filtered::sent", "the bytes that they sent", "B", OTF2_METRIC_RELATIVE_POINT, OTF2_TYPE_UINT64, 0},
        {"filtered::received", "the bytes that they received", "B", OTF2_METRIC_RELATIVE_POINT,
         OTF2_TYPE_UINT64, 0},
    };
    struct total_writer totals = {
        timeline, g_hash_table_new_full(NULL, NULL, NULL, free_pending),
        metrics_add_class(&timeline->metrics, members, G_N_ELEMENTS(members), true)};
    return g_memdup2(&totals, sizeof totals);
}

void total_writer_free(struct total_writer *totals)
{
    g_hash_table_unref(totals->pending);
    g_free(totals);
}

static const char *operation_of(uint32_t kind)
{
    static const char *const names[MPI_EVENT_KINDS] = {
        [MPI_SENDING] = "send", [MPI_RECEIVED] = "receive", [MPI_COLLECTED] = "collective",
        [MPI_PUTTING] = "put",  [MPI_GETTING] = "get",      [MPI_ACCUMULATING] = "accumulate"};
    return kind < MPI_EVENT_KINDS ? names[kind] : NULL;
}

static void add(struct timeline *timeline, struct timeline_thread *thread, enum track_event_kind kind,
                uint32_t subject, uint64_t detail)
{
    states_add_event(timeline, thread, (struct track_event){timeline->now, kind, subject, detail});
}

static void write_total(const struct total_writer *totals, struct timeline_thread *thread,
                        const struct counted_messages *total)
{
    struct timeline *timeline = totals->timeline;
    const struct {
        const char *name;
        const char *description;
        OTF2_Type type;
        uint64_t value;
    } attributes[] = {
        {"region", "the function that was called", OTF2_TYPE_REGION, total->region},
        {"operation", "what was done", OTF2_TYPE_STRING,
         catalog_string(timeline->catalog, operation_of(total->kind))},
        {PEER_ATTRIBUTE, OTF2_TYPE_UINT32, total->peer},
        {TAG_ATTRIBUTE, OTF2_TYPE_UINT32, total->tag},
        {"bits", "the binary digits of each one's size", OTF2_TYPE_UINT32, total->size_bits},
        {"age", "nanoseconds since the last of these calls", OTF2_TYPE_UINT64, timeline->now - total->until},
        {"since", "nanoseconds since their place among the kept ones", OTF2_TYPE_UINT64,
         timeline->now - total->since},
    };
    states_add_tally_site(timeline, thread, total->site);
    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        if (attributes[i].type != OTF2_TYPE_UINT32 || attributes[i].value != OTF2_UNDEFINED_UINT32)
            add(timeline, thread, TRACK_ATTRIBUTE,
                catalog_attribute(timeline->catalog, attributes[i].name, attributes[i].description,
                                  attributes[i].type),
                attributes[i].value);
    add(timeline, thread, TRACK_OPERAND, 0, total->count);
    add(timeline, thread, TRACK_OPERAND, 0, total->sent);
    add(timeline, thread, TRACK_OPERAND, 0, total->received);
    add(timeline, thread, TRACK_METRIC, totals->metric, 0);
}

void total_writer_end_thread(struct total_writer *totals, struct timeline_thread *thread)
{
    const struct pending_totals *pending = g_hash_table_lookup(totals->pending, thread);
    for (guint i = 0; pending && i < pending->totals->len; i++)
        write_total(totals, thread, pending->totals->pdata[i]);
    g_hash_table_remove(totals->pending, thread);
}

static struct pending_totals *pending_in(struct total_writer *totals, struct timeline_thread *thread,
                                         uint64_t interval)
{
    struct pending_totals *pending = g_hash_table_lookup(totals->pending, thread);
    if (pending && pending->interval == interval)
        return pending;
    total_writer_end_thread(totals, thread);
    pending = g_new(struct pending_totals, 1);
    *pending = (struct pending_totals){interval, g_hash_table_new(hash_total, agree),
                                       g_ptr_array_new_with_free_func(g_free)};
    g_hash_table_insert(totals->pending, thread, pending);
    return pending;
}

void total_writer_add(struct total_writer *totals, struct timeline_thread *thread,
                      const struct counted_messages *total)
{
    if (!operation_of(total->kind))
        return;
    if (!totals->timeline->tally_interval) {
        write_total(totals, thread, total);
        return;
    }
    struct pending_totals *pending =
        pending_in(totals, thread, totals->timeline->now / totals->timeline->tally_interval);
    struct counted_messages *sum = g_hash_table_lookup(pending->index, total);
    if (!sum) {
        sum = g_memdup2(total, sizeof *total);
        g_hash_table_add(pending->index, sum);
        g_ptr_array_add(pending->totals, sum);
        return;
    }
    sum->since = MIN(sum->since, total->since);
    sum->until = MAX(sum->until, total->until);
    sum->count += total->count;
    sum->sent += total->sent;
    sum->received += total->received;
}
