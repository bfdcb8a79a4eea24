#include "tools/merge/counted_traffic.h"

#include "format/mpi_names.h"

struct counted_traffic {
    struct merge_source *source;
    OTF2_EvtReaderCallbacks *callbacks;
    uint64_t member; /* the first of the metric */
    struct {
        uint64_t comm, operation, since;
    } attribute_ids;
    uint32_t comm_count;
    int64_t (*since)[2]; /* by communicator, and last for totals that name none: messages, then collectives */
};

static bool is_total(const struct counted_traffic *counted, OTF2_MetricRef metric)
{
    uint64_t index = source_find(counted->source, OTF2_TYPE_METRIC, metric);
    const struct input_definition *class =
        index == UNDEFINED ? NULL : source_at(counted->source, OTF2_TYPE_METRIC, index);
    return class && class->kind == DEFINE_METRIC_CLASS && class->word_count > CLASS_MEMBERS &&
           source_words(counted->source, class)[CLASS_MEMBERS] == counted->member;
}

static OTF2_CallbackCode on_Metric(EVENT_PARAMETERS, OTF2_MetricRef metric, uint8_t count G_GNUC_UNUSED,
                                   const OTF2_Type *types G_GNUC_UNUSED,
                                   const OTF2_MetricValue *values G_GNUC_UNUSED)
{
    struct counted_traffic *counted = data;
    const struct merge_source *source = counted->source;
    if (!is_total(counted, metric))
        return OTF2_CALLBACK_SUCCESS;
    const char *operation =
        source_string(source, source_find(source, OTF2_TYPE_STRING,
                                          source_attribute(list, counted->attribute_ids.operation)));
    if (g_strv_contains((const char *const[]){"put", "get", "accumulate", NULL}, operation))
        return OTF2_CALLBACK_SUCCESS;
    uint64_t comm = source_find(source, OTF2_TYPE_COMM, source_attribute(list, counted->attribute_ids.comm));
    uint64_t elapsed = source_elapsed(source, tick);
    int64_t *since = &counted->since[MIN(comm, counted->comm_count)][g_str_equal(operation, "collective")];
    *since =
        MIN(*since, (int64_t)(elapsed - MIN(source_attribute(list, counted->attribute_ids.since), elapsed)));
    return OTF2_CALLBACK_SUCCESS;
}

struct counted_traffic *counted_traffic_new(struct merge_source *source)
{
    uint64_t member = source_find_named(source, SPACE_MEMBER, FILTERED_MESSAGES);
    if (member == UNDEFINED)
        return NULL;
    struct counted_traffic *counted = g_new(struct counted_traffic, 1);
    *counted = (struct counted_traffic){
        .source = source,
        .callbacks = OTF2_EvtReaderCallbacks_New(),
        .member = member,
        .attribute_ids = {source_attribute_id(source, COMM_ATTRIBUTE),
                          source_attribute_id(source, "operation"), source_attribute_id(source, "since")},
        .comm_count = source_count(source, OTF2_TYPE_COMM),
    };
    counted->since = g_malloc_n(counted->comm_count + 1, sizeof *counted->since);
    OTF2_EvtReaderCallbacks_SetMetricCallback(counted->callbacks, on_Metric);
    return counted;
}

void counted_traffic_free(struct counted_traffic *counted)
{
    OTF2_EvtReaderCallbacks_Delete(counted->callbacks);
    g_free(counted->since);
    g_free(counted);
}

void counted_traffic_begin_rank(struct counted_traffic *counted)
{
    for (uint32_t comm = 0; comm <= counted->comm_count; comm++)
        counted->since[comm][false] = counted->since[comm][true] = INT64_MAX;
}

void counted_traffic_read_thread(struct counted_traffic *counted, uint32_t location)
{
    source_read_events(counted->source, location, counted->callbacks, counted, NULL);
}

int64_t counted_traffic_since(const struct counted_traffic *counted, uint64_t comm, bool of_collectives)
{
    return MIN(counted->since[comm][of_collectives], counted->since[counted->comm_count][of_collectives]);
}
