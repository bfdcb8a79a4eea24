/* Where a poller puts its values. Any thread may call these. Between journals, values are held back. */
#pragma once

#include <glib.h>
#include <otf2/OTF2_Definitions.h>

#include "format/series.h"
#include "journal/writer.h"

enum series_kind {
    SERIES_LEVEL,   /* at the moment of the reading */
    SERIES_MEAN,    /* since the previous reading */
    SERIES_COUNTER, /* raw readings go in; each archive gets totals from zero: see base/accumulator.h */
    SERIES_FOREIGN, /* in `foreign_mode`; passed on untouched */
};

struct series_member {
    const char *name;
    const char *description;
    const char *unit;
    enum series_kind kind;
    OTF2_Type type;   /* INT64 or DOUBLE (see series_bits); left out, and for counters, UINT64 */
    int exponent;     /* of ten: what a value is multiplied by to be in the unit */
    uint64_t modulus; /* where a counter wraps; 0 for never */
    OTF2_MetricMode foreign_mode;
};

/* It and its texts must last until the poller is destroyed. */
struct series_class {
    const char *location; /* a poller's series with the same one share a location of the archive */
    const struct series_member *members;
    size_t member_count; /* at most SERIES_MEMBERS_MAX */
};

/*
 * A view finds it in `trace_metric.scope`. Events of a process also carry the attributes `pid` and `process`,
 * as its ThreadBegin does, because short processes may share a group.
 */
struct series_subject {
    enum series_scope scope;
    uint32_t number;  /* of a package, CPU or process */
    const char *name; /* of a device; copied */
    bool is_new; /* its counters began at zero during the recording, so the first reading counts in full */
};

struct series_log;
struct series;

/* The log frees those that are left. */
struct series *series_new(struct series_log *log, const struct series_class *class,
                          struct series_subject subject);
void series_free(struct series *series);

/* One value for each member, at the time when the current read began. */
void series_put(struct series *series, const uint64_t *values);
/* On a location, times must not decrease. */
void series_put_at(struct series *series, uint64_t time, const uint64_t *values);

static inline uint64_t series_bits(double value)
{
    union {
        double value;
        uint64_t bits;
    } both = {value};
    return both.bits;
}

/* The time for series_put(). A read that has waited for something may move it on. */
void series_log_set_time(struct series_log *log, uint64_t time);
uint64_t series_log_time(struct series_log *log);

/* A sentence for the summary and the reports of this archive and all later ones. */
void series_log_notice(struct series_log *log, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The rest is for record/polling/polled.c. */
struct series_log *series_log_new(uint32_t stream_number);
/* Past each series' first readings, a run of equal ones keeps only its first and its last. */
void series_log_skip_repeats(struct series_log *log, unsigned first_readings);
void series_log_free(struct series_log *log);
/* A new journal starts with the last values of the one before it, so that their totals add up. */
void series_log_set_journal(struct series_log *log, struct journal *journal);
void series_log_flush(struct series_log *log);
/* Writes those after the first `count`, and returns how many there are. Never waits for the disk. */
unsigned series_log_write_notices(struct series_log *log, unsigned count, struct journal_stream *session);
