#include "record/consumers.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "record/feed.h"
#include "record/ring.h"
#include "record/skeleton.h"

enum {
    BACKLOG_RINGS = 32, /* a consumer's backlog, in ring sizes */
    CPUS_PER_CONSUMER = 16,
    INSTALLERS_MAX = 64,
    CACHE_LINE = 64
};

struct cpu_ring {
    _Alignas(CACHE_LINE) struct ring ring;
    const struct active_source *source;
    unsigned cpu;
    int map;
    int failure; /* an errno */
    struct journal_stream *stream;
    struct loss_meter losses;
    uint64_t records;
};

struct consumer {
    struct cpu_ring *rings;
    size_t ring_count;
    struct locator *locator;
    bool is_waiting; /* for unwind rules, with records left in a ring */
    uint64_t waited_at;
    struct stack stack;
    uint64_t fields[ENTRY_FIELDS_MAX];
};

struct consumers {
    struct tracer *tracer;
    struct cpu_ring *rings;
    size_t ring_count;
    struct consumer *members;
    size_t member_count;
    GThreadPool *pool; /* for all members but the first, which the caller runs */
    sem_t finished;
    uint64_t limit;
    bool may_wait;
};

/* False when the backlog is full. A stack that lacks its callers is then better than a lost record. */
static bool make_room(const struct consumers *consumers, struct consumer *consumer)
{
    const size_t most =
        MIN(BACKLOGS_BYTES / consumers->member_count, BACKLOG_RINGS * consumers->tracer->ring_bytes);
    size_t bytes = 0;
    for (size_t i = 0; i < consumer->ring_count; i++)
        bytes += consumer->rings[i].ring.backlog_bytes;
    for (size_t i = 0; i < consumer->ring_count && bytes < most; i++)
        bytes += ring_make_room(&consumer->rings[i].ring, most - bytes);
    return bytes < most;
}

/* False when a record has to wait. */
static bool drain_ring(const struct consumers *consumers, struct consumer *consumer, struct cpu_ring *ring)
{
    const struct source *source = ring->source->source;
    const struct delivery delivery = {ring->cpu, ring->stream, consumer->locator, &consumer->stack,
                                      consumer->fields};
    uint32_t lost_before = tracer_counters(consumers->tracer, ring->cpu, source->ring)->lost;
    size_t size = 0;
    const struct record_header *record;
    while ((record = ring_peek(&ring->ring, &size)) && record->time <= consumers->limit) {
        loss_meter_observe(&ring->losses, record->lost, record->time);
        source->consume(ring->source->state, record, &delivery);
        if (locator_must_wait(consumer->locator))
            return false;
        ring->records++;
        ring_advance(&ring->ring, size);
        if (ring->ring.backlog_bytes && ring->records % BACKLOG_REFILL_RECORDS == 0 &&
            clock_now() < consumer->waited_at + BACKLOG_REFILL_TIME)
            make_room(consumers, consumer);
    }
    /* No record follows the loss to report it. */
    if (!record)
        loss_meter_observe(&ring->losses, lost_before,
                           lost_before == ring->losses.accounted ? consumers->limit : clock_now());
    return true;
}

static void run_consumer(void *member, void *context)
{
    struct consumer *consumer = member;
    struct consumers *consumers = context;
    bool has_room = !consumer->is_waiting || make_room(consumers, consumer);
    consumer->is_waiting = false;
    for (size_t i = 0; i < consumer->ring_count; i++) {
        locator_begin_ring(consumer->locator, consumers->may_wait && has_room);
        if (!drain_ring(consumers, consumer, &consumer->rings[i])) {
            consumer->is_waiting = true;
            consumer->waited_at = clock_now();
            make_room(consumers, consumer);
        }
    }
    sem_post(&consumers->finished);
}

bool consumers_drain(struct consumers *consumers, uint64_t limit, bool may_wait, struct gap_log *gaps)
{
    if (consumers->ring_count == 0 || !consumers->rings[0].stream)
        return true;
    consumers->limit = limit;
    consumers->may_wait = may_wait;
    for (size_t i = 1; i < consumers->member_count; i++)
        g_thread_pool_push(consumers->pool, &consumers->members[i], NULL);
    run_consumer(&consumers->members[0], consumers);
    for (size_t i = 0; i < consumers->member_count; i++)
        while (sem_wait(&consumers->finished) != 0)
            continue;
    for (size_t i = 0; i < consumers->ring_count; i++)
        gap_log_take(gaps, &consumers->rings[i].losses);
    for (size_t i = 0; i < consumers->member_count; i++)
        if (consumers->members[i].is_waiting)
            return false;
    return true;
}

static void install_ring(void *item, void *context)
{
    struct cpu_ring *ring = item;
    const struct tracer *tracer = context;
    uint32_t index = ring->cpu * RING_CLASSES + ring->source->source->ring;
    ring->map = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "cpu_ring", 0, 0, (uint32_t)tracer->ring_bytes, NULL);
    if (ring->map < 0 || !ring_open(&ring->ring, ring->map, tracer->ring_bytes) ||
        bpf_map_update_elem(bpf_map__fd(tracer->bpf->maps.rings), &index, &ring->map, 0) != 0)
        ring->failure = errno;
}

/* Each update of a map of maps waits for a grace period; at the same time, they share one. */
static bool install_rings(struct consumers *consumers, int poller, GError **error)
{
    GThreadPool *installers = g_thread_pool_new(install_ring, consumers->tracer,
                                                (int)MIN(consumers->ring_count, INSTALLERS_MAX), TRUE, NULL);
    for (size_t i = 0; i < consumers->ring_count; i++)
        g_thread_pool_push(installers, &consumers->rings[i], NULL);
    g_thread_pool_free(installers, FALSE, TRUE);

    int failure = 0;
    for (struct cpu_ring *ring = consumers->rings; ring < consumers->rings + consumers->ring_count; ring++) {
        if (!ring->failure && epoll_ctl(poller, EPOLL_CTL_ADD, ring->map,
                                        &(struct epoll_event){.events = EPOLLIN | EPOLLET}) != 0)
            ring->failure = errno;
        failure = failure ? failure : ring->failure;
        /* The mapping keeps the file, and so its place in the poller. */
        if (ring->map >= 0)
            close(ring->map);
    }
    return !failure || fail(error, "cannot make %zu rings of %zu KiB: %s.\n%s", consumers->ring_count,
                            (size_t)(consumers->tracer->ring_bytes / KIB), g_strerror(failure),
                            failure == EMFILE ? "Raise ulimit -n." : "Lower -m.");
}

struct consumers *consumers_new(struct tracer *tracer, struct binaries *binaries, const GArray *cpus,
                                int poller, GError **error)
{
    struct consumers *consumers = g_new0(struct consumers, 1);
    consumers->tracer = tracer;
    sem_init(&consumers->finished, 0, 0);
    size_t rings_per_cpu = 0;
    FOR_SOURCES_WITH (consume, source, tracer)
        rings_per_cpu++;
    consumers->rings = g_aligned_alloc0(cpus->len * rings_per_cpu, sizeof(struct cpu_ring), CACHE_LINE);
    consumers->members = g_new0(struct consumer, cpus->len / CPUS_PER_CONSUMER + 1);
    for (guint i = 0; i < cpus->len && rings_per_cpu; i++) {
        if (i % CPUS_PER_CONSUMER == 0) {
            struct consumer *member = &consumers->members[consumers->member_count++];
            member->rings = &consumers->rings[consumers->ring_count];
            member->locator = locator_new(binaries);
        }
        consumers->members[consumers->member_count - 1].ring_count += rings_per_cpu;
        FOR_SOURCES_WITH (consume, source, tracer)
            consumers->rings[consumers->ring_count++] = (struct cpu_ring){
                .source = source,
                .cpu = g_array_index(cpus, unsigned, i),
                .losses.cause = source->source->overflow,
            };
    }
    consumers->pool =
        g_thread_pool_new(run_consumer, consumers, (int)MAX(consumers->member_count, 1) - 1, TRUE, NULL);
    message_detail("%zu rings of %zu KiB, read by %zu threads", consumers->ring_count,
                   (size_t)(tracer->ring_bytes / KIB), consumers->member_count);
    if (consumers->ring_count == 0 || install_rings(consumers, poller, error))
        return consumers;
    consumers_free(consumers);
    return NULL;
}

void consumers_free(struct consumers *consumers)
{
    g_thread_pool_free(consumers->pool, FALSE, TRUE);
    for (size_t i = 0; i < consumers->ring_count; i++)
        ring_close(&consumers->rings[i].ring);
    for (size_t i = 0; i < consumers->member_count; i++)
        locator_free(consumers->members[i].locator);
    sem_destroy(&consumers->finished);
    g_free(consumers->members);
    g_aligned_free(consumers->rings);
    g_free(consumers);
}

void consumers_set_journal(struct consumers *consumers, struct journal *journal)
{
    for (struct cpu_ring *ring = consumers->rings; ring < consumers->rings + consumers->ring_count; ring++) {
        g_clear_pointer(&ring->stream, journal_stream_free);
        if (journal)
            ring->stream = journal_stream_new(journal, ring->source->source->stream, ring->cpu);
    }
}

void consumers_flush(struct consumers *consumers)
{
    for (size_t i = 0; i < consumers->ring_count; i++)
        journal_flush(consumers->rings[i].stream);
}

uint64_t consumers_record_count(const struct consumers *consumers, enum ring_class class)
{
    uint64_t count = 0;
    for (size_t i = 0; i < consumers->ring_count; i++)
        if (consumers->rings[i].source->source->ring == class)
            count += consumers->rings[i].records;
    return count;
}
