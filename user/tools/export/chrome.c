/* Chrome's Trace Event Format, as JSON with one event a line. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/date.h"
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/metric_spans.h"
#include "report/output/destination.h"
#include "report/output/formats.h"
#include "tools/export/chrome_tracks.h"
#include "tools/export/playback.h"

/* What the records within a call have said. A call that moves several things is known by its last. */
struct call_facts {
    const struct trace_handle *handle;
    const struct trace_comm *comm;
    int32_t peer;
    int64_t tag;
    uint64_t bytes;
    uint64_t sent_bytes;
    uint64_t received_bytes;
};

struct chrome {
    const struct reader *reader;
    FILE *out;
    struct chrome_tracks tracks;
    struct messages messages;
    GPtrArray *region_fields; /* the name and the category, ready to print */
    uint32_t result, error_number, waker, block_operation;

    const struct trace_location *location;
    struct chrome_track track;
    char *track_fields;
    int64_t tid;
    GArray *calls;
};

/* Leaves the event open for more fields. printf would take most of an export's time. */
static void begin_event(const struct chrome *chrome, char phase, uint64_t time)
{
    char digits[32];
    char *at = digits + sizeof digits;
    for (int place = 0; time || place <= 3; place++, time /= 10) {
        if (place == 3)
            *--at = '.';
        *--at = (char)('0' + time % 10);
    }
    fputs_unlocked(",\n{\"ph\":\"", chrome->out);
    fputc_unlocked(phase, chrome->out);
    fputs_unlocked(chrome->track_fields, chrome->out);
    fwrite_unlocked(at, 1, digits + sizeof digits - at, chrome->out);
}

static void print_text(FILE *out, const char *before, const char *text)
{
    g_autofree char *quoted = json_quote(text);
    fputs_unlocked(before, out);
    fputs_unlocked(quoted, out);
}

static void on_track(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_location *location,
                     const struct trace_thread *thread)
{
    struct chrome *chrome = self;
    chrome->location = location;
    chrome->tid = thread ? thread->tid : TRACE_ABSENT;
    chrome->track = chrome_tracks_find(&chrome->tracks, location, thread, chrome->out);
    g_free(chrome->track_fields);
    chrome->track_fields =
        g_strdup_printf("\",\"pid\":%u,\"tid\":%u,\"ts\":", chrome->track.pid, chrome->track.tid);
}

static const char *category_of(struct timeline_frame frame)
{
    if (frame.kind == FRAME_INFERRED)
        return "stack";
    if (frame.kind == FRAME_RUNNING || frame.region->state != THREAD_RUNNING)
        return "state";
    return frame.region->paradigm == TRACE_PARADIGM_MPI      ? "mpi"
           : frame.region->paradigm == TRACE_PARADIGM_OPENMP ? "openmp"
                                                             : "call";
}

/* Chrome's DevTools want the name on an end too. */
static void begin_frame_event(struct chrome *chrome, char phase, uint64_t time, struct timeline_frame frame)
{
    void **fields = &chrome->region_fields->pdata[2 * frame.region->index + (frame.kind == FRAME_ENTERED)];
    if (!*fields) {
        g_autofree char *name = json_quote(frame.region->name);
        *fields = g_strdup_printf(",\"cat\":\"%s\",\"name\":%s", category_of(frame), name);
    }
    begin_event(chrome, phase, time);
    fputs_unlocked(*fields, chrome->out);
}

static void on_push(void *self, uint64_t time, struct timeline_frame frame)
{
    struct chrome *chrome = self;
    begin_frame_event(chrome, 'B', time, frame);
    fputc_unlocked('}', chrome->out);
    if (frame.kind == FRAME_ENTERED)
        g_array_append_val(chrome->calls, ((struct call_facts){.peer = TRACE_ABSENT, .tag = TRACE_ABSENT}));
}

/* Prints the key, and before an event's first also the start of its arguments. */
static FILE *argument(FILE *out, bool *has_arguments, const char *key)
{
    fprintf(out, "%s\"%s\":", *has_arguments ? "," : ",\"args\":{", key);
    *has_arguments = true;
    return out;
}

static void print_outcome(const struct chrome *chrome, const struct call_facts *facts, bool is_leave)
{
    bool any = false;
    const struct {
        const char *key;
        uint32_t attribute;
    } attributes[] = {{"result", chrome->result}, {"errno", chrome->error_number}, {"waker", chrome->waker}};
    for (size_t i = 0; is_leave && i < G_N_ELEMENTS(attributes); i++) {
        int64_t value = reader_number(chrome->reader, attributes[i].attribute, INT64_MIN);
        if (value != INT64_MIN)
            fprintf(argument(chrome->out, &any, attributes[i].key), "%" PRId64, value);
    }
    if (facts->handle)
        print_text(argument(chrome->out, &any, "file"), "", facts->handle->file);
    if (facts->bytes)
        fprintf(argument(chrome->out, &any, "bytes"), "%" PRIu64, facts->bytes);
    if (facts->comm)
        print_text(argument(chrome->out, &any, "communicator"), "", facts->comm->name);
    if (facts->peer != TRACE_ABSENT)
        fprintf(argument(chrome->out, &any, "peer"), "%d", facts->peer);
    if (facts->tag != TRACE_ABSENT)
        fprintf(argument(chrome->out, &any, "tag"), "%" PRId64, facts->tag);
    if (facts->sent_bytes)
        fprintf(argument(chrome->out, &any, "sent_bytes"), "%" PRIu64, facts->sent_bytes);
    if (facts->received_bytes)
        fprintf(argument(chrome->out, &any, "received_bytes"), "%" PRIu64, facts->received_bytes);
    if (any)
        fputc_unlocked('}', chrome->out);
}

static struct call_facts *innermost_call(const struct chrome *chrome)
{
    const GArray *calls = chrome->calls;
    return calls->len ? &g_array_index(calls, struct call_facts, calls->len - 1) : NULL;
}

static void on_pop(void *self, uint64_t time, struct timeline_frame frame, bool is_leave)
{
    struct chrome *chrome = self;
    const struct call_facts *facts = frame.kind == FRAME_ENTERED ? innermost_call(chrome) : NULL;
    begin_frame_event(chrome, 'E', time, frame);
    if (facts) {
        print_outcome(chrome, facts, is_leave);
        chrome->calls->len--;
    }
    fputc_unlocked('}', chrome->out);
}

/* Requests overlap, so they are asynchronous events, which find each other by name and id. */
static void print_request(const struct chrome *chrome, uint64_t time, const struct trace_io *io)
{
    begin_event(chrome, io->kind == TRACE_IO_BEGIN ? 'b' : 'e', time);
    print_text(chrome->out, ",\"cat\":\"io\",\"name\":", io->handle->name);
    fprintf(chrome->out, ",\"id2\":{\"local\":\"%u.%" PRIu64 "\"}", io->handle->index, io->matching);
    if (io->kind == TRACE_IO_BEGIN) {
        const char *operation = reader_text(chrome->reader, chrome->block_operation);
        const char *mode = io->operation == TRACE_IO_READ    ? "read"
                           : io->operation == TRACE_IO_WRITE ? "write"
                                                             : "flush";
        print_text(chrome->out, ",\"args\":{\"operation\":", operation ? operation : mode);
        fprintf(chrome->out, ",\"bytes\":%" PRIu64 "}", io->bytes);
    }
    fputc('}', chrome->out);
}

static void on_io(void *self, uint64_t time, const struct trace_io *io)
{
    struct chrome *chrome = self;
    struct call_facts *facts = innermost_call(chrome);
    if (facts) {
        facts->handle = io->handle;
        facts->bytes = io->kind == TRACE_IO_COMPLETE ? io->bytes : facts->bytes;
    } else if (io->kind >= TRACE_IO_BEGIN) {
        print_request(chrome, time, io);
    }
}

static void on_mpi(void *self, G_GNUC_UNUSED uint64_t time, const struct trace_mpi *mpi)
{
    struct call_facts *facts = innermost_call(self);
    if (!facts || !mpi->comm)
        return;
    facts->comm = mpi->comm;
    facts->peer = mpi->world_peer;
    facts->tag = mpi->tag;
    facts->sent_bytes += mpi->sent_bytes;
    facts->received_bytes += mpi->received_bytes;
}

static void on_message(void *self, uint32_t index, enum message_side side)
{
    struct chrome *chrome = self;
    begin_event(chrome, side == SIDE_SEND ? 's' : 'f',
                messages_at(&chrome->messages, index)->ends[side].time);
    fprintf(chrome->out, ",\"cat\":\"mpi\",\"name\":\"message\",\"id\":%" PRIu64 "%s}", index + UINT64_C(1),
            side == SIDE_SEND ? "" : ",\"bp\":\"e\"");
}

static void print_number(FILE *out, double value)
{
    char text[G_ASCII_DTOSTR_BUF_SIZE];
    fputs_unlocked(isfinite(value) ? g_ascii_formatd(text, sizeof text, "%.15g", value) : "null", out);
}

/* Counters belong to a process, so their names tell threads and CPUs apart. */
static void on_stretch(void *self, const struct value_stretch *stretch)
{
    struct chrome *chrome = self;
    const struct trace_member *member = stretch->member;
    uint64_t length = stretch->time.to - stretch->time.from;
    bool counts = member_counts(member);
    if (counts && length == 0 && stretch->value != 0)
        return;
    g_autofree char *plain = stretch_name(stretch);
    g_autofree char *name = stretch->metric->scope ? g_strdup(plain)
                            : chrome->tid == TRACE_ABSENT
                                ? g_strdup_printf("%s of %s", plain, chrome->location->name)
                                : g_strdup_printf("%s of %" PRId64, plain, chrome->tid);
    bool has_unit = member->unit[0] && !g_str_equal(member->unit, "#");
    g_autofree char *unit = g_strconcat(has_unit ? member->unit
                                        : counts ? "1"
                                                 : "value",
                                        counts ? "/s" : "", NULL);
    begin_event(chrome, 'C', stretch->time.from);
    print_text(chrome->out, ",\"name\":", name);
    print_text(chrome->out, ",\"args\":{", unit);
    fputc_unlocked(':', chrome->out);
    print_number(chrome->out, counts && length ? stretch->value * NS_PER_S / (double)length : stretch->value);
    fputs_unlocked("}}", chrome->out);
}

static void begin_instant(const struct chrome *chrome, uint64_t time, const char *category, const char *name)
{
    begin_event(chrome, 'i', time);
    fprintf(chrome->out, ",\"s\":\"t\",\"cat\":\"%s\"", category);
    print_text(chrome->out, ",\"name\":", name);
}

static void on_hit(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    struct chrome *chrome = self;
    const char *first = metric->members[0]->name;
    g_autofree char *event = g_strndup(first, strstr(first, "::") - first);
    begin_instant(chrome, time, "event", event);
    for (uint32_t i = 0; i < metric->member_count; i++) {
        const char *field = strstr(metric->members[i]->name, "::");
        print_text(chrome->out, i ? "," : ",\"args\":{", field ? field + 2 : metric->members[i]->name);
        fputc_unlocked(':', chrome->out);
        print_number(chrome->out, values[i]);
    }
    fputs_unlocked("}}", chrome->out);
}

static void on_filtered(void *self, uint64_t time, const struct filtered_calls *calls)
{
    struct chrome *chrome = self;
    begin_instant(chrome, time, "filtered", calls->region->name);
    fprintf(chrome->out, ",\"args\":{\"calls\":%" PRIu64 ",\"total_ns\":%" PRIu64 "}}", calls->count,
            calls->total_ns);
}

static void on_gap(void *self, uint64_t time, bool begins)
{
    struct chrome *chrome = self;
    begin_event(chrome, begins ? 'b' : 'e', time);
    fprintf(chrome->out, ",\"cat\":\"gap\",\"name\":\"[records missing]\",\"id2\":{\"local\":\"%u\"}}",
            chrome->track.tid);
}

static void print_end(FILE *out, const struct trace *trace)
{
    print_text(out, "\n],\"displayTimeUnit\":\"ns\",\"otherData\":{\"command\":", trace->description);
    g_autofree char *date = date_iso((int64_t)MIN(trace->date_ns, INT64_MAX));
    if (trace->date_ns)
        print_text(out, ",\"start\":", date);
    fputs("}}\n", out);
}

bool export_chrome(const struct export_request *request, GError **error)
{
    static const struct listener listener = {
        .track_begin = on_track,
        .push = on_push,
        .pop = on_pop,
        .io = on_io,
        .mpi = on_mpi,
        .message = on_message,
        .stretch = on_stretch,
        .hit = on_hit,
        .filtered = on_filtered,
        .gap = on_gap,
    };
    const struct trace *trace = reader_trace(request->reader);
    struct chrome chrome = {
        .reader = request->reader,
        .tracks.request = request,
        .region_fields = g_ptr_array_new_with_free_func(g_free),
        .result = reader_attribute(request->reader, "result"),
        .error_number = reader_attribute(request->reader, "errno"),
        .waker = reader_attribute(request->reader, "waker"),
        .block_operation = reader_attribute(request->reader, BLOCK_OPERATION_ATTRIBUTE),
        .calls = g_array_new(FALSE, FALSE, sizeof(struct call_facts)),
    };
    g_ptr_array_set_size(chrome.region_fields, (int)(2 * (trace->regions->len + 1)));
    bool is_written = false;
    if (messages_load(&chrome.messages, request, error) &&
        (chrome.out = destination_open(request->output, error))) {
        fputs("{\"traceEvents\":[", chrome.out);
        bool is_read = playback_run(request, &chrome.messages, &listener, &chrome, error);
        print_end(chrome.out, trace);
        is_written = destination_close(chrome.out, request->output, is_read ? error : NULL) && is_read;
    }
    messages_clear(&chrome.messages);
    pair_map_clear(&chrome.tracks.known);
    g_ptr_array_unref(chrome.region_fields);
    g_array_unref(chrome.calls);
    g_free(chrome.track_fields);
    return is_written;
}
