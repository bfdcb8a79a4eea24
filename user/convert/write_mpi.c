/* MPI's records and definitions. */
#include <inttypes.h>

#include "convert/write.h"
#include "format/mpi_names.h"
#include "mpi_records.h"

static OTF2_CommRef comm_reference(uint32_t comm)
{
    return comm == NO_REFERENCE ? OTF2_UNDEFINED_COMM : FIRST_MPI_COMM + comm;
}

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

static void write_property(struct definitions_writer *out, uint32_t group, const char *name, uint32_t value)
{
    OTF2_GlobalDefWriter_WriteLocationGroupProperty(out->writer, group, write_string(out, name),
                                                    OTF2_TYPE_UINT32, (OTF2_AttributeValue){.uint32 = value});
}

static void write_global_ranks(struct definitions_writer *out, const struct mpi_ranks *ranks,
                               const struct layout *layout)
{
    const uint64_t *locations = (const void *)layout->global_rank_locations->data;
    for (uint32_t global_rank = 0; global_rank < layout->global_rank_locations->len; global_rank++) {
        uint32_t group =
            g_array_index(layout->locations, struct layout_location, locations[global_rank]).group;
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
        [MAKER_NONE] = "MPI_Comm",          [MAKER_DUP] = "MPI_Comm_dup",
        [MAKER_SPLIT] = "MPI_Comm_split",   [MAKER_SPLIT_TYPE] = "MPI_Comm_split_type",
        [MAKER_CREATE] = "MPI_Comm_create", [MAKER_CREATE_GROUP] = "MPI_Comm_create_group",
        [MAKER_CART] = "MPI_Cart_create",   [MAKER_CART_SUB] = "MPI_Cart_sub",
        [MAKER_GRAPH] = "MPI_Graph_create", [MAKER_DIST_GRAPH] = "MPI_Dist_graph_create",
    };
    return names[maker < MAKERS ? maker : MAKER_NONE];
}

static void write_comm(struct definitions_writer *out, const struct mpi_ranks *ranks, uint32_t number)
{
    const struct mpi_comm *comm = mpi_comm_at(ranks, number);
    bool is_self = comm->identity == COMM_SELF;
    bool is_world = comm->identity == COMM_WORLD;
    g_autofree char *made = g_strdup_printf("%s %016" PRIx64, maker_name(comm->maker), comm->identity);
    uint32_t name = write_string(out, is_self ? "MPI_COMM_SELF" : is_world ? "MPI_COMM_WORLD" : made);
    uint32_t size = is_self ? 0 : comm->size;
    uint64_t *global_ranks = g_new(uint64_t, size + 1);
    for (uint32_t rank = 0; rank < size; rank++)
        global_ranks[rank] = MIN(mpi_ranks_member(ranks, number, rank), ranks->global_ranks->len);
    OTF2_GlobalDefWriter_WriteGroup(out->writer, out->groups_written,
                                    is_world ? mpi_job_at(ranks, comm->job)->name : name,
                                    is_self ? OTF2_GROUP_TYPE_COMM_SELF : OTF2_GROUP_TYPE_COMM_GROUP,
                                    OTF2_PARADIGM_MPI, OTF2_GROUP_FLAG_NONE, size, global_ranks);
    g_free(global_ranks);
    OTF2_GlobalDefWriter_WriteComm(out->writer, comm_reference(number), name, out->groups_written++,
                                   comm_reference(comm->parent), OTF2_COMM_FLAG_NONE);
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
