/* MPI's records, with their peers also as ranks of MPI_COMM_WORLD. */
#include "trace/reader_events.h"

static struct trace_mpi record_of(enum trace_mpi_kind kind, uint64_t request)
{
    return (struct trace_mpi){.kind = kind,
                              .peer = TRACE_ABSENT,
                              .world_peer = TRACE_ABSENT,
                              .tag = TRACE_ABSENT,
                              .operation = TRACE_ABSENT,
                              .request = request};
}

static bool is_on_first_side(const struct trace_comm *comm, int32_t rank)
{
    for (uint32_t i = 0; i < comm->first_side; i++)
        if (comm->members[i] == rank)
            return true;
    return false;
}

int32_t trace_world_rank(const struct trace *trace, const struct trace_comm *comm, int32_t own, uint32_t peer)
{
    if (peer == OTF2_COLLECTIVE_ROOT_SELF || (comm->is_self && peer == 0))
        return own;
    if (comm->names_world_ranks)
        return peer < trace->rank_count ? (int32_t)peer : TRACE_ABSENT;
    uint32_t first = 0, end = comm->size;
    /* The peer of an intercommunicator is on its other side. */
    if (comm->first_side && is_on_first_side(comm, own))
        first = comm->first_side;
    else if (comm->first_side)
        end = comm->first_side;
    return peer < end - first ? comm->members[first + peer] : TRACE_ABSENT;
}

static OTF2_CallbackCode pass(struct stream *stream, uint64_t tick, const OTF2_AttributeList *list,
                              struct trace_mpi mpi)
{
    if (!stream_advance(stream, tick, list))
        return OTF2_CALLBACK_INTERRUPT;
    if (stream->visitor->mpi)
        stream->visitor->mpi(stream->self, stream->time, &mpi);
    return OTF2_CALLBACK_SUCCESS;
}

static struct trace_mpi with_peer_in(const struct stream *stream, struct trace_mpi mpi,
                                     const struct trace_comm *comm, uint32_t peer)
{
    mpi.comm = comm;
    mpi.peer = peer <= INT32_MAX ? (int32_t)peer : TRACE_ABSENT;
    if (comm && stream->visitor->mpi)
        mpi.world_peer = trace_world_rank(&stream->reader->trace, comm, stream->location->rank, peer);
    return mpi;
}

static struct trace_mpi with_peer(const struct stream *stream, struct trace_mpi mpi, OTF2_CommRef comm,
                                  uint32_t peer)
{
    return with_peer_in(stream, mpi, id_table_find(&stream->reader->ids[ID_COMM], comm), peer);
}

static uint64_t known_bytes(uint64_t bytes)
{
    return bytes == OTF2_UNDEFINED_UINT64 ? 0 : bytes;
}

static struct trace_mpi message(enum trace_mpi_kind kind, uint64_t request, uint32_t tag, uint64_t bytes)
{
    struct trace_mpi mpi = record_of(kind, request);
    mpi.tag = tag == OTF2_UNDEFINED_UINT32 ? TRACE_ABSENT : (int64_t)tag;
    *(kind == TRACE_MPI_SEND || kind == TRACE_MPI_ISEND ? &mpi.sent_bytes : &mpi.received_bytes) =
        known_bytes(bytes);
    return mpi;
}

static struct trace_mpi collective(enum trace_mpi_kind kind, uint64_t request, int operation, uint64_t sent,
                                   uint64_t received)
{
    struct trace_mpi mpi = record_of(kind, request);
    mpi.operation = operation;
    mpi.sent_bytes = known_bytes(sent);
    mpi.received_bytes = known_bytes(received);
    return mpi;
}

static OTF2_CallbackCode on_send(EVENT_PARAMETERS, uint32_t peer, OTF2_CommRef comm, uint32_t tag,
                                 uint64_t bytes)
{
    return pass(data, tick, list, with_peer(data, message(TRACE_MPI_SEND, 0, tag, bytes), comm, peer));
}

static OTF2_CallbackCode on_isend(EVENT_PARAMETERS, uint32_t peer, OTF2_CommRef comm, uint32_t tag,
                                  uint64_t bytes, uint64_t request)
{
    return pass(data, tick, list, with_peer(data, message(TRACE_MPI_ISEND, request, tag, bytes), comm, peer));
}

static OTF2_CallbackCode on_recv(EVENT_PARAMETERS, uint32_t peer, OTF2_CommRef comm, uint32_t tag,
                                 uint64_t bytes)
{
    return pass(data, tick, list, with_peer(data, message(TRACE_MPI_RECV, 0, tag, bytes), comm, peer));
}

static OTF2_CallbackCode on_irecv(EVENT_PARAMETERS, uint32_t peer, OTF2_CommRef comm, uint32_t tag,
                                  uint64_t bytes, uint64_t request)
{
    return pass(data, tick, list, with_peer(data, message(TRACE_MPI_IRECV, request, tag, bytes), comm, peer));
}

static OTF2_CallbackCode on_isend_complete(EVENT_PARAMETERS, uint64_t request)
{
    return pass(data, tick, list, record_of(TRACE_MPI_ISEND_COMPLETE, request));
}

static OTF2_CallbackCode on_irecv_request(EVENT_PARAMETERS, uint64_t request)
{
    return pass(data, tick, list, record_of(TRACE_MPI_IRECV_REQUEST, request));
}

static OTF2_CallbackCode on_request_test(EVENT_PARAMETERS, uint64_t request)
{
    return pass(data, tick, list, record_of(TRACE_MPI_REQUEST_TEST, request));
}

static OTF2_CallbackCode on_request_cancelled(EVENT_PARAMETERS, uint64_t request)
{
    return pass(data, tick, list, record_of(TRACE_MPI_REQUEST_CANCELLED, request));
}

static OTF2_CallbackCode on_collective_begin(EVENT_PARAMETERS)
{
    return pass(data, tick, list, record_of(TRACE_MPI_COLLECTIVE_BEGIN, 0));
}

static OTF2_CallbackCode on_collective_end(EVENT_PARAMETERS, OTF2_CollectiveOp operation, OTF2_CommRef comm,
                                           uint32_t root, uint64_t sent, uint64_t received)
{
    return pass(
        data, tick, list,
        with_peer(data, collective(TRACE_MPI_COLLECTIVE_END, 0, operation, sent, received), comm, root));
}

static OTF2_CallbackCode on_collective_request(EVENT_PARAMETERS, uint64_t request)
{
    return pass(data, tick, list, record_of(TRACE_MPI_COLLECTIVE_REQUEST, request));
}

static OTF2_CallbackCode on_collective_complete(EVENT_PARAMETERS, OTF2_CollectiveOp operation,
                                                OTF2_CommRef comm, uint32_t root, uint64_t sent,
                                                uint64_t received, uint64_t request)
{
    struct trace_mpi mpi = collective(TRACE_MPI_COLLECTIVE_COMPLETE, request, operation, sent, received);
    return pass(data, tick, list, with_peer(data, mpi, comm, root));
}

/* Other tools also use windows for what is not MPI, such as the memory of a GPU. */
static OTF2_CallbackCode pass_one_sided(struct stream *stream, uint64_t tick, const OTF2_AttributeList *list,
                                        struct trace_mpi mpi, OTF2_RmaWinRef window, uint32_t target)
{
    const struct trace_comm *comm = id_table_find(&stream->reader->ids[ID_WINDOW], window);
    mpi.is_one_sided = true;
    return comm ? pass(stream, tick, list, with_peer_in(stream, mpi, comm, target)) : OTF2_CALLBACK_SUCCESS;
}

static struct trace_mpi access_of(enum trace_mpi_kind kind, uint64_t sent, uint64_t received)
{
    return collective(kind, 0, TRACE_ABSENT, sent, received);
}

static OTF2_CallbackCode on_put(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t target, uint64_t bytes,
                                uint64_t matching G_GNUC_UNUSED)
{
    return pass_one_sided(data, tick, list, access_of(TRACE_MPI_PUT, bytes, 0), window, target);
}

static OTF2_CallbackCode on_get(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t target, uint64_t bytes,
                                uint64_t matching G_GNUC_UNUSED)
{
    return pass_one_sided(data, tick, list, access_of(TRACE_MPI_GET, 0, bytes), window, target);
}

static OTF2_CallbackCode on_atomic(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t target,
                                   OTF2_RmaAtomicType type G_GNUC_UNUSED, uint64_t sent, uint64_t received,
                                   uint64_t matching G_GNUC_UNUSED)
{
    return pass_one_sided(data, tick, list, access_of(TRACE_MPI_ATOMIC, sent, received), window, target);
}

static OTF2_CallbackCode on_lock(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t target,
                                 uint64_t lock G_GNUC_UNUSED, OTF2_LockType type)
{
    struct trace_mpi mpi = record_of(TRACE_MPI_LOCK, 0);
    mpi.is_exclusive = type == OTF2_LOCK_EXCLUSIVE;
    return pass_one_sided(data, tick, list, mpi, window, target);
}

static OTF2_CallbackCode on_unlock(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t target,
                                   uint64_t lock G_GNUC_UNUSED)
{
    return pass_one_sided(data, tick, list, record_of(TRACE_MPI_UNLOCK, 0), window, target);
}

static OTF2_CallbackCode on_sync(EVENT_PARAMETERS, OTF2_RmaWinRef window, uint32_t peer,
                                 OTF2_RmaSyncType type)
{
    if (type != OTF2_RMA_SYNC_TYPE_NOTIFY_OUT && type != OTF2_RMA_SYNC_TYPE_NOTIFY_IN)
        return OTF2_CALLBACK_SUCCESS;
    bool opens = peer != OTF2_UNDEFINED_UINT32;
    enum trace_mpi_kind outgoing = opens ? TRACE_MPI_POST : TRACE_MPI_COMPLETE;
    enum trace_mpi_kind incoming = opens ? TRACE_MPI_START : TRACE_MPI_WAIT;
    return pass_one_sided(data, tick, list,
                          record_of(type == OTF2_RMA_SYNC_TYPE_NOTIFY_OUT ? outgoing : incoming, 0), window,
                          peer);
}

static OTF2_CallbackCode on_fence_begin(EVENT_PARAMETERS)
{
    struct trace_mpi mpi = record_of(TRACE_MPI_COLLECTIVE_BEGIN, 0);
    mpi.is_one_sided = true;
    return pass(data, tick, list, mpi);
}

static OTF2_CallbackCode on_fence_end(EVENT_PARAMETERS, OTF2_CollectiveOp operation,
                                      OTF2_RmaSyncLevel level G_GNUC_UNUSED, OTF2_RmaWinRef window,
                                      uint32_t root, uint64_t sent, uint64_t received)
{
    return pass_one_sided(data, tick, list,
                          collective(TRACE_MPI_COLLECTIVE_END, 0, operation, sent, received), window, root);
}

void stream_add_mpi_callbacks(OTF2_EvtReaderCallbacks *callbacks)
{
    OTF2_EvtReaderCallbacks_SetMpiSendCallback(callbacks, on_send);
    OTF2_EvtReaderCallbacks_SetMpiIsendCallback(callbacks, on_isend);
    OTF2_EvtReaderCallbacks_SetMpiRecvCallback(callbacks, on_recv);
    OTF2_EvtReaderCallbacks_SetMpiIrecvCallback(callbacks, on_irecv);
    OTF2_EvtReaderCallbacks_SetMpiIsendCompleteCallback(callbacks, on_isend_complete);
    OTF2_EvtReaderCallbacks_SetMpiIrecvRequestCallback(callbacks, on_irecv_request);
    OTF2_EvtReaderCallbacks_SetMpiRequestTestCallback(callbacks, on_request_test);
    OTF2_EvtReaderCallbacks_SetMpiRequestCancelledCallback(callbacks, on_request_cancelled);
    OTF2_EvtReaderCallbacks_SetMpiCollectiveBeginCallback(callbacks, on_collective_begin);
    OTF2_EvtReaderCallbacks_SetMpiCollectiveEndCallback(callbacks, on_collective_end);
    OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveRequestCallback(callbacks, on_collective_request);
    OTF2_EvtReaderCallbacks_SetNonBlockingCollectiveCompleteCallback(callbacks, on_collective_complete);
    OTF2_EvtReaderCallbacks_SetRmaPutCallback(callbacks, on_put);
    OTF2_EvtReaderCallbacks_SetRmaGetCallback(callbacks, on_get);
    OTF2_EvtReaderCallbacks_SetRmaAtomicCallback(callbacks, on_atomic);
    OTF2_EvtReaderCallbacks_SetRmaRequestLockCallback(callbacks, on_lock);
    OTF2_EvtReaderCallbacks_SetRmaReleaseLockCallback(callbacks, on_unlock);
    OTF2_EvtReaderCallbacks_SetRmaSyncCallback(callbacks, on_sync);
    OTF2_EvtReaderCallbacks_SetRmaCollectiveBeginCallback(callbacks, on_fence_begin);
    OTF2_EvtReaderCallbacks_SetRmaCollectiveEndCallback(callbacks, on_fence_end);
}
