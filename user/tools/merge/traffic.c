/* The ends of messages and collectives, from the threads of an input's ranks. */
#include "format/mpi_functions.h"
#include "tools/merge/counted_traffic.h"
#include "tools/merge/digest.h"
#include "tools/merge/input_scan.h"

struct traffic {
    struct sync_points *sync_points;
    const struct input *input;
    struct merge_source *source;
    const struct rank_list *rank_list;
    uint64_t *identities;
    uint32_t *global_rank_clocks; /* UINT32_MAX for a placeholder */
    struct pair_map own_ranks;    /* by communicator and global rank; from 1, through both sides */
    uint64_t as_posted;           /* the id of that attribute */
    bool saw_start;
    struct counted_traffic *counted; /* NULL without totals */

    /* Of the rank being read: */
    uint64_t global_rank;
    const struct input_host *host;
    GHashTable *requests;    /* when each open one was made */
    GArray *collective_logs; /* by communicator */

    /* Of its thread: */
    bool is_certain;
    int64_t entered;
    int64_t collective_begin;
    uint32_t thread;
};

/* Threads are read one after the other, so the order of collectives is known only while one has them all. */
struct collective_log {
    uint64_t count;
    uint32_t thread;
    bool is_mixed;
};

static int64_t time_of(const struct traffic *traffic, uint64_t tick)
{
    return traffic->host->start + (int64_t)source_elapsed(traffic->source, tick);
}

/* False unless the rank is a member of it. */
static bool find_comm(struct traffic *traffic, OTF2_CommRef id, uint64_t *comm, uint32_t *own_rank)
{
    *comm = source_find(traffic->source, OTF2_TYPE_COMM, id);
    if (*comm == UNDEFINED || !traffic->identities[*comm])
        return false;
    uint32_t *slot = pair_map_claim(&traffic->own_ranks, *comm, (uint32_t)traffic->global_rank);
    if (!*slot)
        *slot = UINT32_MAX;
    *own_rank = *slot - 1;
    return *slot != UINT32_MAX;
}

static bool follows_total(const struct traffic *traffic, uint64_t comm, bool is_collective, int64_t posted)
{
    return traffic->counted &&
           posted - traffic->host->start >= counted_traffic_since(traffic->counted, comm, is_collective);
}

static OTF2_CallbackCode add_message(struct traffic *traffic, bool sends, uint32_t peer, OTF2_CommRef id,
                                     uint32_t tag, struct endpoint end)
{
    uint64_t comm = 0;
    uint32_t own = 0;
    if (!find_comm(traffic, id, &comm, &own) || follows_total(traffic, comm, false, (int64_t)end.order))
        return OTF2_CALLBACK_SUCCESS;
    struct comm_sides sides = comm_sides_of(traffic->source, comm);
    bool is_to_second = sides.count == 2 && own < sides.sizes[0];
    const uint64_t *global_ranks = sides.global_ranks[is_to_second];
    if (peer >= sides.sizes[is_to_second] ||
        (global_ranks[peer] < traffic->rank_list->global_ranks->len &&
         traffic->global_rank_clocks[global_ranks[peer]] == traffic->host->clock))
        return OTF2_CALLBACK_SUCCESS;
    peer += is_to_second ? sides.sizes[0] : 0;
    struct digest channel = {traffic->identities[comm], 0};
    digest_add(&channel, sends ? (uint64_t)own << 32 | peer : (uint64_t)peer << 32 | own);
    digest_add(&channel, tag);
    end.channel = channel.wide;
    end.order += UINT64_C(1) << 63; /* times may be negative */
    end.clock = traffic->host->clock;
    end.is_certain = traffic->is_certain;
    (sends ? sync_points_add_departure : sync_points_add_arrival)(traffic->sync_points, &end);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_MpiSend(EVENT_PARAMETERS, uint32_t receiver, OTF2_CommRef comm, uint32_t tag,
                                    uint64_t length)
{
    int64_t time = time_of(data, tick);
    return add_message(data, true, receiver, comm, tag,
                       (struct endpoint){.order = time, .time = time, .detail = length});
}

static OTF2_CallbackCode on_MpiIsend(EVENT_PARAMETERS, uint32_t receiver, OTF2_CommRef comm, uint32_t tag,
                                     uint64_t length, uint64_t request G_GNUC_UNUSED)
{
    return on_MpiSend(location, tick, position, data, list, receiver, comm, tag, length);
}

static struct endpoint receipt(const struct traffic *traffic, int64_t posted, uint64_t tick, uint64_t length,
                               const OTF2_AttributeList *list)
{
    bool is_exact =
        traffic->as_posted == UNDEFINED || !OTF2_AttributeList_TestAttributeByID(list, traffic->as_posted);
    return (struct endpoint){
        .order = posted, .time = time_of(traffic, tick), .detail = is_exact ? length : LENGTH_UNKNOWN};
}

static OTF2_CallbackCode on_MpiRecv(EVENT_PARAMETERS, uint32_t sender, OTF2_CommRef comm, uint32_t tag,
                                    uint64_t length)
{
    struct traffic *traffic = data;
    int64_t posted = traffic->entered == INT64_MIN ? time_of(traffic, tick) : traffic->entered;
    traffic->entered = INT64_MIN;
    return add_message(traffic, false, sender, comm, tag, receipt(traffic, posted, tick, length, list));
}

static OTF2_CallbackCode on_MpiIrecvRequest(EVENT_PARAMETERS, uint64_t request)
{
    struct traffic *traffic = data;
    int64_t time = time_of(traffic, tick);
    /* One MPI_Startall posts many at one time. */
    traffic->entered = MAX(time, traffic->entered + 1);
    g_hash_table_insert(traffic->requests, GSIZE_TO_POINTER(request), GSIZE_TO_POINTER(traffic->entered));
    return OTF2_CALLBACK_SUCCESS;
}

static int64_t take_request(struct traffic *traffic, uint64_t request, int64_t otherwise)
{
    void *value = NULL;
    return g_hash_table_steal_extended(traffic->requests, GSIZE_TO_POINTER(request), NULL, &value)
               ? (int64_t)GPOINTER_TO_SIZE(value)
               : otherwise;
}

static OTF2_CallbackCode on_MpiIrecv(EVENT_PARAMETERS, uint32_t sender, OTF2_CommRef comm, uint32_t tag,
                                     uint64_t length, uint64_t request)
{
    int64_t posted = take_request(data, request, time_of(data, tick));
    return add_message(data, false, sender, comm, tag, receipt(data, posted, tick, length, list));
}

static OTF2_CallbackCode on_MpiRequestCancelled(EVENT_PARAMETERS, uint64_t request)
{
    take_request(data, request, 0);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_CallingContextEnter(EVENT_PARAMETERS, OTF2_CallingContextRef id,
                                                uint32_t distance G_GNUC_UNUSED)
{
    struct traffic *traffic = data;
    const struct merge_source *source = traffic->source;
    uint64_t region = source_word(source, OTF2_TYPE_CALLING_CONTEXT,
                                  source_find(source, OTF2_TYPE_CALLING_CONTEXT, id), CONTEXT_REGION);
    if (source_word(source, OTF2_TYPE_REGION, region, REGION_PARADIGM) == OTF2_PARADIGM_MPI)
        traffic->entered = time_of(traffic, tick);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_MpiCollectiveBegin(EVENT_PARAMETERS)
{
    ((struct traffic *)data)->collective_begin = time_of(data, tick);
    return OTF2_CALLBACK_SUCCESS;
}

/* Whose begin must precede whose end. Only data in flight forces an order, a barrier apart. */
static void find_roles(OTF2_CollectiveOp operation, bool is_root, uint64_t sent, uint64_t received,
                       bool *departs, bool *arrives)
{
    switch (operation) {
    case OTF2_COLLECTIVE_OP_BARRIER:
        *departs = *arrives = true;
        break;
    case OTF2_COLLECTIVE_OP_BCAST:
    case OTF2_COLLECTIVE_OP_SCATTER:
    case OTF2_COLLECTIVE_OP_SCATTERV:
        *departs = is_root;
        *arrives = !is_root && received;
        break;
    case OTF2_COLLECTIVE_OP_GATHER:
    case OTF2_COLLECTIVE_OP_GATHERV:
    case OTF2_COLLECTIVE_OP_REDUCE:
        *departs = !is_root && sent;
        *arrives = is_root;
        break;
    case OTF2_COLLECTIVE_OP_ALLGATHER:
    case OTF2_COLLECTIVE_OP_ALLGATHERV:
    case OTF2_COLLECTIVE_OP_ALLTOALL:
    case OTF2_COLLECTIVE_OP_ALLREDUCE:
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER:
    case OTF2_COLLECTIVE_OP_REDUCE_SCATTER_BLOCK:
        *departs = sent;
        *arrives = received;
        break;
    default:
        *departs = *arrives = false;
    }
}

/*
 * Making and freeing handles, collective I/O and fences need not wait for anybody, and uprobes do not record
 * them. Between two groups, a rank waits only for the other group.
 */
static bool can_synchronise(const struct merge_source *source, uint64_t comm, OTF2_CollectiveOp operation)
{
    const char *name = source_name(source, OTF2_TYPE_COMM, comm);
    return operation != OTF2_COLLECTIVE_OP_CREATE_HANDLE && operation != OTF2_COLLECTIVE_OP_DESTROY_HANDLE &&
           source_at(source, OTF2_TYPE_COMM, comm)->kind == DEFINE_COMM &&
           !g_str_has_prefix(name, "MPI_File ") && !g_str_has_prefix(name, "MPI_Win ");
}

/* Every rank calls a communicator's blocking collectives in the same order. */
static OTF2_CallbackCode on_MpiCollectiveEnd(EVENT_PARAMETERS, OTF2_CollectiveOp operation, OTF2_CommRef id,
                                             uint32_t root, uint64_t sent, uint64_t received)
{
    struct traffic *traffic = data;
    uint64_t comm = 0;
    uint32_t own = 0;
    bool departs = false;
    bool arrives = false;
    int64_t begin = traffic->collective_begin;
    traffic->collective_begin = INT64_MIN;
    if (!find_comm(traffic, id, &comm, &own) || !can_synchronise(traffic->source, comm, operation) ||
        follows_total(traffic, comm, true, begin == INT64_MIN ? time_of(traffic, tick) : begin))
        return OTF2_CALLBACK_SUCCESS;
    struct collective_log *log = &g_array_index(traffic->collective_logs, struct collective_log, comm);
    log->is_mixed |= log->count && log->thread != traffic->thread;
    log->thread = traffic->thread;
    find_roles(operation, own == root, sent, received, &departs, &arrives);
    struct digest channel = {~traffic->identities[comm], 0};
    digest_add(&channel, log->count++);
    digest_add(&channel, operation);
    struct endpoint end = {
        .channel = channel.wide,
        .order = traffic->host->clock,
        .time = begin,
        .clock = traffic->host->clock,
        .is_collective = true,
        .is_certain = traffic->is_certain,
        .detail = sync_points_comm_number(traffic->sync_points, traffic->identities[comm]),
    };
    if (departs && end.time != INT64_MIN)
        sync_points_add_departure(traffic->sync_points, &end);
    end.time = time_of(traffic, tick);
    if (arrives)
        sync_points_add_arrival(traffic->sync_points, &end);
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_MeasurementOnOff(EVENT_PARAMETERS, OTF2_MeasurementMode mode G_GNUC_UNUSED)
{
    ((struct traffic *)data)->is_certain = false;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_EvtReaderCallbacks *new_callbacks(void)
{
    OTF2_EvtReaderCallbacks *callbacks = OTF2_EvtReaderCallbacks_New();
#define LISTEN(record) OTF2_EvtReaderCallbacks_Set##record##Callback(callbacks, on_##record)
    LISTEN(MpiSend);
    LISTEN(MpiIsend);
    LISTEN(MpiRecv);
    LISTEN(MpiIrecvRequest);
    LISTEN(MpiIrecv);
    LISTEN(MpiRequestCancelled);
    LISTEN(CallingContextEnter);
    LISTEN(MpiCollectiveBegin);
    LISTEN(MpiCollectiveEnd);
    LISTEN(MeasurementOnOff);
    return callbacks;
}

/* Without MPI_Init the recording began late, and --max-size may have folded calls. */
static bool saw_start(const struct merge_source *source)
{
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_REGION); i++) {
        const uint64_t *words = source_words(source, source_at(source, OTF2_TYPE_REGION, i));
        const char *name = source_string(source, words[WORD_NAME]);
        if (words[REGION_PARADIGM] == OTF2_PARADIGM_MPI && mpi_function_starts_up(name, false))
            return !g_hash_table_contains(source->properties, PROPERTY("MAX_SIZE"));
    }
    return false;
}

static void index_ranks(struct traffic *traffic)
{
    const struct merge_source *source = traffic->source;
    const GArray *global_ranks = traffic->rank_list->global_ranks;
    for (guint i = 0; i < global_ranks->len; i++) {
        uint64_t location = g_array_index(global_ranks, struct global_rank, i).location;
        traffic->global_rank_clocks[i] =
            location == UNDEFINED ? UINT32_MAX : input_host_of(traffic->input, source, location)->clock;
    }
    for (uint32_t comm = 0; comm < source_count(source, OTF2_TYPE_COMM); comm++) {
        struct comm_sides sides = comm_sides_of(source, comm);
        for (uint32_t rank = 0; rank < sides.sizes[0] + sides.sizes[1]; rank++) {
            uint64_t member = rank < sides.sizes[0] ? sides.global_ranks[0][rank]
                                                    : sides.global_ranks[1][rank - sides.sizes[0]];
            if (member < global_ranks->len && traffic->global_rank_clocks[member] != UINT32_MAX)
                *pair_map_claim(&traffic->own_ranks, comm, (uint32_t)member) = rank + 1;
        }
    }
}

static void finish_rank(struct traffic *traffic)
{
    for (guint comm = 0; comm < traffic->collective_logs->len; comm++) {
        struct collective_log *log = &g_array_index(traffic->collective_logs, struct collective_log, comm);
        if (log->count)
            sync_points_count_collectives(
                traffic->sync_points,
                sync_points_comm_number(traffic->sync_points, traffic->identities[comm]),
                log->is_mixed ? ORDER_UNKNOWN : log->count);
        *log = (struct collective_log){0};
    }
    g_hash_table_remove_all(traffic->requests);
}

static int compare_words(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

/* `threads` begins with the rank's first. */
static void read_totals(struct counted_traffic *counted, const uint64_t *threads, guint count)
{
    counted_traffic_begin_rank(counted);
    for (guint i = 0; i < count && threads[i] >> 32 == threads[0] >> 32; i++)
        counted_traffic_read_thread(counted, (uint32_t)threads[i]);
}

static void read_ranks(struct traffic *traffic)
{
    g_autoptr(GArray) threads = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    for (uint32_t i = 0; i < source_count(traffic->source, OTF2_TYPE_LOCATION); i++) {
        uint64_t group = source_word(traffic->source, OTF2_TYPE_LOCATION, i, LOCATION_GROUP);
        if (group != UNDEFINED && traffic->rank_list->global_rank_of_group[group] != UNDEFINED)
            g_array_append_vals(threads,
                                &(uint64_t){traffic->rank_list->global_rank_of_group[group] << 32 | i}, 1);
    }
    g_array_sort(threads, compare_words);
    OTF2_EvtReaderCallbacks *callbacks = new_callbacks();
    for (guint i = 0; i < threads->len; i++) {
        uint64_t thread = g_array_index(threads, uint64_t, i);
        bool begins_rank = i == 0 || thread >> 32 != traffic->global_rank;
        if (begins_rank)
            finish_rank(traffic);
        if (begins_rank && traffic->counted)
            read_totals(traffic->counted, &g_array_index(threads, uint64_t, i), threads->len - i);
        traffic->global_rank = thread >> 32;
        traffic->thread = (uint32_t)thread;
        traffic->host = input_host_of(traffic->input, traffic->source, traffic->thread);
        traffic->is_certain = traffic->saw_start;
        traffic->entered = traffic->collective_begin = INT64_MIN;
        /* Damage is reported when the events are copied. */
        source_read_events(traffic->source, traffic->thread, callbacks, traffic, NULL);
    }
    finish_rank(traffic);
    OTF2_EvtReaderCallbacks_Delete(callbacks);
}

void scan_traffic(struct sync_points *sync_points, const struct input *input, struct merge_source *source,
                  const struct rank_list *rank_list)
{
    uint64_t as_posted = source_find_named(source, OTF2_TYPE_ATTRIBUTE, "as_posted");
    struct traffic traffic = {
        .sync_points = sync_points,
        .input = input,
        .source = source,
        .rank_list = rank_list,
        .identities = comm_identities(source, rank_list, input->jobs),
        .global_rank_clocks = g_new(uint32_t, rank_list->global_ranks->len + 1),
        .as_posted =
            as_posted == UNDEFINED ? UNDEFINED : source_at(source, OTF2_TYPE_ATTRIBUTE, as_posted)->id,
        .saw_start = saw_start(source),
        .counted = counted_traffic_new(source),
        .requests = g_hash_table_new(NULL, NULL),
        .collective_logs = g_array_new(FALSE, TRUE, sizeof(struct collective_log)),
    };
    g_array_set_size(traffic.collective_logs, source_count(source, OTF2_TYPE_COMM));
    index_ranks(&traffic);
    read_ranks(&traffic);
    g_clear_pointer(&traffic.counted, counted_traffic_free);
    g_free(traffic.identities);
    g_free(traffic.global_rank_clocks);
    pair_map_clear(&traffic.own_ranks);
    g_hash_table_unref(traffic.requests);
    g_array_unref(traffic.collective_logs);
}
