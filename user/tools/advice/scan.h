/* One visit of an archive that all checks share. To add a check, define it and list it in scan.c. */
#pragma once

#include "tools/advice/context_traits.h"
#include "tools/advice/counters.h"
#include "tools/advice/verdict.h"
#include "trace/walker.h"

struct advice_scan {
    struct reader *reader;
    const struct trace *trace;
    struct time_range range; /* as it was asked for */
    struct bin_scale scale;
    struct context_traits *traits;
    struct host_counters counters;

    /* Over all threads, once the visit is over. */
    double state_s[THREAD_STATE_COUNT];
    double sampled_s;
    bool has_samples;
};

struct check {
    void *(*begin)(struct advice_scan *scan);
    const struct walker_visitor *visitor; /* may be NULL; gets no stays where scheduling was not recorded */
    /* It may visit the archive again. */
    bool (*conclude)(void *self, struct verdict *verdict, GError **error);
    void (*free)(void *self);
};

extern const struct check cpu_queues_check, imbalance_check, locks_check, tiny_io_check, storage_check,
    mpi_check, openmp_check, idle_check;

bool scan_run(struct reader *reader, struct time_range range, struct verdict *verdict, GError **error);

/* The time against which losses are weighed: that of all threads at work, and at least the range. */
double scan_work_s(const struct advice_scan *scan);

static inline struct context_traits scan_traits(const struct advice_scan *scan,
                                                const struct trace_context *context)
{
    return scan->traits[trace_context_index(scan->trace, context)];
}

/* " on HOST" where the archive has several, and otherwise nothing. */
const char *scan_on_host(const struct advice_scan *scan, struct verdict *verdict, const char *host);
