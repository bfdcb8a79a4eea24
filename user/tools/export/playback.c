#include "tools/export/playback.h"

#include <string.h>

#include "base/units.h"
#include "trace/message_totals.h"
#include "trace/reader_guard.h"

/* A call or a wait, among the frames. */
struct played_call {
    const struct trace_context *context;
    guint depth; /* the number of frames up to and with its own */
};

struct playback {
    const struct export_request *request;
    const struct trace *trace;
    const struct listener *listener;
    void *self;
    struct messages *messages;
    struct readings *readings;
    struct filtered_reader filtered;
    struct trace_region running;
    uint64_t push_count;
    GPtrArray *path;    /* regions, innermost first */
    uint64_t period_ns; /* of the latest sample; 0 where samples do not count time */

    /* Of the track: */
    const struct trace_location *location;
    const struct trace_thread *thread; /* NULL for what the location holds besides threads */
    enum {
        BEFORE_RANGE,
        WITHIN_RANGE,
        PAST_RANGE
    } phase;
    bool has_begun; /* for the listener */
    bool in_gap;
    uint64_t start;
    uint64_t changed; /* the time of the last event that had a context */
    uint64_t latest;
    GArray *frames;
    GArray *calls;
};

#define TELL(playback, what, ...) \
    ((playback)->listener->what ? (playback)->listener->what((playback)->self, __VA_ARGS__) : (void)0)

static struct timeline_frame frame_at(const struct playback *playback, guint depth)
{
    return g_array_index(playback->frames, struct timeline_frame, depth);
}

static void show_track(struct playback *playback, uint64_t time)
{
    playback->phase = WITHIN_RANGE;
    playback->has_begun = true;
    TELL(playback, track_begin, time, playback->location, playback->thread);
    for (guint i = 0; i < playback->frames->len; i++)
        TELL(playback, push, time, frame_at(playback, i));
    if (playback->in_gap)
        TELL(playback, gap, time, true);
}

static void hide_track(struct playback *playback, uint64_t time)
{
    playback->phase = PAST_RANGE;
    if (playback->in_gap)
        TELL(playback, gap, time, false);
    for (guint i = playback->frames->len; i-- > 0;)
        TELL(playback, pop, time, frame_at(playback, i), false);
    TELL(playback, track_end, time);
}

/* Opens and closes the track where it crosses the range's edges. True while it is within. */
static bool reach(struct playback *playback, uint64_t time)
{
    struct time_range range = playback->request->range;
    playback->latest = time;
    if (playback->phase == BEFORE_RANGE && time >= range.from && playback->start < range.to)
        show_track(playback, MAX(playback->start, range.from));
    if (playback->phase == WITHIN_RANGE && time >= range.to)
        hide_track(playback, range.to);
    return playback->phase == WITHIN_RANGE;
}

static void push(struct playback *playback, uint64_t time, const struct trace_region *region,
                 enum frame_kind kind)
{
    struct timeline_frame frame = {region, kind};
    if (reach(playback, time))
        TELL(playback, push, time, frame);
    g_array_append_val(playback->frames, frame);
    /* One event may change thousands of frames, which the guard must not take for libotf2 spinning. */
    if (++playback->push_count % GUARD_BATCH == 0)
        guard_renew();
}

static void pop(struct playback *playback, uint64_t time, bool is_leave)
{
    if (reach(playback, time))
        TELL(playback, pop, time, frame_at(playback, playback->frames->len - 1), is_leave);
    playback->frames->len--;
}

static void pop_to(struct playback *playback, uint64_t time, guint depth)
{
    while (playback->frames->len > depth)
        pop(playback, time, false);
}

static struct played_call innermost_call(const struct playback *playback)
{
    const GArray *calls = playback->calls;
    return calls->len ? g_array_index(calls, struct played_call, calls->len - 1) : (struct played_call){0};
}

static bool is_known_to_run(const struct playback *playback)
{
    return playback->thread && track_shows_waits(playback->trace, playback->thread) && !playback->in_gap;
}

/* Before any event: what the time since the last has shown. True if the event is within the range. */
static bool advance(struct playback *playback, uint64_t time)
{
    uint64_t period = playback->period_ns;
    uint64_t since = playback->latest;
    guint entered = innermost_call(playback).depth;
    if (period && time - playback->changed > 2 * period && playback->frames->len > entered &&
        frame_at(playback, entered).kind == FRAME_INFERRED) {
        since = MAX(since, playback->changed + period);
        pop_to(playback, since, entered);
    }
    if (playback->frames->len == 0 && since < time && is_known_to_run(playback))
        push(playback, since, &playback->running, FRAME_RUNNING);
    return reach(playback, time);
}

/* Makes the frames below the innermost call those of the context. Other tools' contexts may not lie below it.
 */
static void infer(struct playback *playback, uint64_t time, const struct trace_context *context)
{
    struct played_call call = innermost_call(playback);
    GPtrArray *path = playback->path;
    path->len = 0;
    for (; context && context != call.context; context = context->parent)
        g_ptr_array_add(path, (void *)context->region);
    guint left = path->len;
    guint depth = call.depth;
    for (; left && depth < playback->frames->len && frame_at(playback, depth).region == path->pdata[left - 1];
         left--)
        depth++;
    pop_to(playback, time, depth);
    while (left > 0)
        push(playback, time, path->pdata[--left], FRAME_INFERRED);
    playback->changed = time;
}

static bool is_left_out(const struct playback *playback)
{
    return playback->request->rows->row_of[playback->location->index] == NO_ROW;
}

static void begin_track(struct playback *playback, uint64_t time, const struct trace_thread *thread)
{
    playback->thread = thread;
    playback->phase = is_left_out(playback) ? PAST_RANGE : BEFORE_RANGE;
    playback->has_begun = false;
    playback->start = playback->changed = playback->latest = time;
}

static void end_track(struct playback *playback, uint64_t time)
{
    if ((playback->thread || playback->has_begun || playback->frames->len) && advance(playback, time))
        hide_track(playback, time);
    readings_end_track(playback->readings, time);
    playback->frames->len = 0;
    playback->calls->len = 0;
}

static void on_location_begin(void *self, const struct walker *walker)
{
    struct playback *playback = self;
    playback->location = walker->location;
    playback->in_gap = false;
    messages_rewind(playback->messages, walker->location);
    begin_track(playback, 0, NULL);
}

static void on_location_end(void *self, const struct walker *walker)
{
    struct playback *playback = self;
    end_track(playback, walker->location->holds_threads ? playback->latest : playback->trace->length_ns);
}

static void on_thread_begin(void *self, const struct walker *walker)
{
    end_track(self, walker->time);
    begin_track(self, walker->time, &walker->thread);
}

static void on_thread_end(void *self, const struct walker *walker,
                          G_GNUC_UNUSED const struct trace_thread_end *end)
{
    end_track(self, walker->time);
    begin_track(self, walker->time, NULL);
}

static void on_enter(void *self, const struct walker *walker, const struct trace_context *context)
{
    struct playback *playback = self;
    advance(playback, walker->time);
    infer(playback, walker->time, context->parent);
    push(playback, walker->time, context->region, FRAME_ENTERED);
    g_array_append_val(playback->calls, ((struct played_call){context, playback->frames->len}));
}

static void on_leave(void *self, const struct walker *walker, G_GNUC_UNUSED const struct walker_call *call)
{
    struct playback *playback = self;
    advance(playback, walker->time);
    pop_to(playback, walker->time, innermost_call(playback).depth);
    pop(playback, walker->time, true);
    playback->calls->len--;
    playback->changed = walker->time;
}

static void on_state_change(void *self, const struct walker *walker, const struct trace_context *wait)
{
    if (walker->wait)
        on_leave(self, walker, NULL);
    if (wait)
        on_enter(self, walker, wait);
}

static uint64_t period_of(const struct trace_generator *generator, double weight)
{
    return generator->counts_time && weight > 0 ? (uint64_t)MIN(weight * NS_PER_S + 0.5, 0x1p60) : 0;
}

static void on_sample(void *self, const struct walker *walker, const struct trace_context *context,
                      const struct trace_generator *generator, double weight)
{
    struct playback *playback = self;
    if (advance(playback, walker->time))
        TELL(playback, sample, walker->time, context);
    infer(playback, walker->time, context);
    playback->period_ns = period_of(generator, weight);
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct playback *playback = self;
    if (metric->member_count == 0 || metric_is_message_totals(metric))
        return;
    const struct trace_member *first = metric->members[0];
    bool is_within = advance(playback, walker->time);
    struct filtered_calls calls;
    if (g_str_equal(first->name, FILTERED_CALLS)) {
        if (is_within && filtered_read(&playback->filtered, walker->time, metric, values, &calls))
            TELL(playback, filtered, walker->time, &calls);
    } else if (!metric->scope && !first->accumulates && strstr(first->name, "::")) {
        if (is_within)
            TELL(playback, hit, walker->time, metric, values);
    } else if (playback->listener->stretch) {
        readings_add(playback->readings, playback->start, walker, metric, values);
    }
}

static void on_stretch(void *self, const struct value_stretch *stretch)
{
    struct playback *playback = self;
    if (playback->has_begun)
        TELL(playback, stretch, stretch);
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct playback *playback = self;
    if (advance(playback, walker->time))
        TELL(playback, io, walker->time, io);
}

static void on_mpi(void *self, const struct walker *walker, const struct trace_mpi *mpi)
{
    struct playback *playback = self;
    if (!advance(playback, walker->time))
        return;
    TELL(playback, mpi, walker->time, mpi);
    uint32_t index = 0;
    for (enum message_side side = 0; side < SIDE_COUNT; side++)
        while (messages_take(playback->messages, side, playback->location, walker->time, &index))
            TELL(playback, message, index, side);
}

static void on_gap(void *self, const struct walker *walker, bool begins)
{
    struct playback *playback = self;
    if (begins == playback->in_gap)
        return;
    /* Between threads, a gap must not make a track of its own. */
    bool is_between_threads = playback->location->holds_threads && !playback->thread && !playback->has_begun;
    if (!is_between_threads && advance(playback, walker->time)) {
        pop_to(playback, walker->time, innermost_call(playback).depth);
        TELL(playback, gap, walker->time, begins);
    }
    playback->in_gap = begins;
}

bool playback_run(const struct export_request *request, struct messages *messages,
                  const struct listener *listener, void *self, GError **error)
{
    static const struct walker_visitor visitor = {.location_begin = on_location_begin,
                                                  .location_end = on_location_end,
                                                  .thread_begin = on_thread_begin,
                                                  .thread_end = on_thread_end,
                                                  .state_change = on_state_change,
                                                  .call_enter = on_enter,
                                                  .call_leave = on_leave,
                                                  .sample = on_sample,
                                                  .metric = on_metric,
                                                  .io = on_io,
                                                  .mpi = on_mpi,
                                                  .gap = on_gap};
    const struct trace *trace = reader_trace(request->reader);
    struct playback playback = {
        .request = request,
        .trace = trace,
        .listener = listener,
        .self = self,
        .messages = messages,
        .running = {.index = trace->regions->len, .name = "[running]", .binary = "", .file = ""},
        .path = g_ptr_array_new(),
        .frames = g_array_new(FALSE, FALSE, sizeof(struct timeline_frame)),
        .calls = g_array_new(FALSE, FALSE, sizeof(struct played_call)),
    };
    playback.readings = readings_new(request->reader, request->range, on_stretch, &playback);
    filtered_reader_init(&playback.filtered, request->reader, WHOLE_ARCHIVE);
    bool is_read = walker_run(request->reader, WHOLE_ARCHIVE, &visitor, &playback, error);
    readings_free(playback.readings);
    g_ptr_array_unref(playback.path);
    g_array_unref(playback.frames);
    g_array_unref(playback.calls);
    return is_read;
}
