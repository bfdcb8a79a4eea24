#include "trace/reader_lo2s.h"

#include <string.h>

#include "format/wait_names.h"
#include "trace/lo2s_names.h"

#define SYSCALLS_GROUP "<syscalls>"

struct lo2s_task {
    int64_t tid; /* TRACE_ABSENT for a process, and for lo2s's own threads */
    int64_t pid;
    const char *comm;
    const char *process_comm;
    bool is_thread;
    unsigned last_visit;
};

struct lo2s {
    GHashTable *tasks;   /* by region */
    GHashTable *comms;   /* by tid */
    GHashTable *pids;    /* by location group */
    GPtrArray *binaries; /* in the order of their definitions */
    const struct trace_context *off_cpu;
    unsigned visit;
    bool saw_switch;

    /* Of the location that is being read. */
    const struct trace_context *process;
    bool is_off_cpu;
};

struct lo2s *lo2s_new(const struct reader *reader)
{
    g_autofree char *creator = NULL;
    OTF2_Reader_GetCreator(reader->otf2, &creator);
    if (reader->is_ours || !creator || !g_str_has_prefix(creator, "lo2s"))
        return NULL;
    struct lo2s *lo2s = g_new0(struct lo2s, 1);
    lo2s->tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    lo2s->comms = g_hash_table_new(NULL, NULL);
    lo2s->pids = g_hash_table_new(NULL, NULL);
    lo2s->binaries = g_ptr_array_new();
    return lo2s;
}

void lo2s_free(struct lo2s *lo2s)
{
    g_hash_table_unref(lo2s->tasks);
    g_hash_table_unref(lo2s->comms);
    g_hash_table_unref(lo2s->pids);
    g_ptr_array_unref(lo2s->binaries);
    g_free(lo2s);
}

static void *key_of(int64_t id)
{
    return GSIZE_TO_POINTER((gsize)id);
}

/* NULL for a function or a system call. A task's region has its own name as its file. */
static struct lo2s_task *claim_task(struct reader *reader, const struct trace_region *region)
{
    struct lo2s_task *task = g_hash_table_lookup(reader->lo2s->tasks, region);
    if (task || region->is_sampled || !g_str_equal(region->name, region->file) ||
        g_str_equal(region->binary, SYSCALLS_GROUP))
        return task;
    task = g_new0(struct lo2s_task, 1);
    g_autofree char *comm = lo2s_split_thread_name(region->name, &task->tid);
    task->comm = g_string_chunk_insert_const(reader->strings, comm);
    task->process_comm = task->comm;
    task->pid = TRACE_ABSENT;
    task->is_thread = task->tid != TRACE_ABSENT || g_str_has_prefix(comm, "lo2s::");
    g_hash_table_insert(reader->lo2s->tasks, (void *)region, task);
    if (task->tid != TRACE_ABSENT)
        g_hash_table_insert(reader->lo2s->comms, key_of(task->tid), (char *)task->comm);
    return task;
}

void lo2s_add_region_group(struct reader *reader, const char *name, OTF2_Paradigm paradigm, uint32_t count,
                           const uint64_t *members)
{
    if (paradigm == OTF2_PARADIGM_COMPILER) {
        g_ptr_array_add(reader->lo2s->binaries, (char *)name);
        return;
    }
    /* A process's threads are a group, which has the name of the first. */
    g_autoptr(GPtrArray) threads = g_ptr_array_new();
    int64_t pid = TRACE_ABSENT;
    for (uint32_t i = 0; i < count; i++) {
        struct lo2s_task *task =
            claim_task(reader, id_table_find(&reader->ids[ID_REGION], (uint32_t)members[i]));
        if (!task || task->tid <= 0)
            continue;
        g_ptr_array_add(threads, task);
        /* One that started during a recording of the whole system may have no name. */
        task->comm = *task->comm ? task->comm : name;
        if (g_str_equal(task->comm, name) && (pid == TRACE_ABSENT || task->tid < pid))
            pid = task->tid;
    }
    for (guint i = 0; pid != TRACE_ABSENT && i < threads->len; i++) {
        struct lo2s_task *task = threads->pdata[i];
        task->pid = pid;
        task->process_comm = name;
    }
}

/* lo2s defines a binary's group at its first region, and adds that one only if it meets it again. */
static void complete_binaries(struct reader *reader)
{
    const GPtrArray *regions = reader->trace.regions, *binaries = reader->lo2s->binaries;
    for (guint i = 0, next = 0; i < regions->len && next < binaries->len; i++) {
        struct trace_region *region = regions->pdata[i];
        if (region->is_sampled && (!*region->binary || region->binary == binaries->pdata[next]))
            region->binary = binaries->pdata[next++];
    }
}

static void cut_off_tasks(struct reader *reader)
{
    struct trace *trace = &reader->trace;
    for (uint32_t i = 0; i < trace->context_count; i++) {
        struct trace_context *context = &trace->contexts[i];
        if (!context->parent)
            claim_task(reader, context->region);
        else if (g_hash_table_contains(reader->lo2s->tasks, context->parent->region))
            context->parent = NULL;
        if (context->source &&
            (!*context->source->file || g_str_equal(context->source->file, "<unknown file>")))
            context->source = NULL;
    }
    /* A sample without any frame is in its thread's own context. */
    for (guint i = 0; i < trace->regions->len; i++) {
        struct trace_region *region = trace->regions->pdata[i];
        if (g_hash_table_contains(reader->lo2s->tasks, region))
            *region = (struct trace_region){.index = i, .name = "[unknown]", .binary = "", .file = ""};
    }
}

static void define_off_cpu(struct reader *reader)
{
    struct trace *trace = &reader->trace;
    struct trace_region *region = g_new(struct trace_region, 1);
    *region = (struct trace_region){.index = trace->regions->len,
                                    .state = THREAD_SLEEPING,
                                    .name = SLEEPING_REGION,
                                    .binary = "",
                                    .file = ""};
    g_ptr_array_add(trace->regions, region);
    reader->lo2s->off_cpu = &trace->contexts[trace->context_count];
    trace->contexts[trace->context_count++] =
        (struct trace_context){.region = region, .offset = TRACE_NO_OFFSET};
}

static void name_places(struct reader *reader)
{
    for (guint i = 0; i < reader->trace.locations->len; i++) {
        struct trace_location *location = reader->trace.locations->pdata[i];
        bool is_aside = false;
        int64_t tid = lo2s_location_tid(location->name, &is_aside);
        location->holds_threads &= tid != TRACE_ABSENT;
        if (location->holds_threads && !g_hash_table_contains(reader->lo2s->pids, key_of(location->group_id)))
            g_hash_table_insert(reader->lo2s->pids, key_of(location->group_id), key_of(tid));
    }
}

/* Its generator has one name and counts events, whatever was sampled. */
static void name_event(struct reader *reader)
{
    if (reader->trace.generators->len == 0)
        return;
    struct trace_generator *generator = reader->trace.generators->pdata[0];
    g_autofree char *event = lo2s_sampled_event(reader->trace.description);
    generator->event = g_string_chunk_insert_const(reader->strings, event ? event : "lo2s's default event");
    generator->counts_time = event && (g_str_equal(event, "cpu-clock") || g_str_equal(event, "task-clock"));
    generator->unit = generator->counts_time ? 1e-9 : 1;
}

void lo2s_finish_definitions(struct reader *reader)
{
    complete_binaries(reader);
    cut_off_tasks(reader);
    define_off_cpu(reader);
    name_places(reader);
    name_event(reader);
    /* Only the events tell whether switches were recorded. A later visit meets any damage again. */
    reader_visit(reader, &(struct trace_visitor){0}, NULL, NULL);
    reader->trace.lacks_scheduling = !reader->lo2s->saw_switch;
    reader->trace.lacks_wait_kinds = true;
}

void lo2s_begin_visit(struct lo2s *lo2s)
{
    lo2s->visit++;
}

static void begin_thread_of_location(struct stream *stream, bool if_aside)
{
    const struct lo2s *lo2s = stream->reader->lo2s;
    const struct trace_location *location = stream->location;
    struct trace_thread thread = {.process = location->group_id, .process_comm = location->group_name};
    thread.tid = lo2s_location_tid(location->name, &thread.is_aside);
    if (!location->holds_threads || thread.is_aside != if_aside)
        return;
    thread.pid = (int64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(lo2s->pids, key_of(location->group_id)));
    const char *comm = g_hash_table_lookup(lo2s->comms, key_of(thread.tid));
    thread.comm = comm && *comm ? comm : location->group_name;
    stream_begin_thread(stream, &thread);
}

void lo2s_begin_location(struct stream *stream)
{
    stream->reader->lo2s->process = NULL;
    stream->reader->lo2s->is_off_cpu = false;
    begin_thread_of_location(stream, true);
}

void lo2s_begin_thread(struct stream *stream)
{
    if (!stream->in_thread)
        begin_thread_of_location(stream, false);
}

static void switch_thread(struct stream *stream, bool leaves_cpu)
{
    struct lo2s *lo2s = stream->reader->lo2s;
    if (!stream->in_thread || lo2s->is_off_cpu == leaves_cpu)
        return;
    lo2s->is_off_cpu = leaves_cpu;
    void (*visit)(void *, uint64_t, const struct trace_context *) =
        leaves_cpu ? stream->visitor->enter : stream->visitor->leave;
    if (visit)
        visit(stream->self, stream->time, lo2s->off_cpu);
}

void lo2s_end_thread(struct stream *stream)
{
    switch_thread(stream, false);
}

/* On a CPU's location, each turn of a thread is a thread that begins and ends. */
static void begin_turn(struct stream *stream, const struct trace_context *context, struct lo2s_task *task)
{
    struct lo2s *lo2s = stream->reader->lo2s;
    /* Before version 1.8 there are no processes, and a group holds all threads of one name. */
    struct trace_thread thread = {
        .pid = lo2s->process ? task->pid : TRACE_ABSENT,
        .tid = task->tid,
        .process = trace_context_index(&stream->reader->trace, lo2s->process ? lo2s->process : context),
        .comm = task->comm,
        .process_comm = task->process_comm,
        .resumes = task->last_visit == lo2s->visit,
    };
    task->last_visit = lo2s->visit;
    lo2s->saw_switch = true;
    stream_begin_thread(stream, &thread);
}

bool lo2s_take_context(struct stream *stream, const struct trace_context *context, bool enters)
{
    struct lo2s *lo2s = stream->reader->lo2s;
    struct lo2s_task *task = g_hash_table_lookup(lo2s->tasks, context->region);
    if (!task)
        return false;
    if (!task->is_thread) {
        lo2s->process = enters ? context : NULL;
    } else if (stream->location->cpu != TRACE_ABSENT) {
        stream_finish(stream);
        if (enters && task->tid != 0)
            begin_turn(stream, context, task);
    } else if (!stream->is_aside) {
        lo2s->saw_switch |= stream->in_thread && !enters;
        switch_thread(stream, !enters);
    }
    return true;
}
