#include "tools/merge/rotation.h"

#include "format/wait_names.h"

#define SHORT_PROCESSES "[short processes]"

enum attribute_name {
    PID,
    TID,
    PROCESS,
    COMM,
    PROCESS_COMM,
    EXIT_STATUS,
    CPU_TIME,
    UNSTARTED,
    ATTRIBUTE_COUNT,
};

struct thread_reader {
    struct rotation *rotation;
    GHashTable *places;      /* locations without threads, by name */
    GPtrArray *all_places;   /* the same, in order */
    GHashTable *survivors;   /* the threads that outlived the interval before, by pid and tid */
    GHashTable *still_alive; /* the same of this one */

    /* Of the interval: */
    struct rotated_interval *interval;
    const struct merge_source *source;
    uint64_t attributes[ATTRIBUTE_COUNT];
    bool has_scheduling;
    guint earlier_threads;

    /* Of the location: */
    GPtrArray *threads;
    struct rotated_thread *thread;
    GArray *enters; /* the positions of those that are open */
    uint64_t running_since;
    uint64_t running_ticks;
};

static void *key_of(uint64_t pid, uint64_t tid)
{
    return GSIZE_TO_POINTER(pid << 32 | (uint32_t)tid);
}

static const char *text_of(const struct thread_reader *reader, const OTF2_AttributeList *list,
                           enum attribute_name name)
{
    uint64_t id = source_attribute(list, reader->attributes[name]);
    return source_string(reader->source, source_find(reader->source, OTF2_TYPE_STRING, id));
}

static struct rotated_process *new_process(struct rotation *rotation, uint32_t pid)
{
    struct rotated_process *process = g_new(struct rotated_process, 1);
    *process = (struct rotated_process){.pid = pid, .index = rotation->processes->len, .number = UNDEFINED};
    g_ptr_array_add(rotation->processes, process);
    return process;
}

static struct rotated_location *new_location(GPtrArray *locations, uint32_t interval)
{
    struct rotated_location *location = g_new(struct rotated_location, 1);
    *location = (struct rotated_location){.last_interval = interval};
    g_ptr_array_add(locations, location);
    return location;
}

/* A thread goes on only if it was alive at the very end of one interval and the start of the next. */
static struct rotated_thread *find_survivor(struct thread_reader *reader, uint64_t tick, void *key)
{
    struct rotated_thread *thread = g_hash_table_lookup(reader->survivors, key);
    if (!thread || tick != reader->source->first_tick)
        return NULL;
    g_hash_table_remove(reader->survivors, key);
    thread->process->is_joined = true;
    if (!thread->location) {
        thread->location = new_location(reader->rotation->locations, 0);
        thread->location->own = thread;
    }
    thread->location->last_interval = reader->interval->number;
    return thread;
}

/* A process goes on if one of its threads does. `survivor` is that thread, or NULL. */
static struct rotated_process *find_process(struct thread_reader *reader, uint32_t number, uint32_t pid,
                                            const struct rotated_thread *survivor)
{
    struct rotated_process *known = interval_process(reader->interval, number);
    struct rotated_process *process = survivor ? survivor->process
                                      : known  ? known
                                               : new_process(reader->rotation, pid);
    /* On a shared location, a later thread of the process may have been read first. */
    const GPtrArray *threads = reader->rotation->threads;
    for (guint i = reader->earlier_threads; known && known != process && i < threads->len; i++)
        if (((struct rotated_thread *)threads->pdata[i])->process == known)
            ((struct rotated_thread *)threads->pdata[i])->process = process;
    g_hash_table_insert(reader->interval->processes, GUINT_TO_POINTER(number), process);
    return process;
}

static OTF2_CallbackCode on_ThreadBegin(EVENT_PARAMETERS, OTF2_CommRef comm G_GNUC_UNUSED,
                                        uint64_t sequence G_GNUC_UNUSED)
{
    struct thread_reader *reader = data;
    uint32_t pid = source_attribute(list, reader->attributes[PID]);
    uint32_t tid = source_attribute(list, reader->attributes[TID]);
    uint32_t number = source_attribute(list, reader->attributes[PROCESS]);
    struct rotated_thread *thread = find_survivor(reader, tick, key_of(pid, tid));
    struct rotated_process *process = find_process(reader, number, pid, thread);
    if (!thread) {
        thread = g_new(struct rotated_thread, 1);
        *thread = (struct rotated_thread){.tid = tid, .process = process};
        g_ptr_array_add(reader->rotation->threads, thread);
    }
    thread->last_interval = reader->interval->number;
    g_free(thread->comm);
    thread->comm = g_strdup(text_of(reader, list, COMM));
    /* An interval that begins after the leader's exit names the process after another thread. */
    if (!process->comm || tid == pid) {
        g_free(process->comm);
        process->comm = g_strdup(text_of(reader, list, PROCESS_COMM));
    }
    g_ptr_array_add(reader->threads, thread);
    reader->thread = thread;
    reader->running_since = tick;
    reader->running_ticks = 0;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_ThreadEnd(EVENT_PARAMETERS, OTF2_CommRef comm G_GNUC_UNUSED,
                                      uint64_t sequence G_GNUC_UNUSED)
{
    struct thread_reader *reader = data;
    struct rotated_thread *thread = g_steal_pointer(&reader->thread);
    if (!thread)
        return OTF2_CALLBACK_SUCCESS;
    uint64_t cpu_ns = source_attribute(list, reader->attributes[CPU_TIME]);
    thread->has_cpu_time |= cpu_ns != UNDEFINED;
    if (cpu_ns == UNDEFINED && reader->has_scheduling)
        cpu_ns = reader->running_ticks + tick - reader->running_since;
    thread->cpu_ns = cpu_ns == UNDEFINED || thread->cpu_ns == UNDEFINED ? UNDEFINED : thread->cpu_ns + cpu_ns;
    if (tick == source_last_tick(reader->source) &&
        source_attribute(list, reader->attributes[EXIT_STATUS]) == UNDEFINED)
        g_hash_table_insert(reader->still_alive, key_of(thread->process->pid, thread->tid), thread);
    return OTF2_CALLBACK_SUCCESS;
}

static uint64_t region_of(const struct merge_source *source, OTF2_CallingContextRef id)
{
    return source_word(source, OTF2_TYPE_CALLING_CONTEXT, source_find(source, OTF2_TYPE_CALLING_CONTEXT, id),
                       CONTEXT_REGION);
}

static void add_earlier_call(struct thread_reader *reader, struct earlier_call call)
{
    GArray *calls = g_hash_table_lookup(reader->interval->earlier_calls, reader->thread);
    if (!calls) {
        calls = g_array_new(FALSE, FALSE, sizeof call);
        g_hash_table_insert(reader->interval->earlier_calls, reader->thread, calls);
    }
    g_array_append_val(calls, call);
}

static bool is_wait(const struct merge_source *source, OTF2_CallingContextRef id)
{
    static const char *const waits[] = {RUNNABLE_REGION, SLEEPING_REGION, BLOCKED_REGION, NULL};
    return g_strv_contains(waits, source_name(source, OTF2_TYPE_REGION, region_of(source, id)));
}

static OTF2_CallbackCode on_CallingContextEnter(EVENT_PARAMETERS, OTF2_CallingContextRef context,
                                                uint32_t distance G_GNUC_UNUSED)
{
    struct thread_reader *reader = data;
    g_array_append_val(reader->enters, position);
    if (is_wait(reader->source, context))
        reader->running_ticks += tick - reader->running_since;
    return OTF2_CALLBACK_SUCCESS;
}

static OTF2_CallbackCode on_CallingContextLeave(EVENT_PARAMETERS, OTF2_CallingContextRef context)
{
    struct thread_reader *reader = data;
    GArray *enters = reader->enters;
    uint64_t enter = enters->len ? g_array_index(enters, uint64_t, --enters->len) : UNDEFINED;
    if (is_wait(reader->source, context))
        reader->running_since = tick;
    else if (reader->thread && source_attribute(list, reader->attributes[UNSTARTED]) != UNDEFINED)
        add_earlier_call(reader, (struct earlier_call){region_of(reader->source, context), enter});
    return OTF2_CALLBACK_SUCCESS;
}

/* Only its events tell whose a metric is, since short processes share one scope. */
static OTF2_CallbackCode on_Metric(EVENT_PARAMETERS, OTF2_MetricRef id, uint8_t count G_GNUC_UNUSED,
                                   const OTF2_Type *types G_GNUC_UNUSED,
                                   const OTF2_MetricValue *values G_GNUC_UNUSED)
{
    struct thread_reader *reader = data;
    uint64_t metric = source_find(reader->source, OTF2_TYPE_METRIC, id);
    uint64_t number = source_attribute(list, reader->attributes[PROCESS]);
    if (metric != UNDEFINED && number != UNDEFINED)
        reader->interval->metric_processes->pdata[metric] = interval_process(reader->interval, number);
    return OTF2_CALLBACK_SUCCESS;
}

static struct rotated_location *find_place(struct thread_reader *reader, uint32_t location)
{
    const struct merge_source *source = reader->source;
    uint64_t group = source_word(source, OTF2_TYPE_LOCATION, location, LOCATION_GROUP);
    /* Namesakes within an interval are told apart by their order. */
    for (unsigned namesakes = 0;; namesakes++) {
        g_autofree char *name =
            g_strdup_printf("%u %s\n%s", namesakes, source_name(source, OTF2_TYPE_LOCATION_GROUP, group),
                            source_name(source, OTF2_TYPE_LOCATION, location));
        struct rotated_location *place = g_hash_table_lookup(reader->places, name);
        if (place && place->last_interval == reader->interval->number)
            continue;
        if (!place) {
            place = new_location(reader->all_places, 0);
            g_hash_table_insert(reader->places, g_steal_pointer(&name), place);
        }
        place->last_interval = reader->interval->number;
        return place;
    }
}

static GPtrArray *new_table(uint32_t length)
{
    GPtrArray *table = g_ptr_array_new();
    g_ptr_array_set_size(table, (int)length);
    return table;
}

static OTF2_EvtReaderCallbacks *new_callbacks(void)
{
    OTF2_EvtReaderCallbacks *callbacks = OTF2_EvtReaderCallbacks_New();
#define LISTEN(record) OTF2_EvtReaderCallbacks_Set##record##Callback(callbacks, on_##record)
    LISTEN(ThreadBegin);
    LISTEN(ThreadEnd);
    LISTEN(CallingContextEnter);
    LISTEN(CallingContextLeave);
    LISTEN(Metric);
    return callbacks;
}

static void read_locations(struct thread_reader *reader, struct merge_source *source)
{
    struct rotated_interval *interval = reader->interval;
    struct rank_list rank_list;
    rank_list_read(&rank_list, source);
    OTF2_EvtReaderCallbacks *callbacks = new_callbacks();
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_LOCATION); i++) {
        uint64_t group = source_word(source, OTF2_TYPE_LOCATION, i, LOCATION_GROUP);
        g_ptr_array_add(interval->threads, reader->threads = g_ptr_array_new());
        reader->thread = NULL;
        if (group != UNDEFINED && rank_list.is_placeholder[group])
            continue;
        reader->enters = g_array_new(FALSE, FALSE, sizeof(uint64_t));
        source_read_events(source, i, callbacks, reader, NULL);
        g_clear_pointer(&reader->enters, g_array_unref);
        if (reader->threads->len == 0)
            interval->locations->pdata[i] = find_place(reader, i);
        else if (group != UNDEFINED &&
                 strcmp(source_name(source, OTF2_TYPE_LOCATION_GROUP, group), SHORT_PROCESSES) != 0)
            interval->group_processes->pdata[group] =
                ((struct rotated_thread *)reader->threads->pdata[0])->process;
    }
    OTF2_EvtReaderCallbacks_Delete(callbacks);
    rank_list_clear(&rank_list);
}

static void read_interval(struct thread_reader *reader, struct merge_source *source, uint32_t input)
{
    static const char *const names[ATTRIBUTE_COUNT] = {
        "pid", "tid", "process", "comm", "process_comm", "exit_status", "cpu_time", "unstarted"};
    struct rotated_interval *interval = reader->interval = g_new(struct rotated_interval, 1);
    *interval = (struct rotated_interval){
        .rotation = reader->rotation,
        .number = reader->rotation->intervals->len,
        .input = input,
        .locations = new_table(source_count(source, OTF2_TYPE_LOCATION)),
        .threads = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref),
        .group_processes = new_table(source_count(source, OTF2_TYPE_LOCATION_GROUP)),
        .metric_processes = new_table(source_count(source, OTF2_TYPE_METRIC)),
        .earlier_calls = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        .processes = g_hash_table_new(NULL, NULL),
    };
    g_ptr_array_add(reader->rotation->intervals, interval);
    reader->source = source;
    reader->earlier_threads = reader->rotation->threads->len;
    for (int name = 0; name < ATTRIBUTE_COUNT; name++)
        reader->attributes[name] = source_attribute_id(source, names[name]);
    const char *scheduling = g_hash_table_lookup(source->properties, PROPERTY("SCHEDULING"));
    reader->has_scheduling = !scheduling || g_ascii_strcasecmp(scheduling, "false") != 0;
    read_locations(reader, source);
    g_hash_table_unref(reader->survivors);
    reader->survivors = reader->still_alive;
    reader->still_alive = g_hash_table_new(NULL, NULL);
}

/* A joined thread moves to a location of its own. One that all its threads have left stands for the first. */
static void place_threads(struct rotated_interval *interval)
{
    for (guint i = 0; i < interval->threads->len; i++) {
        const GPtrArray *threads = interval->threads->pdata[i];
        guint joined = 0;
        while (joined < threads->len && ((struct rotated_thread *)threads->pdata[joined])->location)
            joined++;
        if (joined < threads->len)
            interval->locations->pdata[i] = new_location(interval->rotation->locations, interval->number);
        else if (threads->len)
            interval->locations->pdata[i] = ((struct rotated_thread *)threads->pdata[0])->location;
    }
}

static void free_interval(void *pointer)
{
    struct rotated_interval *interval = pointer;
    g_ptr_array_unref(interval->locations);
    g_ptr_array_unref(interval->threads);
    g_ptr_array_unref(interval->group_processes);
    g_ptr_array_unref(interval->metric_processes);
    g_hash_table_unref(interval->earlier_calls);
    g_hash_table_unref(interval->processes);
    g_free(interval);
}

static void free_process(void *process)
{
    g_free(((struct rotated_process *)process)->comm);
    g_free(process);
}

static void free_thread(void *thread)
{
    g_free(((struct rotated_thread *)thread)->comm);
    g_free(thread);
}

static bool read_intervals(struct thread_reader *reader, const struct input_scan *scan, uint32_t number,
                           void (*on_reading)(void *self, uint32_t input), void *self, GError **error)
{
    for (; number != NO_INPUT; number = scan_input(scan, number)->next) {
        on_reading(self, number);
        struct merge_source *source = input_reopen(scan_input(scan, number), error);
        if (!source)
            return false;
        read_interval(reader, source, number);
        source_close(source);
    }
    return true;
}

struct rotation *rotation_read(const struct input_scan *scan, uint32_t first_input,
                               void (*on_reading)(void *self, uint32_t input), void *self, GError **error)
{
    struct rotation *rotation = g_new(struct rotation, 1);
    *rotation = (struct rotation){
        .salt = scan_input(scan, first_input)->content,
        .intervals = g_ptr_array_new_with_free_func(free_interval),
        .processes = g_ptr_array_new_with_free_func(free_process),
        .threads = g_ptr_array_new_with_free_func(free_thread),
        .locations = g_ptr_array_new_with_free_func(g_free),
        .thread_groups = {UNDEFINED, UNDEFINED},
    };
    struct thread_reader reader = {
        .rotation = rotation,
        .places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .all_places = g_ptr_array_new(),
        .survivors = g_hash_table_new(NULL, NULL),
        .still_alive = g_hash_table_new(NULL, NULL),
    };
    bool is_read = read_intervals(&reader, scan, first_input, on_reading, self, error);
    for (guint i = 0; i < rotation->intervals->len; i++)
        place_threads(rotation->intervals->pdata[i]);
    rotation->thread_location_count = rotation->locations->len;
    g_ptr_array_extend_and_steal(rotation->locations, reader.all_places);
    for (guint i = 0; i < rotation->locations->len; i++)
        ((struct rotated_location *)rotation->locations->pdata[i])->index = i;
    g_hash_table_unref(reader.places);
    g_hash_table_unref(reader.survivors);
    g_hash_table_unref(reader.still_alive);
    if (!is_read)
        g_clear_pointer(&rotation, rotation_free);
    return rotation;
}

void rotation_free(struct rotation *rotation)
{
    g_ptr_array_unref(rotation->intervals);
    g_ptr_array_unref(rotation->processes);
    g_ptr_array_unref(rotation->threads);
    g_ptr_array_unref(rotation->locations);
    g_free(rotation);
}
