/* All that the page shows, between reading the archive and writing the file. */
#pragma once

#include "report/view.h"
#include "tools/html/labels.h"
#include "tools/html/lanes.h"

enum {
    DEEPEST_CALL = 24
};

/* page/model.js lists the same, in this order. Unless noted, keys are labels and amounts nanoseconds. */
enum row_lane {
    LANE_MESSAGES,   /* that it sent, in bytes; the key is the receiver's location */
    LANE_UNMATCHED,  /* the same for sends without a receive; a key beyond the locations is an unknown rank */
    LANE_CPU_EXCESS, /* for a thread's life: the kernel's count of its CPU time, less its running time */
    LANE_SAMPLES,    /* the key is a calling context, and the amount a weight */
    LANE_STATES,
    LANE_ACTIVITY,   /* the innermost call, or else the state; absent where it would equal the states */
    LANE_THREADS,    /* who has the location */
    LANE_TALLIES,    /* filtered calls, at the time of the last of them */
    LANE_DEEP_CALLS, /* those below the lanes of calls */
    LANE_READS,      /* these two: of files, in bytes, over the time that it took */
    LANE_WRITES,
    LANE_GAPS,  /* where records were lost */
    LANE_CALLS, /* the outermost, and then one lane for each depth */
    LANE_COUNT = LANE_CALLS + DEEPEST_CALL,
};

/* A line of the timeline: a location, or a CPU as the threads' own events tell of it. */
struct page_row {
    const struct trace_location *location; /* NULL for the second kind */
    const char *host;
    int32_t cpu;                    /* TRACE_ABSENT unless it is one */
    struct lane *lanes[LANE_COUNT]; /* NULL when empty */
};

/* One member of one metric. An amount is a counter's change, or a level's integral over nanoseconds. */
struct page_series {
    const char *name;
    const char *description;
    const char *unit;
    const char *scope;                     /* NULL when it is the location */
    const struct trace_location *location; /* that it was written on */
    bool counts;
    struct lane *lane;
    struct lane
        *rises; /* of a level that moves evenly through a piece: its end less its start. May be NULL */
    uint64_t first_time; /* these two: of a reading in the range, and the middle of all that were read then */
    double first_value;  /* NAN without one */
};

/* How much may stay: pieces of samples, all other pieces, and nodes of the call tree. */
struct page_budget {
    size_t samples;
    size_t pieces;
    size_t nodes;
};

struct sampled {
    double weight;
    uint64_t count;
};

struct model {
    const struct reader *reader;
    const struct trace *trace;
    struct time_range range;
    struct labels *labels;
    struct lane_pool *sample_pool;
    struct lane_pool *pool;
    GPtrArray *rows;
    struct page_row **row_of_location;
    GPtrArray *series;
    GStringChunk *scopes;
    struct sampled *sampled; /* by context; no budget touches it */
    const char *event;       /* what weights count; NULL for nanoseconds */
    uint64_t unmatched_messages;
};

struct model *model_new(const struct reader *reader, struct time_range range, struct page_budget budget);
void model_free(struct model *model);

struct page_row *model_add_row(struct model *model, const char *host, int32_t cpu);
struct page_row *model_row(struct model *model, const struct trace_location *location);
struct lane *model_lane(struct model *model, struct page_row *row, enum row_lane which);

/* Adds all of the piece, if it touches the range. The page tells which part of it counts. */
void model_add_whole(struct model *model, struct page_row *row, enum row_lane which, struct piece piece);

/* Adds the part of the span that lies in the range, if there is one. */
void model_add_span(struct model *model, struct page_row *row, enum row_lane which, uint64_t start,
                    uint64_t end, uint32_t key);
