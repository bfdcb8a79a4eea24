/*
 * A location of the merged archive while its events are written, with what is open on it.
 *
 * An interval of a rotation leaves all its regions at its end, and the next enters them again at its start.
 * Those leaves are held back, so that a call or a wait that goes on stays one.
 */
#pragma once

#include "tools/merge/definition.h"
#include "trace/sink.h"

enum {
    CALL_OPERATIONS_MAX = 2 /* sendfile reads and writes */
};

struct io_operation {
    OTF2_IoHandleRef handle;
    uint64_t matching;
    uint64_t matching_now; /* what the interval at hand calls it; UNDEFINED until it has begun there */
};

struct open_region {
    OTF2_CallingContextRef context;
    uint64_t region;
    uint64_t own_context; /* its index in the input at hand; UNDEFINED until that has entered it */
    uint64_t position;    /* of the enter with which the input at hand goes on with it, if it is carried */
    uint8_t marks;        /* FOLDED_HAS_*, of what merging has folded in its context */
    bool is_carried;      /* over from an earlier interval */
    bool began_earlier;   /* than the first interval */
    OTF2_AttributeList *outcome; /* of a leave that is held back; NULL otherwise */
    uint32_t operation_count;    /* those that an earlier interval has cancelled */
    struct io_operation operations[CALL_OPERATIONS_MAX];
};

struct location_copy {
    struct sink *sink;
    OTF2_EvtWriter *writer; /* NULL once it is closed */
    uint64_t event_count;
    uint64_t time;
    GArray *entered;
    guint depth; /* the regions from here on have been left at `time`, but that is held back */
    bool in_gap;
    bool in_thread;
    OTF2_CommRef thread_comm;
    uint64_t thread_sequence;
    GHashTable *counters; /* by metric; NULL before the first */
};

struct location_copy *location_copy_new(struct sink *sink, uint64_t id);
/* Gives the number of its events, as often as needed. What is held back is written first. */
uint64_t location_copy_close(struct location_copy *copy);
void location_copy_free(struct location_copy *copy);

/* For a file that ends early: leaves all regions, and ends the gap and the thread. */
void location_copy_end_all(struct location_copy *copy);

static inline struct open_region *location_copy_region(const struct location_copy *copy, guint depth)
{
    return &g_array_index(copy->entered, struct open_region, depth);
}

/* NULL outside all regions. */
static inline struct open_region *location_copy_innermost(const struct location_copy *copy)
{
    return copy->depth ? location_copy_region(copy, copy->depth - 1) : NULL;
}

/* Of the innermost region. It takes over the list. */
void location_copy_hold_leave(struct location_copy *copy, OTF2_AttributeList *outcome);
/* Takes back the outermost leave that is held, if it is of this region. NULL otherwise. */
struct open_region *location_copy_resume(struct location_copy *copy, uint64_t region, uint64_t position);
/* The carried region that the enter at this position goes on with, or NULL. */
struct open_region *location_copy_awaited(const struct location_copy *copy, uint64_t position);
/* Writes the leaves that are held back. */
void location_copy_release(struct location_copy *copy);
/* Cancels what no later interval has completed. */
void location_copy_cancel_operations(struct location_copy *copy, struct open_region *region);

/*
 * Each interval counts from zero. This adds what the earlier ones counted to those of the values for which
 * `accumulates` is set.
 */
void location_copy_continue_counters(struct location_copy *copy, uint32_t interval, OTF2_MetricRef metric,
                                     uint8_t count, const bool *accumulates, const OTF2_Type *types,
                                     OTF2_MetricValue *values);
