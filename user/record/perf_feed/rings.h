/*
 * The perf rings of a recording without BPF, and the events that fill them. Each thread that was there at the
 * start has an event for each ring, and all that it starts inherits those.
 */
#pragma once

#include "record/feed.h"

/* So that a flood of one kind costs no other. */
enum plain_class {
    PLAIN_TASKS,
    PLAIN_SWITCHES,
    PLAIN_SAMPLES,
    PLAIN_CLASSES
};

struct plain_ring {
    struct side_band band; /* closed where the class is not recorded */
    struct perf_event_attr attr;
    GArray *events; /* descriptors */
};

struct plain_cpu {
    unsigned number;
    bool is_spare; /* the target is not expected there */
    struct plain_ring rings[PLAIN_CLASSES];
};

struct plain_rings {
    const struct record_config *config;
    size_t cpu_count;
    struct plain_cpu cpus[];
};

/* As large as this user may lock. NULL on failure. */
struct plain_rings *plain_rings_new(const struct record_config *config, int poller, GError **error);
void plain_rings_free(struct plain_rings *rings);

/* Tasks are reported from now on, and the rest once it is enabled. Returns 0 or an errno. */
int plain_rings_attach(struct plain_rings *rings, uint32_t tid);
void plain_rings_set_enabled(const struct plain_rings *rings, bool enabled);

/* Its losses so far, even those that the kernel has had no room to report. 0 before Linux 6.0. */
uint64_t plain_ring_read_losses(const struct plain_ring *ring);
