/* What collect.c hands on: readings of metrics, and I/O. */
#pragma once

#include "report/filtered.h"
#include "tools/html/model.h"
#include "trace/walker.h"

struct series_collector;

struct series_collector *series_collector_new(struct model *model);
void series_collector_free(struct series_collector *collector);

/* At each location and each thread, since metrics without a scope start over there. */
void series_restart(struct series_collector *collector, const struct walker *walker);
void series_read(struct series_collector *collector, const struct trace_metric *metric, const double *values);

/* A new series of changes, for what is no metric in the archive. */
struct page_series *series_new_counter(struct model *model, const struct trace_location *location,
                                       const char *name, const char *unit);

struct io_collector {
    struct model *model;
    const struct trace_location *location;
    GArray *begun;
    GArray *cancelled; /* in the innermost call */
    uint64_t thread_start;
    bool has_posix_io;
    uint64_t longest_tally_ns;
    GHashTable *last_tallies;             /* of the thread: when the latest ended, by call and file */
    struct page_series *device_series[2]; /* for reading and writing */
};

void io_collector_init(struct io_collector *collector, struct model *model);
void io_collector_clear(struct io_collector *collector);
void io_restart(struct io_collector *collector, const struct trace_location *location);
void io_begin_thread(struct io_collector *collector, uint64_t time);
/* `call_start` is that of the innermost call, or else `time`. */
void io_read(struct io_collector *collector, uint64_t time, uint64_t call_start, const struct trace_io *io);
/* An operation that the end of an interval cancelled counts in the next, if its call `continues`. */
void io_leave_call(struct io_collector *collector, bool continues);
void io_read_filtered(struct io_collector *collector, uint64_t time, const struct filtered_calls *calls);
