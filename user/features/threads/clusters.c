#include "features/threads/clusters.h"

#include <math.h>

/* Workers are alike if less than this share of their weight is spent differently. */
#define ALIKE 0.1
/* In standard deviations. High enough that a thousand equal ranks yield no outlier. */
#define NOISE 4.0

enum {
    CLUSTERS_MAX = 64
};

/* Of the difference between a worker and a cluster's mean, were both counts of samples of one distribution.
 */
static double noise(const struct profile *profile, const struct cost *own, const struct cost *sum,
                    guint members)
{
    double samples = (double)(own->samples + sum->samples);
    if (samples == 0)
        return 0;
    double sample_weight = (profile_weight(profile, own) + profile_weight(profile, sum)) / samples;
    /* Rare counts have a longer tail than the normal distribution, which the added sample covers. */
    return NOISE * sample_weight * (sqrt(samples / members) + 1);
}

/* The share of the larger one's weight that the other lacks or has in other functions. */
static double distance(const struct profile *profile, const struct worker *worker,
                       const struct cluster *cluster)
{
    guint members = cluster->members->len;
    double moved = 0;
    for (guint i = 0; worker->functions && i < worker->functions->len; i++) {
        const struct function_cost *own = &g_array_index(worker->functions, struct function_cost, i);
        const struct cost *sum = &cluster->functions[own->region];
        struct cost cost = function_cost_expand(own);
        moved += fmax(
            own->weight - cluster_weight(profile, cluster, sum) - noise(profile, &cost, sum, members), 0);
    }
    double own = profile_weight(profile, &worker->sampled),
           mean = cluster_weight(profile, cluster, &cluster->sum);
    double apart = fmax(fabs(mean - own) - noise(profile, &worker->sampled, &cluster->sum, members), 0);
    double differing = mean > own ? moved + apart : fmax(moved, apart);
    return differing > 0 ? differing / fmax(own, mean) : 0;
}

static void join(struct cluster *cluster, const struct worker *worker)
{
    g_ptr_array_add(cluster->members, (struct worker *)worker);
    cost_add(&cluster->sum, &worker->sampled);
    for (guint i = 0; worker->functions && i < worker->functions->len; i++) {
        const struct function_cost *own = &g_array_index(worker->functions, struct function_cost, i);
        struct cost cost = function_cost_expand(own);
        cost_add(&cluster->functions[own->region], &cost);
    }
}

static void place(const struct profile *profile, GPtrArray *clusters, const struct worker *worker)
{
    struct cluster *nearest = NULL;
    double least = INFINITY;
    for (guint i = 0; i < clusters->len; i++) {
        double apart = distance(profile, worker, clusters->pdata[i]);
        if (apart < least) {
            least = apart;
            nearest = clusters->pdata[i];
        }
    }
    if (!nearest || (least >= ALIKE && clusters->len < CLUSTERS_MAX)) {
        nearest = g_new0(struct cluster, 1);
        nearest->members = g_ptr_array_new();
        nearest->functions = g_new0(struct cost, profile->trace->regions->len + 1);
        g_ptr_array_add(clusters, nearest);
    }
    join(nearest, worker);
}

static void free_cluster(void *pointer)
{
    struct cluster *cluster = pointer;
    g_ptr_array_unref(cluster->members);
    g_free(cluster->functions);
    g_free(cluster);
}

static int lighter_first(const void *one, const void *other, void *profile)
{
    double difference = profile_weight(profile, &(*(const struct worker *const *)one)->sampled) -
                        profile_weight(profile, &(*(const struct worker *const *)other)->sampled);
    return (difference > 0) - (difference < 0);
}

static int larger_first(const void *one, const void *other, void *profile)
{
    const struct cluster *first = *(const struct cluster *const *)one,
                         *second = *(const struct cluster *const *)other;
    double difference = (double)second->members->len - first->members->len;
    if (difference == 0)
        difference = profile_weight(profile, &second->sum) - profile_weight(profile, &first->sum);
    return (difference > 0) - (difference < 0);
}

GPtrArray *clusters_find(const struct profile *profile, const GPtrArray *workers)
{
    g_autoptr(GPtrArray) order = g_ptr_array_new();
    g_ptr_array_extend(order, (GPtrArray *)workers, NULL, NULL);
    g_ptr_array_sort_with_data(order, lighter_first, (void *)profile);
    GPtrArray *clusters = g_ptr_array_new_with_free_func(free_cluster);
    /* From the median outwards, so that typical workers found the clusters and the extremes are judged by
     * them. */
    for (guint i = 0, middle = order->len / 2; i < order->len; i++)
        place(profile, clusters, order->pdata[i % 2 ? middle - (i + 1) / 2 : middle + i / 2]);
    g_ptr_array_sort_with_data(clusters, larger_first, (void *)profile);
    return clusters;
}
