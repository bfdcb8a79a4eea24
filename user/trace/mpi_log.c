#include "trace/mpi_log.h"

#include <otf2/otf2.h>

#include "base/pair_map.h"
#include "trace/mpi_polls.h"
#include "trace/mpi_roles.h"

enum request_kind {
    REQUEST_SEND,
    REQUEST_RECEIVE,
    REQUEST_COLLECTIVE,
    REQUEST_KIND_COUNT,
};

struct open_mpi_call {
    struct mpi_call call;
    uint32_t index; /* MPI_NONE until a record needs it */
    bool has_received;
    const struct trace_comm *window; /* that it accesses, or NULL */
};

/* Either half may come first, since another thread can complete what one has posted. */
struct pending_request {
    uint64_t time;
    uint32_t call;
    uint32_t item; /* in the array of its kind, where this half has made one */
    enum {
        REQUEST_FREE,
        REQUEST_POSTED,
        REQUEST_COMPLETED,
    } state;
};

struct mpi_log_walk {
    const struct reader *reader;
    uint32_t unfinished_attribute;
    const struct trace_selection *selection;
    const struct trace_location *location;
    bool is_selected;
    uint32_t first_call; /* of the location */
    GArray *open_calls;
    uint8_t *roles; /* by region */
    struct message_totals_reader totals;
    struct poll_chain polls;
    bool polls_end_in_probe;
    struct mpi_call polling_probe; /* the last, until a receive needs it; none without a context */
    uint32_t probe;                /* the thread's last blocking one, or MPI_NONE */
    bool has_received_since_probe;
    GArray *open_epochs;        /* indexes of the thread's */
    GArray *open_active_epochs; /* likewise */
    struct pair_map request_index;
    GArray *requests;
};

static bool selects(const struct mpi_log_walk *walk, enum select_by by, int64_t number, const char *name)
{
    return !walk->selection || trace_selection_matches(walk->selection, by, number, name);
}

static bool selects_location(const struct mpi_log_walk *walk)
{
    return selects(walk, SELECT_RANK, walk->location->rank, NULL) &&
           selects(walk, SELECT_HOST, TRACE_ABSENT, walk->location->host);
}

static void on_location(void *self, const struct trace_location *location)
{
    struct mpi_log_walk *walk = ((struct mpi_log *)self)->walk;
    walk->location = location;
    walk->first_call = ((struct mpi_log *)self)->calls->len;
    /* Until a thread begins, which it never does in some tools' archives. */
    walk->is_selected = selects_location(walk) && selects(walk, SELECT_PROCESS, TRACE_ABSENT, NULL) &&
                        selects(walk, SELECT_THREAD, TRACE_ABSENT, NULL);
    walk->probe = MPI_NONE;
    walk->polls = (struct poll_chain){0};
    walk->polling_probe.context = NULL;
    g_array_set_size(walk->open_calls, 0);
    g_array_set_size(walk->open_epochs, 0);
    g_array_set_size(walk->open_active_epochs, 0);
}

static void on_thread(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_thread *thread)
{
    struct mpi_log_walk *walk = ((struct mpi_log *)self)->walk;
    walk->is_selected = selects_location(walk) &&
                        selects(walk, SELECT_PROCESS, thread->pid, thread->process_comm) &&
                        selects(walk, SELECT_THREAD, thread->tid, thread->comm);
}

static struct mpi_call call_at(const struct mpi_log_walk *walk, uint64_t time,
                               const struct trace_context *context)
{
    return (struct mpi_call){time, time, time, context, walk->location->index, walk->is_selected, false};
}

static enum mpi_role role_of(const struct mpi_log_walk *walk, const struct trace_region *region)
{
    if (walk->roles[region->index] == ROLE_UNSET)
        walk->roles[region->index] = mpi_role_find(region->name);
    return walk->roles[region->index];
}

/* A probe that polled may have succeeded, and then waited for the receive to come, not for a request. */
static bool may_follow_polls(const struct mpi_log_walk *walk, enum mpi_role role)
{
    return role == ROLE_TEST || role == ROLE_POLLING_PROBE || role == ROLE_PROBE ||
           (role == ROLE_WAIT && !walk->polls_end_in_probe);
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct mpi_log_walk *walk = ((struct mpi_log *)self)->walk;
    if (context->region->state != THREAD_RUNNING)
        poll_chain_leave_cpu(&walk->polls, time);
    if (context->region->paradigm != TRACE_PARADIGM_MPI)
        return;
    struct open_mpi_call open = {.call = call_at(walk, time, context), .index = MPI_NONE};
    if (may_follow_polls(walk, role_of(walk, context->region)))
        open.call.waiting_since = poll_chain_join(&walk->polls, time);
    g_array_append_val(walk->open_calls, open);
}

static uint32_t append(GArray *array, const void *item)
{
    return g_array_append_vals(array, item, 1)->len - 1;
}

static uint32_t present_call(struct mpi_log *log, uint64_t time)
{
    GArray *open_calls = log->walk->open_calls;
    if (open_calls->len == 0) {
        struct mpi_call none = call_at(log->walk, time, NULL);
        return append(log->calls, &none);
    }
    struct open_mpi_call *open = &g_array_index(open_calls, struct open_mpi_call, open_calls->len - 1);
    if (open->index == MPI_NONE)
        open->index = append(log->calls, &open->call);
    return open->index;
}

static struct pending_request *find_request(struct mpi_log *log, enum request_kind kind, uint64_t id)
{
    struct mpi_log_walk *walk = log->walk;
    uint32_t *slot =
        pair_map_claim(&walk->request_index, id, (uint32_t)walk->location->rank * REQUEST_KIND_COUNT + kind);
    if (!*slot)
        *slot = append(walk->requests, &(struct pending_request){0}) + 1;
    return &g_array_index(walk->requests, struct pending_request, *slot - 1);
}

/* Notes one half of a request. Gives the other if that has been seen, and otherwise a free one. */
static struct pending_request join_request(struct mpi_log *log, enum request_kind kind, uint64_t id,
                                           struct pending_request half)
{
    struct pending_request *known = find_request(log, kind, id);
    struct pending_request other = *known;
    bool fits = half.state == REQUEST_POSTED ? other.state == REQUEST_COMPLETED && other.time >= half.time
                                             : other.state == REQUEST_POSTED && other.time <= half.time;
    *known = fits ? (struct pending_request){0} : half;
    return fits ? other : (struct pending_request){0};
}

static struct message_end *end_at(GArray *ends, uint32_t index)
{
    return &g_array_index(ends, struct message_end, index);
}

static struct message_end new_end(uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    return (struct message_end){
        .time = time,
        .bytes = MAX(mpi->sent_bytes, mpi->received_bytes),
        .request_time = time,
        .posted_in = call,
        .completed_in = call,
        .probed_in = MPI_NONE,
        .partner = MPI_NONE,
        .comm = mpi->comm ? mpi->comm->index : MPI_NONE,
        .sender = mpi->world_peer,
        .receiver = mpi->world_peer,
        .tag = mpi->tag >= 0 && mpi->tag <= INT32_MAX ? (int32_t)mpi->tag : TRACE_ABSENT,
    };
}

static void start_send(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    struct message_end send = new_end(time, call, mpi);
    send.sender = log->walk->location->rank;
    if (mpi->kind == TRACE_MPI_ISEND) {
        struct pending_request end =
            join_request(log, REQUEST_SEND, mpi->request,
                         (struct pending_request){time, call, log->sends->len, REQUEST_POSTED});
        send.completed_in = end.state ? end.call : MPI_NONE;
    }
    append(log->sends, &send);
}

static void complete_send(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    struct pending_request start = join_request(log, REQUEST_SEND, mpi->request,
                                                (struct pending_request){time, call, 0, REQUEST_COMPLETED});
    if (start.state)
        end_at(log->sends, start.item)->completed_in = call;
}

static struct message_end new_receive(struct mpi_log *log, uint64_t time, uint32_t call,
                                      const struct trace_mpi *mpi)
{
    struct message_end receive = new_end(time, call, mpi);
    receive.receiver = log->walk->location->rank;
    struct mpi_log_walk *walk = log->walk;
    if (mpi->kind == TRACE_MPI_IRECV)
        return receive;
    receive.probed_in = walk->probe;
    receive.follows_probe = walk->probe != MPI_NONE && !walk->has_received_since_probe;
    /* Nothing tells whether a polling probe found anything, so only the very next receive may claim it. */
    if (walk->polling_probe.context && !receive.follows_probe)
        receive.probed_in = append(log->calls, &walk->polling_probe);
    walk->polling_probe.context = NULL;
    walk->has_received_since_probe = true;
    return receive;
}

static void post_receive(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    struct pending_request end =
        join_request(log, REQUEST_RECEIVE, mpi->request,
                     (struct pending_request){time, call, log->receives->len, REQUEST_POSTED});
    if (end.state) {
        end_at(log->receives, end.item)->posted_in = call;
        end_at(log->receives, end.item)->request_time = time;
        return;
    }
    struct message_end receive = new_receive(log, time, call, mpi);
    receive.completed_in = MPI_NONE;
    append(log->receives, &receive);
}

static void complete_receive(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    struct message_end receive = new_receive(log, time, call, mpi);
    GArray *open_calls = log->walk->open_calls;
    if (open_calls->len)
        g_array_index(open_calls, struct open_mpi_call, open_calls->len - 1).has_received = true;
    struct pending_request start = {0};
    if (mpi->kind == TRACE_MPI_IRECV)
        start = join_request(log, REQUEST_RECEIVE, mpi->request,
                             (struct pending_request){time, call, log->receives->len, REQUEST_COMPLETED});
    if (!start.state) {
        receive.request_time = mpi_log_call(log, call)->enter;
        append(log->receives, &receive);
        return;
    }
    struct message_end *posted = end_at(log->receives, start.item);
    receive.request_time = posted->request_time;
    receive.posted_in = posted->posted_in;
    receive.probed_in = posted->probed_in;
    receive.follows_probe = posted->follows_probe;
    *posted = receive;
}

static void cancel(struct mpi_log *log, const struct trace_mpi *mpi)
{
    for (enum request_kind kind = REQUEST_SEND; kind <= REQUEST_RECEIVE; kind++) {
        struct pending_request *request = find_request(log, kind, mpi->request);
        if (request->state != REQUEST_POSTED)
            continue;
        end_at(kind == REQUEST_SEND ? log->sends : log->receives, request->item)->is_cancelled = true;
        request->state = REQUEST_FREE;
    }
}

static enum mpi_role role_of_call(const struct mpi_log *log, uint32_t call)
{
    const struct trace_context *context = mpi_log_call(log, call)->context;
    return context ? role_of(log->walk, context->region) : ROLE_OTHER;
}

static void set_posting(const struct mpi_log *log, struct collective_part *part, uint32_t call)
{
    part->posted_in = call;
    part->started = mpi_log_call(log, call)->enter;
    if (role_of_call(log, call) == ROLE_FILE || role_of_call(log, call) == ROLE_FILE_POSTING)
        part->object = COLLECTIVE_ON_FILE;
}

static void post_collective(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    struct pending_request end = join_request(log, REQUEST_COLLECTIVE, mpi->request,
                                              (struct pending_request){time, call, 0, REQUEST_POSTED});
    if (end.state)
        set_posting(log, &g_array_index(log->collectives, struct collective_part, end.item), call);
}

static void complete_collective(struct mpi_log *log, uint64_t time, uint32_t call,
                                const struct trace_mpi *mpi)
{
    struct pending_request start = {0};
    if (mpi->kind == TRACE_MPI_COLLECTIVE_COMPLETE)
        start = join_request(log, REQUEST_COLLECTIVE, mpi->request,
                             (struct pending_request){time, call, log->collectives->len, REQUEST_COMPLETED});
    struct collective_part part = {
        .completed_in = call,
        .comm = mpi->comm ? mpi->comm->index : MPI_NONE,
        .rank = log->walk->location->rank,
        .root = mpi->world_peer,
        .operation = mpi->operation,
        .object = mpi->is_one_sided ? COLLECTIVE_ON_WINDOW : COLLECTIVE_ON_COMM,
        .moves_data = mpi->sent_bytes || mpi->received_bytes,
    };
    set_posting(log, &part, start.state ? start.call : call);
    append(log->collectives, &part);
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    struct mpi_log *log = self;
    if (io->kind != TRACE_IO_BEGIN || !io->is_collective || !io->handle->comm)
        return;
    uint32_t call = present_call(log, time);
    /* That has the records of a non-blocking collective. */
    if (role_of_call(log, call) == ROLE_FILE_POSTING)
        return;
    append(log->collectives, &(struct collective_part){.started = mpi_log_call(log, call)->enter,
                                                       .posted_in = call,
                                                       .completed_in = call,
                                                       .comm = io->handle->comm->index,
                                                       .rank = log->walk->location->rank,
                                                       .root = TRACE_ABSENT,
                                                       .operation = OTF2_COLLECTIVE_OP_BARRIER,
                                                       .object = COLLECTIVE_ON_FILE,
                                                       .is_io_record = true});
}

static struct lock_epoch *open_epoch(const struct mpi_log *log, guint index)
{
    return &g_array_index(log->epochs, struct lock_epoch,
                          g_array_index(log->walk->open_epochs, uint32_t, index));
}

/* NULL unless the thread has that lock. */
static struct lock_epoch *close_epoch(struct mpi_log *log, const struct trace_mpi *mpi)
{
    for (guint i = log->walk->open_epochs->len; i-- > 0;) {
        struct lock_epoch *epoch = open_epoch(log, i);
        if (epoch->comm == mpi->comm->index && epoch->target == mpi->world_peer) {
            g_array_remove_index_fast(log->walk->open_epochs, i);
            return epoch;
        }
    }
    return NULL;
}

static void lock_window(struct mpi_log *log, G_GNUC_UNUSED uint64_t time, uint32_t call,
                        const struct trace_mpi *mpi)
{
    /* The last release may have been only counted. */
    close_epoch(log, mpi);
    uint32_t index = append(log->epochs, &(struct lock_epoch){UINT64_MAX, call, MPI_NONE, MPI_NONE,
                                                              mpi->comm->index, log->walk->location->rank,
                                                              mpi->world_peer, mpi->is_exclusive});
    append(log->walk->open_epochs, &index);
}

static void unlock_window(struct mpi_log *log, G_GNUC_UNUSED uint64_t time, uint32_t call,
                          const struct trace_mpi *mpi)
{
    struct lock_epoch *epoch = close_epoch(log, mpi);
    if (!epoch)
        return;
    epoch->released_in = call;
    epoch->released = mpi_log_call(log, call)->enter;
}

static void keep_if_longest(struct mpi_log *log, const struct mpi_call *call, uint32_t *longest_in)
{
    const struct mpi_call *longest = *longest_in == MPI_NONE ? NULL : mpi_log_call(log, *longest_in);
    if (!longest || call->leave - call->enter > longest->leave - longest->enter)
        *longest_in = present_call(log, call->leave);
}

static struct active_epoch *open_active_epoch(const struct mpi_log *log, guint index)
{
    return &g_array_index(log->active_epochs, struct active_epoch,
                          g_array_index(log->walk->open_active_epochs, uint32_t, index));
}

/* A flush does not say which lock it is for, so it counts for the latest. */
static void note_access(struct mpi_log *log, const struct open_mpi_call *open)
{
    const struct mpi_call *call = &open->call;
    if (log->walk->open_epochs->len)
        keep_if_longest(log, call, &open_epoch(log, log->walk->open_epochs->len - 1)->longest_in);
    /* Whatever its target: a library may wait for all of the group's posts at the first access. */
    for (guint i = 0; open->window && i < log->walk->open_active_epochs->len; i++)
        if (!open_active_epoch(log, i)->is_exposure && open_active_epoch(log, i)->comm == open->window->index)
            keep_if_longest(log, call, &open_active_epoch(log, i)->longest_in);
}

/* A window has one epoch of each side at a time. So one that opens gives up an earlier one, whose end was
 * only counted. */
static void turn_active_epoch(struct mpi_log *log, uint64_t time, uint32_t call, const struct trace_mpi *mpi)
{
    bool opens = mpi->kind == TRACE_MPI_POST || mpi->kind == TRACE_MPI_START;
    bool is_exposure = mpi->kind == TRACE_MPI_POST || mpi->kind == TRACE_MPI_WAIT;
    GArray *open = log->walk->open_active_epochs;
    for (guint i = open->len; i-- > 0 && open_active_epoch(log, i)->opened_in != call;) {
        struct active_epoch *epoch = open_active_epoch(log, i);
        if (epoch->comm != mpi->comm->index || epoch->is_exposure != is_exposure)
            continue;
        epoch->closed_in = opens ? MPI_NONE : call;
        g_array_remove_index_fast(open, i);
    }
    if (!opens)
        return;
    int32_t own = log->walk->location->rank;
    uint32_t index =
        append(log->active_epochs, &(struct active_epoch){time, call, MPI_NONE, MPI_NONE, mpi->comm->index,
                                                          is_exposure ? mpi->world_peer : own,
                                                          is_exposure ? own : mpi->world_peer, is_exposure});
    append(open, &index);
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct mpi_log *log = self;
    const struct trace_location *location = log->walk->location;
    struct message_totals totals;
    if (!message_totals_read(&log->walk->totals, location, time, metric, values, &totals) || !totals.count)
        return;
    append(totals.operation > MESSAGES_COLLECTIVE ? log->counted_accesses : log->counted,
           &(struct counted_run){.since = totals.since,
                                 .last = totals.last,
                                 .count = totals.count,
                                 .operation = totals.operation,
                                 .location = location->index,
                                 .comm = totals.comm ? totals.comm->index : MPI_NONE,
                                 .rank = location->rank,
                                 .peer = totals.world_peer,
                                 .tag = totals.tag,
                                 .is_selected = log->walk->is_selected});
}

static void on_mpi(void *self, uint64_t time, const struct trace_mpi *mpi)
{
    static void (*const handlers[])(struct mpi_log *, uint64_t, uint32_t, const struct trace_mpi *) = {
        [TRACE_MPI_SEND] = start_send,
        [TRACE_MPI_ISEND] = start_send,
        [TRACE_MPI_ISEND_COMPLETE] = complete_send,
        [TRACE_MPI_IRECV_REQUEST] = post_receive,
        [TRACE_MPI_RECV] = complete_receive,
        [TRACE_MPI_IRECV] = complete_receive,
        [TRACE_MPI_COLLECTIVE_END] = complete_collective,
        [TRACE_MPI_COLLECTIVE_REQUEST] = post_collective,
        [TRACE_MPI_COLLECTIVE_COMPLETE] = complete_collective,
        [TRACE_MPI_LOCK] = lock_window,
        [TRACE_MPI_UNLOCK] = unlock_window,
        [TRACE_MPI_POST] = turn_active_epoch,
        [TRACE_MPI_START] = turn_active_epoch,
        [TRACE_MPI_COMPLETE] = turn_active_epoch,
        [TRACE_MPI_WAIT] = turn_active_epoch,
    };
    struct mpi_log *log = self;
    GArray *open_calls = log->walk->open_calls;
    if (mpi->kind == TRACE_MPI_REQUEST_CANCELLED)
        cancel(log, mpi);
    else if (mpi->kind >= TRACE_MPI_PUT && mpi->kind <= TRACE_MPI_ATOMIC && open_calls->len)
        g_array_index(open_calls, struct open_mpi_call, open_calls->len - 1).window = mpi->comm;
    else if (mpi->kind < G_N_ELEMENTS(handlers) && handlers[mpi->kind])
        handlers[mpi->kind](log, time, present_call(log, time), mpi);
}

static void note_unseen_receive(struct mpi_log *log, uint64_t time)
{
    static const struct trace_mpi anything = {.world_peer = TRACE_ABSENT, .tag = TRACE_ABSENT};
    struct message_end receive = new_receive(log, time, present_call(log, time), &anything);
    receive.request_time = mpi_log_call(log, receive.posted_in)->enter;
    receive.completed_in = MPI_NONE;
    receive.is_unseen = true;
    append(log->receives, &receive);
}

/* A poll that has a record has completed something, and with that the waiting is over. */
static void follow_polls(struct mpi_log_walk *walk, const struct open_mpi_call *open, enum mpi_role role)
{
    if ((role == ROLE_TEST || role == ROLE_POLLING_PROBE) && open->index == MPI_NONE) {
        poll_chain_extend(&walk->polls, open->call.enter, open->call.leave);
        walk->polls_end_in_probe = role == ROLE_POLLING_PROBE;
        if (walk->polls_end_in_probe)
            walk->polling_probe = open->call;
        return;
    }
    walk->polls = (struct poll_chain){0};
    if (role == ROLE_PROBE || open->call.waiting_since < walk->polling_probe.leave)
        walk->polling_probe.context = NULL;
}

/* A rank may open and close a session of its own. Only its last one ends together with the job. */
static void forget_early_end(struct mpi_log *log)
{
    GArray *parts = log->collectives;
    const struct collective_part *last =
        parts->len ? &g_array_index(parts, struct collective_part, parts->len - 1) : NULL;
    const struct trace_context *call = last ? mpi_log_call(log, last->completed_in)->context : NULL;
    if (call && last->completed_in >= log->walk->first_call && last->completed_in == last->posted_in &&
        g_str_equal(call->region->name, "MPI_Session_finalize"))
        g_array_set_size(parts, parts->len - 1);
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct mpi_log *log = self;
    GArray *open_calls = log->walk->open_calls;
    if (context->region->state != THREAD_RUNNING)
        poll_chain_regain_cpu(&log->walk->polls, time);
    if (context->region->paradigm != TRACE_PARADIGM_MPI || open_calls->len == 0)
        return;
    enum mpi_role role = role_of(log->walk, context->region);
    struct open_mpi_call *open = &g_array_index(open_calls, struct open_mpi_call, open_calls->len - 1);
    if (role == ROLE_RECEIVE && !open->has_received)
        note_unseen_receive(log, time);
    open->call.leave = time;
    open->call.is_unfinished = reader_number(log->walk->reader, log->walk->unfinished_attribute, 0) > 0;
    if (open->call.is_unfinished)
        present_call(log, time);
    if (role == ROLE_PROBE) {
        log->walk->probe = present_call(log, time);
        log->walk->has_received_since_probe = false;
    } else if (role == ROLE_ACCESS) {
        note_access(log, open);
    } else if (role == ROLE_START) {
        forget_early_end(log);
        g_hash_table_add(log->seen_from_init, GUINT_TO_POINTER((guint)log->walk->location->rank + 1));
    }
    follow_polls(log->walk, open, role);
    if (open->index != MPI_NONE)
        g_array_index(log->calls, struct mpi_call, open->index) = open->call;
    open_calls->len--;
}

static const struct trace_visitor visitor = {.location_begin = on_location,
                                             .thread_begin = on_thread,
                                             .enter = on_enter,
                                             .leave = on_leave,
                                             .metric = on_metric,
                                             .io = on_io,
                                             .mpi = on_mpi};

static struct mpi_log *mpi_log_new(const struct reader *reader)
{
    struct mpi_log *log = g_new(struct mpi_log, 1);
    *log = (struct mpi_log){
        .trace = reader_trace(reader),
        .calls = g_array_new(FALSE, FALSE, sizeof(struct mpi_call)),
        .sends = g_array_new(FALSE, FALSE, sizeof(struct message_end)),
        .receives = g_array_new(FALSE, FALSE, sizeof(struct message_end)),
        .collectives = g_array_new(FALSE, FALSE, sizeof(struct collective_part)),
        .counted = g_array_new(FALSE, FALSE, sizeof(struct counted_run)),
        .counted_accesses = g_array_new(FALSE, FALSE, sizeof(struct counted_run)),
        .epochs = g_array_new(FALSE, FALSE, sizeof(struct lock_epoch)),
        .active_epochs = g_array_new(FALSE, FALSE, sizeof(struct active_epoch)),
        .seen_from_init = g_hash_table_new(NULL, NULL),
        .walk = g_new(struct mpi_log_walk, 1),
    };
    *log->walk = (struct mpi_log_walk){.reader = reader,
                                       .unfinished_attribute = reader_attribute(reader, "unfinished"),
                                       .selection = reader_selection(reader),
                                       .open_calls = g_array_new(FALSE, FALSE, sizeof(struct open_mpi_call)),
                                       .roles = g_new0(uint8_t, log->trace->regions->len + 1),
                                       .open_epochs = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                       .open_active_epochs = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                       .requests = g_array_new(FALSE, FALSE, sizeof(struct pending_request))};
    message_totals_reader_init(&log->walk->totals, reader);
    return log;
}

struct mpi_log *mpi_log_read(struct reader *reader, GError **error)
{
    struct mpi_log *log = mpi_log_new(reader);
    reader_select(reader, NULL);
    bool is_read = reader_visit(reader, &visitor, log, error);
    reader_select(reader, log->walk->selection);
    if (is_read)
        return log;
    mpi_log_free(log);
    return NULL;
}

void mpi_log_free(struct mpi_log *log)
{
    pair_map_clear(&log->walk->request_index);
    g_array_unref(log->walk->requests);
    g_array_unref(log->walk->open_calls);
    g_array_unref(log->walk->open_epochs);
    g_array_unref(log->walk->open_active_epochs);
    g_free(log->walk->roles);
    g_free(log->walk);
    g_array_unref(log->calls);
    g_array_unref(log->sends);
    g_array_unref(log->receives);
    g_array_unref(log->collectives);
    g_array_unref(log->counted);
    g_array_unref(log->counted_accesses);
    g_array_unref(log->epochs);
    g_array_unref(log->active_epochs);
    g_hash_table_unref(log->seen_from_init);
    g_free(log);
}
