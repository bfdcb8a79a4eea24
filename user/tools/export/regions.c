/* OTF2 with plain Enter and Leave, for readers that know no calling contexts. */

#include "base/text.h"
#include "base/tree.h"
#include "base/units.h"
#include "record/output/folder.h"
#include "tools/export/playback.h"
#include "trace/sink.h"

enum {
    LOCATIONS_GROUP,
    RANKS_GROUP,
    ROOT_NODE = 0,
};

struct regions {
    const struct export_request *request;
    const struct trace *trace;
    const struct export_rows *rows;
    struct sink sink;
    struct messages messages;
    GHashTable *strings;  /* ids plus one, as are the next two */
    uint32_t *region_ids; /* by index */
    uint32_t *comm_ids;
    uint32_t region_count;
    GPtrArray *comms;       /* by id */
    uint64_t *event_counts; /* by row */
    bool *has_file;

    uint32_t row;
    OTF2_EvtWriter *writer;
    uint64_t next_time; /* the earliest that the row's next event may have */
    uint64_t end;
};

static OTF2_StringRef string(struct regions *regions, const char *text)
{
    char *printable = text_printable(text);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(regions->strings, printable));
    if (!id) {
        id = g_hash_table_size(regions->strings) + 1;
        OTF2_GlobalDefWriter_WriteString(regions->sink.definitions, id - 1, printable);
    }
    g_hash_table_insert(regions->strings, printable, GUINT_TO_POINTER(id));
    return id - 1;
}

static OTF2_RegionRef region_id(struct regions *regions, const struct trace_region *region)
{
    static const OTF2_Paradigm paradigms[] = {[TRACE_PARADIGM_OTHER] = OTF2_PARADIGM_USER,
                                              [TRACE_PARADIGM_MPI] = OTF2_PARADIGM_MPI,
                                              [TRACE_PARADIGM_OPENMP] = OTF2_PARADIGM_OPENMP};
    uint32_t *id = &regions->region_ids[region->index];
    if (!*id) {
        *id = ++regions->region_count;
        OTF2_StringRef name = string(regions, region->name);
        OTF2_StringRef binary = string(regions, region->binary);
        OTF2_StringRef file = string(regions, region->file);
        OTF2_GlobalDefWriter_WriteRegion(regions->sink.definitions, *id - 1, name, name, binary, region->role,
                                         paradigms[region->paradigm], OTF2_REGION_FLAG_NONE, file, 0, 0);
    }
    return *id - 1;
}

static OTF2_CommRef comm_id(struct regions *regions, uint32_t index)
{
    if (!regions->comm_ids[index]) {
        g_ptr_array_add(regions->comms, regions->trace->comms->pdata[index]);
        regions->comm_ids[index] = regions->comms->len;
    }
    return regions->comm_ids[index] - 1;
}

/* Pipit numbers a process's threads by their ids; but ViTE takes a message's peer for a location's id. */
static OTF2_LocationRef location_id(const struct regions *regions, uint32_t row)
{
    const struct export_rows *rows = regions->rows;
    uint32_t group = rows->group_of[row];
    if (regions->messages.all->len == 0)
        return row;
    return row == rows_group(rows, group)->first_row ? group : rows->groups->len + row - (group + 1);
}

static void close_row(struct regions *regions)
{
    if (regions->writer)
        regions->event_counts[regions->row] = sink_close_location(&regions->sink, regions->writer);
    regions->writer = NULL;
}

static void open_row(struct regions *regions, uint32_t row)
{
    close_row(regions);
    regions->row = row;
    regions->next_time = 0;
    regions->has_file[row] = true;
    regions->writer = OTF2_Archive_GetEvtWriter(regions->sink.archive, location_id(regions, row));
}

/* Pipit sorts by time and shuffles ties, which would break the nesting. So they go a nanosecond apart. */
static OTF2_TimeStamp stamp(struct regions *regions, uint64_t time)
{
    time = MAX(time, regions->next_time);
    regions->next_time = time + 1;
    regions->end = MAX(regions->end, time);
    return time;
}

static void on_track(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_location *location,
                     G_GNUC_UNUSED const struct trace_thread *thread)
{
    struct regions *regions = self;
    uint32_t row = regions->rows->row_of[location->index];
    /* The reader's guard has just silenced libotf2. */
    OTF2_Error_RegisterCallback(sink_watch_writes, NULL);
    if (!regions->has_file[row])
        open_row(regions, row);
}

static void on_push(void *self, uint64_t time, struct timeline_frame frame)
{
    struct regions *regions = self;
    OTF2_EvtWriter_Enter(regions->writer, NULL, stamp(regions, time), region_id(regions, frame.region));
}

static void on_pop(void *self, uint64_t time, struct timeline_frame frame, G_GNUC_UNUSED bool is_leave)
{
    struct regions *regions = self;
    OTF2_EvtWriter_Leave(regions->writer, NULL, stamp(regions, time), region_id(regions, frame.region));
}

static void on_message(void *self, uint32_t index, enum message_side side)
{
    struct regions *regions = self;
    const struct message *message = messages_at(&regions->messages, index);
    uint32_t peer = regions->rows->group_of[regions->rows->row_of[message->ends[!side].location]];
    (side == SIDE_SEND ? OTF2_EvtWriter_MpiSend : OTF2_EvtWriter_MpiRecv)(
        regions->writer, NULL, stamp(regions, message->ends[side].time), peer,
        comm_id(regions, message->comm), (uint32_t)message->tag, message->bytes);
}

static void on_gap(void *self, uint64_t time, bool begins)
{
    struct regions *regions = self;
    OTF2_EvtWriter_MeasurementOnOff(regions->writer, NULL, stamp(regions, time),
                                    begins ? OTF2_MEASUREMENT_OFF : OTF2_MEASUREMENT_ON);
}

/* ViTE refuses a process and a thread of one name. */
static char *process_title(const struct trace_location *leader)
{
    return leader->cpu != TRACE_ABSENT    ? g_strdup_printf("CPU %d", leader->cpu)
           : leader->rank != TRACE_ABSENT ? g_strdup_printf("rank %d: %s", leader->rank, leader->group_name)
                                          : g_strconcat("process ", leader->group_name, NULL);
}

static void define_processes(struct regions *regions)
{
    OTF2_GlobalDefWriter *out = regions->sink.definitions;
    OTF2_StringRef machine = string(regions, "machine");
    OTF2_StringRef host_class = string(regions, "host");
    OTF2_GlobalDefWriter_WriteSystemTreeNode(out, ROOT_NODE, machine, machine,
                                             OTF2_UNDEFINED_SYSTEM_TREE_NODE);
    g_autoptr(GHashTable) nodes = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < regions->rows->groups->len; i++) {
        const struct trace_location *leader = rows_group(regions->rows, i)->leader;
        OTF2_SystemTreeNodeRef node = GPOINTER_TO_UINT(g_hash_table_lookup(nodes, leader->host));
        if (!node) {
            node = g_hash_table_size(nodes) + 1;
            g_hash_table_insert(nodes, (char *)leader->host, GUINT_TO_POINTER(node));
            OTF2_GlobalDefWriter_WriteSystemTreeNode(out, node, string(regions, leader->host), host_class,
                                                     ROOT_NODE);
            OTF2_GlobalDefWriter_WriteSystemTreeNodeDomain(out, node, OTF2_SYSTEM_TREE_DOMAIN_SHARED_MEMORY);
        }
        g_autofree char *title = process_title(leader);
        OTF2_GlobalDefWriter_WriteLocationGroup(out, i, string(regions, title),
                                                OTF2_LOCATION_GROUP_TYPE_PROCESS, node,
                                                OTF2_UNDEFINED_LOCATION_GROUP);
    }
}

static void define_threads(struct regions *regions)
{
    guint count = regions->rows->locations->len;
    uint32_t *rows_by_id = g_new0(uint32_t, count + 1);
    for (guint row = 0; row < count; row++)
        rows_by_id[location_id(regions, row)] = row;
    for (guint id = 0; id < count; id++) {
        uint32_t row = rows_by_id[id];
        const struct trace_location *location = regions->rows->locations->pdata[row];
        if (!regions->has_file[row]) {
            open_row(regions, row);
            close_row(regions);
        }
        g_autofree char *title = g_strconcat(location->holds_threads ? "thread " : "", location->name, NULL);
        OTF2_GlobalDefWriter_WriteLocation(regions->sink.definitions, id, string(regions, title),
                                           OTF2_LOCATION_TYPE_CPU_THREAD, regions->event_counts[row],
                                           regions->rows->group_of[row]);
    }
    g_free(rows_by_id);
}

/* Readers take a peer for the number of a process, so every communicator has all ranks. */
static void define_comms(struct regions *regions)
{
    OTF2_GlobalDefWriter *out = regions->sink.definitions;
    const struct export_rows *rows = regions->rows;
    uint64_t *leaders = g_new(uint64_t, rows->groups->len + 1);
    uint64_t *ranks = g_new(uint64_t, rows->groups->len + 1);
    uint32_t count = 0;
    for (; count < rows->groups->len && rows_group(rows, count)->leader->rank != TRACE_ABSENT; count++) {
        leaders[count] = location_id(regions, rows_group(rows, count)->first_row);
        ranks[count] = count;
    }
    OTF2_StringRef name = string(regions, "ranks");
    OTF2_GlobalDefWriter_WriteGroup(out, LOCATIONS_GROUP, name, OTF2_GROUP_TYPE_COMM_LOCATIONS,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, count, leaders);
    OTF2_GlobalDefWriter_WriteGroup(out, RANKS_GROUP, name, OTF2_GROUP_TYPE_COMM_GROUP, OTF2_PARADIGM_MPI,
                                    OTF2_GROUP_FLAG_NONE, count, ranks);
    g_free(leaders);
    g_free(ranks);
    for (guint i = 0; i < regions->comms->len; i++) {
        const struct trace_comm *comm = regions->comms->pdata[i];
        OTF2_GlobalDefWriter_WriteComm(out, i, string(regions, comm->name), RANKS_GROUP, OTF2_UNDEFINED_COMM,
                                       OTF2_COMM_FLAG_NONE);
    }
}

static bool write_archive(struct regions *regions, GError **error)
{
    static const struct listener listener = {
        .track_begin = on_track, .push = on_push, .pop = on_pop, .message = on_message, .gap = on_gap};
    const struct trace *trace = regions->trace;
    struct time_range range = regions->request->range;
    sink_open(&regions->sink, regions->request->output, regions->rows->groups->len);
    OTF2_Archive_SetDescription(regions->sink.archive, trace->description);
    regions->end = MIN(range.to, trace->length_ns);
    string(regions, "");
    bool is_read = playback_run(regions->request, &regions->messages, &listener, regions, error);
    close_row(regions);
    OTF2_GlobalDefWriter_WriteClockProperties(
        regions->sink.definitions, NS_PER_S, range.from, regions->end - range.from,
        trace->date_ns ? trace->date_ns + range.from : OTF2_UNDEFINED_TIMESTAMP);
    define_processes(regions);
    define_threads(regions);
    if (regions->comms->len)
        define_comms(regions);
    sink_close(&regions->sink);
    if (!is_read)
        tree_remove(regions->request->output);
    return is_read;
}

bool export_regions(const struct export_request *request, GError **error)
{
    const struct trace *trace = reader_trace(request->reader);
    struct regions regions = {
        .request = request,
        .trace = trace,
        .rows = request->rows,
        .strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .region_ids = g_new0(uint32_t, trace->regions->len + 1),
        .comm_ids = g_new0(uint32_t, trace->comms->len + 1),
        .comms = g_ptr_array_new(),
        .event_counts = g_new0(uint64_t, request->rows->locations->len + 1),
        .has_file = g_new0(bool, request->rows->locations->len + 1),
    };
    struct folder folder;
    bool is_written = false;
    if (messages_load(&regions.messages, request, error) &&
        folder_create(&folder, request->output, TAKEN_REFUSE, NULL, error)) {
        is_written = write_archive(&regions, error);
        folder_close(&folder);
    }
    messages_clear(&regions.messages);
    g_hash_table_unref(regions.strings);
    g_free(regions.region_ids);
    g_free(regions.comm_ids);
    g_ptr_array_unref(regions.comms);
    g_free(regions.event_counts);
    g_free(regions.has_file);
    return is_written;
}
