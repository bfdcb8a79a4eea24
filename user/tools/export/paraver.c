/* Paraver's .prv, whose records must come in the order of time, with its .pcf and .row. */
#include <errno.h>
#include <inttypes.h>
#include <math.h>

#include "base/hints.h"
#include "base/io.h"
#include "base/message.h"
#include "base/sorter.h"
#include "base/text.h"
#include "report/cpu_regions.h"
#include "report/metric_spans.h"
#include "report/output/destination.h"
#include "tools/export/paraver_labels.h"
#include "tools/export/playback.h"

enum {
    MOST_THREADS = UINT16_MAX /* in Paraver as it is usually built */
};

/* At one time, they come in this order. */
enum record_kind {
    RECORD_MESSAGE,
    RECORD_EVENT,
    RECORD_STATE,
};

struct paraver_record {
    uint64_t time;
    uint64_t place; /* the kind, and the row below it */
    uint32_t type;  /* of an event; or the state; or the message's index */
    union {
        uint64_t number; /* the end of a state, a sample's context, or another event's value */
        double reading;
    };
};

struct paraver {
    const struct export_request *request;
    const struct trace *trace;
    struct messages messages;
    struct paraver_labels *labels;
    struct sorter *sorter;
    uint8_t *cpu_kinds;

    const struct trace_location *location;
    bool in_track;
    bool in_thread;
    bool knows_waits;
    bool in_gap;
    GPtrArray *entered; /* regions */
    enum paraver_state state;
    uint64_t state_since;
};

static void add(struct paraver *paraver, enum record_kind kind, struct paraver_record record)
{
    record.place = (uint64_t)kind << 32 | paraver->request->rows->row_of[paraver->location->index];
    sorter_add(paraver->sorter, &record);
}

/* A rank that sleeps in MPI is still in MPI. */
static enum paraver_state present_state(const struct paraver *paraver)
{
    static const enum paraver_state waits[] = {[THREAD_RUNNABLE] = STATE_RUNNABLE,
                                               [THREAD_SLEEPING] = STATE_SLEEPING,
                                               [THREAD_BLOCKED] = STATE_BLOCKED};
    const GPtrArray *entered = paraver->entered;
    const struct trace_region *innermost = entered->len ? entered->pdata[entered->len - 1] : NULL;
    if (!paraver->in_track)
        return STATE_NOT_CREATED;
    if (paraver->in_gap)
        return STATE_GAP;
    if (!paraver->in_thread && !paraver->location->holds_threads)
        return !innermost || paraver->cpu_kinds[innermost->index] == CPU_REGION_IDLE ? STATE_IDLE
                                                                                     : STATE_RUNNING;
    for (guint i = entered->len; i-- > 0;)
        if (((const struct trace_region *)entered->pdata[i])->paradigm == TRACE_PARADIGM_MPI)
            return paraver_call(paraver->labels, entered->pdata[i]).state;
    if (innermost && innermost->state != THREAD_RUNNING)
        return waits[innermost->state];
    return paraver->knows_waits ? STATE_RUNNING : STATE_ALIVE;
}

static void update_state(struct paraver *paraver, uint64_t time)
{
    enum paraver_state state = present_state(paraver);
    if (state == paraver->state)
        return;
    if (paraver->state_since < time)
        add(paraver, RECORD_STATE,
            (struct paraver_record){paraver->state_since, .type = paraver->state, .number = time});
    paraver->state = state;
    paraver->state_since = time;
}

static void on_track_begin(void *self, uint64_t time, const struct trace_location *location,
                           const struct trace_thread *thread)
{
    struct paraver *paraver = self;
    if (location != paraver->location)
        paraver->state_since = paraver->request->range.from;
    paraver->location = location;
    paraver->in_track = true;
    paraver->in_thread = thread != NULL;
    paraver->knows_waits = thread && track_shows_waits(paraver->trace, thread);
    update_state(paraver, time);
}

static void on_track_end(void *self, uint64_t time)
{
    ((struct paraver *)self)->in_track = false;
    update_state(self, time);
}

static void on_push(void *self, uint64_t time, struct timeline_frame frame)
{
    struct paraver *paraver = self;
    if (frame.kind != FRAME_ENTERED)
        return;
    g_ptr_array_add(paraver->entered, (void *)frame.region);
    update_state(paraver, time);
    if (frame.region->state != THREAD_RUNNING)
        return;
    struct paraver_call call = paraver_call(paraver->labels, frame.region);
    add(paraver, RECORD_EVENT, (struct paraver_record){time, .type = call.type, .number = call.value});
}

/* Paraver keeps a stack for each type, which the value 0 pops. */
static void on_pop(void *self, uint64_t time, struct timeline_frame frame, G_GNUC_UNUSED bool is_leave)
{
    struct paraver *paraver = self;
    if (frame.kind != FRAME_ENTERED)
        return;
    paraver->entered->len--;
    update_state(paraver, time);
    if (frame.region->state == THREAD_RUNNING)
        add(paraver, RECORD_EVENT,
            (struct paraver_record){time, .type = paraver_call(paraver->labels, frame.region).type});
}

static void on_sample(void *self, uint64_t time, const struct trace_context *context)
{
    struct paraver *paraver = self;
    add(paraver, RECORD_EVENT,
        (struct paraver_record){time, .type = TYPE_SAMPLED_FUNCTION,
                                .number = trace_context_index(paraver->trace, context)});
}

static void on_message(void *self, uint32_t index, enum message_side side)
{
    struct paraver *paraver = self;
    if (side == SIDE_SEND)
        add(paraver, RECORD_MESSAGE,
            (struct paraver_record){messages_at(&paraver->messages, index)->ends[side].time, .type = index});
}

/* A counter's event says how much it has grown since the last. */
static void on_stretch(void *self, const struct value_stretch *stretch)
{
    struct paraver *paraver = self;
    bool counts = member_counts(stretch->member);
    if (!counts || stretch->time.from < stretch->time.to || stretch->value != 0)
        add(paraver, RECORD_EVENT,
            (struct paraver_record){counts ? stretch->time.to : stretch->time.from,
                                    .type = paraver_metric(paraver->labels, stretch),
                                    .reading = stretch->value});
}

static void on_hit(void *self, uint64_t time, const struct trace_metric *metric, const double *values)
{
    for (uint32_t i = 0; i < metric->member_count; i++)
        if (isfinite(values[i]))
            on_stretch(self,
                       &(struct value_stretch){metric, metric->members[i], NULL, {time, time}, values[i]});
}

static void on_gap(void *self, uint64_t time, bool begins)
{
    ((struct paraver *)self)->in_gap = begins;
    update_state(self, time);
}

/* printf would take most of an export's time. */
static void print_field(FILE *out, uint64_t number)
{
    char digits[24];
    char *at = digits + sizeof digits;
    do
        *--at = (char)('0' + number % 10);
    while (number /= 10);
    *--at = ':';
    fwrite_unlocked(at, 1, digits + sizeof digits - at, out);
}

/* No CPU, the only application, the task and its thread. */
static void print_object(FILE *out, const struct export_rows *rows, uint32_t row)
{
    fputs_unlocked(":0:1", out);
    print_field(out, rows->group_of[row] + 1);
    print_field(out, row - rows_group(rows, rows->group_of[row])->first_row + 1);
}

static void print_sample(const struct paraver *paraver, FILE *out, const struct trace_context *leaf)
{
    const struct trace_source *source = leaf->source;
    uint32_t distance = 0;
    for (const struct trace_context *frame = leaf; frame && distance < SAMPLED_DEPTH; frame = frame->parent) {
        print_field(out, TYPE_SAMPLED_FUNCTION + distance);
        print_field(out, paraver_function(paraver->labels, frame->region, distance++));
    }
    if (source) {
        print_field(out, TYPE_SAMPLED_LINE);
        print_field(out, paraver_line(paraver->labels, source));
    }
}

static void print_event(const struct paraver *paraver, FILE *out, const struct paraver_record *record)
{
    if (record->type == TYPE_SAMPLED_FUNCTION) {
        print_sample(paraver, out, &paraver->trace->contexts[record->number]);
        return;
    }
    print_field(out, record->type);
    if (record->type >= TYPE_FIRST_METRIC)
        fprintf(out, ":%" PRId64, paraver_metric_value(paraver->labels, record->type, record->reading));
    else
        print_field(out, record->number);
}

static void print_message(const struct paraver *paraver, FILE *out, const struct message *message)
{
    const struct export_rows *rows = paraver->request->rows;
    const struct message_point *receive = &message->ends[SIDE_RECEIVE];
    print_field(out, message->ends[SIDE_SEND].other_time);
    print_object(out, rows, rows->row_of[receive->location]);
    print_field(out, receive->other_time);
    print_field(out, receive->time);
    print_field(out, message->bytes);
    print_field(out, MAX(message->tag, 0));
}

static void print_records(const struct paraver *paraver, FILE *out)
{
    for (const struct paraver_record *next; !ferror_unlocked(out) && (next = sorter_peek(paraver->sorter));) {
        struct paraver_record record = *next;
        enum record_kind kind = record.place >> 32;
        sorter_pop(paraver->sorter);
        fputc_unlocked("321"[kind], out);
        print_object(out, paraver->request->rows, (uint32_t)record.place);
        print_field(out, record.time);
        if (kind == RECORD_STATE) {
            print_field(out, record.number);
            print_field(out, record.type);
        } else if (kind == RECORD_MESSAGE) {
            print_message(paraver, out, messages_at(&paraver->messages, record.type));
        } else {
            print_event(paraver, out, &record);
        }
        fputc_unlocked('\n', out);
    }
}

static bool check_scratch(int failure, const char *folder, GError **error)
{
    return !failure || fail(error, "cannot use a scratch file in %s: %s.\nGive -o another place.", folder,
                            g_strerror(failure));
}

enum part {
    PART_PRV,
    PART_PCF,
    PART_ROW,
    PART_COUNT,
};

static bool write_part(const struct paraver *paraver, const char *stem, enum part part, GError **error)
{
    static const char *const endings[] = {".prv", ".pcf", ".row"};
    /* Paraver reads a compressed trace beside plain labels. */
    bool is_compressed = part == PART_PRV && text_has_ending(paraver->request->output, GZIP_ENDING);
    g_autofree char *path = g_strconcat(stem, endings[part], is_compressed ? GZIP_ENDING : "", NULL);
    FILE *out = destination_open(path, error);
    if (!out)
        return false;
    if (part == PART_PRV) {
        paraver_print_header(paraver->request, out);
        print_records(paraver, out);
    } else if (part == PART_PCF) {
        paraver_print_pcf(paraver->labels, out);
    } else {
        paraver_print_row(paraver->request, out);
    }
    return destination_close(out, path, error);
}

static char *stem_of(const char *output)
{
    if (g_str_has_suffix(output, "/") || g_file_test(output, G_FILE_TEST_IS_DIR))
        return g_build_filename(output, "trace", NULL);
    static const char *const endings[] = {GZIP_ENDING, ".prv"};
    char *stem = g_strdup(output);
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (strlen(stem) > strlen(endings[i]) && text_has_ending(stem, endings[i]))
            stem[strlen(stem) - strlen(endings[i])] = '\0';
    return stem;
}

bool export_paraver(const struct export_request *request, GError **error)
{
    static const struct listener listener = {
        .track_begin = on_track_begin,
        .track_end = on_track_end,
        .push = on_push,
        .pop = on_pop,
        .sample = on_sample,
        .message = on_message,
        .stretch = on_stretch,
        .hit = on_hit,
        .gap = on_gap,
    };
    g_autofree char *stem = stem_of(request->output);
    g_autofree char *folder = g_path_get_dirname(stem);
    int scratch = io_open_scratch(folder);
    if (scratch < 0)
        return fail(error, "cannot write in %s: %s.\nChoose another path with -o.", folder,
                    g_strerror(errno));
    if (request->rows->locations->len > MOST_THREADS)
        message_warning("Paraver opens %u threads only if it was built with extended objects.%s",
                        request->rows->locations->len,
                        HINT("\nChoose fewer with ", "--rank", "--host", "--process"));
    const struct trace *trace = reader_trace(request->reader);
    struct paraver paraver = {
        .request = request,
        .trace = trace,
        .labels = paraver_labels_new(trace),
        .sorter = sorter_new(scratch, sizeof(struct paraver_record), SORTER_RUN_LENGTH),
        .cpu_kinds = cpu_regions_classify(trace),
        .entered = g_ptr_array_new(),
        .state = STATE_NOT_CREATED,
    };
    bool is_sound = messages_load(&paraver.messages, request, error) &&
                    playback_run(request, &paraver.messages, &listener, &paraver, error);
    for (enum part part = 0; is_sound && part < PART_COUNT; part++)
        is_sound = check_scratch(sorter_failure(paraver.sorter), folder, error) &&
                   write_part(&paraver, stem, part, error);
    messages_clear(&paraver.messages);
    paraver_labels_free(paraver.labels);
    sorter_free(paraver.sorter);
    g_free(paraver.cpu_kinds);
    g_ptr_array_unref(paraver.entered);
    return is_sound;
}
