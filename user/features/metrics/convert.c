/* Polled values as metric instances, on a few locations of their own. */
#include "base/varint.h"
#include "convert/replayer.h"
#include "format/cpu_limit_names.h"
#include "format/series.h"

enum {
    PLACES_MAX = 1000,
    EXPONENT_MAX = 18,
};

struct replayed_class {
    GArray *members; /* metric_member; one without a name is missing */
    uint32_t metric; /* NO_REFERENCE until a series needs it */
};

/* The latest reading waits here, because the end of a run of repeats comes with the reading after it. */
struct replayed_place {
    struct timeline_place *place;
    uint64_t time;
    GPtrArray *waiting_series;
    GArray *waiting_values;
};

struct replayed_series {
    struct replayed_class *class;
    struct replayed_place *place;
    struct metric_scope scope;
    uint32_t member_count;
    uint32_t metric;      /* NO_REFERENCE until it has values */
    uint32_t kernel_pid;  /* or 0 */
    uint64_t latest_time; /* of those that had to wait */
};

struct series_replay {
    struct timeline *timeline;
    GHashTable *classes; /* these three by stream and number */
    GHashTable *series;
    GHashTable *places;
    GHashTable *processes; /* the latest with each kernel pid, alive or not */
    guint processes_seen;
    uint64_t readings;
    bool has_optional_series; /* so the summary mentions them */
};

static void free_class(void *class)
{
    g_array_unref(((struct replayed_class *)class)->members);
    g_free(class);
}

static void free_place(void *pointer)
{
    struct replayed_place *place = pointer;
    g_ptr_array_unref(place->waiting_series);
    g_array_unref(place->waiting_values);
    g_free(place);
}

static void *create(struct timeline *timeline)
{
    struct series_replay *replay = g_new(struct series_replay, 1);
    *replay = (struct series_replay){
        .timeline = timeline,
        .classes = g_hash_table_new_full(NULL, NULL, NULL, free_class),
        .series = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .places = g_hash_table_new_full(NULL, NULL, NULL, free_place),
        .processes = g_hash_table_new(NULL, NULL),
    };
    return replay;
}

static void destroy(void *state)
{
    struct series_replay *replay = state;
    g_hash_table_unref(replay->classes);
    g_hash_table_unref(replay->series);
    g_hash_table_unref(replay->places);
    g_hash_table_unref(replay->processes);
    g_free(replay);
}

static void *key_of(const struct journal_entry *entry, uint64_t number)
{
    return GSIZE_TO_POINTER(number << STREAM_CPU_BITS | entry->cpu);
}

static struct replayed_class *find_class(struct series_replay *replay, void *key)
{
    struct replayed_class *class = g_hash_table_lookup(replay->classes, key);
    if (!class) {
        class = g_new(struct replayed_class, 1);
        *class =
            (struct replayed_class){g_array_new(FALSE, TRUE, sizeof(struct metric_member)), NO_REFERENCE};
        g_hash_table_insert(replay->classes, key, class);
    }
    return class;
}

static const char *keep(const struct series_replay *replay, const char *text)
{
    uint32_t string = catalog_string(replay->timeline->catalog, text);
    return replay->timeline->catalog->strings->pdata[string];
}

static bool is_mode(uint64_t mode)
{
    static const OTF2_MetricMode modes[] = {OTF2_METRIC_ACCUMULATED_START, OTF2_METRIC_ACCUMULATED_POINT,
                                            OTF2_METRIC_ACCUMULATED_LAST,  OTF2_METRIC_ACCUMULATED_NEXT,
                                            OTF2_METRIC_ABSOLUTE_POINT,    OTF2_METRIC_ABSOLUTE_LAST,
                                            OTF2_METRIC_ABSOLUTE_NEXT,     OTF2_METRIC_RELATIVE_POINT,
                                            OTF2_METRIC_RELATIVE_LAST,     OTF2_METRIC_RELATIVE_NEXT};
    for (size_t i = 0; i < G_N_ELEMENTS(modes); i++)
        if (modes[i] == mode)
            return true;
    return false;
}

static void read_member(struct series_replay *replay, const struct journal_entry *entry)
{
    struct replayed_class *class = find_class(replay, key_of(entry, entry_field(entry, SERIES_MEMBER_CLASS)));
    uint64_t index = entry_field(entry, SERIES_MEMBER_INDEX);
    uint64_t mode = entry_field(entry, SERIES_MEMBER_MODE);
    uint64_t type = entry_field(entry, SERIES_MEMBER_TYPE);
    int64_t exponent = (int64_t)zigzag_decode(entry_field(entry, SERIES_MEMBER_EXPONENT));
    if (class->metric != NO_REFERENCE || index >= SERIES_MEMBERS_MAX || !is_mode(mode) ||
        exponent < -EXPONENT_MAX || exponent > EXPONENT_MAX)
        return;
    g_auto(GStrv) details = g_strsplit(entry->texts[1], "\n", 2);
    g_array_set_size(class->members, MAX(class->members->len, (guint)index + 1));
    g_array_index(class->members, struct metric_member, index) = (struct metric_member){
        .name = keep(replay, entry->texts[0]),
        .description = keep(replay, details[0] && details[1] ? details[1] : ""),
        .unit = keep(replay, details[0] ? details[0] : ""),
        .mode = (OTF2_MetricMode)mode,
        .type = type == OTF2_TYPE_DOUBLE || type == OTF2_TYPE_INT64 ? (OTF2_Type)type : OTF2_TYPE_UINT64,
        .exponent = exponent,
    };
}

static struct replayed_place *find_place(struct series_replay *replay, const struct journal_entry *entry)
{
    struct timeline *timeline = replay->timeline;
    void *key = key_of(entry, catalog_string(timeline->catalog, entry->texts[0]));
    struct replayed_place *place = g_hash_table_lookup(replay->places, key);
    if (place || g_hash_table_size(replay->places) >= PLACES_MAX)
        return place;
    place = g_new(struct replayed_place, 1);
    *place = (struct replayed_place){
        timeline_add_place(timeline, entry->texts[0], "[metrics]", OTF2_LOCATION_TYPE_METRIC),
        timeline->session->start, g_ptr_array_new(), g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    g_hash_table_insert(replay->places, key, place);
    return place;
}

static struct metric_scope scope_of(const struct series_replay *replay, const struct journal_entry *entry)
{
    struct catalog *catalog = replay->timeline->catalog;
    uint32_t number = (uint32_t)entry_field(entry, SERIES_SCOPE_NUMBER);
    switch (entry_field(entry, SERIES_SCOPE)) {
    case SERIES_OF_PACKAGE:
        return (struct metric_scope){.kind = METRIC_OF_PACKAGE, .number = number};
    case SERIES_OF_CPU:
        return (struct metric_scope){.kind = METRIC_OF_CPU, .number = number};
    case SERIES_OF_PROCESS: /* until it is found */
        return (struct metric_scope){.kind = METRIC_OF_DEVICE,
                                     .number = catalog_string(catalog, "[unknown process]")};
    case SERIES_OF_DEVICE:
        return (struct metric_scope){.kind = METRIC_OF_DEVICE,
                                     .number = catalog_string(catalog, entry->texts[1])};
    default:
        return (struct metric_scope){.kind = METRIC_OF_HOST};
    }
}

static void read_series(struct series_replay *replay, const struct journal_entry *entry)
{
    void *key = key_of(entry, entry_field(entry, SERIES_ID));
    struct replayed_place *place = NULL;
    if (g_hash_table_contains(replay->series, key) || !(place = find_place(replay, entry)))
        return;
    replay->has_optional_series |= !g_str_equal(entry->texts[0], CPU_LIMITS_LOCATION);
    struct replayed_series *series = g_new(struct replayed_series, 1);
    *series = (struct replayed_series){
        .class = find_class(replay, key_of(entry, entry_field(entry, SERIES_CLASS))),
        .place = place,
        .scope = scope_of(replay, entry),
        .member_count = (uint32_t)entry_field(entry, SERIES_MEMBER_COUNT),
        .metric = NO_REFERENCE,
        .kernel_pid = entry_field(entry, SERIES_SCOPE) == SERIES_OF_PROCESS
                          ? (uint32_t)entry_field(entry, SERIES_SCOPE_NUMBER)
                          : 0,
    };
    g_hash_table_insert(replay->series, key, series);
}

static bool define_metric(struct series_replay *replay, struct replayed_series *series)
{
    struct metrics *metrics = &replay->timeline->metrics;
    struct replayed_class *class = series->class;
    const struct metric_member *members = (const void *)class->members->data;
    if (series->member_count == 0 || series->member_count != class->members->len)
        return false;
    for (uint32_t i = 0; i < series->member_count; i++)
        if (!members[i].name)
            return false;
    if (class->metric == NO_REFERENCE)
        class->metric = metrics_add_class(metrics, members, series->member_count, false);
    series->metric = metrics_add_instance(metrics, class->metric, series->place->place, series->scope);
    return true;
}

static void find_process(struct series_replay *replay, struct replayed_series *series)
{
    const GPtrArray *all = replay->timeline->processes;
    for (; replay->processes_seen < all->len; replay->processes_seen++) {
        struct timeline_process *process = all->pdata[replay->processes_seen];
        g_hash_table_insert(replay->processes, GUINT_TO_POINTER(process->kernel_pid), process);
    }
    const struct timeline_process *process =
        g_hash_table_lookup(replay->processes, GUINT_TO_POINTER(series->kernel_pid));
    if (!process)
        return;
    series->scope = (struct metric_scope){.kind = METRIC_OF_PROCESS, .process = process};
    metrics_set_scope(&replay->timeline->metrics, series->metric, series->scope);
}

static void add_event(struct series_replay *replay, struct replayed_series *series, uint64_t time,
                      const uint64_t *values)
{
    struct track_store *store = replay->timeline->store;
    struct track *track = &series->place->place->track;
    time = MAX(time, track->last_time);
    if (series->kernel_pid && !series->scope.process)
        find_process(replay, series);
    const struct timeline_process *process = series->scope.process;
    if (process) {
        track_add(store, track, (struct track_event){time, TRACK_ATTRIBUTE, ATTRIBUTE_PID, process->pid});
        track_add(store, track,
                  (struct track_event){time, TRACK_ATTRIBUTE, ATTRIBUTE_PROCESS, process->number});
    }
    for (uint32_t i = 0; i < series->member_count; i++)
        track_add(store, track, (struct track_event){time, TRACK_OPERAND, 0, values[i]});
    track_add(store, track, (struct track_event){time, TRACK_METRIC, series->metric, 0});
}

static void release_waiting(struct series_replay *replay, struct replayed_place *place)
{
    const uint64_t *values = (const void *)place->waiting_values->data;
    for (guint i = 0; i < place->waiting_series->len; i++) {
        struct replayed_series *series = place->waiting_series->pdata[i];
        add_event(replay, series, place->time, values);
        values += series->member_count;
    }
    g_ptr_array_set_size(place->waiting_series, 0);
    g_array_set_size(place->waiting_values, 0);
}

static void read_values(struct series_replay *replay, const struct journal_entry *entry)
{
    struct timeline *timeline = replay->timeline;
    struct replayed_series *series =
        g_hash_table_lookup(replay->series, key_of(entry, entry_field(entry, SERIES_VALUES_ID)));
    if (!series || (series->metric == NO_REFERENCE && !define_metric(replay, series)) ||
        entry->field_count < SERIES_VALUES_FIRST + series->member_count) {
        session_add_orphan(timeline->session, timeline->now);
        return;
    }
    replay->readings++;
    struct replayed_place *place = series->place;
    uint64_t time = CLAMP(entry->time, timeline->session->start, timeline->now);
    const uint64_t *values = entry->fields + SERIES_VALUES_FIRST;
    if (time < place->time && series->latest_time < place->time) {
        add_event(replay, series, time, values);
        return;
    }
    if (time > place->time) {
        release_waiting(replay, place);
        place->time = time;
    }
    series->latest_time = place->time;
    g_ptr_array_add(place->waiting_series, series);
    g_array_append_vals(place->waiting_values, values, series->member_count);
}

static void read_entry(void *state, const struct journal_entry *entry)
{
    if (entry->stream != STREAM_POLLED)
        return;
    if (entry->kind == ENTRY_SERIES_VALUES)
        read_values(state, entry);
    else if (entry->kind == ENTRY_SERIES)
        read_series(state, entry);
    else
        read_member(state, entry);
}

static void close_place(G_GNUC_UNUSED void *key, void *place, void *replay)
{
    release_waiting(replay, place);
}

static void close_places(void *state)
{
    g_hash_table_foreach(((struct series_replay *)state)->places, close_place, state);
}

static void summarize(void *state, GString *text)
{
    const struct series_replay *replay = state;
    if (replay->has_optional_series)
        g_string_append_printf(
            text, "\npolled metrics: %" G_GUINT64_FORMAT " readings of %u series (--view metrics)",
            replay->readings, g_hash_table_size(replay->series));
}

const struct replayer series_replayer = {
    .first_kind = ENTRY_SERIES,
    .last_kind = ENTRY_SERIES_VALUES,
    .create = create,
    .destroy = destroy,
    .read = read_entry,
    .close = close_places,
    .summarize = summarize,
};
