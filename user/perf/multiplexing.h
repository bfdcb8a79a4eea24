/* Scaling a counter that had to take turns on the hardware. */
#pragma once

#include <stdint.h>

/* All zeros at first. */
struct scaled_count {
    uint64_t counted;
    double estimated;
    uint64_t missed_ns;

    uint64_t owed_ns; /* missed before any rate was known */
    double recent_count;
    double recent_ns;
};

/* Fills missed time at the recent rate, so the value never falls and follows the program's phases. */
void scaled_count_add(struct scaled_count *count, uint64_t gain, uint64_t elapsed_ns, uint64_t missed_ns);

/* For one that ends before it ever had a turn: takes the rate of `others`. */
void scaled_count_settle(struct scaled_count *count, const struct scaled_count *others);

static inline uint64_t scaled_count_value(const struct scaled_count *count)
{
    return count->counted + (uint64_t)(count->estimated < 0x1p62 ? count->estimated : 0x1p62);
}
