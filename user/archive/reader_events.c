#include "archive/reader_events.h"

/* What every OTF2 event callback starts with. */
#define EVENT_PARAMETERS                                                                           \
    OTF2_LocationRef location G_GNUC_UNUSED, OTF2_TimeStamp tick, uint64_t position G_GNUC_UNUSED, \
        void *data, OTF2_AttributeList *list G_GNUC_UNUSED

struct attributes {
    int64_t numbers[ATTRIBUTE_ROLE_COUNT]; /* TRACE_ABSENT when not given */
    const char *texts[ATTRIBUTE_ROLE_COUNT];
};

static int64_t integer_of(OTF2_Type type, OTF2_AttributeValue value)
{
    switch (type) {
    case OTF2_TYPE_UINT8:
        return value.uint8;
    case OTF2_TYPE_UINT16:
        return value.uint16;
    case OTF2_TYPE_UINT32:
        return value.uint32;
    case OTF2_TYPE_INT16:
        return value.int16;
    case OTF2_TYPE_INT32:
        return value.int32;
    case OTF2_TYPE_UINT64:
    case OTF2_TYPE_INT64:
        return value.int64;
    default:
        return TRACE_ABSENT;
    }
}

static bool read_attributes(const struct reader *reader, const OTF2_AttributeList *list,
                            struct attributes *attributes)
{
    for (int role = 0; role < ATTRIBUTE_ROLE_COUNT; role++) {
        attributes->numbers[role] = TRACE_ABSENT;
        attributes->texts[role] = NULL;
    }
    uint32_t count = OTF2_AttributeList_GetNumberOfElements(list);
    for (uint32_t i = 0; i < count; i++) {
        OTF2_AttributeRef id;
        OTF2_Type type;
        OTF2_AttributeValue value;
        if (OTF2_AttributeList_GetAttributeByIndex(list, i, &id, &type, &value) != OTF2_SUCCESS)
            return false;
        unsigned role = GPOINTER_TO_UINT(id_table_find(&reader->ids[ID_ATTRIBUTE], id));
        if (role == ATTRIBUTE_UNDEFINED)
            return false;
        attributes->numbers[role] = integer_of(type, value);
        if (type == OTF2_TYPE_STRING && value.stringRef != OTF2_UNDEFINED_STRING) {
            attributes->texts[role] = id_table_find(&reader->ids[ID_STRING], value.stringRef);
            if (!attributes->texts[role])
                return false;
        }
    }
    return true;
}

/* Other tools' events may lie a little outside the length that they declare; ours never do. */
static bool advance(struct stream *stream, uint64_t tick)
{
    const struct reader *reader = stream->reader;
    uint64_t elapsed = tick - MIN(tick, reader->first_tick);
    bool outside = tick < reader->first_tick || elapsed > reader->length_ticks;
    if (tick < stream->last_tick || (outside && reader->is_ours))
        return false;
    stream->last_tick = tick;
    stream->time = reader_ticks_to_ns(reader, MIN(elapsed, reader->length_ticks));
    return true;
}

static void end_thread(struct stream *stream, int exit_status, int64_t cpu_ns)
{
    if (stream->in_thread && stream->visitor->thread_end)
        stream->visitor->thread_end(stream->self, stream->time,
                                    &(struct trace_thread_end){exit_status, cpu_ns});
    stream->in_thread = false;
}

static OTF2_CallbackCode on_thread_begin(EVENT_PARAMETERS, OTF2_CommRef contingent G_GNUC_UNUSED,
                                         uint64_t sequence G_GNUC_UNUSED)
{
    struct stream *stream = data;
    struct attributes given;
    if ((stream->in_thread && stream->reader->is_ours) || !read_attributes(stream->reader, list, &given) ||
        !advance(stream, tick))
        return OTF2_CALLBACK_INTERRUPT;
    end_thread(stream, TRACE_ABSENT, TRACE_ABSENT);

    int64_t process = given.numbers[ATTRIBUTE_PROCESS];
    const char *comm = given.texts[ATTRIBUTE_COMM];
    const char *process_comm = given.texts[ATTRIBUTE_PROCESS_COMM];
    struct trace_thread thread = {
        .pid = given.numbers[ATTRIBUTE_PID],
        .tid = given.numbers[ATTRIBUTE_TID],
        .process = process == TRACE_ABSENT ? stream->location->group_id : (uint64_t)process,
        .comm = comm ? comm : stream->location->name,
        .process_comm = process_comm ? process_comm : stream->location->group_name,
        .container = given.texts[ATTRIBUTE_CONTAINER],
    };
    stream->in_thread = true;
    if (stream->visitor->thread_begin)
        stream->visitor->thread_begin(stream->self, stream->time, &thread);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_thread_end(EVENT_PARAMETERS, OTF2_CommRef contingent G_GNUC_UNUSED,
                                       uint64_t sequence G_GNUC_UNUSED)
{
    struct stream *stream = data;
    struct attributes given;
    if ((!stream->in_thread && stream->reader->is_ours) || !read_attributes(stream->reader, list, &given) ||
        !advance(stream, tick))
        return OTF2_CALLBACK_INTERRUPT;
    end_thread(stream, (int)given.numbers[ATTRIBUTE_EXIT_STATUS], given.numbers[ATTRIBUTE_CPU_TIME]);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode pass_context(struct stream *stream, uint64_t tick, OTF2_CallingContextRef id,
                                      void (*visit)(void *, uint64_t, const struct trace_context *))
{
    const struct trace_context *context = id_table_find(&stream->reader->ids[ID_CONTEXT], id);
    if (!context || !advance(stream, tick))
        return OTF2_CALLBACK_INTERRUPT;
    if (visit)
        visit(stream->self, stream->time, context);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_enter(EVENT_PARAMETERS, OTF2_CallingContextRef id,
                                  uint32_t distance G_GNUC_UNUSED)
{
    struct stream *stream = data;
    return pass_context(stream, tick, id, stream->visitor->enter);
}

static OTF2_CallbackCode on_leave(EVENT_PARAMETERS, OTF2_CallingContextRef id)
{
    struct stream *stream = data;
    return pass_context(stream, tick, id, stream->visitor->leave);
}

static OTF2_CallbackCode on_sample(EVENT_PARAMETERS, OTF2_CallingContextRef context_id,
                                   uint32_t distance G_GNUC_UNUSED, OTF2_InterruptGeneratorRef generator_id)
{
    struct stream *stream = data;
    const struct trace_context *context = id_table_find(&stream->reader->ids[ID_CONTEXT], context_id);
    const struct trace_generator *generator = id_table_find(&stream->reader->ids[ID_GENERATOR], generator_id);
    struct attributes given;
    if (!context || !generator || !read_attributes(stream->reader, list, &given) || !advance(stream, tick))
        return OTF2_CALLBACK_INTERRUPT;
    int64_t own_period = given.numbers[ATTRIBUTE_PERIOD];
    double period = own_period >= 0 ? (double)own_period : (double)generator->period;
    if (stream->visitor->sample)
        stream->visitor->sample(stream->self, stream->time, context, generator, period * generator->unit);
    return OTF2_CALLBACK_SUCCESS;
}

/* A newer OTF2 has more kinds of record, but we write none of them. */
static OTF2_CallbackCode on_unknown(EVENT_PARAMETERS)
{
    struct stream *stream = data;
    return stream->reader->is_ours || !advance(stream, tick) ? OTF2_CALLBACK_INTERRUPT
                                                             : OTF2_CALLBACK_SUCCESS;
}

OTF2_EvtReaderCallbacks *stream_new_callbacks(void)
{
    OTF2_EvtReaderCallbacks *callbacks = OTF2_EvtReaderCallbacks_New();
    OTF2_EvtReaderCallbacks_SetUnknownCallback(callbacks, on_unknown);
    OTF2_EvtReaderCallbacks_SetThreadBeginCallback(callbacks, on_thread_begin);
    OTF2_EvtReaderCallbacks_SetThreadEndCallback(callbacks, on_thread_end);
    OTF2_EvtReaderCallbacks_SetCallingContextEnterCallback(callbacks, on_enter);
    OTF2_EvtReaderCallbacks_SetCallingContextLeaveCallback(callbacks, on_leave);
    OTF2_EvtReaderCallbacks_SetCallingContextSampleCallback(callbacks, on_sample);
    return callbacks;
}

void stream_finish(struct stream *stream)
{
    end_thread(stream, TRACE_ABSENT, TRACE_ABSENT);
}
