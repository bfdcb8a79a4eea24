/* The parts of a thread's stack that were copied with a sample. */
#pragma once

#include <string.h>

#include "base/prefetch.h"
#include "symbols/unwind/registers.h"

struct snapshot {
    uint64_t start;
    uint64_t size;
    const uint8_t *bytes;
    const struct stack_window *windows;
    uint32_t window_count;
    bool is_outside_call; /* the registers are a caller's, and the ip is its return address less one */

    uint32_t windows_used; /* a bit for each window that was read */
    uint64_t lacked;       /* the last address that was asked for and is not here */
};

/* Another CPU wrote the bytes, and each frame's place depends on the last. Most frames lie near either end.
 */
static inline void snapshot_prefetch(const struct snapshot *snapshot)
{
    const uint64_t line = 64;
    const uint64_t reach = 1536;
    for (uint64_t offset = 0; offset < reach && 2 * offset < snapshot->size; offset += line) {
        prefetch(snapshot->bytes + offset);
        prefetch(snapshot->bytes + snapshot->size - 1 - offset);
    }
}

static inline bool snapshot_read(struct snapshot *snapshot, uint64_t address, uint64_t *value)
{
    uint64_t offset = address - snapshot->start;
    if (offset < snapshot->size && offset + WORD_BYTES <= snapshot->size) {
        memcpy(value, snapshot->bytes + offset, WORD_BYTES);
        return true;
    }
    for (uint32_t i = 0; i < snapshot->window_count; i++) {
        offset = address - snapshot->windows[i].address;
        if (offset <= PAGE_BYTES - WORD_BYTES) {
            memcpy(value, snapshot->windows[i].bytes + offset, WORD_BYTES);
            snapshot->windows_used |= 1U << i;
            return true;
        }
    }
    snapshot->lacked = address;
    return false;
}
