/*
 * What MPI says about the order of times on different clocks. In a synchronisation point no arrival precedes
 * any departure: a message has one of each, and a collective may have many. They are kept in a scratch file.
 */
#pragma once

#include "base/sorter.h"

/* One end of a message, or one rank's begin or end of a collective. Sorted by channel, then by order. */
struct endpoint {
    uint64_t channel;
    uint64_t order;
    int64_t time; /* elapsed on its clock */
    uint32_t clock : 30;
    uint32_t is_collective : 1;
    uint32_t is_certain : 1; /* no earlier endpoint of its channel can be missing */
    uint32_t detail;         /* the low bits of a message's length, or a collective's communicator */
};

#define LENGTH_UNKNOWN UINT32_MAX

struct moment {
    int64_t time; /* elapsed on its clock */
    uint32_t clock;
};

/* Each side has a clock once at most, and neither is empty. */
struct sync_point {
    const struct moment *departures;
    const struct moment *arrivals;
    uint32_t departure_count;
    uint32_t arrival_count;
};

struct sync_point_counts {
    uint64_t messages;
    uint64_t collectives;
    uint64_t doubtful; /* messages that were left out, since lost records may have shifted their matching */
};

struct sync_points;

/* The scratch files in `folder` have no names. */
struct sync_points *sync_points_new(const char *folder, size_t run_length, GError **error);
void sync_points_free(struct sync_points *sync_points);

void sync_points_add_departure(struct sync_points *sync_points, const struct endpoint *endpoint);
void sync_points_add_arrival(struct sync_points *sync_points, const struct endpoint *endpoint);

/* A small number for a communicator, for the `detail` of its collectives. */
uint32_t sync_points_comm_number(struct sync_points *sync_points, uint64_t identity);
#define ORDER_UNKNOWN UINT64_MAX /* as a count: none of the communicator's collectives can be matched */
/* Once per rank. Where all ranks agree, even their uncertain endpoints are matched. */
void sync_points_count_collectives(struct sync_points *sync_points, uint32_t comm, uint64_t count);

/* Ends the adding. */
bool sync_points_match(struct sync_points *sync_points, struct sync_point_counts *counts, GError **error);

/* As often as needed. */
void sync_points_visit(struct sync_points *sync_points,
                       void (*visit)(void *self, const struct sync_point *sync_point), void *self);

/* False if the scratch file has failed. */
bool sync_points_check(const struct sync_points *sync_points, GError **error);
