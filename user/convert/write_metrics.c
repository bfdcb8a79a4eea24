#include "convert/write.h"

/* `nodes` holds those that are written, by name. */
static uint32_t named_node(struct definitions_writer *out, GHashTable *nodes, uint32_t name)
{
    uint32_t node = GPOINTER_TO_UINT(g_hash_table_lookup(nodes, GUINT_TO_POINTER(name)));
    if (node != HOST_NODE)
        return node;
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out->writer, out->nodes_written, name,
                                             write_string(out, "device"), HOST_NODE);
    g_hash_table_insert(nodes, GUINT_TO_POINTER(name), GUINT_TO_POINTER(out->nodes_written));
    return out->nodes_written++;
}

static uint32_t scope_node(struct definitions_writer *out, GHashTable *nodes,
                           const struct metric_scope *scope)
{
    if (scope->kind == METRIC_OF_HOST)
        return HOST_NODE;
    if (scope->kind == METRIC_OF_DEVICE)
        return named_node(out, nodes, scope->number);
    const struct cpu_place *cpus = (const void *)out->session->cpus->data;
    for (guint i = 0; i < out->session->cpus->len; i++) {
        if (scope->kind == METRIC_OF_CPU && cpus[i].number == scope->number)
            return out->cpu_nodes[i];
        if (scope->kind == METRIC_OF_PACKAGE && cpus[i].package == scope->number)
            return out->package_nodes[i];
    }
    return named_node(
        out, nodes,
        catalog_format(out->catalog, scope->kind == METRIC_OF_CPU ? "cpu %u" : "package %u", scope->number));
}

static void write_instance(struct definitions_writer *out, GHashTable *nodes, uint32_t number,
                           const struct metric *metric, const struct layout *layout)
{
    uint32_t recorder = layout->place_locations[metric->recorder->number];
    OTF2_MetricScope kind = OTF2_SCOPE_LOCATION;
    uint64_t scope = recorder;
    if (metric->scope.kind == METRIC_OF_PROCESS) {
        kind = OTF2_SCOPE_LOCATION_GROUP;
        scope = layout->process_groups[metric->scope.process->number];
    } else if (metric->scope.kind != METRIC_OF_PLACE) {
        kind = OTF2_SCOPE_SYSTEM_TREE_NODE;
        scope = scope_node(out, nodes, &metric->scope);
    }
    OTF2_GlobalDefWriter_WriteMetricInstance(out->writer, number, metric->class, recorder, kind, scope);
}

static void write_class(struct definitions_writer *out, const struct metrics *metrics,
                        const struct metric *class)
{
    OTF2_MetricMemberRef references[METRIC_MEMBERS_MAX];
    for (uint32_t i = 0; i < class->member_count; i++) {
        references[i] = class->first_member + i;
        const struct metric_member *member = metrics_member(metrics, references[i]);
        OTF2_GlobalDefWriter_WriteMetricMember(out->writer, references[i], write_string(out, member->name),
                                               write_string(out, member->description), OTF2_METRIC_TYPE_OTHER,
                                               member->mode, member->type, OTF2_BASE_DECIMAL,
                                               member->exponent, write_string(out, member->unit));
    }
    OTF2_GlobalDefWriter_WriteMetricClass(
        out->writer, class->class, (uint8_t) class->member_count, references, OTF2_METRIC_ASYNCHRONOUS,
        class->on_threads ? OTF2_RECORDER_KIND_CPU : OTF2_RECORDER_KIND_ABSTRACT);
}

void write_metric_definitions(struct definitions_writer *out, const struct metrics *metrics,
                              const struct layout *layout)
{
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < metrics->all->len; i++) {
        if (metrics_at(metrics, i)->recorder)
            write_instance(out, nodes, i, metrics_at(metrics, i), layout);
        else
            write_class(out, metrics, metrics_at(metrics, i));
    }
}
