#include "tools/advice/time_bins.h"

#include "base/units.h"

struct bin_scale bin_scale_new(struct time_range range, uint64_t length_ns)
{
    range.to = MAX(MIN(range.to, length_ns), range.from + 1);
    double span_ns = (double)(range.to - range.from);
    return (struct bin_scale){range, BIN_COUNT / span_ns, span_ns / NS_PER_S / BIN_COUNT};
}

double time_bins_add(struct time_bins *bins, const struct bin_scale *scale, struct time_range span,
                     double amount)
{
    span.to = MAX(span.to, span.from + 1);
    uint64_t inside = time_range_overlap(scale->range, span.from, span.to);
    if (inside == 0)
        return 0;
    amount *= (double)inside / (double)(span.to - span.from);
    double from = (double)(MAX(span.from, scale->range.from) - scale->range.from) * scale->bins_per_ns;
    double width = (double)inside * scale->bins_per_ns;
    int first = MIN((int)from, BIN_COUNT - 1);
    int last = MIN((int)(from + width), BIN_COUNT - 1);
    if (first == last)
        bins->of[first] += (float)amount;
    for (int i = first; first < last && i <= last; i++)
        bins->of[i] += (float)(amount * (MIN(from + width, i + 1) - MAX(from, i)) / width);
    return amount;
}

double time_bins_within(const struct time_bins *bins, const struct bin_scale *scale, struct time_range span)
{
    double from = (double)(span.from - scale->range.from) * scale->bins_per_ns;
    double to = (double)(span.to - scale->range.from) * scale->bins_per_ns;
    double sum = 0;
    for (int i = (int)from; i < BIN_COUNT && i < to; i++)
        sum += bins->of[i] * (MIN(to, i + 1) - MAX(from, i));
    return sum;
}

double time_bins_sum(const struct time_bins *bins)
{
    double sum = 0;
    for (int i = 0; i < BIN_COUNT; i++)
        sum += bins->of[i];
    return sum;
}
