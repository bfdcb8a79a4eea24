#include "report/meanwhile.h"

#include "report/callers.h"
#include "report/occupants.h"
#include "report/rows.h"
#include "report/sweep.h"
#include "symbols/openmp_runtimes.h"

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
struct account {
    double asked_ns;
    double seen_ns;
    double computing_ns;
    double sample_weight;
    double preempted_ns;
    double occupied_ns;
};

/* An open call. Its file may be known only at its end, so its time is booked then. */
struct frame {
    const struct trace_region *region;
    const char *file;
};

struct walk {
    const struct trace *trace;
    const GArray *stretches;
    GStringChunk *texts;
    struct account *accounts;
    struct rows activities;
    struct occupants *occupants;

    const struct trace_location *location;
    struct sweep sweep;
    GArray *frames;
    GArray *held;                      /* of struct activity, since the innermost call's last boundary */
    const struct trace_context *state; /* NULL while it runs */
    int32_t cpu;
    bool is_alive;
    uint64_t since;
};

static void book(struct walk *walk, uint32_t account, enum activity_kind kind, const char *what, double ns)
{
    uint64_t text_and_kind = (uintptr_t)what * ACTIVITY_KIND_COUNT + kind;
    struct activity *sum = rows_find(&walk->activities, text_and_kind, account);
    *sum = (struct activity){account, kind, what, sum->ns + ns};
}

static struct frame *innermost_call(const struct walk *walk)
{
    return walk->frames->len ? &g_array_index(walk->frames, struct frame, walk->frames->len - 1) : NULL;
}

static const struct trace_region *outermost_mpi_call(const struct walk *walk)
{
    for (guint i = 0; i < walk->frames->len; i++)
        if (g_array_index(walk->frames, struct frame, i).region->paradigm == TRACE_PARADIGM_MPI)
            return g_array_index(walk->frames, struct frame, i).region;
    return NULL;
}

static bool is_in_system_call(const struct walk *walk)
{
    return walk->frames->len && g_str_equal(innermost_call(walk)->region->binary, "[syscalls]");
}

static bool is_computing(const struct walk *walk)
{
    return !walk->state && !is_in_system_call(walk) && !outermost_mpi_call(walk);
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
static struct activity present_activity(const struct walk *walk)
{
    const struct trace_region *mpi = outermost_mpi_call(walk);
    if (mpi)
        return (struct activity){
            .kind = g_str_has_prefix(mpi->name, "MPI_File_") ? ACTIVITY_IO : ACTIVITY_MPI, .what = mpi->name};
    if (!walk->state)
        return (struct activity){.kind = ACTIVITY_COMPUTING, .what = innermost_call(walk)->region->name};
    const struct trace_context *own = culprit_of(walk->state->parent);
    return (struct activity){.kind = walk->state->region->state == THREAD_BLOCKED ? ACTIVITY_BLOCKED
                                                                                  : ACTIVITY_SLEEPING,
                             .what = is_in_system_call(walk) ? innermost_call(walk)->region->name
                                     : own                   ? own->region->name
                                                             : NULL};
}

static void release_held(struct walk *walk)
{
    if (walk->held->len == 0)
        return;
    const struct frame *call = innermost_call(walk);
    const char *io = NULL;
    if (call && call->file) {
        g_autofree char *text = g_strdup_printf("%s %s", call->region->name, call->file);
        io = g_string_chunk_insert_const(walk->texts, text);
    }
    for (guint i = 0; i < walk->held->len; i++) {
        const struct activity *part = &g_array_index(walk->held, struct activity, i);
        book(walk, part->account, io ? ACTIVITY_IO : part->kind, io ? io : part->what, part->ns);
    }
    g_array_set_size(walk->held, 0);
}

static void pass_within(struct walk *walk, const struct stretch *stretch, uint64_t from, uint64_t to)
{
    struct account *account = &walk->accounts[stretch->account];
    double ns = (double)stretch_overlap(stretch, from, to);
    account->seen_ns += ns;
    if (is_computing(walk)) {
        account->computing_ns += ns;
    } else if (walk->state && walk->state->region->state == THREAD_RUNNABLE) {
        account->preempted_ns += ns;
        if (walk->cpu != TRACE_ABSENT)
            occupants_ask(walk->occupants, walk->location->host, (uint32_t)walk->cpu,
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

static void pass_time(struct walk *walk, uint64_t time)
{
    uint64_t from = walk->since;
    walk->since = time;
    if (!walk->is_alive || time == from || sweep_is_over(&walk->sweep))
        return;
    sweep_to(&walk->sweep, from, time);
    for (guint i = 0; i < walk->sweep.open->len; i++)
        pass_within(walk, walk->sweep.open->pdata[i], from, time);
}

static void start_thread(struct walk *walk, uint64_t time)
{
    release_held(walk);
    g_array_set_size(walk->frames, 0);
    walk->state = NULL;
    walk->cpu = TRACE_ABSENT;
    walk->is_alive = true;
    walk->since = time;
}

static void on_location(void *self, const struct trace_location *location)
{
    struct walk *walk = self;
    start_thread(walk, 0);
    walk->location = location;
    sweep_start(&walk->sweep, walk->stretches, location->index);
}

static void on_thread_begin(void *self, uint64_t time, G_GNUC_UNUSED const struct trace_thread *thread)
{
    start_thread(self, time);
}

static void on_thread_end(void *self, uint64_t time, G_GNUC_UNUSED const struct trace_thread_end *end)
{
    pass_time(self, time);
    ((struct walk *)self)->is_alive = false;
}

static void on_enter(void *self, uint64_t time, const struct trace_context *context)
{
    struct walk *walk = self;
    pass_time(walk, time);
    if (context->region->state != THREAD_RUNNING) {
        walk->state = context;
        return;
    }
    release_held(walk);
    g_array_append_val(walk->frames, ((struct frame){.region = context->region}));
}

static void on_leave(void *self, uint64_t time, const struct trace_context *context)
{
    struct walk *walk = self;
    pass_time(walk, time);
    if (context->region->state != THREAD_RUNNING) {
        walk->state = NULL;
        return;
    }
    release_held(walk);
    walk->frames->len -= walk->frames->len > 0;
}

static void on_io(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_io *io)
{
    struct frame *call = innermost_call(self);
    if (call && io->handle->is_posix)
        call->file = io->handle->file;
}

/* Until the end, a sampled function's `ns` is its samples' weight, under a kind that nothing else has. */
static void on_sample(void *self, uint64_t time, const struct trace_context *context,
                      G_GNUC_UNUSED const struct trace_generator *generator, double weight)
{
    struct walk *walk = self;
    pass_time(walk, time);
    if (walk->sweep.open->len == 0 || !is_computing(walk) || !(weight > 0))
        return;
    const struct trace_context *own = culprit_of(context);
    for (guint i = 0; i < walk->sweep.open->len; i++) {
        const struct stretch *stretch = walk->sweep.open->pdata[i];
        if (time > stretch->to)
            continue;
        walk->accounts[stretch->account].sample_weight += weight;
        book(walk, stretch->account, ACTIVITY_UNKNOWN, (own ? own : context)->region->name, weight);
    }
}

static void on_metric(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct walk *walk = self;
    int32_t cpu = 0;
    if (!sweep_is_over(&walk->sweep) && metric_gives_cpu(metric, values, &cpu)) {
        pass_time(walk, time);
        walk->cpu = cpu;
    }
}

static void on_occupant(void *self, uint32_t account, const char *task, uint64_t nanoseconds)
{
    struct walk *walk = self;
    walk->accounts[account].occupied_ns += (double)nanoseconds;
    book(walk, account, ACTIVITY_PREEMPTED, task, (double)nanoseconds);
}

static void turn_samples_into_time(struct walk *walk)
{
    for (guint i = 0, count = walk->activities.all->len; i < count; i++) {
        struct activity *sampled = walk->activities.all->pdata[i];
        const struct account *account = &walk->accounts[sampled->account];
        if (sampled->kind != ACTIVITY_UNKNOWN)
            continue;
        book(walk, sampled->account, ACTIVITY_COMPUTING, sampled->what,
             account->computing_ns * sampled->ns / account->sample_weight);
        sampled->ns = 0;
    }
}

static GArray *close_accounts(struct walk *walk, uint32_t count)
{
    turn_samples_into_time(walk);
    for (uint32_t i = 0; i < count; i++) {
        const struct account *account = &walk->accounts[i];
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

static uint32_t open_accounts(struct walk *walk)
{
    uint32_t count = 0;
    for (guint i = 0; i < walk->stretches->len; i++)
        count = MAX(count, g_array_index(walk->stretches, struct stretch, i).account + 1);
    walk->accounts = g_new0(struct account, count + 1);
    for (guint i = 0; i < walk->stretches->len; i++) {
        const struct stretch *stretch = &g_array_index(walk->stretches, struct stretch, i);
        walk->accounts[stretch->account].asked_ns += (double)(stretch->to - stretch->from);
    }
    return count;
}

GArray *meanwhile_find(struct reader *reader, GArray *stretches, GStringChunk *texts, GError **error)
{
    static const struct trace_visitor visitor = {.location_begin = on_location,
                                                 .thread_begin = on_thread_begin,
                                                 .thread_end = on_thread_end,
                                                 .enter = on_enter,
                                                 .leave = on_leave,
                                                 .sample = on_sample,
                                                 .metric = on_metric,
                                                 .io = on_io};
    stretches_sort(stretches);
    g_autoptr(GArray) frames = g_array_new(FALSE, FALSE, sizeof(struct frame));
    g_autoptr(GArray) held = g_array_new(FALSE, FALSE, sizeof(struct activity));
    struct walk walk = {.trace = reader_trace(reader),
                        .stretches = stretches,
                        .texts = texts,
                        .activities = rows_new(sizeof(struct activity)),
                        .occupants = occupants_new(reader_trace(reader)),
                        .frames = frames,
                        .held = held};
    uint32_t account_count = open_accounts(&walk);
    const struct trace_selection *selection = reader_selection(reader);
    reader_select(reader, NULL);
    bool is_read = stretches->len == 0 || reader_visit(reader, &visitor, &walk, error);
    release_held(&walk);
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
