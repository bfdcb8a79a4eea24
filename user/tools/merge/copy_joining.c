/* Copies the records that go on across the intervals of a rotation: threads, regions, I/O and counters. */
#include "tools/merge/copy_private.h"

/* For an event that is not written. */
static OTF2_CallbackCode drop(struct copy *copy)
{
    OTF2_AttributeList_RemoveAllAttributes(copy->own_list);
    return OTF2_CALLBACK_SUCCESS;
}

/* Takes the attribute with this id of the input's off the event at hand, and gives its merged id. */
static OTF2_AttributeRef remove_attribute(struct copy *copy, uint64_t id)
{
    OTF2_AttributeRef merged = id;
    if (id != UNDEFINED && copy_map(copy, OTF2_TYPE_ATTRIBUTE, &merged) &&
        OTF2_AttributeList_TestAttributeByID(copy->own_list, merged))
        OTF2_AttributeList_RemoveAttribute(copy->own_list, merged);
    return merged;
}

static void set_attribute(struct copy *copy, uint64_t id, OTF2_Type type, uint64_t bits)
{
    if (id == UNDEFINED)
        return;
    OTF2_AttributeList_AddAttribute(copy->own_list, remove_attribute(copy, id), type,
                                    (OTF2_AttributeValue){.uint64 = bits});
    copy->attributes = copy->own_list;
}

/* Whether the event is at the end of an interval, on a location that a later one goes on with. */
static bool is_at_rotation(const struct copy *copy)
{
    return copy->interval && copy->last_tick == source_last_tick(copy->source) &&
           copy->target->last_interval > copy->interval->number;
}

static void choose_thread(struct copy *copy)
{
    const GPtrArray *threads = copy->interval->threads->pdata[copy->location];
    copy->thread = copy->threads_begun < threads->len ? threads->pdata[copy->threads_begun++] : NULL;
    copy->target = copy->thread && copy->thread->location ? copy->thread->location
                                                          : copy->interval->locations->pdata[copy->location];
}

/*
 * A running thread tells of the calls that it is in only at a later event, so they cannot wait for that. An
 * inner call may come before its caller, so each is known by the position of its enter.
 */
static void resume_calls(struct copy *copy)
{
    const GArray *calls = g_hash_table_lookup(copy->interval->earlier_calls, copy->thread);
    for (guint i = calls ? calls->len : 0; i-- > 0;) {
        struct earlier_call call = g_array_index(calls, struct earlier_call, i);
        uint64_t region = mapping_id(copy->mapping, OTF2_TYPE_REGION, call.region);
        if (!location_copy_resume(copy->out, region, call.position))
            return;
    }
}

static uint64_t merged_region(struct copy *copy, uint64_t context)
{
    return mapping_id(copy->mapping, OTF2_TYPE_REGION,
                      source_word(copy->source, OTF2_TYPE_CALLING_CONTEXT, context, CONTEXT_REGION));
}

static OTF2_CallbackCode on_ThreadBegin(EVENT_PARAMETERS, OTF2_CommRef comm, uint64_t sequence)
{
    struct copy *copy = data;
    if (copy->in_thread && copy->is_ours)
        return OTF2_CALLBACK_INTERRUPT;
    if (copy->interval)
        choose_thread(copy);
    if (!MAP(COMM, comm) || !copy_shift_sequence(copy, &sequence) || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    struct location_copy *out = copy->out;
    copy->in_thread = true;
    if (copy->interval && out->in_thread) {
        resume_calls(copy);
        return drop(copy);
    }
    if (copy->thread) {
        struct unifier *unifier = copy->mapping->unifier;
        set_attribute(copy, copy->attribute_ids.comm, OTF2_TYPE_STRING,
                      unifier_string(unifier, copy->thread->comm));
        set_attribute(copy, copy->attribute_ids.process_comm, OTF2_TYPE_STRING,
                      unifier_string(unifier, copy->thread->process->comm));
    }
    out->in_thread = true;
    out->thread_comm = comm;
    out->thread_sequence = sequence;
    return WRITTEN(OTF2_EvtWriter_ThreadBegin(OUTPUT(copy), comm, sequence));
}

static OTF2_CallbackCode on_ThreadEnd(EVENT_PARAMETERS, OTF2_CommRef comm, uint64_t sequence)
{
    struct copy *copy = data;
    if ((!copy->in_thread && copy->is_ours) || !MAP(COMM, comm) || !copy_shift_sequence(copy, &sequence) ||
        !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    copy->in_thread = false;
    if (is_at_rotation(copy))
        return drop(copy);
    const struct rotated_thread *thread = copy->thread;
    bool is_joined = thread && thread->location;
    if (is_joined) {
        sequence = copy->out->thread_sequence;
        remove_attribute(copy, copy->attribute_ids.cpu_time);
        if (thread->has_cpu_time && thread->cpu_ns != UNDEFINED)
            set_attribute(copy, copy->attribute_ids.cpu_time, OTF2_TYPE_UINT64, thread->cpu_ns);
    }
    location_copy_release(copy->out);
    copy->out->in_thread = false;
    OTF2_ErrorCode status = OTF2_EvtWriter_ThreadEnd(OUTPUT(copy), comm, sequence);
    if (is_joined)
        location_copy_close(copy->out);
    return WRITTEN(status);
}

/*
 * The merged id of a context, and its unwind distance. A region that is carried over keeps the callers that
 * it was entered with, and a folded one has others, so whatever lies inside moves below those. `moved` gets
 * the marks of the whole context.
 */
static bool place_context(struct copy *copy, bool is_enter, OTF2_CallingContextRef *context,
                          uint32_t *distance, struct moved_context *moved)
{
    uint64_t leaf = source_find(copy->source, OTF2_TYPE_CALLING_CONTEXT, *context);
    if (!copy_map(copy, OTF2_TYPE_CALLING_CONTEXT, context))
        return false;
    if ((!copy->interval && !copy->mapping->moved.has_deferred) || leaf == UNDEFINED)
        return true;
    const struct open_region *outer = location_copy_innermost(copy->out);
    uint64_t root = outer ? outer->own_context : UNDEFINED;
    bool is_moved =
        *context == OTF2_UNDEFINED_CALLING_CONTEXT ||
        (outer && outer->context != (uint32_t)mapping_id(copy->mapping, OTF2_TYPE_CALLING_CONTEXT, root));
    if (!is_moved && !copy->path_differs)
        return true;
    g_autoptr(GArray) path = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    bool is_awaited = outer && root == UNDEFINED;
    for (uint64_t index = leaf; index != UNDEFINED;
         index = source_word(copy->source, OTF2_TYPE_CALLING_CONTEXT, index, CONTEXT_PARENT)) {
        bool is_outer = index == root || (is_awaited && merged_region(copy, index) == outer->region);
        /* An enter adds a frame, also where a function calls itself. */
        if (is_outer && !(is_enter && index == leaf))
            break;
        g_array_append_val(path, index);
    }
    *distance = path->len + 1;
    copy->path_differs = is_moved;
    if (!is_moved)
        return true;
    bool has_parent = outer && outer->context != OTF2_UNDEFINED_CALLING_CONTEXT;
    *moved = moved_contexts_place(copy->mapping, leaf, path, has_parent ? outer->context : UNDEFINED);
    moved->marks |= outer ? outer->marks : 0;
    *context = moved->id;
    *distance = moved->depth + 1;
    return true;
}

static OTF2_CallbackCode on_CallingContextSample(EVENT_PARAMETERS, OTF2_CallingContextRef context,
                                                 uint32_t distance, OTF2_InterruptGeneratorRef generator)
{
    struct copy *copy = data;
    struct moved_context moved = {0};
    if (!MAP(INTERRUPT_GENERATOR, generator) || !copy_prepare(copy, tick, list) ||
        !place_context(copy, false, &context, &distance, &moved))
        return OTF2_CALLBACK_INTERRUPT;
    folded_counts_add(&copy->mapping->unifier->folding.counts, moved.marks & ~moved.own_marks, 1);
    location_copy_release(copy->out);
    return WRITTEN(OTF2_EvtWriter_CallingContextSample(OUTPUT(copy), context, distance, generator));
}

static OTF2_CallbackCode on_CallingContextEnter(EVENT_PARAMETERS, OTF2_CallingContextRef context,
                                                uint32_t distance)
{
    struct copy *copy = data;
    if (!copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    struct open_region entered = {.own_context =
                                      source_find(copy->source, OTF2_TYPE_CALLING_CONTEXT, context)};
    if (copy->interval) {
        entered.region = merged_region(copy, entered.own_context);
        struct open_region *resumed = location_copy_awaited(copy->out, position);
        if (!resumed && tick == copy->source->first_tick)
            resumed = location_copy_resume(copy->out, entered.region, position);
        if (resumed) {
            resumed->own_context = entered.own_context;
            copy->path_differs = true;
            return drop(copy);
        }
        location_copy_release(copy->out);
    }
    struct moved_context moved = {0};
    if (!place_context(copy, true, &context, &distance, &moved))
        return OTF2_CALLBACK_INTERRUPT;
    copy->mapping->unifier->folding.counts.calls_and_waits += moved.marks && !moved.own_marks;
    entered.marks = moved.marks;
    entered.context = context;
    copy->out->depth = g_array_append_val(copy->out->entered, entered)->len;
    return WRITTEN(OTF2_EvtWriter_CallingContextEnter(OUTPUT(copy), context, distance));
}

static OTF2_CallbackCode on_CallingContextLeave(EVENT_PARAMETERS, OTF2_CallingContextRef context)
{
    struct copy *copy = data;
    if (!MAP(CALLING_CONTEXT, context) || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    struct location_copy *out = copy->out;
    struct open_region *left = location_copy_innermost(out);
    if (left && copy->interval) {
        if (!left->is_carried)
            left->began_earlier = source_attribute(list, copy->attribute_ids.unstarted) != UNDEFINED;
        else if (!left->began_earlier)
            remove_attribute(copy, copy->attribute_ids.unstarted);
        if (is_at_rotation(copy)) {
            location_copy_hold_leave(out, copy->own_list);
            copy->own_list = OTF2_AttributeList_New();
            return OTF2_CALLBACK_SUCCESS;
        }
        location_copy_release(out);
        location_copy_cancel_operations(out, left);
    }
    if (left && (copy->interval || copy->mapping->moved.has_deferred)) {
        copy->path_differs |= left->context != context;
        context = left->context;
    }
    if (left)
        out->depth = --out->entered->len;
    return WRITTEN(OTF2_EvtWriter_CallingContextLeave(OUTPUT(copy), context));
}

/* The operation that the innermost call has from an earlier interval, by what this one calls it; or NULL. */
static struct io_operation *find_carried(const struct copy *copy, uint64_t matching)
{
    struct open_region *call = location_copy_innermost(copy->out);
    for (uint32_t i = 0; call && i < call->operation_count; i++)
        if (call->operations[i].matching_now == matching)
            return &call->operations[i];
    return NULL;
}

static OTF2_CallbackCode on_IoOperationBegin(EVENT_PARAMETERS, OTF2_IoHandleRef handle,
                                             OTF2_IoOperationMode mode, OTF2_IoOperationFlag flags,
                                             uint64_t bytes, uint64_t matching)
{
    struct copy *copy = data;
    if (!MAP(IO_HANDLE, handle) || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    struct io_operation *carried = find_carried(copy, UNDEFINED);
    if (!carried)
        return WRITTEN(OTF2_EvtWriter_IoOperationBegin(OUTPUT(copy), handle, mode, flags, bytes, matching));
    carried->matching_now = matching;
    return drop(copy);
}

/* Gives an operation that ends the handle and the number that it began with. */
static void end_carried(struct copy *copy, OTF2_IoHandleRef *handle, uint64_t *matching)
{
    struct io_operation *carried = find_carried(copy, *matching);
    if (!carried)
        return;
    *handle = carried->handle;
    *matching = carried->matching;
    struct open_region *call = location_copy_innermost(copy->out);
    *carried = call->operations[--call->operation_count];
}

static OTF2_CallbackCode on_IoOperationComplete(EVENT_PARAMETERS, OTF2_IoHandleRef handle, uint64_t bytes,
                                                uint64_t matching)
{
    struct copy *copy = data;
    if (!MAP(IO_HANDLE, handle) || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    end_carried(copy, &handle, &matching);
    return WRITTEN(OTF2_EvtWriter_IoOperationComplete(OUTPUT(copy), handle, bytes, matching));
}

static OTF2_CallbackCode on_IoOperationCancelled(EVENT_PARAMETERS, OTF2_IoHandleRef handle, uint64_t matching)
{
    struct copy *copy = data;
    if (!MAP(IO_HANDLE, handle) || !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    struct open_region *call = location_copy_innermost(copy->out);
    struct io_operation *carried = find_carried(copy, matching);
    if (is_at_rotation(copy) && call && (carried || call->operation_count < CALL_OPERATIONS_MAX)) {
        if (carried)
            carried->matching_now = UNDEFINED;
        else
            call->operations[call->operation_count++] = (struct io_operation){handle, matching, UNDEFINED};
        return drop(copy);
    }
    end_carried(copy, &handle, &matching);
    return WRITTEN(OTF2_EvtWriter_IoOperationCancelled(OUTPUT(copy), handle, matching));
}

/* The definition of its class, or NULL. */
static const struct input_definition *class_of(const struct merge_source *source, OTF2_MetricRef id)
{
    uint64_t index = source_find(source, OTF2_TYPE_METRIC, id);
    if (index != UNDEFINED && source_at(source, OTF2_TYPE_METRIC, index)->kind == DEFINE_METRIC_INSTANCE)
        index = source_word(source, OTF2_TYPE_METRIC, index, INSTANCE_CLASS);
    const struct input_definition *class =
        index == UNDEFINED ? NULL : source_at(source, OTF2_TYPE_METRIC, index);
    return class && class->kind == DEFINE_METRIC_CLASS ? class : NULL;
}

static OTF2_CallbackCode on_Metric(EVENT_PARAMETERS, OTF2_MetricRef metric, uint8_t count,
                                   const OTF2_Type *types, const OTF2_MetricValue *given)
{
    struct copy *copy = data;
    const struct input_definition *class = class_of(copy->source, metric);
    if (!class || class->word_count != CLASS_MEMBERS + (uint32_t)count || !MAP(METRIC, metric) ||
        !copy_prepare(copy, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    /* Threads that follow each other on a location each count from zero. */
    if (!copy->interval || (copy->thread && !copy->thread->location))
        return WRITTEN(OTF2_EvtWriter_Metric(OUTPUT(copy), metric, count, types, given));
    OTF2_MetricValue values[UINT8_MAX];
    bool accumulates[UINT8_MAX];
    for (uint8_t i = 0; i < count; i++) {
        uint64_t member = source_words(copy->source, class)[CLASS_MEMBERS + i];
        values[i] = given[i];
        accumulates[i] =
            source_word(copy->source, SPACE_MEMBER, member, MEMBER_MODE) == OTF2_METRIC_ACCUMULATED_START;
    }
    location_copy_continue_counters(copy->out, copy->interval->number, metric, count, accumulates, types,
                                    values);
    return WRITTEN(OTF2_EvtWriter_Metric(OUTPUT(copy), metric, count, types, values));
}

void copy_add_joining_callbacks(OTF2_EvtReaderCallbacks *callbacks)
{
#define LISTEN(record) OTF2_EvtReaderCallbacks_Set##record##Callback(callbacks, on_##record)
    LISTEN(ThreadBegin);
    LISTEN(ThreadEnd);
    LISTEN(CallingContextSample);
    LISTEN(CallingContextEnter);
    LISTEN(CallingContextLeave);
    LISTEN(IoOperationBegin);
    LISTEN(IoOperationComplete);
    LISTEN(IoOperationCancelled);
    LISTEN(Metric);
}
