#include "record/ring.h"

#include <linux/bpf.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    WAITS_MAX = 2000,
    WAIT_US = 50
};

bool ring_open(struct ring *ring, int map, size_t size)
{
    size_t page = (size_t)getpagesize();
    void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0);
    if (consumer == MAP_FAILED)
        return false;
    /* The kernel maps the data twice in a row, so no record wraps. */
    void *producer = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, map, (off_t)page);
    if (producer == MAP_FAILED) {
        munmap(consumer, page);
        return false;
    }
    *ring = (struct ring){
        .consumed = consumer, .produced = producer, .data = (uint8_t *)producer + page, .size = size};
    return true;
}

void ring_close(struct ring *ring)
{
    size_t page = (size_t)getpagesize();
    if (ring->size) {
        munmap(ring->consumed, page);
        munmap((void *)ring->produced, page + 2 * ring->size);
    }
    g_queue_clear_full(&ring->backlog, (GDestroyNotify)g_bytes_unref);
    *ring = (struct ring){0};
}

static const struct record_header *peek_in_place(struct ring *ring, size_t *size)
{
    /* Each look at the producer's position takes its cache line from the traced CPU. */
    if (ring->position == ring->available)
        ring->available = atomic_load_explicit(ring->produced, memory_order_acquire);
    if (ring->position == ring->available)
        return NULL;
    const uint8_t *slot = ring->data + (ring->position & (ring->size - 1));
    for (int waits = 0; waits < WAITS_MAX; waits++) {
        uint32_t length =
            atomic_load_explicit((const _Atomic uint32_t *)(const void *)slot, memory_order_acquire);
        if (!(length & BPF_RINGBUF_BUSY_BIT)) {
            *size = length;
            return (const void *)(slot + BPF_RINGBUF_HDR_SZ);
        }
        usleep(WAIT_US);
    }
    return NULL;
}

static void advance_in_place(struct ring *ring, size_t size)
{
    ring->position += (size + BPF_RINGBUF_HDR_SZ + 7) / 8 * 8;
    atomic_store_explicit(ring->consumed, ring->position, memory_order_release);
}

const struct record_header *ring_peek(struct ring *ring, size_t *size)
{
    return ring->backlog.head ? g_bytes_get_data(ring->backlog.head->data, size) : peek_in_place(ring, size);
}

void ring_advance(struct ring *ring, size_t size)
{
    if (!ring->backlog.head) {
        advance_in_place(ring, size);
        return;
    }
    g_bytes_unref(g_queue_pop_head(&ring->backlog));
    ring->backlog_bytes -= size;
}

size_t ring_make_room(struct ring *ring, size_t most_bytes)
{
    const unsigned long end = *ring->produced;
    if (end - ring->position < ring->size / 8)
        return 0;
    size_t moved = 0;
    size_t size = 0;
    for (const void *record;
         moved < most_bytes && ring->position < end && (record = peek_in_place(ring, &size)); moved += size) {
        g_queue_push_tail(&ring->backlog, g_bytes_new(record, size));
        advance_in_place(ring, size);
    }
    ring->backlog_bytes += moved;
    return moved;
}
