#include "preload/mpi/handles.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "preload/settings.h"

enum {
    FIRST_BITS = 8
};

_Atomic uint64_t handles_latest;

static struct handle_entry *first_buckets[1 << FIRST_BITS];
static struct handle_entry **buckets = first_buckets;
static unsigned bits = FIRST_BITS;
static size_t count;

static struct handle_entry **bucket_of(word handle)
{
    return &buckets[handle * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits)];
}

/* Each bucket splits in two, and its entries keep their order. Without memory, buckets only grow longer. */
RARE static void grow(void)
{
    struct handle_entry **old = buckets;
    struct handle_entry **larger = calloc((size_t)2 << bits, sizeof(void *));
    if (!larger)
        return;
    buckets = larger;
    size_t old_count = (size_t)1 << bits++;
    for (size_t i = 0; i < old_count; i++) {
        struct handle_entry **ends[] = {&buckets[2 * i], &buckets[2 * i + 1]};
        for (struct handle_entry *entry = old[i]; entry; entry = entry->next) {
            struct handle_entry ***end = &ends[bucket_of(entry->handle) != &buckets[2 * i]];
            **end = entry;
            *end = &entry->next;
        }
        *ends[0] = *ends[1] = NULL;
    }
    if (old != first_buckets)
        free(old);
}

void handles_add(struct handle_entry *entry, enum handle_kind kind, word handle)
{
    if (++count > (size_t)1 << bits)
        grow();
    uint64_t serial = atomic_load_explicit(&handles_latest, memory_order_relaxed) + 1;
    atomic_store_explicit(&handles_latest, serial, memory_order_relaxed);
    struct handle_entry **bucket = bucket_of(handle);
    *entry = (struct handle_entry){*bucket, handle, kind, serial};
    *bucket = entry;
}

void *handles_find(enum handle_kind kind, word handle, uint64_t up_to)
{
    struct handle_entry *entry = *bucket_of(handle);
    while (entry && (entry->handle != handle || entry->kind != kind || entry->serial > up_to))
        entry = entry->next;
    return entry;
}

void handles_remove(struct handle_entry *entry)
{
    struct handle_entry **link = bucket_of(entry->handle);
    while (*link != entry)
        link = &(*link)->next;
    *link = entry->next;
    count--;
}
