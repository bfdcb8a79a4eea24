/* Tracepoints with their fields. One BPF program serves them all, and tells them apart by a cookie. */
#include "record/skeleton.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sched.h>

#include "base/io.h"
#include "base/message.h"
#include "features/counters/config.h"
#include "features/counters/tracepoint_format.h"
#include "record/source.h"

enum {
    CLOSERS_MAX = 64,
    SLOW_TO_DETACH = 100,
};

struct tracepoint_source {
    const GPtrArray *all;
    struct tracer_bpf *bpf;
    int *links;       /* -1 for one that is not recorded */
    GPtrArray *texts; /* room for a hit's, by CPU */
};

static bool is_wanted(const struct record_config *config)
{
    return counter_config(config)->tracepoints && counter_config(config)->tracepoints->len > 0;
}

static void free_string(void *string)
{
    g_string_free(string, TRUE);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    const GPtrArray *all = counter_config(setup->config)->tracepoints;
    bpf_program__set_autoload(setup->bpf->progs.tracepoint_hit, true);
    bpf_map__set_max_entries(setup->bpf->maps.hit_layouts, all->len);
    struct tracepoint_source *tracepoints = g_new(struct tracepoint_source, 1);
    *tracepoints = (struct tracepoint_source){all, setup->bpf, g_new(int, all->len),
                                              g_ptr_array_new_with_free_func(free_string)};
    for (guint i = 0; i < all->len; i++)
        tracepoints->links[i] = -1;
    for (unsigned cpu = 0; cpu < setup->cpu_count; cpu++)
        g_ptr_array_add(tracepoints->texts, g_string_new(NULL));
    return tracepoints;
}

static void close_link(void *link, G_GNUC_UNUSED void *context)
{
    io_close(link);
}

/* Each detachment waits for grace periods; at the same time, they share some. */
static void destroy(void *state)
{
    struct tracepoint_source *tracepoints = state;
    guint count = tracepoints->all->len;
    if (count >= SLOW_TO_DETACH)
        message_notice("detaching %u tracepoints, which takes the kernel a while.", count);
    GThreadPool *closers = g_thread_pool_new(close_link, NULL, (int)MIN(count, CLOSERS_MAX), TRUE, NULL);
    for (guint i = 0; i < count; i++)
        g_thread_pool_push(closers, &tracepoints->links[i], NULL);
    g_thread_pool_free(closers, FALSE, TRUE);
    g_free(tracepoints->links);
    g_ptr_array_unref(tracepoints->texts);
    g_free(tracepoints);
}

/* The program runs on every CPU, once it is attached on one. The link keeps the event. */
static bool attach(struct tracepoint_source *tracepoints, uint32_t number)
{
    const struct tracepoint *tracepoint = tracepoints->all->pdata[number];
    struct perf_event_attr attr = {.type = PERF_TYPE_TRACEPOINT, .config = tracepoint->id, .disabled = true};
    AUTO_CLOSE int event = event_open(&attr, -1, sched_getcpu());
    if (event < 0 ||
        bpf_map_update_elem(bpf_map__fd(tracepoints->bpf->maps.hit_layouts), &number, &tracepoint->layout, 0))
        return false;
    LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = number);
    int link = bpf_link_create(bpf_program__fd(tracepoints->bpf->progs.tracepoint_hit), event, BPF_PERF_EVENT,
                               &options);
    tracepoints->links[number] = MAX(link, -1);
    return link >= 0;
}

static bool start(void *state, GError **error)
{
    struct tracepoint_source *tracepoints = state;
    const char *refused = NULL;
    guint refusals = 0;
    for (guint i = 0; i < tracepoints->all->len; i++) {
        const struct tracepoint *tracepoint = tracepoints->all->pdata[i];
        if (attach(tracepoints, i))
            continue;
        int failure = errno;
        refused = tracepoint->name;
        if (++refusals == tracepoints->all->len || tracepoint->is_named || failure == EMFILE)
            return fail(error, "cannot record the tracepoint '%s': %s.\n%s", refused, g_strerror(failure),
                        failure == EMFILE   ? "Raise ulimit -n: each takes a descriptor."
                        : failure == EINVAL ? "A probe made through tracefs can only be counted, with -E."
                                            : "Leave it out, or see '" PROGRAM_NAME " doctor'.");
    }
    if (refusals)
        message_notice("the kernel refuses %u of the matching tracepoints, such as '%s'.", refusals, refused);
    return true;
}

static void describe(void *state, struct journal_stream *session)
{
    const struct tracepoint_source *tracepoints = state;
    for (guint i = 0; i < tracepoints->all->len; i++) {
        const struct tracepoint *tracepoint = tracepoints->all->pdata[i];
        if (tracepoints->links[i] < 0)
            continue;
        journal_append(session, &(struct journal_entry){.kind = ENTRY_TRACEPOINT,
                                                        ENTRY_FIELDS([TRACEPOINT_NUMBER] = i),
                                                        .texts = {tracepoint->name}});
        for (guint j = 0; j < tracepoint->values->len; j++) {
            const struct tracepoint_value *value =
                &g_array_index(tracepoint->values, struct tracepoint_value, j);
            journal_append(
                session,
                &(struct journal_entry){
                    .kind = ENTRY_TRACEPOINT_FIELD,
                    ENTRY_FIELDS([FIELD_TRACEPOINT] = i, [FIELD_NUMBER] = j, [FIELD_TYPE] = value->type),
                    .texts = {value->name, value->c_type},
                });
        }
    }
}

static void consume(void *state, const struct record_header *header, const struct delivery *delivery)
{
    const struct tracepoint_source *tracepoints = state;
    const struct hit_record *hit = (const void *)header;
    const struct tracepoint *tracepoint = tracepoints->all->pdata[header->detail];
    GString *texts = g_string_truncate(tracepoints->texts->pdata[delivery->cpu], 0);
    delivery->fields[HIT_TID] = hit->tid;
    delivery->fields[HIT_TRACEPOINT] = header->detail;
    tracepoint_decode(tracepoint, hit, delivery->fields + HIT_VALUES, texts);
    journal_append(delivery->stream,
                   &(struct journal_entry){.kind = ENTRY_TRACEPOINT_HIT,
                                           .time = header->time,
                                           .fields = delivery->fields,
                                           .field_count = HIT_VALUES + tracepoint->values->len,
                                           .texts = {texts->len ? texts->str : NULL}});
}

const struct source tracepoints_source = {
    .ring = RING_TRACEPOINTS,
    .stream = STREAM_TRACEPOINTS,
    .overflow = GAP_TRACEPOINT_RING,
    .is_wanted = is_wanted,
    .create = create,
    .destroy = destroy,
    .start = start,
    .describe = describe,
    .consume = consume,
};
