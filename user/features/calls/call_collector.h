/*
 * Collects the calls that BPF holds outside the ring: the tallies of threads that do not send them, such as
 * those that sleep, and whatever found the ring full.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "call_records.h"

struct call_collector;
struct tracer_bpf;

enum collection {
    COLLECT_OVERDUE, /* tallies that are older than TALLY_INTERVAL_NS */
    COLLECT_ALL,     /* before a journal is cut */
    COLLECT_LAST,    /* when threads no longer touch their calls */
};

typedef void (*record_taker)(void *context, const struct record_header *record);

/* Once BPF is loaded. NULL with the error. */
struct call_collector *call_collector_new(struct tracer_bpf *bpf, GError **error);
void call_collector_free(struct call_collector *collector);

/* Hands over records like those of the ring, in time order. */
void call_collector_run(struct call_collector *collector, enum collection collection, record_taker take,
                        void *context);
