/* The readings of metrics on one track, as stretches of time with one value each. */
#pragma once

#include "trace/walker.h"

struct value_stretch {
    const struct trace_metric *metric;
    const struct trace_member *member;
    const char *scope;      /* NULL for the track itself */
    struct time_range time; /* may be empty */
    double value;           /* a level, or how much a counter grew */
};

struct readings;

/* `emit` gets what lies within the range. A counter's last stretch is empty, and has the value 0. */
struct readings *readings_new(const struct reader *reader, struct time_range range,
                              void (*emit)(void *self, const struct value_stretch *stretch), void *self);
void readings_free(struct readings *readings);

/* A counter of a thread starts from zero at `track_start`, and grows only during its turns. */
void readings_add(struct readings *readings, uint64_t track_start, const struct walker *walker,
                  const struct trace_metric *metric, const double *values);
void readings_end_track(struct readings *readings, uint64_t time);

/* "SCOPE: NAME", or the name alone. */
char *stretch_name(const struct value_stretch *stretch);
