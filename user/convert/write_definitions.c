#include "base/units.h"
#include "convert/write.h"
#include "format/mpi_names.h"

enum {
    NANO = -9,
    EMPTY_STRING = 0
};
enum {
    THREAD_LOCATIONS_GROUP,
    THREAD_RANKS_GROUP,
    FIRST_REGION_GROUP
};

static void write_new_strings(struct definitions_writer *out)
{
    for (; out->strings_written < out->catalog->strings->len; out->strings_written++)
        OTF2_GlobalDefWriter_WriteString(out->writer, out->strings_written,
                                         out->catalog->strings->pdata[out->strings_written]);
}

uint32_t write_string(struct definitions_writer *out, const char *text)
{
    uint32_t reference = catalog_string(out->catalog, text);
    write_new_strings(out);
    return reference;
}

static void write_attributes(struct definitions_writer *out)
{
    write_new_strings(out);
    const struct catalog_attribute *attributes = (const void *)out->catalog->attributes->data;
    for (uint32_t i = 0; i < out->catalog->attributes->len; i++)
        OTF2_GlobalDefWriter_WriteAttribute(out->writer, i, attributes[i].name, attributes[i].description,
                                            attributes[i].type);
    OTF2_GlobalDefWriter_WriteParameter(out->writer, PARAMETER_COMM, write_string(out, "comm"),
                                        OTF2_PARAMETER_TYPE_STRING);
    OTF2_GlobalDefWriter_WriteParameter(out->writer, PARAMETER_EXEC, write_string(out, "exec"),
                                        OTF2_PARAMETER_TYPE_STRING);
}

static uint32_t write_node(struct definitions_writer *out, const char *name, const char *class,
                           uint32_t parent, OTF2_SystemTreeDomain domain)
{
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out->writer, out->nodes_written, write_string(out, name),
                                             write_string(out, class), parent);
    OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(out->writer, out->nodes_written, domain);
    return out->nodes_written++;
}

static uint32_t write_numbered_node(struct definitions_writer *out, const char *class, uint32_t number,
                                    uint32_t parent, OTF2_SystemTreeDomain domain)
{
    g_autofree char *name = g_strdup_printf("%s %u", class, number);
    return write_node(out, name, class, parent, domain);
}

static void write_machine(struct definitions_writer *out)
{
    const struct cpu_place *cpus = (const void *)out->session->cpus->data;
    out->cpu_nodes = g_new(uint32_t, out->session->cpus->len + 1);
    out->package_nodes = g_new(uint32_t, out->session->cpus->len + 1);
    write_node(out, out->session->host, "host", OTF2_UNDEFINED_SYSTEM_TREE_NODE,
               OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
    OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(out->writer, HOST_NODE, OTF2_SYSTEM_TREE_DOMAIN_MACHINE);
    uint32_t package = HOST_NODE;
    uint32_t core = HOST_NODE;
    for (guint i = 0; i < out->session->cpus->len; i++) {
        bool new_package = i == 0 || cpus[i].package != cpus[i - 1].package;
        if (new_package)
            package = write_numbered_node(out, "package", cpus[i].package, HOST_NODE,
                                          OTF2_SYSTEM_TREE_DOMAIN_SOCKET);
        if (new_package || cpus[i].core != cpus[i - 1].core)
            core = write_numbered_node(out, "core", cpus[i].core, package, OTF2_SYSTEM_TREE_DOMAIN_CORE);
        out->package_nodes[i] = package;
        out->cpu_nodes[i] = write_numbered_node(out, "cpu", cpus[i].number, core, OTF2_SYSTEM_TREE_DOMAIN_PU);
    }
}

static void write_locations(struct definitions_writer *out, const struct layout *layout)
{
    write_machine(out);
    uint32_t elsewhere = out->nodes_written;
    if (g_array_index(layout->groups, struct layout_group, layout->groups->len - 1).is_placeholder)
        OTF2_GlobalDefWriter_WriteSystemTreeNode(
            out->writer, out->nodes_written++, write_string(out, ELSEWHERE_NODE),
            write_string(out, ELSEWHERE_CLASS), OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    for (guint i = 0; i < layout->groups->len; i++) {
        const struct layout_group *group = &g_array_index(layout->groups, struct layout_group, i);
        OTF2_GlobalDefWriter_WriteLocationGroup(out->writer, i, group->name, OTF2_LOCATION_GROUP_TYPE_PROCESS,
                                                group->is_placeholder        ? elsewhere
                                                : group->cpu == NO_REFERENCE ? HOST_NODE
                                                                             : out->cpu_nodes[group->cpu],
                                                group->creator);
        if (group->container)
            OTF2_GlobalDefWriter_WriteLocationGroupProperty(
                out->writer, i, write_string(out, "container"), OTF2_TYPE_STRING,
                (OTF2_AttributeValue){.stringRef = group->container});
    }

    /* Threads' locations come first, so their references are also their ranks. */
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint64_t i = 0; i < layout->locations->len; i++) {
        const struct layout_location *location = &g_array_index(layout->locations, struct layout_location, i);
        OTF2_GlobalDefWriter_WriteLocation(out->writer, i, location->name,
                                           location->holds_metrics ? OTF2_LOCATION_TYPE_METRIC
                                                                   : OTF2_LOCATION_TYPE_CPU_THREAD,
                                           location->event_count, location->group);
        if (location->threads->len)
            g_array_append_val(threads, i);
    }
    uint32_t name = write_string(out, "threads");
    const uint64_t *members = (const void *)threads->data;
    OTF2_GlobalDefWriter_WriteGroup(out->writer, THREAD_LOCATIONS_GROUP, name, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_PTHREAD, OTF2_GROUP_FLAG_NONE, threads->len, members);
    OTF2_GlobalDefWriter_WriteGroup(out->writer, THREAD_RANKS_GROUP, name, OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_PTHREAD, OTF2_GROUP_FLAG_NONE, threads->len, members);
    OTF2_GlobalDefWriter_WriteComm(out->writer, THREADS_COMM, name, THREAD_RANKS_GROUP, OTF2_UNDEFINED_COMM,
                                   OTF2_COMM_FLAG_NONE);
}

static int compare_region_groups(const void *one, const void *other, void *catalog)
{
    uint32_t first = catalog_region_at(catalog, (uint32_t) * (const uint64_t *)one)->group;
    uint32_t second = catalog_region_at(catalog, (uint32_t) * (const uint64_t *)other)->group;
    return (first > second) - (first < second);
}

static void write_regions(struct definitions_writer *out)
{
    uint32_t count = out->catalog->regions->len;
    g_autofree uint64_t *by_group = g_new(uint64_t, count + 1);
    for (uint32_t i = 0; i < count; i++) {
        const struct catalog_region *region = catalog_region_at(out->catalog, i);
        OTF2_RegionRole usual = region->artificial ? OTF2_REGION_ROLE_ARTIFICIAL : OTF2_REGION_ROLE_FUNCTION;
        OTF2_GlobalDefWriter_WriteRegion(out->writer, i, region->name, region->linkage, EMPTY_STRING,
                                         region->role ? region->role : usual,
                                         region->paradigm ? region->paradigm : OTF2_PARADIGM_SAMPLING,
                                         OTF2_REGION_FLAG_NONE, region->file, 0, 0);
        by_group[i] = i;
    }
    g_qsort_with_data(by_group, (int)count, sizeof *by_group, compare_region_groups, out->catalog);
    out->groups_written = FIRST_REGION_GROUP;
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_region_groups(&by_group[first], &by_group[end], out->catalog) == 0)
            end++;
        OTF2_GlobalDefWriter_WriteGroup(out->writer, out->groups_written++,
                                        catalog_region_at(out->catalog, (uint32_t)by_group[first])->group,
                                        OTF2_GROUP_TYPE_REGIONS, OTF2_PARADIGM_SAMPLING, OTF2_GROUP_FLAG_NONE,
                                        end - first, &by_group[first]);
    }
}

static void write_contexts(struct definitions_writer *out)
{
    const struct catalog *catalog = out->catalog;
    for (guint i = 0; i < catalog->lines->len; i++) {
        const struct catalog_line *line = &g_array_index(catalog->lines, struct catalog_line, i);
        OTF2_GlobalDefWriter_WriteSourceCodeLocation(out->writer, i, line->file, line->line);
    }
    uint32_t offset_name = write_string(out, "offset");
    for (guint i = 0; i < catalog->contexts->len; i++) {
        const struct catalog_context *context = catalog_context_at(catalog, i);
        const struct catalog_site *site = catalog_site_at(catalog, context->site);
        OTF2_GlobalDefWriter_WriteCallingContext(out->writer, i, site->region, site->line, context->parent);
        if (site->offset != NO_OFFSET)
            OTF2_GlobalDefWriter_WriteCallingContextProperty(out->writer, i, offset_name, OTF2_TYPE_UINT64,
                                                             (OTF2_AttributeValue){.uint64 = site->offset});
    }
}

static void write_generators(struct definitions_writer *out)
{
    const struct session *session = out->session;
    uint32_t generator = 0;
    for (uint64_t rates = MAX(session->rates, 1); rates && session->event; rates &= rates - 1)
        OTF2_GlobalDefWriter_WriteInterruptGenerator(
            out->writer, generator++, write_string(out, session->event),
            session->event_counts_time ? OTF2_INTERRUPT_GENERATOR_MODE_TIME
                                       : OTF2_INTERRUPT_GENERATOR_MODE_COUNT,
            OTF2_BASE_DECIMAL, session->event_counts_time ? NANO : 0,
            MAX(session->period, 1) << __builtin_ctzll(rates));
}

void write_definitions(OTF2_GlobalDefWriter *writer, const struct timeline *timeline,
                       const struct layout *layout)
{
    const struct session *session = timeline->session;
    struct definitions_writer out = {.writer = writer, .catalog = timeline->catalog, .session = session};
    OTF2_GlobalDefWriter_WriteClockProperties(writer, NS_PER_S, session->start + session->clock_offset,
                                              session->end - session->start,
                                              session->start + session->realtime_offset);
    OTF2_GlobalDefWriter_WriteParadigm(writer, OTF2_PARADIGM_PTHREAD, write_string(&out, "Linux threads"),
                                       OTF2_PARADIGM_CLASS_THREAD_CREATE_WAIT);
    write_attributes(&out);
    write_locations(&out, layout);
    write_regions(&out);
    write_mpi_definitions(&out, &timeline->ranks, layout);
    write_contexts(&out);
    write_generators(&out);
    write_metric_definitions(&out, &timeline->metrics, layout);
    write_io_definitions(&out, &timeline->io);
    g_free(out.cpu_nodes);
    g_free(out.package_nodes);
}
