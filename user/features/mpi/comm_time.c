#include "features/mpi/comm_time.h"

/* The start of a send names its communicator. Of a receive or a collective, only the completion does. */
struct posted_request {
    uint64_t id;
    const struct trace_comm *comm;
    struct mpi_totals waiting; /* of the call that posted it, until the communicator is known */
    bool is_in_range;
};

static void add(struct comm_time *self, const struct trace_comm *comm, struct mpi_totals part)
{
    const struct mpi_process *process = self->time->process;
    if (!process)
        return;
    struct mpi_usage *usage = rows_find(&self->usages, (uintptr_t)comm, process->index);
    usage->process = process;
    usage->comm = comm;
    mpi_totals_add(&usage->totals, &part);
}

static void close_request(struct comm_time *self, struct posted_request *request,
                          const struct trace_comm *comm)
{
    add(self, comm, request->waiting);
    if (self->posted == request)
        self->posted = NULL;
    g_hash_table_remove(self->requests, &request->id);
}

static void close_all_requests(void *data, G_GNUC_UNUSED const struct walker *walker)
{
    struct comm_time *self = data;
    g_autoptr(GList) requests = g_hash_table_get_values(self->requests);
    for (const GList *each = requests; each; each = each->next)
        close_request(self, each->data, NULL);
    self->comm = NULL;
}

static void on_thread_end(void *data, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    close_all_requests(data, walker);
}

static void open_request(struct comm_time *self, const struct trace_mpi *mpi, bool is_in_range)
{
    struct posted_request request = {.id = mpi->request, .comm = mpi->comm, .is_in_range = is_in_range};
    struct posted_request *kept = g_memdup2(&request, sizeof request);
    g_hash_table_insert(self->requests, &kept->id, kept);
    if (!self->posted)
        self->posted = kept;
}

static void on_mpi(void *data, const struct walker *walker, const struct trace_mpi *mpi)
{
    struct comm_time *self = data;
    const struct walker_call *call = walker_outermost_call(walker, TRACE_PARADIGM_MPI);
    if (!call)
        return;
    bool is_in_range = time_range_contains(walker->range, call->since);
    bool posts = mpi->kind == TRACE_MPI_ISEND || mpi->kind == TRACE_MPI_IRECV_REQUEST ||
                 mpi->kind == TRACE_MPI_COLLECTIVE_REQUEST;
    struct posted_request *known = mpi->request ? g_hash_table_lookup(self->requests, &mpi->request) : NULL;
    const struct trace_comm *comm = mpi->comm || !known || posts ? mpi->comm : known->comm;
    bool sent_in_range = known && !posts ? known->is_in_range : is_in_range;
    if (known && mpi->kind != TRACE_MPI_REQUEST_TEST)
        close_request(self, known, posts ? NULL : comm);
    if (posts)
        open_request(self, mpi, is_in_range);
    if (!self->comm)
        self->comm = comm;
    add(self, comm,
        (struct mpi_totals){.sent_bytes = sent_in_range ? mpi->sent_bytes : 0,
                            .received_bytes = is_in_range ? mpi->received_bytes : 0,
                            .has_unknown_size = is_in_range && mpi_time_lacks_size(self->time)});
}

static void on_call_leave(void *data, const struct walker *walker, const struct walker_call *call)
{
    struct comm_time *self = data;
    if (call->context->region->paradigm != TRACE_PARADIGM_MPI ||
        call != walker_outermost_call(walker, TRACE_PARADIGM_MPI))
        return;
    struct mpi_totals totals = mpi_function_sets_up(call->context->region) ? (struct mpi_totals){0}
                                                                           : mpi_totals_of_call(walker, call);
    if (!self->comm && self->posted)
        self->posted->waiting = totals;
    else
        add(self, self->comm, totals);
    self->comm = NULL;
    self->posted = NULL;
}

static void on_metric(void *data, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct comm_time *self = data;
    struct mpi_usage counted;
    if (mpi_time_read_counted(self->time, walker, metric, values, &counted) &&
        !mpi_function_sets_up(counted.region))
        add(self, counted.comm, counted.totals);
}

const struct walker_visitor comm_time_visitor = {.thread_end = on_thread_end,
                                                 .location_end = close_all_requests,
                                                 .call_leave = on_call_leave,
                                                 .metric = on_metric,
                                                 .mpi = on_mpi};

void comm_time_init(struct comm_time *comms, struct mpi_time *time)
{
    *comms = (struct comm_time){.usages = rows_new(sizeof(struct mpi_usage)),
                                .time = time,
                                .requests = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free)};
}

void comm_time_clear(struct comm_time *comms)
{
    rows_clear(&comms->usages);
    g_hash_table_unref(comms->requests);
}

char *comm_list_members(const struct trace_comm *comm)
{
    const int32_t *members = comm->members;
    GString *list = g_string_new(NULL);
    for (uint32_t first = 0, last = 0; first < comm->size; first = ++last) {
        while (last + 1 < comm->size && last + 1 != comm->first_side &&
               (members[first] == TRACE_ABSENT ? members[last + 1] == TRACE_ABSENT
                                               : members[last + 1] - 1 == members[last]))
            last++;
        g_string_append(list, first == 0 ? "" : first == comm->first_side ? " | " : ",");
        if (members[first] == TRACE_ABSENT)
            g_string_append_c(list, '?');
        else
            g_string_append_printf(list, "%d", members[first]);
        if (members[last] > members[first])
            g_string_append_printf(list, "-%d", members[last]);
    }
    return g_string_free(list, FALSE);
}
