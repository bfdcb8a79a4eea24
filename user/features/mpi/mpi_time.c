#include "features/mpi/mpi_time.h"

#include "report/mpi_frames.h"

static struct mpi_process *find_process(struct mpi_time *self, const struct walker *walker)
{
    const struct trace_location *location = walker->location;
    /* Other tools' archives have no beginnings of threads. */
    bool is_group = !walker->in_thread;
    struct mpi_process *process =
        rows_find(&self->processes, is_group ? location->group_id : walker->thread.process, is_group);
    if (!process->command)
        *process =
            (struct mpi_process){.index = self->processes.all->len - 1,
                                 .rank = location->rank,
                                 .pid = is_group ? TRACE_ABSENT : walker->thread.pid,
                                 .command = is_group ? location->group_name : walker->thread.process_comm,
                                 .host = location->host,
                                 .begin = UINT64_MAX};
    return process;
}

/* Extends its life to the present event. */
static struct mpi_process *present_process(struct mpi_time *self, const struct walker *walker)
{
    if (!self->process)
        self->process = find_process(self, walker);
    self->process->begin = MIN(self->process->begin, walker->time);
    self->process->end = MAX(self->process->end, walker->time);
    return self->process;
}

static void on_location_begin(void *data, G_GNUC_UNUSED const struct walker *walker)
{
    struct mpi_time *self = data;
    self->process = NULL;
    self->thread_has_calls = false;
    g_hash_table_remove_all(self->posters);
}

static void on_thread_begin(void *data, const struct walker *walker)
{
    struct mpi_time *self = data;
    self->process = NULL;
    self->thread_has_calls = false;
    present_process(self, walker);
}

static void on_thread_end(void *data, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    present_process(data, walker);
}

struct mpi_usage *mpi_time_usage(struct mpi_time *self, const struct walker *walker,
                                 const struct trace_region *region, const struct trace_context *context)
{
    struct mpi_process *process = present_process(self, walker);
    process->calling_threads += !self->thread_has_calls;
    self->thread_has_calls = true;
    struct mpi_usage *usage =
        rows_find(&self->usages, context ? (uintptr_t)context : (uintptr_t)region, process->index);
    usage->process = process;
    usage->region = region;
    usage->context = context;
    return usage;
}

static void on_call_enter(void *data, const struct walker *walker, const struct trace_context *context)
{
    struct mpi_time *self = data;
    if (context->region->paradigm == TRACE_PARADIGM_MPI && !walker_outermost_call(walker, TRACE_PARADIGM_MPI))
        self->call = mpi_time_usage(self, walker, context->region, context);
}

/* A call counts where it begins, so that adjoining ranges add up. */
struct mpi_totals mpi_totals_of_call(const struct walker *walker, const struct walker_call *call)
{
    uint64_t duration = time_range_overlap(walker->range, call->since, walker->time);
    return (struct mpi_totals){
        .calls = time_range_contains(walker->range, call->since), .total_ns = duration, .most_ns = duration};
}

static void on_call_leave(void *data, const struct walker *walker, const struct walker_call *call)
{
    struct mpi_time *self = data;
    if (call->context->region->paradigm != TRACE_PARADIGM_MPI ||
        call != walker_outermost_call(walker, TRACE_PARADIGM_MPI))
        return;
    present_process(self, walker);
    struct mpi_totals totals = mpi_totals_of_call(walker, call);
    mpi_totals_add(&self->call->totals, &totals);
}

static void count_size(struct mpi_time *self, const struct trace_region *region, unsigned bits,
                       uint64_t messages, uint64_t bytes)
{
    struct mpi_size_class *size = rows_find(&self->sizes, (uintptr_t)region->name, bits);
    *size = (struct mpi_size_class){region, bits, size->messages + messages, size->bytes + bytes};
}

/* NULL outside the range. A non-blocking collective tells its bytes only when it completes. */
static struct mpi_usage *sender_of(struct mpi_time *self, const struct walker_call *call,
                                   const struct trace_mpi *mpi)
{
    void *usage = time_range_contains(self->range, call->since) ? self->call : NULL;
    void *request = GSIZE_TO_POINTER(mpi->request);
    void *poster = NULL;
    if (mpi->kind == TRACE_MPI_COLLECTIVE_REQUEST)
        g_hash_table_insert(self->posters, request, usage);
    bool was_posted = mpi->kind == TRACE_MPI_COLLECTIVE_COMPLETE &&
                      g_hash_table_steal_extended(self->posters, request, NULL, &poster);
    return was_posted ? poster : usage;
}

bool mpi_time_lacks_size(const struct mpi_time *time)
{
    return reader_number(time->reader, time->as_posted_attribute, 0) != 0;
}

static void on_mpi(void *data, const struct walker *walker, const struct trace_mpi *mpi)
{
    struct mpi_time *self = data;
    const struct walker_call *call = walker_outermost_call(walker, TRACE_PARADIGM_MPI);
    if (!call || !self->call)
        return;
    struct mpi_usage *sender = sender_of(self, call, mpi);
    if (sender && (mpi->sent_bytes || mpi->kind == TRACE_MPI_SEND || mpi->kind == TRACE_MPI_ISEND)) {
        sender->totals.sent_bytes += mpi->sent_bytes;
        count_size(self, sender->region, mpi->sent_bytes ? g_bit_storage(mpi->sent_bytes) : 0, 1,
                   mpi->sent_bytes);
    }
    if (!time_range_contains(self->range, call->since))
        return;
    self->call->totals.received_bytes += mpi->received_bytes;
    self->call->totals.has_unknown_size |= mpi_time_lacks_size(self);
}

static bool read_messages(const struct mpi_time *time, const struct walker *walker,
                          const struct trace_metric *metric, const double *values,
                          struct message_totals *messages)
{
    return message_totals_read(&time->messages, walker->location, walker->time, metric, values, messages) &&
           time_range_contains(time->range, messages->last);
}

bool mpi_time_read_counted(const struct mpi_time *time, const struct walker *walker,
                           const struct trace_metric *metric, const double *values, struct mpi_usage *counted)
{
    struct message_totals messages;
    if (read_messages(time, walker, metric, values, &messages)) {
        *counted = (struct mpi_usage){
            .region = messages.region,
            .context = messages.context,
            .comm = messages.comm,
            .totals = {.sent_bytes = messages.sent_bytes, .received_bytes = messages.received_bytes}};
        return true;
    }
    struct filtered_calls calls;
    if (!filtered_read(&time->filtered, walker->time, metric, values, &calls) ||
        calls.region->paradigm != TRACE_PARADIGM_MPI)
        return false;
    /* Uprobes put the bytes that were sent where MPI-IO has those of its files. */
    bool is_io = calls.operation || g_str_has_prefix(calls.region->name, "MPI_File_");
    *counted = (struct mpi_usage){.region = calls.region,
                                  .context = calls.context,
                                  .comm = calls.comm,
                                  .totals = {.calls = calls.count,
                                             .filtered = calls.count,
                                             .total_ns = calls.total_ns,
                                             .most_ns = calls.most_ns,
                                             .sent_bytes = is_io ? 0 : calls.bytes}};
    return true;
}

static void on_metric(void *data, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct mpi_time *self = data;
    struct mpi_usage counted;
    self->has_message_totals |= metric_is_message_totals(metric);
    if (!mpi_time_read_counted(self, walker, metric, values, &counted))
        return;
    mpi_totals_add(&mpi_time_usage(self, walker, counted.region, counted.context)->totals, &counted.totals);
    struct message_totals messages;
    uint64_t bytes = counted.totals.sent_bytes;
    if (!read_messages(self, walker, metric, values, &messages)) {
        if (bytes)
            count_size(self, counted.region, MPI_SIZE_UNKNOWN, counted.totals.calls, bytes);
    } else if (bytes || messages.operation == MESSAGES_SENT) {
        count_size(self, counted.region,
                   messages.bits == TRACE_ABSENT ? MPI_SIZE_UNKNOWN : (unsigned)messages.bits, messages.count,
                   bytes);
    }
}

const struct walker_visitor mpi_time_visitor = {.location_begin = on_location_begin,
                                                .thread_begin = on_thread_begin,
                                                .thread_end = on_thread_end,
                                                .call_enter = on_call_enter,
                                                .call_leave = on_call_leave,
                                                .metric = on_metric,
                                                .mpi = on_mpi};

void mpi_time_init(struct mpi_time *time, const struct reader *reader, struct time_range range)
{
    *time = (struct mpi_time){.range = range,
                              .processes = rows_new(sizeof(struct mpi_process)),
                              .usages = rows_new(sizeof(struct mpi_usage)),
                              .sizes = rows_new(sizeof(struct mpi_size_class)),
                              .posters = g_hash_table_new(NULL, NULL),
                              .reader = reader,
                              .as_posted_attribute = reader_attribute(reader, "as_posted")};
    filtered_reader_init(&time->filtered, reader, range);
    message_totals_reader_init(&time->messages, reader);
}

void mpi_time_finish(struct mpi_time *time)
{
    for (guint i = 0; i < time->usages.all->len; i++) {
        const struct mpi_usage *usage = time->usages.all->pdata[i];
        struct mpi_process *process = time->processes.all->pdata[usage->process->index];
        process->has_calls = true;
        if (mpi_function_sets_up(usage->region))
            process->setup_ns += usage->totals.total_ns;
        else
            mpi_totals_add(&process->totals, &usage->totals);
    }
}

void mpi_time_clear(struct mpi_time *time)
{
    rows_clear(&time->processes);
    rows_clear(&time->usages);
    rows_clear(&time->sizes);
    g_hash_table_unref(time->posters);
}

void mpi_totals_add(struct mpi_totals *sum, const struct mpi_totals *part)
{
    sum->calls += part->calls;
    sum->filtered += part->filtered;
    sum->total_ns += part->total_ns;
    sum->most_ns = MAX(sum->most_ns, part->most_ns);
    sum->sent_bytes += part->sent_bytes;
    sum->received_bytes += part->received_bytes;
    sum->has_unknown_size |= part->has_unknown_size;
}

bool mpi_function_sets_up(const struct trace_region *region)
{
    const char *name = mpi_function_name(region);
    return name &&
           g_strv_contains((const char *const[]){"MPI_Init", "MPI_Init_thread", "MPI_Finalize", NULL}, name);
}

uint64_t mpi_process_time(const struct mpi_time *time, const struct mpi_process *process)
{
    uint64_t lifetime = time_range_overlap(time->range, process->begin, process->end);
    return lifetime - MIN(lifetime, process->setup_ns);
}
