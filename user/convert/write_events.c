#include "convert/write.h"

struct location_writer {
    OTF2_EvtWriter *writer;
    OTF2_AttributeList *attributes; /* OTF2 empties it with each event */
    const struct timeline *timeline;
    uint64_t offset;
    const struct ancestry *ancestry;
    struct ancestry_place place;
    const struct gap *gap; /* the next one, or the one that we are in */
    const struct gap *gaps_end;
    double burst_factor; /* of the thread that is being written */
    bool in_gap;
    bool has_attributes; /* for the next event */
    uint8_t operand_count;
    OTF2_MetricValue operands[METRIC_MEMBERS_MAX + 1];
};

/* Gaps with no event between them share one bracket. */
static void mark_gaps(struct location_writer *out, uint64_t time)
{
    while (out->gap < out->gaps_end && (out->in_gap ? out->gap->to : out->gap->from) < time) {
        if (!out->in_gap) {
            OTF2_EvtWriter_MeasurementOnOff(out->writer, NULL, out->gap->from + out->offset,
                                            OTF2_MEASUREMENT_OFF);
        } else {
            while (out->gap + 1 < out->gaps_end && out->gap[1].to < time)
                out->gap++;
            OTF2_EvtWriter_MeasurementOnOff(out->writer, NULL, out->gap++->to + out->offset,
                                            OTF2_MEASUREMENT_ON);
        }
        out->in_gap = !out->in_gap;
    }
}

static void add_attribute(struct location_writer *out, uint32_t attribute, uint64_t bits)
{
    /* A damaged journal may give two fields one name, and OTF2 would refuse the whole archive. */
    if (out->has_attributes && OTF2_AttributeList_TestAttributeByID(out->attributes, attribute))
        return;
    OTF2_Type type =
        g_array_index(out->timeline->catalog->attributes, struct catalog_attribute, attribute).type;
    /* Little-endian, so every narrower member of the union is right too. */
    OTF2_AttributeList_AddAttribute(out->attributes, attribute, type, (OTF2_AttributeValue){.uint64 = bits});
    out->has_attributes = true;
}

static OTF2_AttributeList *take_attributes(struct location_writer *out)
{
    bool had = out->has_attributes;
    out->has_attributes = false;
    return had ? out->attributes : NULL;
}

static void write_sample(struct location_writer *out, uint64_t time, uint32_t context, uint64_t period)
{
    const struct session *session = out->timeline->session;
    bool is_corrected = (period & SAMPLE_IN_BURST) && out->burst_factor > 0;
    period &= ~SAMPLE_IN_BURST;
    uint64_t rate = session_rate_of(session, period);
    if (is_corrected)
        add_attribute(out, ATTRIBUTE_PERIOD,
                      (uint64_t)(out->burst_factor * (double)(period ? period : session->period)));
    else if (!rate)
        add_attribute(out, ATTRIBUTE_PERIOD, period);
    uint32_t generator = rate > 1 ? (uint32_t)__builtin_popcountll(session->rates & (rate - 1)) : 0;
    OTF2_EvtWriter_CallingContextSample(out->writer, take_attributes(out), time, context,
                                        ancestry_move(out->ancestry, &out->place, context), generator);
}

static void write_enter(struct location_writer *out, uint64_t time, uint32_t context)
{
    /* A sample may have been taken in the very context that is now entered anew. */
    uint32_t distance = ancestry_move(out->ancestry, &out->place, context);
    OTF2_EvtWriter_CallingContextEnter(out->writer, take_attributes(out), time, context, MAX(distance, 2));
}

static void write_leave(struct location_writer *out, uint64_t time, uint32_t context, uint64_t waker)
{
    const struct catalog *catalog = out->timeline->catalog;
    if (waker)
        add_attribute(out, ATTRIBUTE_WAKER, waker);
    OTF2_EvtWriter_CallingContextLeave(out->writer, take_attributes(out), time, context);
    ancestry_move(out->ancestry, &out->place, catalog_context_at(catalog, context)->parent);
}

static void write_metric(struct location_writer *out, uint64_t time, uint32_t number)
{
    const struct metrics *metrics = &out->timeline->metrics;
    const struct metric *metric = metrics_at(metrics, number);
    OTF2_Type types[METRIC_MEMBERS_MAX];
    for (uint32_t i = 0; i < metric->member_count; i++)
        types[i] = metrics_member(metrics, metric->first_member + i)->type;
    OTF2_EvtWriter_Metric(out->writer, take_attributes(out), time, number, (uint8_t)metric->member_count,
                          types, out->operands);
    out->operand_count = 0;
}

static void write_event(struct location_writer *out, const struct track_event *event)
{
    const uint32_t *pending_contexts = out->timeline->nesting.contexts;
    uint64_t time = event->time + out->offset;
    mark_gaps(out, event->time);
    switch (event->kind) {
    case TRACK_SAMPLE:
        write_sample(out, time, out->timeline->stacks.contexts[event->subject], event->detail);
        break;
    case TRACK_PENDING_SAMPLE:
        write_sample(out, time, pending_contexts[event->subject], event->detail);
        break;
    case TRACK_ENTER:
    case TRACK_PENDING_ENTER:
        write_enter(out, time,
                    event->kind == TRACK_ENTER ? event->subject : pending_contexts[event->subject]);
        break;
    case TRACK_LEAVE:
    case TRACK_PENDING_LEAVE:
        write_leave(out, time, event->kind == TRACK_LEAVE ? event->subject : pending_contexts[event->subject],
                    event->detail);
        break;
    case TRACK_ATTRIBUTE:
        add_attribute(out, event->subject, event->detail);
        break;
    case TRACK_PENDING_ATTRIBUTE:
        add_attribute(out, event->subject, pending_contexts[event->detail]);
        break;
    case TRACK_OPERAND:
        out->operands[out->operand_count++].unsigned_int = event->detail;
        break;
    case TRACK_CPU:
        out->operands[0].signed_int = event->subject;
        write_metric(out, time, CPU_METRIC);
        break;
    case TRACK_METRIC:
        write_metric(out, time, event->subject);
        break;
    case TRACK_CREATE:
        OTF2_EvtWriter_ThreadCreate(out->writer, NULL, time, THREADS_COMM, event->subject);
        break;
    case TRACK_RENAME:
    case TRACK_EXEC:
        OTF2_EvtWriter_ParameterString(out->writer, NULL, time,
                                       event->kind == TRACK_EXEC ? PARAMETER_EXEC : PARAMETER_COMM,
                                       event->subject);
        break;
    default:
        if (event->kind <= TRACK_MPI_CANCELLED)
            write_mpi_event(out->writer, out->attributes, time, event, out->operands,
                            &out->timeline->receives);
        else if (event->kind == TRACK_RMA)
            write_rma_event(out->writer, time, event, out->operands, &out->timeline->ranks);
        else
            write_io_event(out->writer, take_attributes(out), time, event, out->operands);
        out->operand_count = 0;
    }
}

/* Side by side, a batch's look-ups wait for memory together. */
static void prefetch_places(const struct location_writer *out, const struct track_event *events, size_t count)
{
    const uint32_t *contexts = out->timeline->stacks.contexts;
    for (size_t i = 0; i < count; i++)
        if (events[i].kind == TRACK_SAMPLE)
            prefetch(&out->ancestry->places[contexts[events[i].subject]]);
}

static void write_batch(void *context, const struct track_event *events, size_t count)
{
    struct location_writer *out = context;
    prefetch_places(out, events, count);
    for (size_t i = 0; i < count; i++)
        write_event(out, &events[i]);
}

static void write_track(struct location_writer *out, const struct track *track, uint64_t begin, uint64_t end)
{
    while (out->gap < out->gaps_end && out->gap->to < begin)
        out->gap++;
    out->in_gap = out->gap < out->gaps_end && out->gap->from <= begin;
    if (out->in_gap)
        OTF2_EvtWriter_MeasurementOnOff(out->writer, NULL, begin + out->offset, OTF2_MEASUREMENT_OFF);
    track_replay(out->timeline->store, track, write_batch, out);
    mark_gaps(out, end);
    if (out->in_gap)
        OTF2_EvtWriter_MeasurementOnOff(out->writer, NULL, end + out->offset, OTF2_MEASUREMENT_ON);
}

static void write_thread(struct location_writer *out, const struct timeline_thread *thread)
{
    OTF2_AttributeList_AddUint32(out->attributes, ATTRIBUTE_PID, thread->process->pid);
    OTF2_AttributeList_AddUint32(out->attributes, ATTRIBUTE_TID, thread->tid);
    OTF2_AttributeList_AddStringRef(out->attributes, ATTRIBUTE_COMM, thread->comm);
    OTF2_AttributeList_AddStringRef(out->attributes, ATTRIBUTE_PROCESS_COMM, thread->process->comm);
    OTF2_AttributeList_AddUint32(out->attributes, ATTRIBUTE_PROCESS, thread->process->number);
    if (thread->process->container)
        OTF2_AttributeList_AddStringRef(out->attributes, ATTRIBUTE_CONTAINER, thread->process->container);
    OTF2_EvtWriter_ThreadBegin(out->writer, out->attributes, thread->begin + out->offset, THREADS_COMM,
                               thread->sequence);
    /* The thread before it on this location took its stack along. */
    out->place = (struct ancestry_place){0};
    out->burst_factor = thread->bursts.factor;
    write_track(out, &thread->track, thread->begin, thread->end);
    if (thread->exit_status >= 0)
        OTF2_AttributeList_AddInt32(out->attributes, ATTRIBUTE_EXIT_STATUS, thread->exit_status);
    if (thread->cpu_time)
        OTF2_AttributeList_AddUint64(out->attributes, ATTRIBUTE_CPU_TIME, thread->cpu_time);
    OTF2_EvtWriter_ThreadEnd(out->writer, out->attributes, thread->end + out->offset, THREADS_COMM,
                             thread->sequence);
}

void write_location_events(OTF2_EvtWriter *writer, const struct timeline *timeline,
                           const struct ancestry *ancestry, const struct layout_location *location)
{
    const struct session *session = timeline->session;
    const struct gap *gaps = (const void *)session->gaps->data;
    struct location_writer out = {
        .writer = writer,
        .attributes = OTF2_AttributeList_New(),
        .timeline = timeline,
        .ancestry = ancestry,
        .offset = session->clock_offset,
        .gap = gaps,
        .gaps_end = gaps ? gaps + session->gaps->len : NULL,
    };
    if (location->track)
        write_track(&out, location->track, session->start, session->end);
    for (guint i = 0; i < location->threads->len; i++)
        write_thread(&out, location->threads->pdata[i]);
    OTF2_AttributeList_Delete(out.attributes);
}
