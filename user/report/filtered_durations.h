/* The histogram of an event of the metric filtered::calls. */
#pragma once

#include "base/pair_map.h"
#include "report/filtered.h"
#include "report/percentiles.h"

struct histogram_reader {
    const struct reader *reader;
    struct pair_map places; /* by attribute: 1 + a bucket, or 1 + DURATION_BUCKETS + a bin */
};

void histogram_reader_init(struct histogram_reader *histograms, const struct reader *reader);
void histogram_reader_clear(struct histogram_reader *histograms);

/*
 * Adds the durations of the event that is being visited, each as closely as the event tells it, and their
 * counts by duration_bucket(). Returns how many there are.
 */
uint64_t histogram_read(const struct histogram_reader *histograms, const struct filtered_calls *calls,
                        struct percentiles *percentiles, struct distribution *distribution,
                        uint64_t buckets[DURATION_BUCKETS]);
