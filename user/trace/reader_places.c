/* The global definitions that say where events happened: hosts, processes, locations and MPI's ranks. */
#include <string.h>

#include "format/kernel_names.h"
#include "trace/reader_loading.h"

#define UNUSED G_GNUC_UNUSED
/* Stands last, for the members of communicators that a node cannot know. */
#define UNKNOWN_RANK "[unknown rank]"

/* Members of communicators are positions in the group of all MPI locations, and so world ranks. */
struct rank_group {
    bool is_self;
    bool names_world_ranks;
    uint32_t size;
    int32_t members[];
};

static OTF2_CallbackCode on_node(void *data, OTF2_SystemTreeNodeRef id, OTF2_StringRef name,
                                 OTF2_StringRef class UNUSED, OTF2_SystemTreeNodeRef parent)
{
    struct loading *loading = data;
    struct system_node node = {.name = loading_find_string(loading, name),
                               .parent = id_table_find(&loading->reader->ids[ID_NODE], parent)};
    struct system_node *kept = append_copy(loading->reader->owned, &node, sizeof node);
    g_ptr_array_add(loading->nodes, kept);
    return loading_define(loading, ID_NODE, id, kept);
}

static OTF2_CallbackCode on_domain(void *data, OTF2_SystemTreeNodeRef id, OTF2_SystemTreeDomain domain)
{
    struct system_node *node = id_table_find(&((struct loading *)data)->reader->ids[ID_NODE], id);
    if (node) {
        node->is_host |= domain == OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY;
        node->is_cpu |= domain == OTF2_SYSTEM_TREE_DOMAIN_PU;
    }
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_location_group(void *data, OTF2_LocationGroupRef id, OTF2_StringRef name,
                                           OTF2_LocationGroupType type UNUSED, OTF2_SystemTreeNodeRef node,
                                           OTF2_LocationGroupRef creator UNUSED)
{
    struct loading *loading = data;
    struct location_group group = {.name = loading_find_string(loading, name),
                                   .node = id_table_find(&loading->reader->ids[ID_NODE], node),
                                   .rank = TRACE_ABSENT};
    return loading_define(loading, ID_LOCATION_GROUP, id,
                          append_copy(loading->reader->owned, &group, sizeof group));
}

static OTF2_CallbackCode on_location(void *data, OTF2_LocationRef id, OTF2_StringRef name,
                                     OTF2_LocationType type, uint64_t event_count,
                                     OTF2_LocationGroupRef group_id)
{
    struct loading *loading = data;
    GPtrArray *locations = loading->reader->trace.locations;
    const struct location_group *group =
        group_id == OTF2_UNDEFINED_LOCATION_GROUP ? NULL : loading_find(loading, ID_LOCATION_GROUP, group_id);
    struct trace_location location = {
        .id = id,
        .event_count = event_count,
        .name = loading_find_string(loading, name),
        .group_id = group_id,
        .group_name = group ? group->name : "",
        .index = locations->len,
        .host = "",
        .rank = TRACE_ABSENT,
        .cpu = TRACE_ABSENT,
        .holds_threads = type == OTF2_LOCATION_TYPE_CPU_THREAD,
    };
    struct trace_location *kept = append_copy(locations, &location, sizeof(location));
    if (!g_hash_table_insert(loading->locations, &kept->id, kept))
        loading->fault = "is damaged: a location is defined twice";
    return loading_outcome(loading);
}

static struct location_group *group_of(const struct reader *reader, const struct trace_location *location)
{
    return location ? id_table_find(&reader->ids[ID_LOCATION_GROUP], location->group_id) : NULL;
}

void loading_add_mpi_group(struct loading *loading, OTF2_GroupRef id, OTF2_GroupType type,
                           OTF2_GroupFlag flags, uint32_t count, const uint64_t *members)
{
    struct reader *reader = loading->reader;
    if (type == OTF2_GROUP_TYPE_COMM_LOCATIONS) {
        const struct trace_location *last =
            count ? g_hash_table_lookup(loading->locations, &members[count - 1]) : NULL;
        reader->trace.rank_count = count - (last && g_str_equal(last->name, UNKNOWN_RANK));
        for (uint32_t rank = 0; rank < reader->trace.rank_count; rank++) {
            struct location_group *group =
                group_of(reader, g_hash_table_lookup(loading->locations, &members[rank]));
            if (group)
                group->rank = (int32_t)rank;
        }
    } else if (type == OTF2_GROUP_TYPE_COMM_GROUP || type == OTF2_GROUP_TYPE_COMM_SELF) {
        struct rank_group *group = g_malloc(sizeof *group + count * sizeof *group->members);
        g_ptr_array_add(reader->owned, group);
        group->is_self = type == OTF2_GROUP_TYPE_COMM_SELF;
        group->names_world_ranks = flags & OTF2_GROUP_FLAG_GLOBAL_MEMBERS;
        group->size = group->is_self ? 0 : count;
        for (uint32_t i = 0; i < group->size; i++)
            group->members[i] = members[i] < reader->trace.rank_count ? (int32_t)members[i] : TRACE_ABSENT;
        loading_define(loading, ID_RANK_GROUP, id, group);
    }
}

static OTF2_CallbackCode define_comm(struct loading *loading, OTF2_CommRef id, OTF2_StringRef name,
                                     struct trace_comm comm)
{
    GPtrArray *comms = loading->reader->trace.comms;
    comm.index = comms->len;
    comm.name = loading_find_string(loading, name);
    return loading_define(loading, ID_COMM, id, append_copy(comms, &comm, sizeof comm));
}

static OTF2_CallbackCode on_comm(void *data, OTF2_CommRef id, OTF2_StringRef name, OTF2_GroupRef group_id,
                                 OTF2_CommRef parent UNUSED, OTF2_CommFlag flags UNUSED)
{
    const struct rank_group *group =
        id_table_find(&((struct loading *)data)->reader->ids[ID_RANK_GROUP], group_id);
    if (!group)
        return OTF2_CALLBACK_SUCCESS;
    return define_comm(data, id, name,
                       (struct trace_comm){.is_self = group->is_self,
                                           .size = group->size,
                                           .members = group->members,
                                           .names_world_ranks = group->names_world_ranks});
}

static OTF2_CallbackCode on_inter_comm(void *data, OTF2_CommRef id, OTF2_StringRef name,
                                       OTF2_GroupRef first_id, OTF2_GroupRef second_id,
                                       OTF2_CommRef common UNUSED, OTF2_CommFlag flags UNUSED)
{
    struct reader *reader = ((struct loading *)data)->reader;
    const struct rank_group *first = id_table_find(&reader->ids[ID_RANK_GROUP], first_id);
    const struct rank_group *second = id_table_find(&reader->ids[ID_RANK_GROUP], second_id);
    if (!first || !second || !first->size || !second->size)
        return OTF2_CALLBACK_SUCCESS;
    int32_t *members = g_new(int32_t, (size_t)first->size + second->size);
    g_ptr_array_add(reader->owned, members);
    memcpy(members, first->members, first->size * sizeof *members);
    memcpy(members + first->size, second->members, second->size * sizeof *members);
    return define_comm(data, id, name,
                       (struct trace_comm){.size = first->size + second->size,
                                           .first_side = first->size,
                                           .members = members,
                                           .names_world_ranks = first->names_world_ranks});
}

static OTF2_CallbackCode on_window(void *data, OTF2_RmaWinRef id, OTF2_StringRef name UNUSED,
                                   OTF2_CommRef comm_id, OTF2_RmaWinFlag flags UNUSED)
{
    const struct trace_comm *comm = id_table_find(&((struct loading *)data)->reader->ids[ID_COMM], comm_id);
    return comm ? loading_define(data, ID_WINDOW, id, comm) : OTF2_CALLBACK_SUCCESS;
}

void loading_add_place_callbacks(OTF2_GlobalDefReaderCallbacks *callbacks)
{
    OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodeCallback(callbacks, on_node);
    OTF2_GlobalDefReaderCallbacks_SetSystemTreeNodeDomainCallback(callbacks, on_domain);
    OTF2_GlobalDefReaderCallbacks_SetLocationGroupCallback(callbacks, on_location_group);
    OTF2_GlobalDefReaderCallbacks_SetLocationCallback(callbacks, on_location);
    OTF2_GlobalDefReaderCallbacks_SetCommCallback(callbacks, on_comm);
    OTF2_GlobalDefReaderCallbacks_SetInterCommCallback(callbacks, on_inter_comm);
    OTF2_GlobalDefReaderCallbacks_SetRmaWinCallback(callbacks, on_window);
}

/* We call it "cpu 3", and lo2s "3". */
static int32_t cpu_number(const struct system_node *node)
{
    const char *space = strrchr(node->name, ' ');
    return (int32_t)MIN(g_ascii_strtoull(space ? space + 1 : node->name, NULL, 10), INT32_MAX);
}

void loading_finish_places(struct loading *loading)
{
    struct reader *reader = loading->reader;
    for (guint i = 0; i < loading->nodes->len; i++) {
        struct system_node *node = loading->nodes->pdata[i];
        node->host = node->is_host || !node->parent ? node : node->parent->host;
        node->host->cpu_count += node->is_cpu;
    }
    g_autoptr(GHashTable) hosts = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < reader->trace.locations->len; i++) {
        struct trace_location *location = reader->trace.locations->pdata[i];
        const struct location_group *group = group_of(reader, location);
        location->rank = group ? group->rank : TRACE_ABSENT;
        if (!group || !group->node)
            continue;
        location->host = g_string_chunk_insert_const(reader->strings, group->node->host->name);
        location->host_cpu_count = group->node->host->cpu_count;
        if (location->event_count && !g_hash_table_contains(hosts, location->host)) {
            g_hash_table_insert(hosts, (char *)location->host, GUINT_TO_POINTER(reader->trace.hosts->len));
            g_ptr_array_add(reader->trace.hosts, (char *)location->host);
        }
        location->host_index = GPOINTER_TO_UINT(g_hash_table_lookup(hosts, location->host));
        if (group->node->is_cpu && location->holds_threads)
            location->cpu = cpu_number(group->node);
        if (group->node->is_cpu || g_str_equal(group->name, BLOCK_DEVICES_GROUP))
            location->holds_threads = false;
    }
}
