#include "report/activities.h"

#include "format/openmp_names.h"
#include "report/callers.h"
#include "report/occupants.h"
#include "report/rows.h"
#include "report/sweep.h"
#include "trace/walker.h"

const char *const activity_kind_names[ACTIVITY_KIND_COUNT] = {
    [ACTIVITY_COMPUTING] = "computing",
    [ACTIVITY_PREEMPTED] = "preempted",
    [ACTIVITY_IO] = "I/O",
    [ACTIVITY_MPI] = "MPI",
    [ACTIVITY_SLEEPING] = "sleeping",
    [ACTIVITY_BLOCKED] = "blocked",
    [ACTIVITY_UNKNOWN] = "unknown",
};

/* What the states give exactly. Samples and the CPUs' occupants then split it up. */
struct activity_account {
    double asked_ns;
    double seen_ns;
    double computing_ns;
    double sample_weight;
    double preempted_ns;
    double occupied_ns;
};

struct activity_walk {
    const struct trace *trace;
    const GArray *stretches;
    GStringChunk *texts;
    struct activity_account *accounts;
    struct rows activities;
    struct occupants *occupants;

    const struct walker *walker;
    struct sweep sweep;
    /* A call's file may be known only at its end, so its time is booked then. */
    GPtrArray *files; /* of the open calls; NULL for none */
    GArray *held;     /* of struct activity, since the innermost call's last boundary */
    bool is_alive;
    uint64_t since;
};

static void book(struct activity_walk *walk, uint32_t account, enum activity_kind kind, const char *what,
                 double ns)
{
    uint64_t text_and_kind = (uintptr_t)what * ACTIVITY_KIND_COUNT + kind;
    struct activity *sum = rows_find(&walk->activities, text_and_kind, account);
    *sum = (struct activity){account, kind, what, sum->ns + ns};
}

static const struct trace_region *innermost_call(const struct activity_walk *walk)
{
    return walker_innermost_call(walk->walker)->context->region;
}

static const struct trace_region *outermost_mpi_call(const struct activity_walk *walk)
{
    const struct walker_call *call = walker_outermost_call(walk->walker, TRACE_PARADIGM_MPI);
    return call ? call->context->region : NULL;
}

static bool is_in_system_call(const struct activity_walk *walk)
{
    return walk->walker->call_count && g_str_equal(innermost_call(walk)->binary, "[syscalls]");
}

static bool is_computing(const struct activity_walk *walk)
{
    return !walk->walker->wait && !is_in_system_call(walk) && !outermost_mpi_call(walk);
}

/* What the OpenMP runtime does, and a sleep without a stack, go to the construct that they are in. */
static const struct trace_context *culprit_of(const struct trace_context *context)
{
    for (const struct trace_context *frame = context; frame; frame = frame->parent) {
        if (frame->region->paradigm == TRACE_PARADIGM_OPENMP)
            return frame;
        if (frame == context_own_code(frame) && !openmp_is_runtime(frame->region->binary))
            break;
    }
    return context_own_code(context);
}

/* For all but computing and being preempted. */
static struct activity present_activity(const struct activity_walk *walk)
{
    const struct trace_region *mpi = outermost_mpi_call(walk);
    if (mpi)
        return (struct activity){
            .kind = g_str_has_prefix(mpi->name, "MPI_File_") ? ACTIVITY_IO : ACTIVITY_MPI, .what = mpi->name};
    if (!walk->walker->wait)
        return (struct activity){.kind = ACTIVITY_COMPUTING, .what = innermost_call(walk)->name};
    const struct trace_context *own = culprit_of(walk->walker->wait->parent);
    return (struct activity){.kind =
                                 walk->walker->state == THREAD_BLOCKED ? ACTIVITY_BLOCKED : ACTIVITY_SLEEPING,
                             .what = is_in_system_call(walk) ? innermost_call(walk)->name
                                     : own                   ? own->region->name
                                                             : NULL};
}

static void release_held(struct activity_walk *walk)
{
    if (walk->held->len == 0)
        return;
    uint32_t depth = walk->walker->call_count;
    const char *file = depth ? walk->files->pdata[depth - 1] : NULL;
    const char *io = NULL;
    if (file) {
        g_autofree char *text = g_strdup_printf("%s %s", innermost_call(walk)->name, file);
        io = g_string_chunk_insert_const(walk->texts, text);
    }
    for (guint i = 0; i < walk->held->len; i++) {
        const struct activity *part = &g_array_index(walk->held, struct activity, i);
        book(walk, part->account, io ? ACTIVITY_IO : part->kind, io ? io : part->what, part->ns);
    }
    g_array_set_size(walk->held, 0);
}

static void pass_within(struct activity_walk *walk, const struct stretch *stretch, uint64_t from, uint64_t to)
{
    struct activity_account *account = &walk->accounts[stretch->account];
    double ns = (double)stretch_overlap(stretch, from, to);
    account->seen_ns += ns;
    if (is_computing(walk)) {
        account->computing_ns += ns;
    } else if (walk->walker->state == THREAD_RUNNABLE) {
        account->preempted_ns += ns;
        if (walk->walker->cpu != TRACE_ABSENT)
            occupants_ask(walk->occupants, walk->walker->location->host, (uint32_t)walk->walker->cpu,
                          (struct stretch){MAX(from, stretch->from), MIN(to, stretch->to),
                                           .account = stretch->account});
    } else {
        struct activity part = present_activity(walk);
        part.account = stretch->account;
        part.ns = ns;
        if (is_in_system_call(walk) && !outermost_mpi_call(walk))
            g_array_append_val(walk->held, part);
        else
            book(walk, part.account, part.kind, part.what, ns);
    }
}

static void pass_time(struct activity_walk *walk)
{
    uint64_t from = walk->since;
    uint64_t time = walk->since = walk->walker->time;
    if (!walk->is_alive || time == from || sweep_is_over(&walk->sweep))
        return;
    sweep_to(&walk->sweep, from, time);
    for (guint i = 0; i < walk->sweep.open->len; i++)
        pass_within(walk, walk->sweep.open->pdata[i], from, time);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    struct activity_walk *walk = self;
    walk->is_alive = true;
    walk->since = walker->time;
}

/* Some tools' archives begin no threads. */
static void on_location_begin(void *self, const struct walker *walker)
{
    struct activity_walk *walk = self;
    walk->walker = walker;
    on_thread_begin(walk, walker);
    sweep_start(&walk->sweep, walk->stretches, walker->location->index);
}

static void on_location_end(void *self, G_GNUC_UNUSED const struct walker *walker)
{
    release_held(self);
}

static void on_thread_end(void *self, G_GNUC_UNUSED const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    pass_time(self);
    release_held(self);
    ((struct activity_walk *)self)->is_alive = false;
}

static void on_state_change(void *self, G_GNUC_UNUSED const struct walker *walker,
                            G_GNUC_UNUSED const struct trace_context *wait)
{
    pass_time(self);
}

static void on_cpu_change(void *self, G_GNUC_UNUSED const struct walker *walker, G_GNUC_UNUSED int32_t cpu)
{
    pass_time(self);
}

static void on_call_enter(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_context *context)
{
    struct activity_walk *walk = self;
    pass_time(walk);
    release_held(walk);
    walk->files->len = walker->call_count;
    g_ptr_array_add(walk->files, NULL);
}

static void on_call_leave(void *self, G_GNUC_UNUSED const struct walker *walker,
                          G_GNUC_UNUSED const struct walker_call *call)
{
    pass_time(self);
    release_held(self);
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    if (walker->call_count && io->handle->is_posix)
        ((struct activity_walk *)self)->files->pdata[walker->call_count - 1] = (char *)io->handle->file;
}

/* Until the end, a sampled function's `ns` is its samples' weight, under a kind that nothing else has. */
static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, double weight)
{
    struct activity_walk *walk = self;
    pass_time(walk);
    if (walk->sweep.open->len == 0 || !is_computing(walk) || !(weight > 0))
        return;
    const struct trace_context *own = culprit_of(context);
    for (guint i = 0; i < walk->sweep.open->len; i++) {
        const struct stretch *stretch = walk->sweep.open->pdata[i];
        if (walker->time > stretch->to)
            continue;
        walk->accounts[stretch->account].sample_weight += weight;
        book(walk, stretch->account, ACTIVITY_UNKNOWN, (own ? own : context)->region->name, weight);
    }
}

static void on_occupant(void *self, uint32_t account, const char *task, uint64_t nanoseconds)
{
    struct activity_walk *walk = self;
    walk->accounts[account].occupied_ns += (double)nanoseconds;
    book(walk, account, ACTIVITY_PREEMPTED, task, (double)nanoseconds);
}

static void turn_samples_into_time(struct activity_walk *walk)
{
    for (guint i = 0, count = walk->activities.all->len; i < count; i++) {
        struct activity *sampled = walk->activities.all->pdata[i];
        const struct activity_account *account = &walk->accounts[sampled->account];
        if (sampled->kind != ACTIVITY_UNKNOWN)
            continue;
        book(walk, sampled->account, ACTIVITY_COMPUTING, sampled->what,
             account->computing_ns * sampled->ns / account->sample_weight);
        sampled->ns = 0;
    }
}

static GArray *close_accounts(struct activity_walk *walk, uint32_t count)
{
    turn_samples_into_time(walk);
    for (uint32_t i = 0; i < count; i++) {
        const struct activity_account *account = &walk->accounts[i];
        double unsampled_ns = account->sample_weight > 0 ? 0 : account->computing_ns;
        book(walk, i, walk->trace->lacks_scheduling ? ACTIVITY_UNKNOWN : ACTIVITY_COMPUTING, NULL,
             unsampled_ns);
        book(walk, i, ACTIVITY_PREEMPTED, NULL, account->preempted_ns - account->occupied_ns);
        book(walk, i, ACTIVITY_UNKNOWN, NULL, account->asked_ns - account->seen_ns);
    }
    GArray *activities = g_array_new(FALSE, FALSE, sizeof(struct activity));
    for (guint i = 0; i < walk->activities.all->len; i++)
        if (((const struct activity *)walk->activities.all->pdata[i])->ns >= 0.5)
            g_array_append_vals(activities, walk->activities.all->pdata[i], 1);
    return activities;
}

static uint32_t open_accounts(struct activity_walk *walk)
{
    uint32_t count = 0;
    for (guint i = 0; i < walk->stretches->len; i++)
        count = MAX(count, g_array_index(walk->stretches, struct stretch, i).account + 1);
    walk->accounts = g_new0(struct activity_account, count + 1);
    for (guint i = 0; i < walk->stretches->len; i++) {
        const struct stretch *stretch = &g_array_index(walk->stretches, struct stretch, i);
        walk->accounts[stretch->account].asked_ns += (double)(stretch->to - stretch->from);
    }
    return count;
}

GArray *activities_find(struct reader *reader, GArray *stretches, GStringChunk *texts, GError **error)
{
    static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                                  .location_end = on_location_end,
                                                  .thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .cpu_change = on_cpu_change,
                                                  .call_enter = on_call_enter,
                                                  .call_leave = on_call_leave,
                                                  .sample = on_sample,
                                                  .io = on_io};
    stretches_sort(stretches);
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    g_autoptr(GArray) held = g_array_new(FALSE, FALSE, sizeof(struct activity));
    struct activity_walk walk = {.trace = reader_trace(reader),
                                 .stretches = stretches,
                                 .texts = texts,
                                 .activities = rows_new(sizeof(struct activity)),
                                 .occupants = occupants_new(reader_trace(reader)),
                                 .files = files,
                                 .held = held};
    uint32_t account_count = open_accounts(&walk);
    const struct trace_selection *selection = reader_selection(reader);
    reader_select(reader, NULL);
    bool is_read = stretches->len == 0 || walker_run(reader, WHOLE_ARCHIVE, &visitor, &walk, error);
    is_read = is_read && occupants_find(walk.occupants, reader, texts, on_occupant, &walk, error);
    reader_select(reader, selection);
    GArray *activities = is_read ? close_accounts(&walk, account_count) : NULL;
    occupants_free(walk.occupants);
    sweep_clear(&walk.sweep);
    rows_clear(&walk.activities);
    g_free(walk.accounts);
    return activities;
}

char *activity_describe(const struct activity *activity)
{
    static const char *const phrases[ACTIVITY_KIND_COUNT][2] = {
        [ACTIVITY_COMPUTING] = {"computing", "computing in "},
        [ACTIVITY_PREEMPTED] = {"preempted by [other]", "preempted by "},
        [ACTIVITY_IO] = {"in I/O", "in "},
        [ACTIVITY_MPI] = {"in MPI", "in "},
        [ACTIVITY_SLEEPING] = {"sleeping", "sleeping in "},
        [ACTIVITY_BLOCKED] = {"blocked", "blocked in "},
        [ACTIVITY_UNKNOWN] = {"not recorded", ""},
    };
    return g_strconcat(phrases[activity->kind][activity->what != NULL], activity->what, NULL);
}
