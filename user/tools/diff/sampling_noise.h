/* How far two sampled estimates of the same cost can lie apart by chance. */
#pragma once

#include <stddef.h>

struct sampled_estimate {
    double amount;
    double grain; /* what one sample weighs; above zero */
};

/* In standard deviations: chance takes any of so many comparisons further in one run of a hundred. */
double sampling_noise_deviations(size_t comparisons);

double sampling_noise(struct sampled_estimate one, struct sampled_estimate other, double deviations);
