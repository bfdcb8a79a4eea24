/* A tracepoint's hit becomes a Metric event: its numbers are the members, and its texts are attributes. */
#include <inttypes.h>
#include <string.h>

#include "base/varint.h"
#include "convert/replayer.h"
#include "convert/timeline_states.h"
#include "format/tracepoints.h"

struct replayed_field {
    const char *name; /* group:event::field */
    const char *c_type;
    enum field_type type;
    uint32_t attribute;
};

struct replayed_tracepoint {
    const char *name;
    GArray *fields;
    uint32_t class; /* 0 until the first use */
};

struct tracepoint_replay {
    struct timeline *timeline;
    GStringChunk *names;
    GString *text;
    uint64_t hits;
    struct replayed_tracepoint all[TRACEPOINTS_MAX];
};

static void *create(struct timeline *timeline)
{
    struct tracepoint_replay *tracepoints = g_new0(struct tracepoint_replay, 1);
    tracepoints->timeline = timeline;
    tracepoints->names = g_string_chunk_new(4096);
    tracepoints->text = g_string_new(NULL);
    return tracepoints;
}

static void destroy(void *state)
{
    struct tracepoint_replay *tracepoints = state;
    for (size_t i = 0; i < TRACEPOINTS_MAX; i++)
        g_clear_pointer(&tracepoints->all[i].fields, g_array_unref);
    g_string_chunk_free(tracepoints->names);
    g_string_free(tracepoints->text, TRUE);
    g_free(tracepoints);
}

static struct replayed_tracepoint *find(struct tracepoint_replay *tracepoints, uint64_t number)
{
    return number < TRACEPOINTS_MAX && tracepoints->all[number].name ? &tracepoints->all[number] : NULL;
}

static void define_tracepoint(struct tracepoint_replay *tracepoints, const struct journal_entry *entry)
{
    uint64_t number = entry_field(entry, TRACEPOINT_NUMBER);
    if (number < TRACEPOINTS_MAX && !find(tracepoints, number))
        tracepoints->all[number] =
            (struct replayed_tracepoint){.name = g_string_chunk_insert(tracepoints->names, entry->texts[0]),
                                         .fields = g_array_new(FALSE, FALSE, sizeof(struct replayed_field))};
}

static void define_field(struct tracepoint_replay *tracepoints, const struct journal_entry *entry)
{
    struct replayed_tracepoint *tracepoint = find(tracepoints, entry_field(entry, FIELD_TRACEPOINT));
    if (!tracepoint || tracepoint->class || tracepoint->fields->len == TRACEPOINT_FIELDS_MAX ||
        tracepoint->fields->len != entry_field(entry, FIELD_NUMBER))
        return;
    g_autofree char *name = g_strconcat(tracepoint->name, "::", entry->texts[0], NULL);
    struct replayed_field field = {.name = g_string_chunk_insert(tracepoints->names, name),
                                   .c_type = g_string_chunk_insert_const(tracepoints->names, entry->texts[1]),
                                   .type = MIN(entry_field(entry, FIELD_TYPE), FIELD_TEXT)};
    g_array_append_val(tracepoint->fields, field);
}

static void define_class(struct timeline *timeline, struct replayed_tracepoint *tracepoint)
{
    g_autofree char *hit = g_strconcat(tracepoint->name, TRACEPOINT_HIT, NULL);
    struct metric_member members[METRIC_MEMBERS_MAX];
    size_t count = 0;
    for (guint i = 0; i < tracepoint->fields->len; i++) {
        struct replayed_field *field = &g_array_index(tracepoint->fields, struct replayed_field, i);
        if (field->type == FIELD_TEXT)
            field->attribute =
                catalog_attribute(timeline->catalog, field->name, field->c_type, OTF2_TYPE_STRING);
        else
            members[count++] =
                (struct metric_member){field->name,
                                       field->c_type,
                                       "#",
                                       OTF2_METRIC_ABSOLUTE_POINT,
                                       field->type == FIELD_SIGNED ? OTF2_TYPE_INT64 : OTF2_TYPE_UINT64,
                                       0};
    }
    members[count++] =
        (struct metric_member){hit, "1 at each hit", "#", OTF2_METRIC_RELATIVE_POINT, OTF2_TYPE_UINT64, 0};
    tracepoint->class = metrics_add_class(&timeline->metrics, members, count, true);
}

/* Thinning appends how many more it stands for. */
static uint64_t hits_in(const struct replayed_tracepoint *tracepoint, const struct journal_entry *entry)
{
    return 1 + entry_field(entry, HIT_VALUES + tracepoint->fields->len);
}

/* Returns how many there are. */
static size_t make_events(struct tracepoint_replay *tracepoints, const struct replayed_tracepoint *tracepoint,
                          const struct journal_entry *entry, struct track_event *events)
{
    struct timeline *timeline = tracepoints->timeline;
    const char *texts = entry->texts[0];
    size_t count = 0;
    for (guint i = 0; i < tracepoint->fields->len; i++) {
        const struct replayed_field *field = &g_array_index(tracepoint->fields, struct replayed_field, i);
        uint64_t value = entry_field(entry, HIT_VALUES + i);
        if (field->type != FIELD_TEXT) {
            events[count++] = (struct track_event){
                timeline->now, TRACK_OPERAND, 0, field->type == FIELD_SIGNED ? zigzag_decode(value) : value};
        } else if (value) {
            size_t length = strnlen(texts, MIN(value - 1, UINT16_MAX));
            g_string_append_len(g_string_truncate(tracepoints->text, 0), texts, (gssize)length);
            texts += length;
            events[count++] = (struct track_event){timeline->now, TRACK_ATTRIBUTE, field->attribute,
                                                   catalog_string(timeline->catalog, tracepoints->text->str)};
        }
    }
    events[count++] = (struct track_event){timeline->now, TRACK_OPERAND, 0, hits_in(tracepoint, entry)};
    events[count++] = (struct track_event){timeline->now, TRACK_METRIC, tracepoint->class, 0};
    return count;
}

static void read_hit(struct tracepoint_replay *tracepoints, const struct journal_entry *entry)
{
    struct timeline *timeline = tracepoints->timeline;
    struct replayed_tracepoint *tracepoint = find(tracepoints, entry_field(entry, HIT_TRACEPOINT));
    struct timeline_thread *thread = timeline_find_thread(timeline, entry_field(entry, HIT_TID));
    bool is_idle = entry_field(entry, HIT_TID) == TID_IDLE;
    if (!tracepoint || (!is_idle && (!thread || !thread->process))) {
        session_add_orphan(timeline->session, timeline->now);
        return;
    }
    if (!tracepoint->class)
        define_class(timeline, tracepoint);
    struct track_event events[TRACEPOINT_FIELDS_MAX + 2];
    size_t count = make_events(tracepoints, tracepoint, entry, events);
    tracepoints->hits += hits_in(tracepoint, entry);
    if (is_idle) {
        struct timeline_cpu *cpu = timeline_find_cpu(timeline, entry->cpu);
        cpus_saw_idle(timeline, cpu);
        for (size_t i = 0; i < count; i++)
            cpus_add_event(timeline, cpu, events[i]);
        return;
    }
    states_saw_running(timeline, thread, entry->cpu);
    for (size_t i = 0; i < count; i++)
        states_add_event(timeline, thread, events[i]);
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    if (entry->kind == ENTRY_TRACEPOINT)
        define_tracepoint(state, entry);
    else if (entry->kind == ENTRY_TRACEPOINT_FIELD)
        define_field(state, entry);
    else if (entry->stream != STREAM_SESSION)
        read_hit(state, entry);
}

/* So that a reader can tell one that was never hit from one that was not recorded. */
static void define_the_rest(void *state)
{
    struct tracepoint_replay *tracepoints = state;
    for (size_t i = 0; i < TRACEPOINTS_MAX; i++)
        if (tracepoints->all[i].name && !tracepoints->all[i].class)
            define_class(tracepoints->timeline, &tracepoints->all[i]);
}

static void summarize(void *state, GString *text)
{
    g_string_append_printf(text, "\nhits of tracepoints (--view counters): %" PRIu64,
                           ((const struct tracepoint_replay *)state)->hits);
}

const struct replayer tracepoints_replayer = {
    .first_kind = ENTRY_TRACEPOINT,
    .last_kind = ENTRY_TRACEPOINT_HIT,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .close = define_the_rest,
    .summarize = summarize,
};
