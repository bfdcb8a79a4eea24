/* Stacks from perf's own samples. */
#pragma once

#include "record/samples.h"

/* How each begins. What follows is up to perf_feed_stacks_request(). */
struct perf_sample {
    struct perf_event_header header;
    uint64_t ip;
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
    uint64_t event; /* the one that was opened, for any that inherited from it */
    uint64_t words[];
};

/* Has the event's samples carry a stack, of a size that suits the ring. */
void perf_feed_stacks_request(const struct sampling_config *config, size_t ring_bytes,
                              struct perf_event_attr *attr);

struct sample perf_feed_sample_of(const struct perf_sample *record, const struct perf_event_attr *attr);

/* Fills the delivery's stack. Its locator has selected the process. */
enum stack_outcome perf_feed_stack_read(const struct perf_sample *record, const struct perf_event_attr *attr,
                                        const struct delivery *delivery);
