/* Block requests, as I/O operations on a location for each device. */
#include <inttypes.h>

#include "convert/replayer.h"
#include "format/block_io.h"
#include "format/kernel_names.h"

enum {
    DEVICES_MAX = 4096
};

struct device {
    struct timeline_place *place;
    uint32_t handle;
};

struct open_request {
    uint64_t number;
    const struct device *device;
    uint64_t matching;
    uint64_t bytes; /* moved so far */
    uint64_t status;
    bool continues; /* its next issue is no new request */
};

struct block_replay {
    struct timeline *timeline;
    GHashTable *devices;   /* by name */
    GHashTable *in_flight; /* requests, by number */
    GHashTable *departed;  /* the last thread that had each tid: a request may outlive it */
    uint64_t requests;
    uint32_t operation_names[BLOCK_OPERATIONS];
    uint32_t issuer_names[ISSUER_KINDS];
    struct {
        uint32_t operation, issuer, sector, queued, status;
    } attributes;
};

static const struct {
    const char *name;
    OTF2_IoOperationMode mode;
    bool has_sector;
} operations[BLOCK_OPERATIONS] = {
    [BLOCK_READ] = {"read", OTF2_IO_OPERATION_MODE_READ, true},
    [BLOCK_WRITE] = {"write", OTF2_IO_OPERATION_MODE_WRITE, true},
    [BLOCK_FLUSH] = {"flush", OTF2_IO_OPERATION_MODE_FLUSH, false},
    [BLOCK_DISCARD] = {"discard", OTF2_IO_OPERATION_MODE_WRITE, true},
    [BLOCK_SECURE_ERASE] = {"secure-erase", OTF2_IO_OPERATION_MODE_WRITE, true},
    [BLOCK_WRITE_ZEROES] = {"write-zeroes", OTF2_IO_OPERATION_MODE_WRITE, true},
    [BLOCK_ZONE] = {"zone", OTF2_IO_OPERATION_MODE_FLUSH, true},
    [BLOCK_PASSTHROUGH] = {"passthrough", OTF2_IO_OPERATION_MODE_FLUSH, false},
};

static const char *const issuers[ISSUER_KINDS] = {
    [ISSUER_UNKNOWN] = "[unknown]", [ISSUER_THREAD] = "[unknown]",      [ISSUER_OTHER] = "[other]",
    [ISSUER_KERNEL] = "[kernel]",   [ISSUER_WRITEBACK] = "[writeback]",
};

static void *create(struct timeline *timeline)
{
    struct catalog *catalog = timeline->catalog;
    struct block_replay *replay = g_new0(struct block_replay, 1);
    replay->timeline = timeline;
    replay->devices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    replay->in_flight = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
    replay->departed = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < BLOCK_OPERATIONS; i++)
        replay->operation_names[i] = catalog_string(catalog, operations[i].name);
    for (int i = 0; i < ISSUER_KINDS; i++)
        replay->issuer_names[i] = catalog_string(catalog, issuers[i]);
    replay->attributes.operation =
        catalog_attribute(catalog, BLOCK_OPERATION_ATTRIBUTE, "what the request does", OTF2_TYPE_STRING);
    replay->attributes.issuer =
        catalog_attribute(catalog, ISSUER_ATTRIBUTE, "who submitted the request", OTF2_TYPE_STRING);
    replay->attributes.sector =
        catalog_attribute(catalog, SECTOR_ATTRIBUTE, "its start, in units of 512 bytes", OTF2_TYPE_UINT64);
    replay->attributes.queued = catalog_attribute(
        catalog, QUEUED_ATTRIBUTE, "nanoseconds before it was given to the driver", OTF2_TYPE_UINT64);
    replay->attributes.status = catalog_attribute(catalog, BLOCK_STATUS_ATTRIBUTE,
                                                  "the blk_status_t that it failed with", OTF2_TYPE_UINT32);
    return replay;
}

static void destroy(void *state)
{
    struct block_replay *replay = state;
    g_hash_table_unref(replay->devices);
    g_hash_table_unref(replay->in_flight);
    g_hash_table_unref(replay->departed);
    g_free(replay);
}

static const struct device *find_device(struct block_replay *replay, const char *name)
{
    struct device *device = g_hash_table_lookup(replay->devices, name);
    if (!device && g_hash_table_size(replay->devices) >= DEVICES_MAX)
        device = g_hash_table_lookup(replay->devices, name = "[further devices]");
    if (device)
        return device;
    struct timeline *timeline = replay->timeline;
    struct io_handle handle = {
        .name = catalog_string(timeline->catalog, name),
        .file = io_handles_file(&timeline->io, catalog_format(timeline->catalog, "/dev/%s", name)),
        .paradigm = IO_BLOCK,
        .pre_created = true,
        .mode = OTF2_IO_ACCESS_MODE_READ_WRITE,
    };
    device = g_new(struct device, 1);
    device->place = timeline_add_place(timeline, name, BLOCK_DEVICES_GROUP, OTF2_LOCATION_TYPE_CPU_THREAD);
    device->handle = io_handles_add(&timeline->io, &handle);
    g_hash_table_insert(replay->devices, g_strdup(name), device);
    return device;
}

static void add(const struct block_replay *replay, const struct open_request *request,
                enum track_event_kind kind, uint32_t subject, uint64_t detail)
{
    track_add(replay->timeline->store, &request->device->place->track,
              (struct track_event){replay->timeline->now, kind, subject, detail});
}

/* The matching id is the last operand of each. */
static void add_operation(const struct block_replay *replay, const struct open_request *request,
                          enum track_event_kind kind)
{
    add(replay, request, TRACK_OPERAND, 0, request->matching);
    add(replay, request, kind, request->device->handle, 0);
}

static void add_issuer(const struct block_replay *replay, const struct open_request *request,
                       const struct journal_entry *entry)
{
    uint64_t issuer = entry_field(entry, ISSUE_ISSUER);
    uint32_t name = replay->issuer_names[issuer < ISSUER_KINDS ? issuer : ISSUER_UNKNOWN];
    const struct timeline_thread *thread = NULL;
    if (issuer == ISSUER_THREAD) {
        uint32_t tid = (uint32_t)entry_field(entry, ISSUE_TID);
        thread = timeline_find_thread(replay->timeline, tid);
        thread = thread ? thread : g_hash_table_lookup(replay->departed, GUINT_TO_POINTER(tid));
    }
    if (thread)
        name = thread->process ? thread->process->comm : thread->comm;
    add(replay, request, TRACK_ATTRIBUTE, replay->attributes.issuer, name);
    /* A kernel thread outside our PID namespace has only a name. */
    if (thread && thread->tid) {
        add(replay, request, TRACK_ATTRIBUTE, ATTRIBUTE_PID,
            thread->process ? thread->process->pid : thread->tid);
        add(replay, request, TRACK_ATTRIBUTE, ATTRIBUTE_TID, thread->tid);
    }
}

static void read_issue(struct block_replay *replay, const struct journal_entry *entry)
{
    uint64_t number = entry_field(entry, ISSUE_REQUEST);
    struct open_request *request = g_hash_table_lookup(replay->in_flight, &number);
    if (request && request->continues) {
        request->continues = false;
        return;
    }
    /* Its completion was lost. */
    if (request)
        add_operation(replay, request, TRACK_IO_CANCELLED);
    request = g_new(struct open_request, 1);
    *request = (struct open_request){
        .number = number, .device = find_device(replay, entry->texts[0]), .matching = replay->requests++};
    g_hash_table_replace(replay->in_flight, &request->number, request);

    uint64_t operation = MIN(entry_field(entry, ISSUE_OPERATION), BLOCK_PASSTHROUGH);
    add(replay, request, TRACK_ATTRIBUTE, replay->attributes.operation, replay->operation_names[operation]);
    add_issuer(replay, request, entry);
    if (operations[operation].has_sector)
        add(replay, request, TRACK_ATTRIBUTE, replay->attributes.sector, entry_field(entry, ISSUE_SECTOR));
    if (entry_field(entry, ISSUE_QUEUED))
        add(replay, request, TRACK_ATTRIBUTE, replay->attributes.queued, entry_field(entry, ISSUE_QUEUED));
    add(replay, request, TRACK_OPERAND, 0, operations[operation].mode);
    add(replay, request, TRACK_OPERAND, 0, OTF2_IO_OPERATION_FLAG_NON_BLOCKING);
    add(replay, request, TRACK_OPERAND, 0, entry_field(entry, ISSUE_BYTES));
    add_operation(replay, request, TRACK_IO_BEGIN);
    add_operation(replay, request, TRACK_IO_ISSUED);
}

static void read_completion(struct block_replay *replay, const struct journal_entry *entry)
{
    uint64_t number = entry_field(entry, COMPLETE_REQUEST);
    struct open_request *request = g_hash_table_lookup(replay->in_flight, &number);
    /* It was issued before the start, or never: the kernel also completes what only waited for a flush. */
    if (!request)
        return;
    if (entry_field(entry, COMPLETE_STATUS))
        request->status = entry_field(entry, COMPLETE_STATUS);
    else
        request->bytes += entry_field(entry, COMPLETE_BYTES);
    request->continues = entry_field(entry, COMPLETE_OUTCOME) != BLOCK_DONE;
    if (request->continues)
        return;
    if (request->status)
        add(replay, request, TRACK_ATTRIBUTE, replay->attributes.status, request->status);
    add(replay, request, TRACK_OPERAND, 0, request->bytes);
    add_operation(replay, request, TRACK_IO_COMPLETE);
    g_hash_table_remove(replay->in_flight, &number);
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    if (entry->stream == STREAM_BLOCK && entry->kind == ENTRY_BLOCK_ISSUE)
        read_issue(state, entry);
    else if (entry->stream == STREAM_BLOCK && entry->kind == ENTRY_BLOCK_COMPLETE)
        read_completion(state, entry);
}

static void end_thread(void *state, struct timeline_thread *thread)
{
    g_hash_table_insert(((struct block_replay *)state)->departed, GUINT_TO_POINTER(thread->kernel_tid),
                        thread);
}

static void cancel(G_GNUC_UNUSED void *number, void *request, void *replay)
{
    add_operation(replay, request, TRACK_IO_CANCELLED);
}

static void close_requests(void *state)
{
    g_hash_table_foreach(((struct block_replay *)state)->in_flight, cancel, state);
}

static void summarize(void *state, GString *text)
{
    const struct block_replay *replay = state;
    guint devices = g_hash_table_size(replay->devices);
    g_string_append_printf(text, "\nblock requests: %" PRIu64 " to %u device%s (--view block)",
                           replay->requests, devices, devices == 1 ? "" : "s");
}

const struct replayer block_replayer = {
    .first_kind = ENTRY_BLOCK_DEVICE,
    .last_kind = ENTRY_BLOCK_COMPLETE,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .end_thread = end_thread,
    .close = close_requests,
    .summarize = summarize,
};
