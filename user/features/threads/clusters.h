/* Workers that spent their samples alike, beyond what sampling noise explains. */
#pragma once

#include "report/worker_sums.h"

struct cluster {
    GPtrArray *members;
    struct cost sum;
    struct cost *functions; /* summed over the members, by region */
};

/* Of struct cluster, the largest first. The workers need their `functions`. */
GPtrArray *clusters_find(const struct profile *profile, const GPtrArray *workers);

/* Of the mean member. */
static inline double cluster_weight(const struct profile *profile, const struct cluster *cluster,
                                    const struct cost *sum)
{
    return profile_weight(profile, sum) / cluster->members->len;
}
