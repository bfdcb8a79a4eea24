#include "tools/merge/location_copy.h"

#include <math.h>

struct carried_counter {
    OTF2_MetricValue earlier; /* the total of the intervals before */
    OTF2_MetricValue last;
};

struct carried_counters {
    uint32_t interval;
    uint8_t count;
    struct carried_counter members[];
};

struct location_copy *location_copy_new(struct sink *sink, uint64_t id)
{
    struct location_copy *copy = g_new(struct location_copy, 1);
    *copy = (struct location_copy){.sink = sink,
                                   .writer = OTF2_Archive_GetEvtWriter(sink->archive, id),
                                   .entered = g_array_new(FALSE, FALSE, sizeof(struct open_region))};
    return copy;
}

uint64_t location_copy_close(struct location_copy *copy)
{
    if (!copy->writer)
        return copy->event_count;
    location_copy_release(copy);
    copy->event_count = sink_close_location(copy->sink, g_steal_pointer(&copy->writer));
    g_clear_pointer(&copy->counters, g_hash_table_unref);
    return copy->event_count;
}

void location_copy_free(struct location_copy *copy)
{
    g_array_unref(copy->entered);
    g_free(copy);
}

void location_copy_cancel_operations(struct location_copy *copy, struct open_region *region)
{
    for (uint32_t i = 0; i < region->operation_count; i++)
        OTF2_EvtWriter_IoOperationCancelled(copy->writer, NULL, copy->time, region->operations[i].handle,
                                            region->operations[i].matching);
    region->operation_count = 0;
}

void location_copy_release(struct location_copy *copy)
{
    for (; copy->entered->len > copy->depth; copy->entered->len--) {
        struct open_region *region = location_copy_region(copy, copy->entered->len - 1);
        location_copy_cancel_operations(copy, region);
        OTF2_EvtWriter_CallingContextLeave(copy->writer, region->outcome, copy->time, region->context);
        g_clear_pointer(&region->outcome, OTF2_AttributeList_Delete);
    }
}

void location_copy_end_all(struct location_copy *copy)
{
    copy->depth = 0;
    location_copy_release(copy);
    if (copy->in_gap)
        OTF2_EvtWriter_MeasurementOnOff(copy->writer, NULL, copy->time, OTF2_MEASUREMENT_ON);
    if (copy->in_thread)
        OTF2_EvtWriter_ThreadEnd(copy->writer, NULL, copy->time, copy->thread_comm, copy->thread_sequence);
    copy->in_gap = copy->in_thread = false;
}

void location_copy_hold_leave(struct location_copy *copy, OTF2_AttributeList *outcome)
{
    location_copy_region(copy, --copy->depth)->outcome = outcome;
}

struct open_region *location_copy_resume(struct location_copy *copy, uint64_t region, uint64_t position)
{
    if (copy->depth == copy->entered->len || location_copy_region(copy, copy->depth)->region != region)
        return NULL;
    struct open_region *resumed = location_copy_region(copy, copy->depth++);
    g_clear_pointer(&resumed->outcome, OTF2_AttributeList_Delete);
    resumed->is_carried = true;
    resumed->own_context = UNDEFINED;
    resumed->position = position;
    return resumed;
}

struct open_region *location_copy_awaited(const struct location_copy *copy, uint64_t position)
{
    for (guint depth = 0; depth < copy->depth; depth++) {
        struct open_region *open = location_copy_region(copy, depth);
        if (open->is_carried && open->own_context == UNDEFINED && open->position == position)
            return open;
    }
    return NULL;
}

void location_copy_continue_counters(struct location_copy *copy, uint32_t interval, OTF2_MetricRef metric,
                                     uint8_t count, const bool *accumulates, const OTF2_Type *types,
                                     OTF2_MetricValue *values)
{
    if (!copy->counters)
        copy->counters = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    struct carried_counters *counters = g_hash_table_lookup(copy->counters, GUINT_TO_POINTER(metric));
    if (!counters) {
        counters = g_malloc0(sizeof *counters + count * sizeof *counters->members);
        counters->count = count;
        g_hash_table_insert(copy->counters, GUINT_TO_POINTER(metric), counters);
    }
    for (uint8_t i = 0; i < count && i < counters->count; i++) {
        struct carried_counter *counter = &counters->members[i];
        if (!accumulates[i])
            continue;
        if (counters->interval != interval)
            counter->earlier = counter->last;
        if (types[i] == OTF2_TYPE_DOUBLE)
            values[i].floating_point += counter->earlier.floating_point;
        else
            values[i].unsigned_int += counter->earlier.unsigned_int;
        /* NaN stands for a reading that failed. */
        if (types[i] != OTF2_TYPE_DOUBLE || isfinite(values[i].floating_point))
            counter->last = values[i];
    }
    counters->interval = interval;
}
