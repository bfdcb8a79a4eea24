#include "features/preload/ring_reader.h"

#include <stdatomic.h>

#include "base/units.h"

/* A thread that polled so shortly before its end was still at it. */
#define STILL_POLLING_NS (100 * NS_PER_MS)

enum {
    SNAPSHOT_TRIES = 16,
    PREFETCH_BYTES = 1024,
};

union preload_record {
    struct preload_header header;
    struct preload_path path;
    struct preload_process process;
    struct preload_file file;
    struct preload_call call;
    struct preload_event event;
    struct preload_total total;
    uint8_t bytes[PRELOAD_RECORD_BYTES_MAX];
};

_Static_assert(sizeof(union preload_record) == PRELOAD_RECORD_BYTES_MAX, "every record must fit");

static const size_t least_bytes[PRELOAD_RECORD_KINDS] = {
    [PRELOAD_PADDING] = sizeof(struct preload_header),
    [PRELOAD_PATH] = offsetof(struct preload_path, return_addresses),
    [PRELOAD_PROCESS] = sizeof(struct preload_process),
    [PRELOAD_FILE] = offsetof(struct preload_file, name),
    [PRELOAD_BEGIN] = sizeof(struct preload_call),
    [PRELOAD_END] = sizeof(struct preload_call),
    [PRELOAD_EVENT] = sizeof(struct preload_event),
    [PRELOAD_TOTAL] = sizeof(struct preload_total),
};

struct open_call_copy {
    struct preload_call call; /* as its PRELOAD_BEGIN; `begin` is 0 for none */
    uint64_t until;
    uint64_t polls;
    uint32_t event_count;
    struct mpi_event events[2];
};

static bool copy_record(const struct preload_ring *ring, uint64_t head, union preload_record *record)
{
    size_t offset = ring->tail % PRELOAD_RING_BYTES;
    const uint8_t *bytes = &ring->memory->ring[offset];
    const struct preload_header *header = &record->header;
    __builtin_prefetch(bytes + PREFETCH_BYTES);
    memcpy(record, bytes, sizeof *header);
    atomic_signal_fence(memory_order_seq_cst);
    if (header->kind >= PRELOAD_RECORD_KINDS || header->bytes < least_bytes[header->kind] ||
        header->bytes > MIN(sizeof *record, MIN(head - ring->tail, PRELOAD_RING_BYTES - offset)) ||
        header->bytes % sizeof *header || header->function >= MPI_WRAPPED_ROWS)
        return false;
    /* In pieces of a fixed size, which are much faster than one of any size. */
    for (size_t at = sizeof *header; at < header->bytes; at += sizeof *header)
        memcpy(record->bytes + at, bytes + at, sizeof *header);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static void begin_call(struct preload_ring *ring, const struct preload_call *call)
{
    if (ring->open.begin == call->begin)
        return;
    ring->open = *call;
    entries_add_call(ring->entries, call, 0, true);
}

static void end_call(struct preload_ring *ring, const struct preload_call *call)
{
    entries_add_call(ring->entries, call, 0, ring->open.begin != call->begin);
    ring->open.begin = 0;
}

/* The rest of a run of polls whose first part is in an earlier journal. False when nothing is left of it. */
static bool cut_to_rest(const struct preload_ring *ring, const struct preload_header *header, uint64_t *begin)
{
    if (*begin >= ring->polled_until)
        return true;
    *begin = ring->polled_until;
    return header->time > ring->polled_until;
}

static bool take_record(struct preload_ring *ring, union preload_record *record)
{
    switch (record->header.kind) {
    case PRELOAD_PATH:
        return entries_define_path(ring->entries, &record->path);
    case PRELOAD_PROCESS:
        entries_add_process(ring->entries, &record->process);
        break;
    case PRELOAD_FILE:
        entries_define_file(ring->entries, &record->file);
        break;
    case PRELOAD_BEGIN:
        if (cut_to_rest(ring, &record->header, &record->call.begin))
            begin_call(ring, &record->call);
        break;
    case PRELOAD_END:
        ring->ended_begin = record->call.begin;
        if (cut_to_rest(ring, &record->header, &record->call.begin))
            end_call(ring, &record->call);
        break;
    case PRELOAD_EVENT:
        if (cut_to_rest(ring, &record->header, &record->event.begin))
            entries_add_event(ring->entries, &record->event);
        break;
    case PRELOAD_TOTAL:
        entries_add_total(ring->entries, &record->total);
        break;
    default:
        break;
    }
    return true;
}

/* The records of a short call stay together, as the call is known only by the last of them. */
static bool is_due(const struct preload_ring *ring, const union preload_record *record, uint64_t limit)
{
    bool is_of_call = record->header.kind == PRELOAD_END || record->header.kind == PRELOAD_EVENT;
    return record->header.time <= limit ||
           (is_of_call && record->call.begin <= limit && record->call.begin != ring->open.begin);
}

/* With `takes_totals`, the totals past the limit are taken too, and the rest there is skipped. */
static void read_records(struct preload_ring *ring, uint64_t head, uint64_t limit, bool takes_totals)
{
    union preload_record record;
    while (!ring->is_broken && ring->tail != head) {
        bool is_sound = head - ring->tail <= PRELOAD_RING_BYTES && copy_record(ring, head, &record);
        bool is_wanted = is_sound && is_due(ring, &record, limit);
        if (is_sound && !is_wanted && !takes_totals)
            break;
        if (is_sound && !is_wanted && record.header.kind <= PRELOAD_FILE)
            is_wanted = true;
        if (is_sound && !is_wanted && record.header.kind == PRELOAD_TOTAL) {
            record.header.time = limit;
            is_wanted = true;
        }
        if (!is_sound || (is_wanted && !take_record(ring, &record))) {
            ring->is_broken = true;
            ring->lost++;
            ring->memory->is_closed = true;
            break;
        }
        ring->last_time = MAX(ring->last_time, MIN(record.header.time, limit));
        ring->tail += record.header.bytes;
        /* A thread that waits for room need not wait for the whole round. */
        if (ring->tail % (PRELOAD_RING_BYTES / 64) < record.header.bytes)
            atomic_store_explicit(&ring->memory->tail, ring->tail, memory_order_release);
    }
    atomic_store_explicit(&ring->memory->tail, ring->tail, memory_order_release);
}

/* Before the ring's head is read, so that all that came before the call is in the ring. */
static struct open_call_copy copy_open_call(const struct preload_ring *ring)
{
    const struct preload_open_call *open = &ring->memory->open;
    uint64_t begin = open->begin;
    struct open_call_copy copy = {
        .call = {{begin, PRELOAD_BEGIN, 0, open->function, open->path}, begin, 0, open->amount, open->file},
        .until = open->until,
        .polls = open->polls,
        .event_count = open->event_count};
    memcpy(copy.events, open->events, sizeof copy.events);
    atomic_thread_fence(memory_order_seq_cst);
    bool is_whole = open->begin == begin && copy.call.header.function < MPI_WRAPPED_ROWS &&
                    copy.event_count <= G_N_ELEMENTS(copy.events) && (!copy.until || copy.until >= begin);
    return is_whole ? copy : (struct open_call_copy){0};
}

static bool is_still_open(const struct preload_ring *ring, const struct open_call_copy *open, uint64_t limit)
{
    return !ring->is_broken && open->call.begin > ring->ended_begin && open->call.begin <= limit &&
           open->call.begin >= ring->polled_until;
}

static void add_given(struct preload_ring *ring, const struct open_call_copy *open, struct mpi_event event)
{
    struct preload_event record = {open->call.header, open->call.begin, .event = event};
    record.header.kind = PRELOAD_EVENT;
    if (event.peer != MPI_NOBODY || event.kind == MPI_COLLECTING || event.kind == MPI_GIVEN)
        entries_add_event(ring->entries, &record);
}

/* The last of its events says what it waits for. */
static void add_envelope(struct preload_ring *ring, const struct open_call_copy *open)
{
    if (!open->event_count)
        return;
    struct mpi_event given = open->events[open->event_count - 1];
    given.tag = given.kind == MPI_COLLECTING ? MPI_ANY : given.tag;
    given.kind = MPI_GIVEN;
    add_given(ring, open, given);
}

static void count_losses(struct preload_ring *ring, uint64_t time)
{
    loss_meter_observe(&ring->losses, (uint32_t)ring->memory->lost + ring->lost, time);
}

void preload_ring_drain(struct preload_ring *ring, uint64_t limit)
{
    struct open_call_copy open = copy_open_call(ring);
    uint64_t head = ring->memory->head;
    read_records(ring, head, limit, false);
    count_losses(ring, limit);
    if (ring->only_counts || ring->tail != head || !is_still_open(ring, &open, limit) ||
        ring->open.begin == open.call.begin ||
        (open.until ? open.until : limit) - open.call.begin < ANNOUNCED_AFTER_NS)
        return;
    begin_call(ring, &open.call);
    add_envelope(ring, &open);
}

/* The thread ends a run only at its next call, which may be long in coming. */
static void end_run(struct preload_ring *ring, const struct open_call_copy *open)
{
    struct preload_call end = open->call;
    end.header.kind = PRELOAD_END;
    end.header.time = ring->polled_until = open->until;
    end.amount = open->polls;
    end_call(ring, &end);
}

void preload_ring_end_journal(struct preload_ring *ring)
{
    struct open_call_copy open = copy_open_call(ring);
    if (open.until && open.call.begin == ring->open.begin)
        end_run(ring, &open);
    thread_entries_close(ring->entries);
}

void preload_ring_begin_journal(struct preload_ring *ring)
{
    if (ring->open.begin)
        entries_add_call(ring->entries, &ring->open, CALL_FOUND, true);
}

static void finish_open_call(struct preload_ring *ring, const struct open_call_copy *open, uint64_t end)
{
    begin_call(ring, &open->call);
    /* A send has begun, though it is not yet known to succeed; so has a collective. */
    const struct mpi_function_row *row = &mpi_function_rows[open->call.header.function];
    bool blocks = !strchr(row->signature, 'r');
    for (const struct mpi_event *event = open->events; event < open->events + open->event_count; event++)
        if (blocks && !ring->only_counts && !ring->memory->is_counting &&
            (event->kind == MPI_SENDING || event->kind == MPI_COLLECTING))
            add_given(ring, open, *event);
    add_envelope(ring, open);
    if (open->polls > 1) {
        uint64_t each = (open->until - open->call.begin) / open->polls;
        entries_add_total(ring->entries,
                          &(struct preload_total){open->call.header, .until = end, .count = open->polls - 1,
                                                  .least_ns = each, .most_ns = each,
                                                  .bin = duration_bin(each), .event.kind = MPI_COUNTED});
    }
    if (open->until > open->call.begin && open->until + STILL_POLLING_NS < end)
        end_run(ring, open);
}

void preload_ring_finish(struct preload_ring *ring, uint64_t end)
{
    const struct preload_memory *memory = ring->memory;
    struct open_call_copy open = copy_open_call(ring);
    g_autofree struct preload_total *totals = NULL;
    uint64_t count = 0;
    uint64_t head = 0;
    /* A thread that still runs may be moving its totals into the ring. */
    for (int tries = 0; tries < SNAPSHOT_TRIES; tries++) {
        uint64_t flushes = memory->flushes;
        count = memory->total_count;
        count = MIN(count, PRELOAD_TOTALS_MAX);
        g_free(totals);
        totals = g_memdup2(memory->totals, count * sizeof *totals);
        head = memory->head;
        if (flushes % 2 == 0 && flushes == memory->flushes)
            break;
    }
    read_records(ring, head, end, true);
    bool is_open = is_still_open(ring, &open, end);
    /* In the stream they come before the open call, unless that is announced already. */
    uint64_t time = ring->last_time;
    for (uint64_t i = 0; i < count; i++)
        time = MAX(time, MIN(totals[i].until, is_open ? open.call.begin : end));
    for (uint64_t i = 0; !ring->is_broken && i < count; i++) {
        struct preload_total *total = &totals[i];
        total->header.time = time;
        if (total->header.function < MPI_WRAPPED_ROWS)
            entries_add_total(ring->entries, total);
    }
    if (is_open)
        finish_open_call(ring, &open, end);
    count_losses(ring, end);
    ring->is_broken = true;
}
