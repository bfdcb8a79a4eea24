#include "trace/reader_events.h"

#include "trace/reader_lo2s.h"

struct attributes {
    int64_t numbers[ROLE_COUNT]; /* TRACE_ABSENT when not given */
    const char *texts[ROLE_COUNT];
};

static bool read_attributes(const struct reader *reader, const OTF2_AttributeList *list,
                            struct attributes *attributes)
{
    for (int role = 0; role < ROLE_COUNT; role++) {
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
        if (role == ROLE_UNDEFINED)
            return false;
        attributes->numbers[role] = attribute_integer(type, value);
        if (type == OTF2_TYPE_STRING && value.stringRef != OTF2_UNDEFINED_STRING) {
            attributes->texts[role] = id_table_find(&reader->ids[ID_STRING], value.stringRef);
            if (!attributes->texts[role])
                return false;
        }
    }
    return true;
}

static void end_thread(struct stream *stream, int exit_status, int64_t cpu_ns)
{
    if (stream->reader->lo2s)
        lo2s_end_thread(stream);
    if (stream->in_thread && stream->visitor->thread_end)
        stream->visitor->thread_end(stream->self, stream->time,
                                    &(struct trace_thread_end){exit_status, cpu_ns});
    stream->in_thread = false;
    stream->visitor = stream->between_threads;
}

static uint64_t pid_key(const struct stream *stream, int64_t pid)
{
    return (uint64_t)stream->location->host_index << 32 | (uint32_t)pid;
}

void stream_begin_thread(struct stream *stream, const struct trace_thread *thread)
{
    end_thread(stream, TRACE_ABSENT, TRACE_ABSENT);
    stream->in_thread = true;
    stream->is_aside = thread->is_aside;
    const struct trace_selection *selection = stream->reader->selection;
    if (!trace_selection_matches(selection, SELECT_PROCESS, thread->pid, thread->process_comm) ||
        !trace_selection_matches(selection, SELECT_THREAD, thread->tid, thread->comm))
        return;
    if (stream->selected_pids) {
        uint64_t key = pid_key(stream, thread->pid);
        g_hash_table_add(stream->selected_pids, g_memdup2(&key, sizeof key));
        stream->reader->found_thread = true;
    }
    stream->visitor = stream->wanted;
    if (stream->visitor->thread_begin)
        stream->visitor->thread_begin(stream->self, stream->time, thread);
}

/* For an event of a device or a poller. A host's threads come before those, so their pids are known. */
static bool is_for_selected_process(const struct stream *stream, bool if_for_none)
{
    if (!stream->selected_pids || stream->in_thread || stream->location->holds_threads)
        return true;
    int64_t pid = reader_number(stream->reader, reader_attribute(stream->reader, "pid"), TRACE_ABSENT);
    uint64_t key = pid_key(stream, pid);
    return pid == TRACE_ABSENT ? if_for_none : g_hash_table_contains(stream->selected_pids, &key);
}

static OTF2_CallbackCode on_thread_begin(EVENT_PARAMETERS, OTF2_CommRef contingent G_GNUC_UNUSED,
                                         uint64_t sequence G_GNUC_UNUSED)
{
    struct stream *stream = data;
    struct attributes given;
    if ((stream->in_thread && stream->reader->is_ours) || !read_attributes(stream->reader, list, &given) ||
        !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (stream->reader->lo2s) {
        lo2s_begin_thread(stream);
        return OTF2_CALLBACK_SUCCESS;
    }

    int64_t process = given.numbers[ROLE_PROCESS];
    const char *comm = given.texts[ROLE_COMM];
    const char *process_comm = given.texts[ROLE_PROCESS_COMM];
    struct trace_thread thread = {
        .pid = given.numbers[ROLE_PID],
        .tid = given.numbers[ROLE_TID],
        .process = process == TRACE_ABSENT ? stream->location->group_id : (uint64_t)process,
        .comm = comm ? comm : stream->location->name,
        .process_comm = process_comm ? process_comm : stream->location->group_name,
        .container = given.texts[ROLE_CONTAINER],
    };
    stream_begin_thread(stream, &thread);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_thread_end(EVENT_PARAMETERS, OTF2_CommRef contingent G_GNUC_UNUSED,
                                       uint64_t sequence G_GNUC_UNUSED)
{
    struct stream *stream = data;
    struct attributes given;
    if ((!stream->in_thread && stream->reader->is_ours) || !read_attributes(stream->reader, list, &given) ||
        !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    end_thread(stream, (int)given.numbers[ROLE_EXIT_STATUS], given.numbers[ROLE_CPU_TIME]);
    return OTF2_CALLBACK_SUCCESS;
}

/* Where ids count up from zero, this spares a cache miss for each event. */
static const struct trace_context *find_context(const struct reader *reader, OTF2_CallingContextRef id)
{
    const struct id_table *table = &reader->ids[ID_CONTEXT];
    return table->dense->len == reader->trace.context_count && id < table->dense->len
               ? &reader->trace.contexts[id]
               : id_table_find(table, id);
}

static OTF2_CallbackCode pass_context(struct stream *stream, uint64_t tick, const OTF2_AttributeList *list,
                                      OTF2_CallingContextRef id, bool enters)
{
    const struct trace_context *context = find_context(stream->reader, id);
    if (!context || !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (stream->reader->lo2s && lo2s_take_context(stream, context, enters))
        return OTF2_CALLBACK_SUCCESS;
    void (*visit)(void *, uint64_t, const struct trace_context *) =
        enters ? stream->visitor->enter : stream->visitor->leave;
    if (visit)
        visit(stream->self, stream->time, context);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_enter(EVENT_PARAMETERS, OTF2_CallingContextRef id,
                                  uint32_t distance G_GNUC_UNUSED)
{
    return pass_context(data, tick, list, id, true);
}

static OTF2_CallbackCode on_leave(EVENT_PARAMETERS, OTF2_CallingContextRef id)
{
    return pass_context(data, tick, list, id, false);
}

static OTF2_CallbackCode on_sample(EVENT_PARAMETERS, OTF2_CallingContextRef context_id,
                                   uint32_t distance G_GNUC_UNUSED, OTF2_InterruptGeneratorRef generator_id)
{
    struct stream *stream = data;
    const struct trace_context *context = find_context(stream->reader, context_id);
    const struct trace_generator *generator = id_table_find(&stream->reader->ids[ID_GENERATOR], generator_id);
    struct attributes given;
    if (!context || !generator || !read_attributes(stream->reader, list, &given) ||
        !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    int64_t own_period = given.numbers[ROLE_PERIOD];
    double period = own_period >= 0 ? (double)own_period : (double)generator->period;
    if (stream->visitor->sample)
        stream->visitor->sample(stream->self, stream->time, context, generator, period * generator->unit);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_metric(EVENT_PARAMETERS, OTF2_MetricRef id, uint8_t count, const OTF2_Type *types,
                                   const OTF2_MetricValue *given)
{
    struct stream *stream = data;
    const struct trace_metric *metric = id_table_find(&stream->reader->ids[ID_METRIC], id);
    if (!metric || count != metric->member_count || !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (!stream->visitor->metric || !is_for_selected_process(stream, true))
        return OTF2_CALLBACK_SUCCESS;
    double values[UINT8_MAX];
    for (uint8_t i = 0; i < count; i++) {
        values[i] = types[i] == OTF2_TYPE_DOUBLE  ? given[i].floating_point
                    : types[i] == OTF2_TYPE_INT64 ? (double)given[i].signed_int
                                                  : (double)given[i].unsigned_int;
        values[i] *= metric->members[i]->scale;
    }
    stream->visitor->metric(stream->self, stream->time, metric, values);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode pass_io(struct stream *stream, uint64_t tick, const OTF2_AttributeList *list,
                                 OTF2_IoHandleRef handle, struct trace_io io)
{
    io.handle = id_table_find(&stream->reader->ids[ID_IO_HANDLE], handle);
    io.bytes = io.bytes == OTF2_UNDEFINED_UINT64 ? 0 : io.bytes;
    if (!io.handle || io.operation > TRACE_IO_FLUSH || !stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (stream->visitor->io && (io.kind != TRACE_IO_BEGIN || is_for_selected_process(stream, false)))
        stream->visitor->io(stream->self, stream->time, &io);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_io_create(EVENT_PARAMETERS, OTF2_IoHandleRef handle,
                                      OTF2_IoAccessMode mode G_GNUC_UNUSED,
                                      OTF2_IoCreationFlag creation G_GNUC_UNUSED,
                                      OTF2_IoStatusFlag status G_GNUC_UNUSED)
{
    return pass_io(data, tick, list, handle, (struct trace_io){.kind = TRACE_IO_CREATE});
}

static OTF2_CallbackCode on_io_destroy(EVENT_PARAMETERS, OTF2_IoHandleRef handle)
{
    return pass_io(data, tick, list, handle, (struct trace_io){.kind = TRACE_IO_DESTROY});
}

static OTF2_CallbackCode on_io_duplicate(EVENT_PARAMETERS, OTF2_IoHandleRef original G_GNUC_UNUSED,
                                         OTF2_IoHandleRef handle, OTF2_IoStatusFlag status G_GNUC_UNUSED)
{
    return pass_io(data, tick, list, handle, (struct trace_io){.kind = TRACE_IO_DUPLICATE});
}

static OTF2_CallbackCode on_io_seek(EVENT_PARAMETERS, OTF2_IoHandleRef handle, int64_t request G_GNUC_UNUSED,
                                    OTF2_IoSeekOption whence G_GNUC_UNUSED, uint64_t result G_GNUC_UNUSED)
{
    return pass_io(data, tick, list, handle, (struct trace_io){.kind = TRACE_IO_SEEK});
}

static OTF2_CallbackCode on_io_begin(EVENT_PARAMETERS, OTF2_IoHandleRef handle, OTF2_IoOperationMode mode,
                                     OTF2_IoOperationFlag flags, uint64_t bytes, uint64_t matching)
{
    return pass_io(data, tick, list, handle,
                   (struct trace_io){.kind = TRACE_IO_BEGIN,
                                     .operation = mode,
                                     .bytes = bytes,
                                     .matching = matching,
                                     .is_collective = flags & OTF2_IO_OPERATION_FLAG_COLLECTIVE});
}

static OTF2_CallbackCode on_io_complete(EVENT_PARAMETERS, OTF2_IoHandleRef handle, uint64_t bytes,
                                        uint64_t matching)
{
    return pass_io(data, tick, list, handle,
                   (struct trace_io){.kind = TRACE_IO_COMPLETE, .bytes = bytes, .matching = matching});
}

static OTF2_CallbackCode on_io_cancelled(EVENT_PARAMETERS, OTF2_IoHandleRef handle, uint64_t matching)
{
    return pass_io(data, tick, list, handle,
                   (struct trace_io){.kind = TRACE_IO_CANCELLED, .matching = matching});
}

static OTF2_CallbackCode on_gap(EVENT_PARAMETERS, OTF2_MeasurementMode mode)
{
    struct stream *stream = data;
    if (!stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (stream->visitor->gap)
        stream->visitor->gap(stream->self, stream->time, mode == OTF2_MEASUREMENT_OFF);
    return OTF2_CALLBACK_SUCCESS;
}

/* A newer OTF2 has more kinds of record, but we write none of them. */
static OTF2_CallbackCode on_unknown(EVENT_PARAMETERS)
{
    struct stream *stream = data;
    return stream->reader->is_ours || !stream_advance(stream, tick, list) ? OTF2_CALLBACK_INTERRUPT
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
    OTF2_EvtReaderCallbacks_SetMetricCallback(callbacks, on_metric);
    OTF2_EvtReaderCallbacks_SetIoCreateHandleCallback(callbacks, on_io_create);
    OTF2_EvtReaderCallbacks_SetIoDestroyHandleCallback(callbacks, on_io_destroy);
    OTF2_EvtReaderCallbacks_SetIoDuplicateHandleCallback(callbacks, on_io_duplicate);
    OTF2_EvtReaderCallbacks_SetIoSeekCallback(callbacks, on_io_seek);
    OTF2_EvtReaderCallbacks_SetIoOperationBeginCallback(callbacks, on_io_begin);
    OTF2_EvtReaderCallbacks_SetIoOperationCompleteCallback(callbacks, on_io_complete);
    OTF2_EvtReaderCallbacks_SetIoOperationCancelledCallback(callbacks, on_io_cancelled);
    OTF2_EvtReaderCallbacks_SetMeasurementOnOffCallback(callbacks, on_gap);
    stream_add_mpi_callbacks(callbacks);
    return callbacks;
}

void stream_finish(struct stream *stream)
{
    end_thread(stream, TRACE_ABSENT, TRACE_ABSENT);
}
