/* The metrics of the archive being written. Each number that is returned is the subject of a TRACK_METRIC. */
#pragma once

#include "convert/catalog.h"

enum {
    METRIC_MEMBERS_MAX = 255, /* OTF2's limit */
    CPU_METRIC = 0,
};

struct metric_member {
    const char *name;
    const char *description;
    const char *unit;
    OTF2_MetricMode mode;
    OTF2_Type type;   /* UINT64, INT64 or DOUBLE; an operand holds its bits */
    int64_t exponent; /* of ten: what a value is multiplied by to be in the unit */
};

struct timeline_place;
struct timeline_process;

struct metric_scope {
    enum {
        METRIC_OF_HOST,
        METRIC_OF_PACKAGE,
        METRIC_OF_CPU,
        METRIC_OF_PROCESS,
        METRIC_OF_PLACE,  /* the one that records it, such as a device */
        METRIC_OF_DEVICE, /* a node below the host, which costs no location */
    } kind;
    uint32_t number; /* of the package or CPU; a device's name */
    const struct timeline_process *process;
};

/* A class, or an instance of one. */
struct metric {
    uint32_t first_member;
    uint32_t member_count;
    uint32_t class;
    bool on_threads;
    const struct timeline_place *recorder; /* NULL for a class */
    struct metric_scope scope;
};

struct metrics {
    struct catalog *catalog;
    GArray *members;
    GArray *all;
};

void metrics_init(struct metrics *metrics, struct catalog *catalog);
void metrics_clear(struct metrics *metrics);

/* Copies the members. One `on_threads` describes the thread or CPU whose track it is on; others need
 * instances. */
uint32_t metrics_add_class(struct metrics *metrics, const struct metric_member *members, size_t count,
                           bool on_threads);
uint32_t metrics_add_instance(struct metrics *metrics, uint32_t class, const struct timeline_place *recorder,
                              struct metric_scope scope);

static inline void metrics_set_scope(struct metrics *metrics, uint32_t instance, struct metric_scope scope)
{
    g_array_index(metrics->all, struct metric, instance).scope = scope;
}

static inline const struct metric *metrics_at(const struct metrics *metrics, uint32_t number)
{
    return &g_array_index(metrics->all, struct metric, number);
}

static inline const struct metric_member *metrics_member(const struct metrics *metrics, uint32_t number)
{
    return &g_array_index(metrics->members, struct metric_member, number);
}

static inline uint64_t metric_bits(double value)
{
    return (OTF2_MetricValue){.floating_point = value}.unsigned_int;
}
