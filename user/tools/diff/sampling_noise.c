#include "tools/diff/sampling_noise.h"

#include <math.h>

#define FALSE_ALARMS 0.01
#define STEP 0.01

double sampling_noise_deviations(size_t comparisons)
{
    int steps = 0;
    while (erfc(steps * STEP / M_SQRT2) * (double)comparisons > FALSE_ALARMS)
        steps++;
    return steps * STEP;
}

double sampling_noise(struct sampled_estimate one, struct sampled_estimate other, double deviations)
{
    /* Were the costs equal, both numbers of samples would be Poisson counts of this amount. */
    double common = (one.amount / one.grain + other.amount / other.grain) / (1 / one.grain + 1 / other.grain);
    double deviation = sqrt(common * (one.grain + other.grain));
    /* Counts are whole numbers, and a few coarse samples have a longer tail than the normal distribution. */
    double rounding = (one.grain + other.grain) / 2;
    double skew = fabs(one.grain - other.grain) * deviations * deviations / 6;
    return deviations * deviation + rounding + skew;
}
