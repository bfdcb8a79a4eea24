#include "tools/merge/copy.h"

#include <inttypes.h>

#include "tools/merge/copy_private.h"

static bool map_wide(struct copy *copy, uint8_t space, uint64_t *id)
{
    uint64_t index = source_find(copy->source, space, *id);
    bool is_sound = index != UNDEFINED || id_is_undefined(space, *id);
    *id = mapping_id(copy->mapping, space, index);
    return is_sound;
}

bool copy_map(struct copy *copy, uint8_t space, uint32_t *id)
{
    uint64_t wide = *id;
    bool is_sound = map_wide(copy, space, &wide);
    *id = (uint32_t)wide;
    return is_sound;
}

bool copy_shift_sequence(struct copy *copy, uint64_t *sequence)
{
    if (*sequence != OTF2_UNDEFINED_UINT64) {
        *sequence += copy->before.next_sequence;
        copy->totals->next_sequence = MAX(copy->totals->next_sequence, *sequence + 1);
    }
    return true;
}

static uint32_t map_process(struct copy *copy, uint32_t number)
{
    uint32_t shifted = number + copy->before.next_process;
    copy->totals->next_process = MAX(copy->totals->next_process, shifted + UINT64_C(1));
    struct rotated_process *process = copy->interval ? interval_process(copy->interval, number) : NULL;
    if (process && process->number == UNDEFINED)
        process->number = shifted;
    return process ? process->number : shifted;
}

/* Such as the call site of a total. It is made now if it was deferred. */
static bool map_context(struct copy *copy, uint32_t *id)
{
    uint64_t leaf = source_find(copy->source, OTF2_TYPE_CALLING_CONTEXT, *id);
    if (!copy_map(copy, OTF2_TYPE_CALLING_CONTEXT, id))
        return false;
    if (leaf == UNDEFINED || *id != OTF2_UNDEFINED_CALLING_CONTEXT)
        return true;
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint64_t index = leaf; index != UNDEFINED;
         index = source_word(copy->source, OTF2_TYPE_CALLING_CONTEXT, index, CONTEXT_PARENT))
        g_array_append_val(path, index);
    *id = moved_contexts_place(copy->mapping, leaf, path, UNDEFINED).id;
    return true;
}

/* Totals tell their place among the kept messages by an age, and a drift of some ppm would shift it. */
static uint64_t correct_age(const struct copy *copy, uint64_t age)
{
    uint64_t elapsed = source_elapsed(copy->source, copy->last_tick);
    uint64_t within = MIN(age, elapsed);
    int64_t now = copy->start + (int64_t)elapsed;
    int64_t corrected =
        clock_corrected(copy->clock, now) - clock_corrected(copy->clock, now - (int64_t)within);
    return age - within + (uint64_t)MAX(corrected, 0);
}

static bool map_attribute(struct copy *copy, OTF2_AttributeRef *id, OTF2_Type type,
                          OTF2_AttributeValue *value)
{
    if (*id == copy->attribute_ids.process && (type == OTF2_TYPE_UINT32 || type == OTF2_TYPE_UINT64))
        value->uint32 = map_process(copy, value->uint32);
    if ((*id == copy->attribute_ids.since || *id == copy->attribute_ids.age) && type == OTF2_TYPE_UINT64)
        value->uint64 = correct_age(copy, value->uint64);
    if (!copy_map(copy, OTF2_TYPE_ATTRIBUTE, id))
        return false;
    if (type == OTF2_TYPE_LOCATION)
        return map_wide(copy, type, &value->uint64);
    if (type == OTF2_TYPE_CALLING_CONTEXT)
        return map_context(copy, &value->uint32);
    return space_of_type(type) == SPACE_PLAIN || copy_map(copy, type, &value->uint32);
}

static bool map_attributes(struct copy *copy, const OTF2_AttributeList *list)
{
    uint32_t count = OTF2_AttributeList_GetNumberOfElements(list);
    copy->attributes = count ? copy->own_list : NULL;
    for (uint32_t i = 0; i < count; i++) {
        OTF2_AttributeRef id;
        OTF2_Type type;
        OTF2_AttributeValue value;
        if (OTF2_AttributeList_GetAttributeByIndex(list, i, &id, &type, &value) != OTF2_SUCCESS ||
            !map_attribute(copy, &id, type, &value) ||
            OTF2_AttributeList_AddAttribute(copy->own_list, id, type, value) != OTF2_SUCCESS)
            return false;
    }
    return true;
}

static struct location_copy *open_target(struct copy *copy)
{
    if (!copy->target->copy)
        copy->target->copy = location_copy_new(
            copy->mapping->unifier->sink, copy->interval->rotation->first_location + copy->target->index);
    return copy->target->copy;
}

bool copy_prepare(struct copy *copy, uint64_t tick, const OTF2_AttributeList *list)
{
    const struct merge_source *source = copy->source;
    if (tick < copy->last_tick ||
        (copy->is_ours && (tick < source->first_tick || tick > source_last_tick(source))))
        return false;
    struct location_copy *out = copy->out = copy->interval ? open_target(copy) : copy->out;
    if (!out->writer)
        return false;
    if (tick > copy->last_tick || !out->time || copy->interval) {
        int64_t elapsed = copy->start + (int64_t)source_elapsed(source, tick);
        uint64_t time = (uint64_t)MAX(clock_corrected(copy->clock, elapsed), 0);
        if (time > out->time && out->depth < out->entered->len)
            location_copy_release(out);
        out->time = MAX(out->time, time);
    }
    copy->last_tick = tick;
    copy->records++;
    return map_attributes(copy, list);
}

#define UNWRAP(...) __VA_ARGS__

/* The callback for a record: `mapped` maps its references in place, and the rest are its arguments. */
#define COPY(record, parameters, mapped, ...)                                              \
    static OTF2_CallbackCode on_##record(EVENT_PARAMETERS, UNWRAP parameters)              \
    {                                                                                      \
        if (!(mapped) || !copy_prepare(data, tick, list))                                  \
            return OTF2_CALLBACK_INTERRUPT;                                                \
        return WRITTEN(OTF2_EvtWriter_##record(OUTPUT((struct copy *)data), __VA_ARGS__)); \
    }

COPY(Enter, (OTF2_RegionRef region), MAP(REGION, region), region)
COPY(Leave, (OTF2_RegionRef region), MAP(REGION, region), region)
COPY(MpiSend, (uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t length), MAP(COMM, comm), peer, comm,
     tag, length)
COPY(MpiIsend, (uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t length, uint64_t request),
     MAP(COMM, comm), peer, comm, tag, length, request)
COPY(MpiIsendComplete, (uint64_t request), true, request)
COPY(MpiIrecvRequest, (uint64_t request), true, request)
COPY(MpiRecv, (uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t length), MAP(COMM, comm), peer, comm,
     tag, length)
COPY(MpiIrecv, (uint32_t peer, OTF2_CommRef comm, uint32_t tag, uint64_t length, uint64_t request),
     MAP(COMM, comm), peer, comm, tag, length, request)
COPY(MpiRequestTest, (uint64_t request), true, request)
COPY(MpiRequestCancelled, (uint64_t request), true, request)
COPY(MpiCollectiveEnd,
     (OTF2_CollectiveOp operation, OTF2_CommRef comm, uint32_t root, uint64_t sent, uint64_t received),
     MAP(COMM, comm), operation, comm, root, sent, received)
COPY(NonBlockingCollectiveRequest, (uint64_t request), true, request)
COPY(NonBlockingCollectiveComplete,
     (OTF2_CollectiveOp operation, OTF2_CommRef comm, uint32_t root, uint64_t sent, uint64_t received,
      uint64_t request),
     MAP(COMM, comm), operation, comm, root, sent, received, request)
COPY(CommCreate, (OTF2_CommRef comm), MAP(COMM, comm), comm)
COPY(CommDestroy, (OTF2_CommRef comm), MAP(COMM, comm), comm)
COPY(RmaWinCreate, (OTF2_RmaWinRef window), MAP(RMA_WIN, window), window)
COPY(RmaWinDestroy, (OTF2_RmaWinRef window), MAP(RMA_WIN, window), window)
COPY(RmaCollectiveEnd,
     (OTF2_CollectiveOp operation, OTF2_RmaSyncLevel level, OTF2_RmaWinRef window, uint32_t root,
      uint64_t sent, uint64_t received),
     MAP(RMA_WIN, window), operation, level, window, root, sent, received)
COPY(RmaPut, (OTF2_RmaWinRef window, uint32_t target, uint64_t bytes, uint64_t matching),
     MAP(RMA_WIN, window), window, target, bytes, matching)
COPY(RmaGet, (OTF2_RmaWinRef window, uint32_t target, uint64_t bytes, uint64_t matching),
     MAP(RMA_WIN, window), window, target, bytes, matching)
COPY(RmaAtomic,
     (OTF2_RmaWinRef window, uint32_t target, OTF2_RmaAtomicType type, uint64_t sent, uint64_t received,
      uint64_t matching),
     MAP(RMA_WIN, window), window, target, type, sent, received, matching)
COPY(RmaOpCompleteNonBlocking, (OTF2_RmaWinRef window, uint64_t matching), MAP(RMA_WIN, window), window,
     matching)
COPY(RmaRequestLock, (OTF2_RmaWinRef window, uint32_t target, uint64_t lock, OTF2_LockType type),
     MAP(RMA_WIN, window), window, target, lock, type)
COPY(RmaReleaseLock, (OTF2_RmaWinRef window, uint32_t target, uint64_t lock), MAP(RMA_WIN, window), window,
     target, lock)
COPY(RmaSync, (OTF2_RmaWinRef window, uint32_t peer, OTF2_RmaSyncType type), MAP(RMA_WIN, window), window,
     peer, type)
COPY(ParameterString, (OTF2_ParameterRef parameter, OTF2_StringRef text),
     MAP(PARAMETER, parameter) && MAP(STRING, text), parameter, text)
COPY(ParameterInt, (OTF2_ParameterRef parameter, int64_t value), MAP(PARAMETER, parameter), parameter, value)
COPY(ParameterUnsignedInt, (OTF2_ParameterRef parameter, uint64_t value), MAP(PARAMETER, parameter),
     parameter, value)
COPY(ThreadFork, (OTF2_Paradigm model, uint32_t threads), true, model, threads)
COPY(ThreadJoin, (OTF2_Paradigm model), true, model)
COPY(ThreadTeamBegin, (OTF2_CommRef team), MAP(COMM, team), team)
COPY(ThreadTeamEnd, (OTF2_CommRef team), MAP(COMM, team), team)
COPY(ThreadAcquireLock, (OTF2_Paradigm model, uint32_t lock, uint32_t order), true, model, lock, order)
COPY(ThreadReleaseLock, (OTF2_Paradigm model, uint32_t lock, uint32_t order), true, model, lock, order)
COPY(ThreadCreate, (OTF2_CommRef comm, uint64_t sequence),
     MAP(COMM, comm) && copy_shift_sequence(data, &sequence), comm, sequence)
COPY(ThreadWait, (OTF2_CommRef comm, uint64_t sequence),
     MAP(COMM, comm) && copy_shift_sequence(data, &sequence), comm, sequence)
COPY(IoCreateHandle,
     (OTF2_IoHandleRef handle, OTF2_IoAccessMode mode, OTF2_IoCreationFlag creation,
      OTF2_IoStatusFlag status),
     MAP(IO_HANDLE, handle), handle, mode, creation, status)
COPY(IoDestroyHandle, (OTF2_IoHandleRef handle), MAP(IO_HANDLE, handle), handle)
COPY(IoDuplicateHandle, (OTF2_IoHandleRef original, OTF2_IoHandleRef handle, OTF2_IoStatusFlag status),
     MAP(IO_HANDLE, original) && MAP(IO_HANDLE, handle), original, handle, status)
COPY(IoSeek, (OTF2_IoHandleRef handle, int64_t request, OTF2_IoSeekOption whence, uint64_t result),
     MAP(IO_HANDLE, handle), handle, request, whence, result)
COPY(IoOperationIssued, (OTF2_IoHandleRef handle, uint64_t matching), MAP(IO_HANDLE, handle), handle,
     matching)
COPY(ProgramEnd, (int64_t status), true, status)

static OTF2_CallbackCode on_MpiCollectiveBegin(EVENT_PARAMETERS)
{
    struct copy *copy = data;
    return copy_prepare(copy, tick, list) ? WRITTEN(OTF2_EvtWriter_MpiCollectiveBegin(OUTPUT(copy)))
                                          : OTF2_CALLBACK_INTERRUPT;
}

static OTF2_CallbackCode on_RmaCollectiveBegin(EVENT_PARAMETERS)
{
    struct copy *copy = data;
    return copy_prepare(copy, tick, list) ? WRITTEN(OTF2_EvtWriter_RmaCollectiveBegin(OUTPUT(copy)))
                                          : OTF2_CALLBACK_INTERRUPT;
}

static OTF2_CallbackCode on_MeasurementOnOff(EVENT_PARAMETERS, OTF2_MeasurementMode mode)
{
    struct copy *copy = data;
    if (!copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    copy->out->in_gap = mode == OTF2_MEASUREMENT_OFF;
    return WRITTEN(OTF2_EvtWriter_MeasurementOnOff(OUTPUT(copy), mode));
}

/* Ours have no record that this program does not know. */
static OTF2_CallbackCode on_Unknown(EVENT_PARAMETERS)
{
    return ((struct copy *)data)->is_ours ? OTF2_CALLBACK_INTERRUPT : OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_ProgramBegin(EVENT_PARAMETERS, OTF2_StringRef name, uint32_t count,
                                         const OTF2_StringRef *given)
{
    struct copy *copy = data;
    g_autofree OTF2_StringRef *arguments = g_memdup2(given, count * sizeof *given);
    bool is_sound = MAP(STRING, name);
    for (uint32_t i = 0; i < count; i++)
        is_sound = is_sound && MAP(STRING, arguments[i]);
    if (!is_sound || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    return WRITTEN(OTF2_EvtWriter_ProgramBegin(OUTPUT(copy), name, count, arguments));
}

static OTF2_EvtReaderCallbacks *new_callbacks(void)
{
    OTF2_EvtReaderCallbacks *callbacks = OTF2_EvtReaderCallbacks_New();
#define LISTEN(record) OTF2_EvtReaderCallbacks_Set##record##Callback(callbacks, on_##record)
    LISTEN(Enter);
    LISTEN(Leave);
    LISTEN(MpiSend);
    LISTEN(MpiIsend);
    LISTEN(MpiIsendComplete);
    LISTEN(MpiIrecvRequest);
    LISTEN(MpiRecv);
    LISTEN(MpiIrecv);
    LISTEN(MpiRequestTest);
    LISTEN(MpiRequestCancelled);
    LISTEN(MpiCollectiveEnd);
    LISTEN(NonBlockingCollectiveRequest);
    LISTEN(NonBlockingCollectiveComplete);
    LISTEN(CommCreate);
    LISTEN(CommDestroy);
    LISTEN(RmaWinCreate);
    LISTEN(RmaWinDestroy);
    LISTEN(RmaCollectiveBegin);
    LISTEN(RmaCollectiveEnd);
    LISTEN(RmaPut);
    LISTEN(RmaGet);
    LISTEN(RmaAtomic);
    LISTEN(RmaOpCompleteNonBlocking);
    LISTEN(RmaRequestLock);
    LISTEN(RmaReleaseLock);
    LISTEN(RmaSync);
    LISTEN(ParameterString);
    LISTEN(ParameterInt);
    LISTEN(ParameterUnsignedInt);
    LISTEN(ThreadFork);
    LISTEN(ThreadJoin);
    LISTEN(ThreadTeamBegin);
    LISTEN(ThreadTeamEnd);
    LISTEN(ThreadAcquireLock);
    LISTEN(ThreadReleaseLock);
    LISTEN(ThreadCreate);
    LISTEN(ThreadWait);
    LISTEN(IoCreateHandle);
    LISTEN(IoDestroyHandle);
    LISTEN(IoDuplicateHandle);
    LISTEN(IoSeek);
    LISTEN(IoOperationIssued);
    LISTEN(ProgramEnd);
    LISTEN(MpiCollectiveBegin);
    LISTEN(MeasurementOnOff);
    LISTEN(ProgramBegin);
    LISTEN(Unknown);
    copy_add_joining_callbacks(callbacks);
    return callbacks;
}

static void begin_location(struct copy *copy, uint32_t location)
{
    const struct unifier *unifier = copy->mapping->unifier;
    const struct input_host *host = input_host_of(copy->mapping->input, copy->source, location);
    copy->location = location;
    copy->target = copy->interval ? copy->interval->locations->pdata[location] : NULL;
    copy->out = copy->interval
                    ? NULL
                    : location_copy_new(unifier->sink, copy->mapping->ids[OTF2_TYPE_LOCATION][location]);
    copy->clock = &g_array_index(unifier->scan->clocks, struct host_clock, host->clock);
    copy->start = host->start;
    copy->last_tick = copy->records = copy->threads_begun = 0;
    copy->thread = NULL;
    copy->in_thread = false;
    copy->path_differs = copy->interval;
}

static void end_location(struct copy *copy, bool is_sound, uint64_t *event_count)
{
    OTF2_AttributeList_RemoveAllAttributes(copy->own_list);
    if (!is_sound && copy->out && copy->out->writer)
        location_copy_end_all(copy->out);
    if (!copy->interval) {
        copy->totals->events += *event_count = location_copy_close(copy->out);
        location_copy_free(copy->out);
        return;
    }
    const struct rotated_location *own = copy->interval->locations->pdata[copy->location];
    if (own->copy && own->last_interval == copy->interval->number)
        location_copy_close(own->copy);
}

static void note_what_is_missing(const struct reference_mapping *mapping, unsigned damaged, uint64_t foreign)
{
    struct notes *notes = mapping->unifier->scan->notes;
    g_autofree char *damage =
        g_strdup_printf(MISSING_EVENTS "%u of the locations of '%s' could not be read to their end.", damaged,
                        mapping->input->folder);
    if (damaged)
        notes_add_loss(notes, NULL, damage);
    if (foreign)
        notes_add(notes, NULL, "%" PRIu64 " events of '%s' are of kinds that merge does not copy.", foreign,
                  mapping->input->folder);
}

void copy_events(struct reference_mapping *mapping, struct merge_source *source, struct copy_totals *totals)
{
    struct copy copy = {
        .mapping = mapping,
        .source = source,
        .interval = mapping->interval,
        .is_ours = source_is_ours(source),
        .totals = totals,
        .before = *totals,
        .attribute_ids = {source_attribute_id(source, "process"), source_attribute_id(source, "comm"),
                          source_attribute_id(source, "process_comm"),
                          source_attribute_id(source, "cpu_time"), source_attribute_id(source, "unstarted"),
                          source_attribute_id(source, "since"), source_attribute_id(source, "age")},
        .own_list = OTF2_AttributeList_New(),
    };
    OTF2_EvtReaderCallbacks *callbacks = new_callbacks();
    unsigned damaged = 0;
    uint64_t foreign = 0;
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_LOCATION); i++) {
        if (mapping->ids[OTF2_TYPE_LOCATION][i] == UNDEFINED)
            continue;
        begin_location(&copy, i);
        bool is_sound = source_read_events(source, i, callbacks, &copy, sink_watch_writes);
        uint64_t *count = &source_words(source, source_at(source, OTF2_TYPE_LOCATION, i))[LOCATION_EVENTS];
        damaged += !is_sound;
        foreign += is_sound ? *count - copy.records : 0;
        end_location(&copy, is_sound, count);
    }
    note_what_is_missing(mapping, damaged, foreign);
    OTF2_EvtReaderCallbacks_Delete(callbacks);
    OTF2_AttributeList_Delete(copy.own_list);
}
