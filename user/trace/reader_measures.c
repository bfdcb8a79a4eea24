/* The global definitions of metrics and I/O. */
#include <math.h>

#include "trace/reader_loading.h"

#define UNUSED G_GNUC_UNUSED

static OTF2_CallbackCode on_member(void *data, OTF2_MetricMemberRef id, OTF2_StringRef name,
                                   OTF2_StringRef description, OTF2_MetricType kind UNUSED,
                                   OTF2_MetricMode mode, OTF2_Type type UNUSED, OTF2_Base base,
                                   int64_t exponent, OTF2_StringRef unit)
{
    struct loading *loading = data;
    struct trace_member member = {
        .name = loading_find_string(loading, name),
        .description = loading_find_string(loading, description),
        .unit = loading_find_string(loading, unit),
        .accumulates = (mode & OTF2_METRIC_VALUE_MASK) == OTF2_METRIC_VALUE_ACCUMULATED,
        .is_relative = (mode & OTF2_METRIC_VALUE_MASK) == OTF2_METRIC_VALUE_RELATIVE,
        .holds_since_last = (mode & OTF2_METRIC_TIMING_MASK) == OTF2_METRIC_TIMING_LAST,
        .holds_until_next = (mode & OTF2_METRIC_TIMING_MASK) == OTF2_METRIC_TIMING_NEXT,
        .scale = pow(base == OTF2_BASE_BINARY ? 2 : 10, (double)exponent),
    };
    if (member.scale < 0x1p-64 || member.scale > 0x1p64)
        loading->fault = "is damaged: a metric has an impossible unit";
    return loading_define(loading, ID_MEMBER, id,
                          append_copy(loading->reader->owned, &member, sizeof member));
}

static OTF2_CallbackCode define_metric(struct loading *loading, OTF2_MetricRef id, struct trace_metric metric)
{
    GPtrArray *metrics = loading->reader->trace.metrics;
    metric.index = metrics->len;
    return loading_define(loading, ID_METRIC, id, append_copy(metrics, &metric, sizeof metric));
}

static OTF2_CallbackCode on_class(void *data, OTF2_MetricRef id, uint8_t count,
                                  const OTF2_MetricMemberRef *members,
                                  OTF2_MetricOccurrence occurrence UNUSED, OTF2_RecorderKind recorder UNUSED)
{
    struct loading *loading = data;
    struct trace_metric class = {.member_count = count,
                                 .members = g_new(const struct trace_member *, count + 1)};
    g_ptr_array_add(loading->reader->owned, class.members);
    for (uint8_t i = 0; i < count; i++)
        class.members[i] = loading_find(loading, ID_MEMBER, members[i]);
    return define_metric(loading, id, class);
}

static const char *scope_name(const struct loading *loading, OTF2_MetricScope kind, uint64_t scope)
{
    if (kind == OTF2_SCOPE_LOCATION) {
        const struct trace_location *location = g_hash_table_lookup(loading->locations, &scope);
        return location ? location->name : NULL;
    }
    if (kind == OTF2_SCOPE_LOCATION_GROUP) {
        const struct location_group *group =
            id_table_find(&loading->reader->ids[ID_LOCATION_GROUP], (uint32_t)scope);
        return group ? group->name : NULL;
    }
    const struct system_node *node = id_table_find(&loading->reader->ids[ID_NODE], (uint32_t)scope);
    return node && kind == OTF2_SCOPE_SYSTEM_TREE_NODE ? node->name : NULL;
}

static OTF2_CallbackCode on_instance(void *data, OTF2_MetricRef id, OTF2_MetricRef class_id,
                                     OTF2_LocationRef recorder UNUSED, OTF2_MetricScope kind, uint64_t scope)
{
    struct trace_metric *class = loading_find(data, ID_METRIC, class_id);
    if (!class)
        return loading_outcome(data);
    struct trace_metric instance = *class;
    instance.has_instances = false;
    class->has_instances = true;
    instance.scope = scope_name(data, kind, scope);
    return define_metric(data, id, instance);
}

static OTF2_CallbackCode on_paradigm(void *data, OTF2_IoParadigmRef id, OTF2_StringRef identification,
                                     OTF2_StringRef name UNUSED, OTF2_IoParadigmClass class UNUSED,
                                     OTF2_IoParadigmFlag flags UNUSED, uint8_t count UNUSED,
                                     const OTF2_IoParadigmProperty *properties UNUSED,
                                     const OTF2_Type *types UNUSED, const OTF2_AttributeValue *values UNUSED)
{
    return loading_define(data, ID_IO_PARADIGM, id, loading_find_string(data, identification));
}

static OTF2_CallbackCode on_file(void *data, OTF2_IoFileRef id, OTF2_StringRef name,
                                 OTF2_SystemTreeNodeRef scope UNUSED)
{
    return loading_define(data, ID_IO_FILE, id, loading_find_string(data, name));
}

static OTF2_CallbackCode on_handle(void *data, OTF2_IoHandleRef id, OTF2_StringRef name, OTF2_IoFileRef file,
                                   OTF2_IoParadigmRef paradigm, OTF2_IoHandleFlag flags UNUSED,
                                   OTF2_CommRef comm, OTF2_IoHandleRef parent UNUSED)
{
    struct loading *loading = data;
    GPtrArray *handles = loading->reader->trace.handles;
    const char *interface = id_table_find(&loading->reader->ids[ID_IO_PARADIGM], paradigm);
    struct trace_handle handle = {
        .index = handles->len,
        .name = loading_find_string(loading, name),
        .is_posix = g_strcmp0(interface, "POSIX") == 0,
        .is_mpi = g_strcmp0(interface, "MPI-IO") == 0,
        .comm = id_table_find(&loading->reader->ids[ID_COMM], comm),
    };
    handle.file = file == OTF2_UNDEFINED_IO_FILE ? handle.name : loading_find(loading, ID_IO_FILE, file);
    return loading_define(loading, ID_IO_HANDLE, id, append_copy(handles, &handle, sizeof handle));
}

void loading_add_measure_callbacks(OTF2_GlobalDefReaderCallbacks *callbacks)
{
    OTF2_GlobalDefReaderCallbacks_SetMetricMemberCallback(callbacks, on_member);
    OTF2_GlobalDefReaderCallbacks_SetMetricClassCallback(callbacks, on_class);
    OTF2_GlobalDefReaderCallbacks_SetMetricInstanceCallback(callbacks, on_instance);
    OTF2_GlobalDefReaderCallbacks_SetIoParadigmCallback(callbacks, on_paradigm);
    OTF2_GlobalDefReaderCallbacks_SetIoRegularFileCallback(callbacks, on_file);
    OTF2_GlobalDefReaderCallbacks_SetIoDirectoryCallback(callbacks, on_file);
    OTF2_GlobalDefReaderCallbacks_SetIoHandleCallback(callbacks, on_handle);
}
