/* An amount over the range of a report, in a fixed number of equal bins. */
#pragma once

#include "report/view.h"

enum {
    BIN_COUNT = 200
};

struct time_bins {
    float of[BIN_COUNT];
};

struct bin_scale {
    struct time_range range; /* cut to the archive; never empty */
    double bins_per_ns;
    double bin_s;
};

struct bin_scale bin_scale_new(struct time_range range, uint64_t length_ns);

/* Spreads the amount evenly over the span, and gives the part that lies within the range. */
double time_bins_add(struct time_bins *bins, const struct bin_scale *scale, struct time_range span,
                     double amount);

/* The amount in this span, which lies within the range. */
double time_bins_within(const struct time_bins *bins, const struct bin_scale *scale, struct time_range span);

double time_bins_sum(const struct time_bins *bins);
