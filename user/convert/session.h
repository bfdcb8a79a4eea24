/* What a journal says about its recording as a whole. */
#pragma once

#include "journal/reader.h"
#include "symbols/dwarf/naming.h"

struct cpu_place {
    uint32_t number;
    uint32_t package;
    uint32_t core;
};

struct gap {
    uint64_t from;
    uint64_t to;
};

struct session {
    uint64_t start;
    uint64_t end; /* until the session is closed, only of a finished journal */
    bool finished;
    bool is_continued; /* by the next archive of a rotation */
    uint64_t realtime_offset;
    uint64_t clock_offset;
    char *clock_name;
    char *host;
    char *command_line;
    bool scheduling;
    bool cpu_timelines;
    bool cpu_totals; /* as recorded; thinning may have cost the timelines */
    enum dwarf_mode dwarf;
    GArray *cpus; /* cpu_place, by package and core */

    char *event; /* NULL without sampling */
    bool event_counts_time;
    bool sampling_sees_all; /* user code and the kernel */
    uint64_t period;        /* the first; 0 when each sample has its own */
    uint64_t rates;         /* bit N: there are samples of that period times 2^N */
    GArray *slowings;

    uint64_t lost[GAP_CAUSES];
    bool mappings_lost; /* known at once, whereas the kernel's count may never come */
    uint64_t orphans;   /* records of threads whose introduction was lost */
    uint64_t damaged_bytes;
    /* By thinning: */
    uint64_t cut_at;
    uint64_t damaged_before;
    bool waits_thinned;
    bool symbols_cut;
    GArray *gaps; /* once closed: in order, and apart */
    GArray *checkpoints;
    GPtrArray *notices;
    GPtrArray *properties; /* for the archive: names without our prefix, each followed by its value */
};

void session_init(struct session *session);
void session_clear(struct session *session);

/* Takes the entries that are about the session, and ignores the others. */
void session_read(struct session *session, const struct journal_entry *entry);

/* After the last of those entries. */
void session_settle(struct session *session, const struct journal_reader *reader);

/* The summary and every report repeat it. */
void session_add_notice(struct session *session, const char *text);

/* The last of a name counts. Takes over the value, which must not be empty. */
void session_add_property(struct session *session, const char *name, char *value);

/* A record at `time` had to be dropped, because one that it builds on is missing. */
void session_add_orphan(struct session *session, uint64_t time);

/* The bit in `rates` for a sample's own period; 0 when that is no doubling of the session's. */
static inline uint64_t session_rate_of(const struct session *session, uint64_t period)
{
    if (!period || !session->period)
        return !period;
    uint64_t factor = period / session->period;
    return period % session->period || (factor & (factor - 1)) ? 0 : factor;
}

/* After the last entry, whose time was `last_time`. */
void session_close(struct session *session, const struct journal_reader *reader, uint64_t last_time);

uint64_t session_lost_records(const struct session *session);
