#include "report/filtered_durations.h"

#include "duration_bins.h"

void histogram_reader_init(struct histogram_reader *histograms, const struct reader *reader)
{
    *histograms = (struct histogram_reader){.reader = reader};
    for (uint32_t place = 0; place < DURATION_BUCKETS + DURATION_BINS; place++) {
        g_autofree char *name = place < DURATION_BUCKETS
                                    ? g_strdup_printf(BUCKET_ATTRIBUTE_FORMAT, UINT64_C(1) << place)
                                    : g_strdup_printf(BIN_ATTRIBUTE_FORMAT,
                                                      (uint64_t)duration_bin_start(place - DURATION_BUCKETS));
        *pair_map_claim(&histograms->places, 0, reader_attribute(reader, name)) = 1 + place;
    }
}

void histogram_reader_clear(struct histogram_reader *histograms)
{
    pair_map_clear(&histograms->places);
}

/* From `start` to just before `end`, which is 0 when there is none, and no further than the calls' extremes.
 */
static struct duration_bounds bounds_of(const struct filtered_calls *calls, uint64_t start, uint64_t end)
{
    struct duration_bounds bounds = {MAX(start, calls->least_ns), MIN(end - 1, calls->most_ns)};
    return bounds.least_ns <= bounds.most_ns ? bounds : (struct duration_bounds){start, end - 1};
}

uint64_t histogram_read(const struct histogram_reader *histograms, const struct filtered_calls *calls,
                        struct percentiles *percentiles, struct distribution *distribution,
                        uint64_t buckets[DURATION_BUCKETS])
{
    uint64_t before = distribution->count;
    uint64_t in_buckets[DURATION_BUCKETS] = {0};
    uint64_t in_bins[DURATION_BUCKETS] = {0};
    uint32_t attribute = 0;
    int64_t count = 0;
    for (uint32_t i = 0; reader_attribute_at(histograms->reader, i, &attribute, &count); i++) {
        uint32_t place = count > 0 ? pair_map_find(&histograms->places, 0, attribute) : 0;
        if (place > DURATION_BUCKETS) {
            uint32_t bin = place - 1 - DURATION_BUCKETS;
            uint64_t start = duration_bin_start(bin);
            in_bins[duration_bucket(start)] += (uint64_t)count;
            percentiles_add(
                percentiles, distribution,
                bounds_of(calls, start, bin + 1 < DURATION_BINS ? duration_bin_start(bin + 1) : 0),
                (uint64_t)count);
        } else if (place) {
            in_buckets[place - 1] = (uint64_t)count;
        }
    }
    /* An archive of release 0.1 has buckets alone. */
    for (unsigned i = 0; i < DURATION_BUCKETS; i++) {
        uint64_t end = UINT64_C(1) << i;
        buckets[i] += MAX(in_buckets[i], in_bins[i]);
        percentiles_add(percentiles, distribution,
                        bounds_of(calls, end / 2, i + 1 < DURATION_BUCKETS ? end : 0),
                        in_buckets[i] - MIN(in_buckets[i], in_bins[i]));
    }
    uint64_t timed = calls->count - MIN(calls->count, calls->untimed);
    percentiles_add(percentiles, distribution, bounds_of(calls, 0, 0),
                    timed - MIN(timed, distribution->count - before));
    return distribution->count - before;
}
