/* Checks the events of one location and hands them to a visitor. */
#pragma once

#include "trace/reader_private.h"

/* What every OTF2 event callback starts with. */
#define EVENT_PARAMETERS                                                                           \
    OTF2_LocationRef location G_GNUC_UNUSED, OTF2_TimeStamp tick, uint64_t position G_GNUC_UNUSED, \
        void *data, OTF2_AttributeList *list

struct stream {
    struct reader *reader;
    const struct trace_visitor *visitor; /* one of the next two */
    const struct trace_visitor *wanted;
    const struct trace_visitor *between_threads; /* and during those that are not selected */
    void *self;
    const struct trace_location *location;
    GHashTable *selected_pids; /* that this visit has met, with their hosts; NULL unless threads are picked */
    uint64_t last_tick;
    uint64_t time; /* of the last sound event */
    bool in_thread;
    bool is_aside; /* the thread that it is in */
};

/* The callbacks take a struct stream, and interrupt the reading at the first event that cannot be true. */
OTF2_EvtReaderCallbacks *stream_new_callbacks(void);

void stream_add_mpi_callbacks(OTF2_EvtReaderCallbacks *callbacks);

/*
 * Sets `time`. False for a tick that cannot be true. Other tools' events may lie a little outside the length
 * that they declare; ours never do.
 */
static inline bool stream_advance(struct stream *stream, uint64_t tick, const OTF2_AttributeList *list)
{
    struct reader *reader = stream->reader;
    reader->current = list;
    uint64_t elapsed = tick - MIN(tick, reader->first_tick);
    bool outside = tick < reader->first_tick || elapsed > reader->length_ticks;
    if (tick < stream->last_tick || (outside && reader->is_ours))
        return false;
    stream->last_tick = tick;
    stream->time = reader_ticks_to_ns(reader, MIN(elapsed, reader->length_ticks));
    return true;
}

/* Ends any other, and lets its events through if it is selected. */
void stream_begin_thread(struct stream *stream, const struct trace_thread *thread);

/* Ends a thread that the location left open. */
void stream_finish(struct stream *stream);

/* TRACE_ABSENT for a value that is no integer. */
int64_t attribute_integer(OTF2_Type type, OTF2_AttributeValue value);
