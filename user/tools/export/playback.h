/*
 * An archive as timelines take it: tracks of properly nested frames, cut to the range.
 *
 * A call or a wait is a frame from its enter to its leave. The frames of a sample, and the callers of a call,
 * last until the next event shows otherwise, but never for more than two sampling periods past their last
 * sign.
 */
#pragma once

#include "report/filtered.h"
#include "tools/export/messages.h"
#include "tools/export/readings.h"

enum frame_kind {
    FRAME_ENTERED,
    FRAME_INFERRED,
    FRAME_RUNNING, /* stands where a running thread has no other; its region's index follows the archive's */
};

struct timeline_frame {
    const struct trace_region *region;
    enum frame_kind kind;
};

/* Any member may be NULL. A location's tracks come together and in order; only a stretch looks back in time.
 */
struct listener {
    /* A track is a thread, or for NULL what a location holds besides threads. */
    void (*track_begin)(void *self, uint64_t time, const struct trace_location *location,
                        const struct trace_thread *thread);
    void (*track_end)(void *self, uint64_t time);
    void (*push)(void *self, uint64_t time, struct timeline_frame frame);
    /* With `is_leave`, the reader has the attributes of the frame's own leave. */
    void (*pop)(void *self, uint64_t time, struct timeline_frame frame, bool is_leave);
    void (*sample)(void *self, uint64_t time, const struct trace_context *context);
    void (*io)(void *self, uint64_t time, const struct trace_io *io);
    void (*mpi)(void *self, uint64_t time, const struct trace_mpi *mpi);
    void (*message)(void *self, uint32_t index, enum message_side side);
    /* May come after the track's end. */
    void (*stretch)(void *self, const struct value_stretch *stretch);
    /* Of a tracepoint. */
    void (*hit)(void *self, uint64_t time, const struct trace_metric *metric, const double *values);
    void (*filtered)(void *self, uint64_t time, const struct filtered_calls *calls);
    void (*gap)(void *self, uint64_t time, bool begins);
};

/* So that it runs whenever it is in none. The tid 0 stands for many threads. */
static inline bool track_shows_waits(const struct trace *trace, const struct trace_thread *thread)
{
    return !trace->lacks_scheduling && thread->tid != 0 && !thread->is_aside;
}

bool playback_run(const struct export_request *request, struct messages *messages,
                  const struct listener *listener, void *self, GError **error);
