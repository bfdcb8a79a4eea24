/*
 * The perf rings of a recording without BPF, and the events that fill them. Each thread that was there at the
 * start has an event for each ring, and all that it starts inherits those.
 */
#pragma once

#include "record/feed.h"

/* So that a flood of one kind costs no other. */
enum perf_feed_class {
    PERF_RING_TASKS,
    PERF_RING_SWITCHES,
    PERF_RING_SAMPLES,
    PERF_RING_CLASSES
};

struct perf_feed_ring {
    struct side_band band; /* closed where the class is not recorded */
    struct perf_event_attr attr;
    GArray *events; /* descriptors */
};

struct perf_feed_cpu {
    unsigned number;
    bool is_spare; /* the target is not expected there */
    struct perf_feed_ring rings[PERF_RING_CLASSES];
};

struct perf_feed_rings {
    const struct record_config *config;
    size_t cpu_count;
    struct perf_feed_cpu cpus[];
};

/* As large as this user may lock. NULL on failure. */
struct perf_feed_rings *perf_feed_rings_new(const struct record_config *config, int poller, GError **error);
void perf_feed_rings_free(struct perf_feed_rings *rings);

/* Tasks are reported from now on, and the rest once it is enabled. Returns 0 or an errno. */
int perf_feed_rings_attach(struct perf_feed_rings *rings, uint32_t tid);
void perf_feed_rings_set_enabled(const struct perf_feed_rings *rings, bool enabled);

/* Its losses so far, even those that the kernel has had no room to report. 0 before Linux 6.0. */
uint64_t perf_feed_ring_read_losses(const struct perf_feed_ring *ring);
