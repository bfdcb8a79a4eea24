#include "preload/totals.h"

#include <string.h>
#include <sys/param.h>

enum {
    /* So that a program that uses a new tag for each message has few rows too. */
    ROWS_WITH_TAGS_MAX = 256,
    ROWS_WITH_DETAIL_MAX = PRELOAD_TOTALS_MAX / 8 * 7,
    /* Each row of messages puts the flush off by this, which bounds their rate. */
    DELAY_PER_ROW_NS = 1000000,
};

static struct total_key key_of(const struct preload_total *part)
{
    const struct mpi_event *event = &part->event;
    return (struct total_key){total_site(part->header.function, part->header.path, part->bin, event->kind),
                              event->comm, total_envelope(event->peer, event->tag) ^ part->file, part->since};
}

static uint16_t *find_slot(struct total_index *index, struct total_key key)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (((key.site * odd + key.comm) * odd + key.envelope) * odd + key.since) * odd;
    for (size_t at = hash >> 40;; at++) {
        uint16_t *slot = &index->slots[at % (sizeof index->slots / sizeof *index->slots)];
        const struct total_key *known = *slot ? &index->keys[*slot - 1] : NULL;
        if (!known || (known->site == key.site && known->comm == key.comm &&
                       known->envelope == key.envelope && known->since == key.since))
            return slot;
    }
}

static void add_to_row(struct preload_total *row, const struct preload_total *part)
{
    row->until = part->until;
    row->count += part->count;
    row->total_ns += part->total_ns;
    row->least_ns = MIN(row->least_ns, part->least_ns);
    row->most_ns = MAX(row->most_ns, part->most_ns);
    row->event.bytes += part->event.bytes;
    row->event.other += part->event.other;
}

RARE void totals_add(struct total_index *index, struct ring_writer *ring, struct preload_total part)
{
    struct preload_memory *memory = ring->memory;
    bool is_message = part.event.kind != MPI_COUNTED;
    if (memory->total_count >= ROWS_WITH_DETAIL_MAX && !totals_flush(index, ring, part.until)) {
        part.header.path = 0;
        part.event.peer = MPI_ANY;
    }
    if (is_message && (index->message_rows >= ROWS_WITH_TAGS_MAX || part.event.peer == MPI_ANY))
        part.event.tag = MPI_ANY;
    uint16_t *slot = find_slot(index, key_of(&part));
    uint64_t count = memory->total_count;
    if (*slot) {
        add_to_row(&memory->totals[*slot - 1], &part);
    } else if (count == PRELOAD_TOTALS_MAX) {
        counter_add(&memory->lost, part.count);
    } else {
        memory->totals[count] = part;
        index->keys[count] = key_of(&part);
        *slot = (uint16_t)(count + 1);
        counter_add(&memory->total_count, 1);
        index->message_rows += is_message;
        index->due =
            (index->due ? index->due : part.until + TALLY_INTERVAL_NS) +
            (is_message && index->message_rows > TALLY_INTERVAL_NS / DELAY_PER_ROW_NS ? DELAY_PER_ROW_NS : 0);
    }
}

struct preload_total *totals_find(struct total_index *index, const struct ring_writer *ring,
                                  struct total_key key)
{
    const uint16_t *slot = find_slot(index, key);
    return *slot ? &ring->memory->totals[*slot - 1] : NULL;
}

RARE bool totals_flush(struct total_index *index, struct ring_writer *ring, uint64_t time)
{
    struct preload_memory *memory = ring->memory;
    uint64_t count = memory->total_count;
    if (!count)
        return true;
    if (ring_look(ring) < (count + 1) * sizeof(struct preload_total)) {
        index->due = time + TALLY_INTERVAL_NS;
        ring_wake(ring);
        return false;
    }
    for (const struct preload_total *row = memory->totals; row < memory->totals + count; row++) {
        struct preload_header header = {time, PRELOAD_TOTAL, sizeof *row, row->header.function,
                                        row->header.path};
        struct preload_total *record = ring_reserve(ring, header);
        if (record) {
            *record = *row;
            record->header = header;
        }
    }
    memory->flushes++;
    memory->total_count = 0;
    ring_publish(ring);
    memory->flushes++;
    memset(index->slots, 0, sizeof index->slots);
    index->due = index->message_rows = 0;
    return true;
}
