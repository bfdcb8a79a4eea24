#include "features/calls/call_collector.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/units.h"
#include "record/skeleton.h"

/* Rounds come much faster than this while rings fill. */
#define RUN_INTERVAL_NS (20 * NS_PER_MS)

enum {
    /* Far longer than one CPU's store takes to reach another. Waiting spares each call a memory barrier. */
    HANDOVER_DELAY_US = 100,
};

struct call_collector {
    struct tracer_bpf *bpf;
    char *pool;
    size_t thread_bytes;
    size_t pool_bytes;
    size_t tallies_bytes;
    GPtrArray *records; /* collected, and not yet handed over */
    uint64_t last_run;
};

struct call_collector *call_collector_new(struct tracer_bpf *bpf, GError **error)
{
    size_t thread_bytes = bpf_map__value_size(bpf->maps.call_pool);
    size_t pool_bytes = thread_bytes * bpf_map__max_entries(bpf->maps.call_pool);
    void *pool =
        mmap(NULL, pool_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(bpf->maps.call_pool), 0);
    if (pool == MAP_FAILED) {
        fail(error, "cannot map the threads' calls: %s.\nRaise ulimit -v.", g_strerror(errno));
        return NULL;
    }
    /* Our children drop their privileges, and read what users wrote. */
    madvise(pool, pool_bytes, MADV_DONTFORK);
    struct call_collector *collector = g_new(struct call_collector, 1);
    *collector = (struct call_collector){.bpf = bpf,
                                         .pool = pool,
                                         .thread_bytes = thread_bytes,
                                         .pool_bytes = pool_bytes,
                                         .tallies_bytes = TALLIES_BYTES(bpf->rodata->call_settings.tallies),
                                         .records = g_ptr_array_new_with_free_func(g_free)};
    return collector;
}

void call_collector_free(struct call_collector *collector)
{
    munmap(collector->pool, collector->pool_bytes);
    g_ptr_array_unref(collector->records);
    g_free(collector);
}

static struct thread_calls *thread_at(const struct call_collector *collector, uint32_t index)
{
    return (void *)(collector->pool + index * collector->thread_bytes);
}

static bool change_handover(struct thread_calls *thread, uint32_t from, enum handover to)
{
    return __atomic_compare_exchange_n(&thread->handover, &from, to, false, __ATOMIC_SEQ_CST,
                                       __ATOMIC_SEQ_CST);
}

/* True when the thread has been asked, now or before. */
static bool ask(struct thread_calls *thread, uint64_t begun_before)
{
    uint32_t handover = __atomic_load_n(&thread->handover, __ATOMIC_ACQUIRE);
    return handover == HANDOVER_ASKED ||
           (handover == HANDOVER_NONE && __atomic_load_n(&thread->tallies.used, __ATOMIC_RELAXED) &&
            __atomic_load_n(&thread->tallied_since, __ATOMIC_RELAXED) < begun_before &&
            change_handover(thread, HANDOVER_NONE, HANDOVER_ASKED));
}

static struct record_header *copy_tallies(const struct call_collector *collector,
                                          const struct thread_calls *thread, uint64_t time)
{
    struct tallies_record *record =
        g_memdup2(&thread->tallies, sizeof thread->tallies + collector->tallies_bytes);
    record->header =
        (struct record_header){.time = time, .kind = RECORD_TALLIES, .detail = record->header.detail};
    return &record->header;
}

static void take_from_living(struct call_collector *collector, struct thread_calls *thread, uint64_t time)
{
    g_autofree struct record_header *copy = copy_tallies(collector, thread, time);
    if (change_handover(thread, HANDOVER_ASKED, HANDOVER_TAKEN))
        g_ptr_array_add(collector->records, g_steal_pointer(&copy));
}

static void take_from_ended(struct call_collector *collector, uint32_t index)
{
    struct thread_calls *thread = thread_at(collector, index);
    g_ptr_array_add(collector->records, copy_tallies(collector, thread, thread->ended_at));
    memset(thread, 0, collector->thread_bytes);
    bpf_map_update_elem(bpf_map__fd(collector->bpf->maps.free_call_slots), NULL, &index, 0);
}

/* Threads may add to both meanwhile, so neither loop waits for its map to be empty. */
static void take_overflow(struct call_collector *collector)
{
    const struct bpf_map *queue = collector->bpf->maps.queued_calls;
    struct call_record call;
    for (uint32_t left = bpf_map__max_entries(queue);
         left && bpf_map_lookup_and_delete_elem(bpf_map__fd(queue), NULL, &call) == 0; left--)
        g_ptr_array_add(collector->records, g_memdup2(&call, sizeof call));

    int spills = bpf_map__fd(collector->bpf->maps.spilled_tallies);
    struct spilled_tally_record spill = {.header.kind = RECORD_SPILLED_TALLY};
    struct spill_key next;
    for (bool has_next = bpf_map_get_next_key(spills, NULL, &next) == 0; has_next;) {
        spill.key = next;
        has_next = bpf_map_get_next_key(spills, &spill.key, &next) == 0;
        if (bpf_map_lookup_and_delete_elem(spills, &spill.key, &spill.tally) != 0)
            continue;
        __atomic_fetch_sub(&collector->bpf->bss->call_control.spilled, 1, __ATOMIC_RELAXED);
        spill.header.time = spill.tally.until;
        g_ptr_array_add(collector->records, g_memdup2(&spill, sizeof spill));
    }
}

static int compare_times(const void *one, const void *other)
{
    uint64_t first = (*(const struct record_header *const *)one)->time;
    uint64_t second = (*(const struct record_header *const *)other)->time;
    return (first > second) - (first < second);
}

/* Later records wait, as the next run may find one that comes before them. */
static void hand_over(GPtrArray *records, uint64_t limit, record_taker take, void *context)
{
    g_ptr_array_sort(records, compare_times);
    guint count = 0;
    while (count < records->len && ((const struct record_header *)records->pdata[count])->time <= limit)
        take(context, records->pdata[count++]);
    g_ptr_array_remove_range(records, 0, count);
}

void call_collector_run(struct call_collector *collector, enum collection collection, record_taker take,
                        void *context)
{
    uint64_t now = clock_now();
    if (collection == COLLECT_OVERDUE && now < collector->last_run + RUN_INTERVAL_NS)
        return;
    collector->last_run = now;
    struct call_control *control = &collector->bpf->bss->call_control;
    uint32_t threads = MIN(__atomic_load_n(&control->slots_used, __ATOMIC_RELAXED),
                           bpf_map__max_entries(collector->bpf->maps.call_pool));
    bool has_asked = false;
    for (uint32_t index = 0; index < threads; index++)
        has_asked |= ask(thread_at(collector, index),
                         collection == COLLECT_OVERDUE ? now - TALLY_INTERVAL_NS : UINT64_MAX);
    /* A thread whose tallies are taken has neither made a call nor ended since it was asked. */
    now = clock_now();
    if (has_asked)
        g_usleep(HANDOVER_DELAY_US);
    for (uint32_t index = 0; index < threads; index++) {
        struct thread_calls *thread = thread_at(collector, index);
        uint32_t handover = __atomic_load_n(&thread->handover, __ATOMIC_ACQUIRE);
        if (handover == HANDOVER_ENDED)
            take_from_ended(collector, index);
        else if (handover == HANDOVER_ASKED &&
                 (collection == COLLECT_LAST || !__atomic_load_n(&thread->busy, __ATOMIC_ACQUIRE)))
            take_from_living(collector, thread, now);
    }
    if (__atomic_exchange_n(&control->has_overflow, false, __ATOMIC_SEQ_CST))
        take_overflow(collector);
    hand_over(collector->records, collection == COLLECT_OVERDUE ? now : UINT64_MAX, take, context);
}
