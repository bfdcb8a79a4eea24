/* MPI's records and definitions. */
#include <inttypes.h>

#include "convert/write.h"
#include "format/mpi_names.h"
#include "mpi_records.h"

static void write_receive(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes, uint64_t time,
                          const struct track_event *event, const OTF2_MetricValue *operands,
                          const struct mpi_receives *receives)
{
    struct mpi_envelope envelope = {operands[0].unsigned_int, operands[1].unsigned_int,
                                    operands[2].unsigned_int};
    enum mpi_outcome outcome = receives->settle(receives->state, operands[3].unsigned_int, &envelope);
    if (outcome == RECEIVE_AS_POSTED)
        OTF2_AttributeList_AddUint32(attributes, receives->as_posted, true);
    OTF2_CommRef comm = comm_reference(event->subject);
    if (outcome == RECEIVE_CANCELLED)
        OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, time, event->detail);
    else if (event->detail)
        OTF2_EvtWriter_MpiIrecv(writer, attributes, time, envelope.peer, comm, envelope.tag, envelope.bytes,
                                event->detail);
    else
        OTF2_EvtWriter_MpiRecv(writer, attributes, time, envelope.peer, comm, envelope.tag, envelope.bytes);
}

void write_mpi_event(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes, uint64_t time,
                     const struct track_event *event, const OTF2_MetricValue *operands,
                     const struct mpi_receives *receives)
{
    OTF2_CommRef comm = comm_reference(event->subject);
    uint64_t request = event->detail;
    uint64_t peer = operands[0].unsigned_int;
    uint64_t label = operands[1].unsigned_int;
    uint64_t bytes = operands[2].unsigned_int;
    switch (event->kind) {
    case TRACK_MPI_SENDING:
        if (request)
            OTF2_EvtWriter_MpiIsend(writer, NULL, time, peer, comm, label, bytes, request);
        else
            OTF2_EvtWriter_MpiSend(writer, NULL, time, peer, comm, label, bytes);
        break;
    case TRACK_MPI_RECEIVING:
        OTF2_EvtWriter_MpiIrecvRequest(writer, NULL, time, request);
        break;
    case TRACK_MPI_COLLECTING:
        if (request)
            OTF2_EvtWriter_NonBlockingCollectiveRequest(writer, NULL, time, request);
        else
            OTF2_EvtWriter_MpiCollectiveBegin(writer, NULL, time);
        break;
    case TRACK_MPI_SENT:
        OTF2_EvtWriter_MpiIsendComplete(writer, NULL, time, request);
        break;
    case TRACK_MPI_RECEIVED:
        write_receive(writer, attributes, time, event, operands, receives);
        break;
    case TRACK_MPI_COLLECTED:
        if (request)
            OTF2_EvtWriter_NonBlockingCollectiveComplete(writer, NULL, time, label, comm, peer, bytes,
                                                         operands[3].unsigned_int, request);
        else
            OTF2_EvtWriter_MpiCollectiveEnd(writer, NULL, time, label, comm, peer, bytes,
                                            operands[3].unsigned_int);
        break;
    default:
        OTF2_EvtWriter_MpiRequestCancelled(writer, NULL, time, request);
    }
}

void write_rma_event(OTF2_EvtWriter *writer, uint64_t time, const struct track_event *event,
                     const OTF2_MetricValue *operands, const struct mpi_ranks *ranks)
{
    OTF2_RmaWinRef window = mpi_comm_at(ranks, event->subject)->window;
    uint64_t target = operands[0].unsigned_int;
    uint64_t sent = operands[1].unsigned_int;
    uint64_t received = operands[2].unsigned_int;
    uint64_t matching = operands[3].unsigned_int;
    switch (event->detail) {
    case RMA_CREATE:
        OTF2_EvtWriter_RmaWinCreate(writer, NULL, time, window);
        break;
    case RMA_DESTROY:
        OTF2_EvtWriter_RmaWinDestroy(writer, NULL, time, window);
        break;
    case RMA_FENCE_BEGIN:
        OTF2_EvtWriter_RmaCollectiveBegin(writer, NULL, time);
        break;
    case RMA_FENCE_END:
        OTF2_EvtWriter_RmaCollectiveEnd(writer, NULL, time, OTF2_COLLECTIVE_OP_BARRIER,
                                        OTF2_RMA_SYNC_LEVEL_PROCESS | OTF2_RMA_SYNC_LEVEL_MEMORY, window,
                                        OTF2_UNDEFINED_UINT32, 0, 0);
        break;
    case RMA_PUT:
        OTF2_EvtWriter_RmaPut(writer, NULL, time, window, target, sent, matching);
        break;
    case RMA_GET:
        OTF2_EvtWriter_RmaGet(writer, NULL, time, window, target, received, matching);
        break;
    case RMA_ATOMIC:
        OTF2_EvtWriter_RmaAtomic(writer, NULL, time, window, target,
                                 received ? OTF2_RMA_ATOMIC_TYPE_FETCH_AND_ACCUMULATE
                                          : OTF2_RMA_ATOMIC_TYPE_ACCUMULATE,
                                 sent, received, matching);
        break;
    case RMA_COMPLETE:
        OTF2_EvtWriter_RmaOpCompleteNonBlocking(writer, NULL, time, window, operands[0].unsigned_int);
        break;
    case RMA_NOTIFY_OUT:
        OTF2_EvtWriter_RmaSync(writer, NULL, time, window, target, OTF2_RMA_SYNC_TYPE_NOTIFY_OUT);
        break;
    case RMA_NOTIFY_IN:
        OTF2_EvtWriter_RmaSync(writer, NULL, time, window, target, OTF2_RMA_SYNC_TYPE_NOTIFY_IN);
        break;
    case RMA_LOCK:
        OTF2_EvtWriter_RmaRequestLock(writer, NULL, time, window, target, 0,
                                      operands[1].unsigned_int ? OTF2_LOCK_EXCLUSIVE : OTF2_LOCK_SHARED);
        break;
    default:
        OTF2_EvtWriter_RmaReleaseLock(writer, NULL, time, window, target, 0);
    }
}

static void write_property(struct definitions_writer *out, uint32_t group, const char *name, uint32_t value)
{
    OTF2_GlobalDefWriter_WriteLocationGroupProperty(out->writer, group, write_string(out, name),
                                                    OTF2_TYPE_UINT32, (OTF2_AttributeValue){.uint32 = value});
}

static void write_global_ranks(struct definitions_writer *out, const struct mpi_ranks *ranks,
                               const struct layout *layout)
{
    const uint64_t *locations = (const void *)layout->global_rank_locations->data;
    g_autoptr(GHashTable) described = g_hash_table_new(NULL, NULL);
    for (uint32_t global_rank = 0; global_rank < layout->global_rank_locations->len; global_rank++) {
        uint32_t group =
            g_array_index(layout->locations, struct layout_location, locations[global_rank]).group;
        /* Absent ranks may share a placeholder, which then has the properties of the first. */
        if (!g_hash_table_add(described, GUINT_TO_POINTER(group)))
            continue;
        if (global_rank < ranks->global_ranks->len) {
            write_property(out, group, RANK_PROPERTY, mpi_global_rank_at(ranks, global_rank)->rank);
            write_property(out, group, MPI_JOB_PROPERTY, mpi_global_rank_at(ranks, global_rank)->job);
        }
        if (g_array_index(layout->groups, struct layout_group, group).is_placeholder)
            write_property(out, group, PLACEHOLDER_PROPERTY, true);
    }
    OTF2_GlobalDefWriter_WriteGroup(out->writer, out->groups_written++, write_string(out, "ranks"),
                                    OTF2_GROUP_TYPE_COMM_LOCATIONS, OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE,
                                    layout->global_rank_locations->len, locations);
}

/* The function that makes communicators in that way. */
static const char *maker_name(unsigned maker)
{
    static const char *const names[MAKERS] = {
        [MAKER_NONE] = "MPI_Comm",
        [MAKER_DUP] = "MPI_Comm_dup",
        [MAKER_SPLIT] = "MPI_Comm_split",
        [MAKER_SPLIT_TYPE] = "MPI_Comm_split_type",
        [MAKER_CREATE] = "MPI_Comm_create",
        [MAKER_CREATE_GROUP] = "MPI_Comm_create_group",
        [MAKER_CART] = "MPI_Cart_create",
        [MAKER_CART_SUB] = "MPI_Cart_sub",
        [MAKER_GRAPH] = "MPI_Graph_create",
        [MAKER_DIST_GRAPH] = "MPI_Dist_graph_create",
        [MAKER_FROM_GROUP] = "MPI_Comm_create_from_group",
        [MAKER_INTERCOMM] = "MPI_Intercomm_create",
        [MAKER_MERGE] = "MPI_Intercomm_merge",
        [MAKER_WINDOW] = "MPI_Win",
        [MAKER_FILE] = "MPI_File",
    };
    return names[maker < MAKERS ? maker : MAKER_NONE];
}

/* Of the members from `first` up to `end`. Returns its reference. */
static uint32_t write_group(struct definitions_writer *out, const struct mpi_ranks *ranks, uint32_t number,
                            uint32_t name, uint32_t first, uint32_t end)
{
    bool is_self = mpi_comm_at(ranks, number)->identity == COMM_SELF;
    uint32_t size = is_self ? 0 : end - first;
    uint64_t *global_ranks = g_new(uint64_t, size + 1);
    for (uint32_t i = 0; i < size; i++)
        global_ranks[i] = MIN(mpi_ranks_member(ranks, number, first + i), ranks->global_ranks->len);
    OTF2_GlobalDefWriter_WriteGroup(out->writer, out->groups_written, name,
                                    is_self ? OTF2_GROUP_TYPE_COMM_SELF : OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, size, global_ranks);
    g_free(global_ranks);
    return out->groups_written++;
}

static void write_comm(struct definitions_writer *out, const struct mpi_ranks *ranks, uint32_t number)
{
    const struct mpi_comm *comm = mpi_comm_at(ranks, number);
    bool is_world = comm->identity == COMM_WORLD;
    g_autofree char *made = g_strdup_printf("%s %016" PRIx64, maker_name(comm->maker), comm->identity);
    uint32_t name = write_string(out, comm->identity == COMM_SELF ? "MPI_COMM_SELF"
                                      : is_world                  ? "MPI_COMM_WORLD"
                                                                  : made);
    uint32_t group = write_group(out, ranks, number, is_world ? mpi_job_at(ranks, comm->job)->name : name, 0,
                                 comm->first_side ? comm->first_side : comm->size);
    if (comm->first_side)
        OTF2_GlobalDefWriter_WriteInterComm(
            out->writer, comm_reference(number), name, group,
            write_group(out, ranks, number, name, comm->first_side, comm->size), OTF2_UNDEFINED_COMM,
            OTF2_COMM_FLAG_NONE);
    else
        OTF2_GlobalDefWriter_WriteComm(out->writer, comm_reference(number), name, group,
                                       comm_reference(comm->parent), OTF2_COMM_FLAG_NONE);
    if (comm->maker == MAKER_WINDOW)
        OTF2_GlobalDefWriter_WriteRmaWin(out->writer, comm->window, name, comm_reference(number),
                                         OTF2_RMA_WIN_FLAG_NONE);
}

void write_mpi_definitions(struct definitions_writer *out, const struct mpi_ranks *ranks,
                           const struct layout *layout)
{
    if (ranks->global_ranks->len == 0)
        return;
    OTF2_GlobalDefWriter_WriteParadigm(out->writer, OTF2_PARADIGM_MPI, write_string(out, "MPI"),
                                       OTF2_PARADIGM_CLASS_PROCESS);
    write_global_ranks(out, ranks, layout);
    for (uint32_t comm = 0; comm < ranks->comms->len; comm++)
        write_comm(out, ranks, comm);
}
