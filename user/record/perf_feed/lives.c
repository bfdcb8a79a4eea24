#include "record/perf_feed/lives.h"

#include <errno.h>

#include "base/clock.h"
#include "base/hints.h"
#include "base/message.h"
#include "record/perf_feed/thread_list.h"

enum {
    /* Each finds those born during the last, to parents that it had not yet reached. */
    ATTACH_PASSES = 4
};

struct life {
    uint32_t pid;
    bool executing; /* and its program is not yet mapped */
    char comm[COMM_BYTES];
};

struct lives {
    struct feed_setup setup;
    struct perf_feed_rings *rings;
    GHashTable *threads; /* by tid */
    GArray *reports;     /* read, and not yet applied */
    uint32_t launched_pid;
    uint64_t launched_at;
    /* By tid, and then by CPU: the event whose samples count. NULL when no thread can have two. */
    GHashTable *chosen_events;
};

static struct life *find(const struct lives *lives, uint32_t tid)
{
    return g_hash_table_lookup(lives->threads, GUINT_TO_POINTER(tid));
}

static void pass_on(const struct lives *lives, enum record_kind kind, uint64_t time,
                    struct task_record record, const char *path)
{
    const struct life *life = find(lives, record.tid);
    record.header = (struct record_header){.time = time, .kind = kind};
    record.visible_tid = record.tid;
    record.visible_pid = record.pid = life->pid;
    memcpy(record.comm, life->comm, COMM_BYTES);
    tasks_report(lives->setup.tasks, &record, path);
}

static void begin(struct lives *lives, const struct listed_thread *thread, uint32_t creator, uint64_t time)
{
    struct life *life = g_new0(struct life, 1);
    life->pid = thread->pid;
    memcpy(life->comm, thread->comm, COMM_BYTES);
    g_hash_table_insert(lives->threads, GUINT_TO_POINTER(thread->tid), life);
    bool starts_process = !creator || thread->tid == thread->pid;
    pass_on(lives, creator ? RECORD_TASK_BORN : RECORD_TASK_FOUND, time,
            (struct task_record){.tid = thread->tid,
                                 .own_pid = starts_process ? thread_list_own_pid(thread->pid) : thread->pid,
                                 .parent_pid = thread->parent_pid,
                                 .value = creator},
            NULL);
}

/* perf does not tell how it ended. */
static void end(struct lives *lives, uint32_t tid, uint64_t time)
{
    pass_on(lives, RECORD_TASK_LEFT, time, (struct task_record){.tid = tid}, NULL);
    g_hash_table_remove(lives->threads, GUINT_TO_POINTER(tid));
}

static bool is_root(const struct lives *lives, uint32_t pid)
{
    const GArray *roots = lives->setup.scope->pids;
    for (guint i = 0; i < roots->len; i++)
        if (g_array_index(roots, uint32_t, i) == pid)
            return true;
    return false;
}

static bool explain_no_attach(const struct listed_thread *thread, int error_number, GError **error)
{
    if (error_number == EACCES || error_number == EPERM)
        return fail(error,
                    "cannot attach to PID %u without BPF: it is another user's, or has raised its "
                    "privileges.%s",
                    thread->pid, HINT("\n", "run with sudo", "add CAP_SYS_PTRACE"));
    return fail(
        error, "cannot attach to PID %u without BPF: %s.\n%s", thread->pid, g_strerror(error_number),
        error_number == EMFILE
            ? "Raise ulimit -n, or start it as the command: each thread takes three descriptors per CPU."
            : "Try the default event, or see '" PROGRAM_NAME " doctor'.");
}

static bool attach(struct lives *lives, struct listed_thread *thread, GError **error)
{
    uint64_t time = clock_now();
    int failure = perf_feed_rings_attach(lives->rings, thread->tid);
    /* Only one that still lives now is sure to report its end. */
    if (failure == ESRCH || !part_counts_read(thread->pid, thread->tid, thread))
        return true;
    if (!failure)
        begin(lives, thread, 0, time);
    else if ((failure != EACCES && failure != EPERM) || is_root(lives, thread->pid))
        return explain_no_attach(thread, failure, error);
    else if (thread->tid == thread->pid)
        message_warning("'%s' (%u) is not recorded: it runs with other privileges.", thread->comm,
                        thread->pid);
    return true;
}

static bool attach_all(struct lives *lives, GError **error)
{
    g_autoptr(GHashTable) tried = g_hash_table_new(NULL, NULL);
    bool found = true;
    for (int pass = 0; found && pass < ATTACH_PASSES; pass++) {
        g_autoptr(GArray) threads =
            thread_list_read(lives->setup.scope->pids, lives->setup.config->pids->len);
        found = false;
        for (guint i = 0; i < threads->len; i++) {
            struct listed_thread *thread = &g_array_index(threads, struct listed_thread, i);
            if (!g_hash_table_add(tried, GUINT_TO_POINTER(thread->tid)))
                continue;
            found = true;
            if (pass > 0 && !lives->chosen_events)
                lives->chosen_events =
                    g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
            if (!attach(lives, thread, error))
                return false;
        }
    }
    return true;
}

static void queue_report(void *context, const struct task_report *report)
{
    struct task_report copy = *report;
    copy.text = g_strdup(report->text);
    g_array_append_val(((struct lives *)context)->reports, copy);
}

static void clear_report(void *report)
{
    g_free((char *)((struct task_report *)report)->text);
}

struct lives *lives_new(const struct feed_setup *setup, struct perf_feed_rings *rings, GError **error)
{
    struct lives *lives = g_new(struct lives, 1);
    *lives = (struct lives){
        .setup = *setup,
        .rings = rings,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .reports = g_array_new(FALSE, FALSE, sizeof(struct task_report)),
        .launched_pid = setup->scope->launched_pid,
        .launched_at = UINT64_MAX,
    };
    g_array_set_clear_func(lives->reports, clear_report);
    if (attach_all(lives, error))
        return lives;
    lives_free(lives);
    return NULL;
}

void lives_free(struct lives *lives)
{
    g_hash_table_unref(lives->threads);
    g_clear_pointer(&lives->chosen_events, g_hash_table_unref);
    g_array_unref(lives->reports);
    g_free(lives);
}

static void apply_birth(struct lives *lives, const struct task_report *report)
{
    const struct life *creator = find(lives, report->creator_tid);
    struct listed_thread thread = {.tid = report->tid, .pid = report->pid, .parent_pid = report->creator_pid};
    if (creator)
        memcpy(thread.comm, creator->comm, COMM_BYTES);
    else
        part_counts_read(report->pid, report->tid, &thread);
    begin(lives, &thread, report->creator_tid, report->time);
}

static GArray *list_tids(const struct lives *lives)
{
    GArray *tids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, lives->threads);
    for (void *tid; g_hash_table_iter_next(&iterator, &tid, NULL);)
        g_array_append_val(tids, (uint32_t){GPOINTER_TO_UINT(tid)});
    return tids;
}

/* A second thread that calls exec takes over the id of the main thread, which has just ended. */
static void take_over_process(struct lives *lives, const struct task_report *report)
{
    struct listed_thread thread = {.tid = report->tid, .pid = report->pid};
    g_strlcpy(thread.comm, report->text, COMM_BYTES);
    g_autoptr(GArray) others = list_tids(lives);
    begin(lives, &thread, 0, report->time);
    for (guint i = 0; i < others->len; i++)
        if (find(lives, g_array_index(others, uint32_t, i))->pid == report->pid)
            end(lives, g_array_index(others, uint32_t, i), report->time);
}

static void apply_exec(struct lives *lives, const struct task_report *report)
{
    if (!find(lives, report->tid))
        take_over_process(lives, report);
    struct life *life = find(lives, report->tid);
    g_strlcpy(life->comm, report->text, COMM_BYTES);
    life->executing = true;
    if (report->pid == lives->launched_pid)
        lives->launched_at = MIN(lives->launched_at, report->time);
}

/* The kernel takes the events from a process that gains privileges, and reports that as its end. */
static void notice_if_withdrawn(const struct lives *lives, uint32_t pid)
{
    struct listed_thread thread;
    if (!lives->setup.gaps->stream || !part_counts_read(pid, pid, &thread))
        return;
    g_autofree char *readable = proc_read(pid, "personality");
    if (readable || !part_counts_read(pid, pid, &thread))
        return;
    g_autofree char *text = g_strdup_printf(
        "'%s' raised its privileges, so neither it nor its children were recorded any further.", thread.comm);
    journal_append(lives->setup.gaps->stream, &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {text}});
}

/* A thread with two events reports everything twice. */
static void apply(struct lives *lives, const struct task_report *report)
{
    struct life *life = find(lives, report->tid);
    const struct task_record record = {.tid = report->tid, .value = report->tid};
    if (report->kind == TASK_REPORT_EXEC) {
        apply_exec(lives, report);
    } else if (!life) {
        if (report->kind == TASK_REPORT_BIRTH)
            apply_birth(lives, report);
    } else if (report->kind == TASK_REPORT_END) {
        end(lives, report->tid, report->time);
        if (report->tid == report->pid)
            notice_if_withdrawn(lives, report->pid);
    } else if (report->kind == TASK_REPORT_RENAME && strcmp(life->comm, report->text) != 0) {
        g_strlcpy(life->comm, report->text, COMM_BYTES);
        pass_on(lives, RECORD_TASK_RENAMED, report->time, record, NULL);
    } else if (report->kind == TASK_REPORT_MAPPING && life->executing && report->text[0] == '/') {
        life->executing = false;
        pass_on(lives, RECORD_TASK_EXEC, report->time, record, report->text);
    }
}

/* Threads whose births were lost have inherited the events all the same. */
static void catch_up_with_proc(struct lives *lives, uint64_t time)
{
    g_autoptr(GArray) tids = list_tids(lives);
    g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    for (guint i = 0; i < tids->len; i++)
        g_array_append_val(pids, find(lives, g_array_index(tids, uint32_t, i))->pid);
    g_autoptr(GArray) threads = thread_list_read(pids, true);
    g_autoptr(GHashTable) alive = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < threads->len; i++) {
        const struct listed_thread *thread = &g_array_index(threads, struct listed_thread, i);
        g_hash_table_add(alive, GUINT_TO_POINTER(thread->tid));
        if (!find(lives, thread->tid))
            begin(lives, thread, 0, time);
    }
    for (guint i = 0; i < tids->len; i++)
        if (!g_hash_table_contains(alive, GUINT_TO_POINTER(g_array_index(tids, uint32_t, i))))
            end(lives, g_array_index(tids, uint32_t, i), time);
    lives->launched_at = MIN(lives->launched_at, time);
}

static int compare_reports(const void *one, const void *other)
{
    uint64_t first = ((const struct task_report *)one)->time;
    uint64_t second = ((const struct task_report *)other)->time;
    return (first > second) - (first < second);
}

static gboolean has_ended(void *tid, G_GNUC_UNUSED void *events, void *lives)
{
    return !find(lives, GPOINTER_TO_UINT(tid));
}

void lives_forget_ended(struct lives *lives)
{
    if (lives->chosen_events)
        g_hash_table_foreach_remove(lives->chosen_events, has_ended, lives);
}

void lives_read(struct lives *lives, uint64_t limit)
{
    bool is_whole = true;
    for (struct perf_feed_cpu *cpu = lives->rings->cpus; cpu < lives->rings->cpus + lives->rings->cpu_count;
         cpu++) {
        struct side_band *band = &cpu->rings[PERF_RING_TASKS].band;
        band->task_sink = queue_report;
        band->task_context = lives;
        is_whole &= side_band_read(band, tasks_listener(lives->setup.tasks));
    }
    g_array_sort(lives->reports, compare_reports);
    guint count = 0;
    while (count < lives->reports->len &&
           g_array_index(lives->reports, struct task_report, count).time <= limit)
        apply(lives, &g_array_index(lives->reports, struct task_report, count++));
    if (count)
        g_array_remove_range(lives->reports, 0, count);
    if (!is_whole)
        catch_up_with_proc(lives, limit);
}

void lives_report_states(struct lives *lives)
{
    g_autoptr(GArray) tids = list_tids(lives);
    for (guint i = 0; i < tids->len; i++) {
        uint32_t tid = g_array_index(tids, uint32_t, i);
        struct listed_thread thread;
        if (part_counts_read(find(lives, tid)->pid, tid, &thread))
            pass_on(lives, RECORD_TASK_STATE, clock_now(),
                    (struct task_record){.tid = tid, .value = thread.state, .cpu = thread.cpu}, NULL);
    }
}

bool lives_want_sample(struct lives *lives, uint32_t tid, unsigned cpu, uint64_t event, uint64_t time)
{
    if (tid == lives->launched_pid && time < lives->launched_at)
        return false;
    if (!lives->chosen_events)
        return true;
    GHashTable *events = g_hash_table_lookup(lives->chosen_events, GUINT_TO_POINTER(tid));
    if (!events)
        g_hash_table_insert(lives->chosen_events, GUINT_TO_POINTER(tid),
                            events = g_hash_table_new(NULL, NULL));
    size_t first = GPOINTER_TO_SIZE(g_hash_table_lookup(events, GUINT_TO_POINTER(cpu)));
    if (!first)
        g_hash_table_insert(events, GUINT_TO_POINTER(cpu), GSIZE_TO_POINTER(event));
    return !first || first == event;
}
