#include "record/perf_feed/backlog.h"

void backlog_take(struct backlog *backlog, struct side_band *band, size_t most_bytes)
{
    uint64_t tail = band->page->data_tail;
    const uint64_t head = side_band_head(band);
    if (head - tail < band->bytes / 4)
        return;
    void *room = g_malloc(UINT16_MAX);
    while (tail < head && backlog->bytes < most_bytes) {
        const struct perf_event_header *header = side_band_record(band, tail, room);
        g_queue_push_tail(&backlog->records, g_memdup2(header, header->size));
        backlog->bytes += header->size;
        tail += header->size;
    }
    g_free(room);
    side_band_release(band, tail);
}

void backlog_clear(struct backlog *backlog)
{
    g_queue_clear_full(&backlog->records, g_free);
    backlog->bytes = 0;
}

const struct perf_event_header *backlog_peek(const struct backlog *backlog, const struct side_band *band,
                                             void *room)
{
    if (backlog->records.head)
        return backlog->records.head->data;
    uint64_t tail = band->page->data_tail;
    return tail < side_band_head(band) ? side_band_record(band, tail, room) : NULL;
}

void backlog_advance(struct backlog *backlog, struct side_band *band, size_t size)
{
    if (!backlog->records.head) {
        side_band_release(band, band->page->data_tail + size);
        return;
    }
    g_free(g_queue_pop_head(&backlog->records));
    backlog->bytes -= size;
}
