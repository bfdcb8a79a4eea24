#include "record/tasks.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/waiting.h"
#include "record/containers.h"
#include "record/ring.h"
#include "record/skeleton.h"
#include "record/symbol_writer.h"

#define UNKNOWN_CPU_TIME UINT64_MAX

enum change_kind {
    CHANGE_TASK,
    CHANGE_MAPPING,
    CHANGE_EXEC,
    CHANGE_LOSS_BEGINS,
    CHANGE_LOSS_ENDS
};

struct mapping_change {
    struct mapping_report report;
    uint8_t build_id[BUILD_ID_MAX];
    char path[];
};

struct task_change {
    uint64_t time;
    enum change_kind kind;
    uint32_t visible_pid;
    void *data; /* a task_record or a mapping_change */
};

struct tasks {
    const struct tracer *tracer;
    struct processes *processes;
    struct ring ring;
    struct loss_meter losses;
    struct side_band_listener listener;
    GArray *changes;        /* read, and not yet applied */
    GHashTable *threads;    /* the task_record that announced each, by tid, with its present name */
    GHashTable *containers; /* ids, by the tid that each was reported for */
    unsigned bystanders;
    struct journal_stream *stream;
};

static void queue(struct tasks *tasks, struct task_change change)
{
    g_array_append_val(tasks->changes, change);
}

static void queue_mapping(void *context, uint32_t pid, const struct mapping_report *report, uint64_t time)
{
    size_t path_bytes = strlen(report->path) + 1;
    struct mapping_change *change = g_malloc(sizeof *change + path_bytes);
    change->report = *report;
    change->report.build_id = memcpy(change->build_id, report->build_id, BUILD_ID_MAX);
    change->report.path = memcpy(change->path, report->path, path_bytes);
    queue(context, (struct task_change){time, CHANGE_MAPPING, pid, change});
}

static void queue_exec(void *context, uint32_t pid, uint64_t time)
{
    queue(context, (struct task_change){time, CHANGE_EXEC, pid, NULL});
}

static void queue_loss(void *context, uint64_t time)
{
    queue(context, (struct task_change){time, CHANGE_LOSS_BEGINS, 0, NULL});
    queue(context, (struct task_change){clock_now(), CHANGE_LOSS_ENDS, 0, NULL});
}

static void save_kernel_symbol(void *context, const struct symbol *symbol)
{
    const struct tasks *tasks = context;
    if (tasks->listener.gaps->stream)
        symbol_writer_append_bpf_program(tasks->listener.gaps->stream, symbol);
}

static void clear_change(void *change)
{
    g_free(((struct task_change *)change)->data);
}

struct tasks *tasks_new(struct tracer *tracer, struct processes *processes, struct gap_log *gaps, int poller,
                        GError **error)
{
    struct tasks *tasks = g_new(struct tasks, 1);
    *tasks = (struct tasks){
        .tracer = tracer,
        .processes = processes,
        .losses = {.cause = GAP_TASK_RING},
        .listener = {queue_mapping, queue_exec, save_kernel_symbol, queue_loss, tasks, gaps},
        .changes = g_array_new(FALSE, FALSE, sizeof(struct task_change)),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .containers = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    g_array_set_clear_func(tasks->changes, clear_change);
    if (!tracer->bpf)
        return tasks;
    const struct bpf_map *map = tracer->bpf->maps.task_ring;
    if (ring_open(&tasks->ring, bpf_map__fd(map), bpf_map__max_entries(map)) &&
        epoll_ctl(poller, EPOLL_CTL_ADD, bpf_map__fd(map),
                  &(struct epoll_event){.events = EPOLLIN | EPOLLET}) == 0)
        return tasks;
    fail(error, "cannot map the ring of task records: %s.\nFree some memory, or raise ulimit -v.",
         g_strerror(errno));
    tasks_free(tasks);
    return NULL;
}

void tasks_free(struct tasks *tasks)
{
    ring_close(&tasks->ring);
    g_array_unref(tasks->changes);
    g_hash_table_unref(tasks->threads);
    g_hash_table_unref(tasks->containers);
    g_free(tasks);
}

const struct side_band_listener *tasks_listener(struct tasks *tasks)
{
    return &tasks->listener;
}

void tasks_report(struct tasks *tasks, const struct task_record *record, const char *path)
{
    struct task_record *copy = g_malloc(sizeof *copy + EXEC_PATH_BYTES);
    *copy = *record;
    g_strlcpy(copy->path, path ? path : "", EXEC_PATH_BYTES);
    queue(tasks, (struct task_change){record->header.time, CHANGE_TASK, 0, copy});
}

unsigned tasks_count(const struct tasks *tasks)
{
    return g_hash_table_size(tasks->threads) - tasks->bystanders;
}

static void append(const struct tasks *tasks, const struct journal_entry *entry)
{
    if (tasks->stream)
        journal_append(tasks->stream, entry);
}

static void append_thread(const struct tasks *tasks, const struct task_record *thread, uint64_t time,
                          bool is_new)
{
    append(tasks,
           &(struct journal_entry){
               .kind = ENTRY_THREAD,
               .time = time,
               ENTRY_FIELDS([THREAD_TID] = thread->tid, [THREAD_PID] = thread->pid,
                            [THREAD_VISIBLE_TID] = thread->visible_tid,
                            [THREAD_VISIBLE_PID] = thread->visible_pid,
                            [THREAD_PARENT_PID] = thread->parent_pid, [THREAD_FLAGS] = thread->header.detail,
                            [THREAD_IS_NEW] = is_new, [THREAD_CREATOR] = is_new ? thread->value : 0),
               .texts = {thread->comm},
           });
}

static struct task_record *find_thread(const struct tasks *tasks, uint32_t tid)
{
    return g_hash_table_lookup(tasks->threads, GUINT_TO_POINTER(tid));
}

/* Since this journal began; 0 when that is not known. */
static uint64_t cpu_time_until(const struct task_record *thread, const struct task_record *last)
{
    bool is_known = last && last->address == thread->address && last->cpu_time >= thread->cpu_time;
    return is_known ? last->cpu_time - thread->cpu_time : 0;
}

/* `exit` is NULL unless it was seen to exit. */
static void end_thread(struct tasks *tasks, uint32_t tid, uint64_t time, const struct task_record *exit)
{
    const struct task_record *thread = find_thread(tasks, tid);
    if (!thread)
        return;
    append(tasks, &(struct journal_entry){
                      .kind = ENTRY_THREAD_END,
                      .time = time,
                      ENTRY_FIELDS([END_TID] = tid, [END_EXITED] = exit != NULL,
                                   [END_WAIT_STATUS] = exit ? exit->value : 0,
                                   [END_CPU_TIME] = cpu_time_until(thread, exit)),
                  });
    if (!(thread->header.detail & TASK_IS_KERNEL))
        processes_remove_thread(tasks->processes, thread->pid, time);
    tasks->bystanders -= (thread->header.detail & TASK_IS_BYSTANDER) != 0;
    g_hash_table_remove(tasks->containers, GUINT_TO_POINTER(tid));
    g_hash_table_remove(tasks->threads, GUINT_TO_POINTER(tid));
}

static void begin_thread(struct tasks *tasks, const struct task_record *record)
{
    bool is_new = record->header.kind == RECORD_TASK_BORN;
    uint64_t time = record->header.time;
    /* Two CPUs may find a task at once. A birth, though, means that an end was lost. */
    if (find_thread(tasks, record->tid) && !is_new)
        return;
    end_thread(tasks, record->tid, time, NULL);
    if (is_new && record->tid == record->pid)
        processes_reuse_pid(tasks->processes, record->pid);
    if (!(record->header.detail & TASK_IS_KERNEL)) {
        const struct task_record *creator = is_new ? find_thread(tasks, record->value) : NULL;
        struct process_ids ids = {record->pid, record->visible_pid, record->own_pid, record->parent_pid};
        processes_add_thread(tasks->processes, &ids, creator ? creator->pid : 0, time);
    }
    tasks->bystanders += (record->header.detail & TASK_IS_BYSTANDER) != 0;
    g_hash_table_insert(tasks->threads, GUINT_TO_POINTER(record->tid), g_memdup2(record, sizeof *record));
    append_thread(tasks, record, time, is_new);
}

static void rename_thread(struct tasks *tasks, const struct task_record *record, enum entry_kind kind,
                          const char *path)
{
    struct task_record *thread = find_thread(tasks, record->tid);
    if (thread)
        memcpy(thread->comm, record->comm, COMM_BYTES);
    append(tasks, &(struct journal_entry){.kind = kind,
                                          .time = record->header.time,
                                          ENTRY_FIELDS([RENAME_TID] = record->tid),
                                          .texts = {record->comm, path}});
}

static void append_container(const struct tasks *tasks, uint32_t tid, uint64_t time)
{
    const char *id = g_hash_table_lookup(tasks->containers, GUINT_TO_POINTER(tid));
    if (id)
        append(tasks, &(struct journal_entry){.kind = ENTRY_CONTAINER,
                                              .time = time,
                                              ENTRY_FIELDS([CONTAINER_TID] = tid),
                                              .texts = {id}});
}

static void label_thread(struct tasks *tasks, const struct task_record *record)
{
    char *id = find_thread(tasks, record->tid) ? container_id_in(record->path) : NULL;
    if (!id)
        return;
    g_hash_table_insert(tasks->containers, GUINT_TO_POINTER(record->tid), id);
    append_container(tasks, record->tid, record->header.time);
}

static void note_state(struct tasks *tasks, const struct task_record *record)
{
    struct task_record *thread = find_thread(tasks, record->tid);
    if (thread && thread->cpu_time == UNKNOWN_CPU_TIME)
        thread->cpu_time = record->cpu_time;
    append(
        tasks,
        &(struct journal_entry){
            .kind = ENTRY_STATE,
            .time = record->header.time,
            ENTRY_FIELDS([STATE_TID] = record->tid, [STATE_VALUE] = record->value, [STATE_CPU] = record->cpu),
        });
}

/* The next journal counts on from the same reading, so no time falls between the two. */
static void close_account(struct tasks *tasks, const struct task_record *record)
{
    struct task_record *thread = find_thread(tasks, record->tid);
    if (!thread)
        return;
    append(tasks,
           &(struct journal_entry){
               .kind = ENTRY_CPU_TIME,
               .time = record->header.time,
               ENTRY_FIELDS([CPU_TIME_TID] = record->tid, [CPU_TIME_NS] = cpu_time_until(thread, record)),
           });
    thread->header.kind = RECORD_TASK_CPU_TIME;
    thread->address = record->address;
    thread->cpu_time = record->cpu_time;
}

static void apply_task_record(struct tasks *tasks, struct task_record *record)
{
    uint64_t time = record->header.time;
    record->comm[COMM_BYTES - 1] = '\0';
    switch (record->header.kind) {
    case RECORD_TASK_BORN:
    case RECORD_TASK_FOUND:
        begin_thread(tasks, record);
        break;
    case RECORD_TASK_STATE:
        note_state(tasks, record);
        break;
    case RECORD_TASK_CPU_TIME:
        close_account(tasks, record);
        break;
    case RECORD_CPU_OFFLINE:
        append(tasks, &(struct journal_entry){
                          .kind = ENTRY_CPU_OFFLINE,
                          .time = time,
                          ENTRY_FIELDS([OFFLINE_CPU] = record->cpu, [OFFLINE_LAST_TID] = record->tid)});
        break;
    case RECORD_TASK_CGROUP:
        label_thread(tasks, record);
        break;
    case RECORD_TASK_RENAMED:
        rename_thread(tasks, record, ENTRY_RENAME, NULL);
        break;
    case RECORD_TASK_EXEC:
        if (record->value != record->tid)
            end_thread(tasks, record->value, time, NULL);
        processes_finish_exec(tasks->processes, record->pid, time);
        rename_thread(tasks, record, ENTRY_EXEC, record->path);
        break;
    default:
        end_thread(tasks, record->tid, time, record->header.kind == RECORD_TASK_EXITED ? record : NULL);
    }
}

static void apply(struct tasks *tasks, const struct task_change *change)
{
    switch (change->kind) {
    case CHANGE_TASK:
        apply_task_record(tasks, change->data);
        FOR_SOURCES_WITH (task_changed, active, tasks->tracer)
            active->source->task_changed(active->state, change->data);
        break;
    case CHANGE_MAPPING:
        processes_map(tasks->processes, change->visible_pid, change->data, change->time);
        FOR_SOURCES_WITH (mapped, active, tasks->tracer)
            active->source->mapped(active->state, change->visible_pid, change->data, change->time);
        break;
    case CHANGE_EXEC:
        processes_begin_exec(tasks->processes, change->visible_pid, change->time);
        break;
    case CHANGE_LOSS_BEGINS:
        processes_begin_loss(tasks->processes, change->time);
        break;
    case CHANGE_LOSS_ENDS:
        processes_end_loss(tasks->processes);
        break;
    }
}

static void read_ring(struct tasks *tasks, uint64_t limit)
{
    uint32_t lost_before = __atomic_load_n(&tasks->tracer->control->lost_tasks, __ATOMIC_ACQUIRE);
    /* CPUs share this ring, so a record past the limit may stand before one within it. */
    unsigned long end = tasks->ring.position + tasks->ring.size;
    size_t size = 0;
    for (const struct record_header *record;
         tasks->ring.position < end && (record = ring_peek(&tasks->ring, &size));) {
        loss_meter_observe(&tasks->losses, record->lost, record->time);
        queue(tasks, (struct task_change){record->time, CHANGE_TASK, 0, g_memdup2(record, size)});
        ring_advance(&tasks->ring, size);
    }
    loss_meter_observe(&tasks->losses, lost_before, MAX(limit, tasks->losses.last_time));
    gap_log_take(tasks->listener.gaps, &tasks->losses);
}

static int compare_changes(const void *one, const void *other)
{
    uint64_t first = ((const struct task_change *)one)->time;
    uint64_t second = ((const struct task_change *)other)->time;
    return (first > second) - (first < second);
}

bool tasks_advance(struct tasks *tasks, uint64_t limit)
{
    if (tasks->tracer->bpf)
        read_ring(tasks, limit);
    g_array_sort(tasks->changes, compare_changes);
    bool executed = false;
    guint count = 0;
    for (; count < tasks->changes->len; count++) {
        const struct task_change *change = &g_array_index(tasks->changes, struct task_change, count);
        if (change->time > limit)
            break;
        waiting_do_chore();
        apply(tasks, change);
        executed |=
            change->kind == CHANGE_TASK && ((struct record_header *)change->data)->kind == RECORD_TASK_EXEC;
    }
    if (count)
        g_array_remove_range(tasks->changes, 0, count);
    return executed;
}

static int compare_threads(const void *one, const void *other)
{
    const struct task_record *first = one;
    const struct task_record *second = other;
    if (first->pid != second->pid)
        return first->pid < second->pid ? -1 : 1;
    return (first->tid > second->tid) - (first->tid < second->tid);
}

void tasks_set_journal(struct tasks *tasks, struct journal *journal)
{
    g_clear_pointer(&tasks->stream, journal_stream_free);
    if (!journal)
        return;
    tasks->stream = journal_stream_new(journal, STREAM_TASKS, 0);
    g_autoptr(GList) threads = g_list_sort(g_hash_table_get_values(tasks->threads), compare_threads);
    /* Time 0 puts them before everything that they do. */
    for (const GList *link = threads; link; link = link->next) {
        struct task_record *thread = link->data;
        if (thread->header.kind != RECORD_TASK_CPU_TIME)
            thread->cpu_time = UNKNOWN_CPU_TIME; /* until its state is reported */
        thread->header.kind = RECORD_TASK_FOUND;
        append_thread(tasks, thread, 0, false);
        append_container(tasks, thread->tid, 0);
    }
}

void tasks_flush(struct tasks *tasks)
{
    journal_flush(tasks->stream);
}
