/* One CPU's perf ring, in which the kernel reports mappings, execs, new BPF programs and throttling. */
#pragma once

#include <linux/perf_event.h>

#include "capture/gaps.h"
#include "stacks/proc.h"
#include "stacks/symbols.h"

struct side_band {
    int event; /* -1 when closed */
    struct perf_event_mmap_page *page;
    size_t bytes;
    uint64_t last_time;
    uint64_t throttled_at;
};

/* Any of these may come from any process on the machine. The pointers last only for the call. */
struct side_band_listener {
    void (*mapped)(void *context, uint32_t pid, const struct mapping_report *report, uint64_t time);
    void (*executing)(void *context, uint32_t pid, uint64_t time);
    void (*kernel_symbol)(void *context, const struct symbol *symbol);
    /* Reports since `time` may be missing. */
    void (*interrupted)(void *context, uint64_t time);
    void *context;
    struct gap_log *gaps;
};

/* False with errno; ENODEV means that the CPU is offline. */
bool side_band_open(struct side_band *band, unsigned cpu, size_t wanted_bytes);
void side_band_close(struct side_band *band);

void side_band_read(struct side_band *band, const struct side_band_listener *listener);
