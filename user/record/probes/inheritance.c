#include "record/probes/inheritance.h"

#include <errno.h>

#include "base/clock.h"
#include "base/units.h"
#include "probe_records.h"

#define KEY(id) GUINT_TO_POINTER(id)
#define FOR_VALUES(type, value, table)                                                                   \
    for (g_autoptr(GList) all = g_hash_table_get_values(table); all; all = g_list_delete_link(all, all)) \
        for (__typeof__(type) *(value) = all->data; (value); (value) = NULL)

/* A task is reported when its fork ends, and inherits when that begins. */
static const uint64_t FORK_NS = 100 * NS_PER_MS;
/* An exit is reported at the task's last switch, and its events go a little earlier. */
static const uint64_t EXIT_NS = 2 * NS_PER_MS;

/* Events that we opened. They stay open as long as a process lives that may have inherited them. */
struct opened_events {
    unsigned references;
    GArray *handles;
    struct opened_events *earlier;
};

struct probed_group {
    uint32_t visible_pid;
    unsigned threads;
    struct opened_events *opened;
    uint64_t pinned_at;
    bool may_be_swapped; /* it is in the inheritance's `swappable` */
};

struct probed_task {
    uint32_t pid;
    uint32_t visible_tid;
    uint64_t opened_at; /* the tasks that it created before this have not inherited all events */
    bool was_running;   /* then, and has created no task since */
    bool is_held;

    /* Only where pins are needed. */
    GArray *pins;
    uint64_t pinned_at;
    bool may_be_swapped;
};

struct inheritance {
    struct probe_events *events;
    struct inheritance_observer observer;
    uint32_t serial;
    GPtrArray *sets;
    GHashTable *tasks;  /* by the kernel's tid */
    GHashTable *groups; /* by the kernel's pid */
    GArray
        *swappable; /* the pids of processes whose events may have been another's before they were pinned */
};

struct inheritance *inheritance_new(struct probe_events *events, struct inheritance_observer observer)
{
    struct inheritance *inheritance = g_new(struct inheritance, 1);
    *inheritance = (struct inheritance){
        .events = events,
        .observer = observer,
        .serial = probe_events_next_serial(events),
        .sets = g_ptr_array_new_with_free_func((GDestroyNotify)event_set_free),
        .tasks = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .groups = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .swappable = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
    };
    return inheritance;
}

static void release(const struct inheritance *inheritance, struct opened_events *opened)
{
    while (opened && --opened->references == 0) {
        struct opened_events *earlier = opened->earlier;
        probe_events_close(inheritance->events, opened->handles);
        g_array_unref(opened->handles);
        g_free(opened);
        opened = earlier;
    }
}

static struct probed_group *group_of(const struct inheritance *inheritance, uint32_t pid)
{
    return g_hash_table_lookup(inheritance->groups, KEY(pid));
}

static void remove_task(struct inheritance *inheritance, uint32_t tid)
{
    struct probed_task *task = g_hash_table_lookup(inheritance->tasks, KEY(tid));
    if (!task)
        return;
    probe_events_close(inheritance->events, task->pins);
    g_array_unref(task->pins);
    struct probed_group *group = group_of(inheritance, task->pid);
    if (--group->threads == 0) {
        release(inheritance, group->opened);
        g_hash_table_remove(inheritance->groups, KEY(task->pid));
    }
    g_hash_table_remove(inheritance->tasks, KEY(tid));
}

void inheritance_free(struct inheritance *inheritance)
{
    g_autoptr(GList) tids = g_hash_table_get_keys(inheritance->tasks);
    for (const GList *link = tids; link; link = link->next)
        remove_task(inheritance, GPOINTER_TO_UINT(link->data));
    g_ptr_array_unref(inheritance->sets);
    g_hash_table_unref(inheritance->tasks);
    g_hash_table_unref(inheritance->groups);
    g_array_unref(inheritance->swappable);
    g_free(inheritance);
}

/* Of the sets from `first` on. A task that has exited is no failure. */
static void open_sets(const struct inheritance *inheritance, const struct probed_task *task, guint first,
                      bool as_pin, GArray *handles)
{
    for (guint i = first; i < inheritance->sets->len; i++)
        if (!event_set_open(inheritance->sets->pdata[i], task->visible_tid, as_pin, handles) &&
            errno != ESRCH)
            inheritance->observer.failed(inheritance->observer.context, errno);
}

static void pin(const struct inheritance *inheritance, struct probed_task *task, guint first)
{
    if (!probe_events_need_pins(inheritance->events))
        return;
    open_sets(inheritance, task, first, true, task->pins);
    task->pinned_at = task->pinned_at ? task->pinned_at : clock_now();
}

/* A task may have some of them already, which does no harm: a trap runs each event's program once. */
static void give_events(const struct inheritance *inheritance, struct probed_task *task, guint first)
{
    if (first == inheritance->sets->len)
        return;
    struct probed_group *group = group_of(inheritance, task->pid);
    struct opened_events *opened = g_new(struct opened_events, 1);
    *opened = (struct opened_events){1, g_array_new(FALSE, FALSE, sizeof(int)), group->opened};
    group->opened = opened;
    pin(inheritance, task, first);
    open_sets(inheritance, task, first, false, opened->handles);
    task->opened_at = clock_now();
    task->was_running = !task->is_held;
}

static void report_unprobed(const struct inheritance *inheritance, const struct probed_group *group,
                            uint64_t since)
{
    if (inheritance->sets->len)
        inheritance->observer.was_unprobed(inheritance->observer.context, group->visible_pid, since);
}

static void note_swappable(struct inheritance *inheritance, struct probed_task *task)
{
    struct probed_group *group = group_of(inheritance, task->pid);
    task->may_be_swapped = true;
    if (!group->may_be_swapped)
        g_array_append_val(inheritance->swappable, task->pid);
    group->may_be_swapped = true;
}

/* The task that exited then may have taken along the events of any process that was not pinned yet. */
static void report_swaps(struct inheritance *inheritance, uint64_t time)
{
    for (guint i = 0; i < inheritance->swappable->len; i++) {
        struct probed_group *group =
            group_of(inheritance, g_array_index(inheritance->swappable, uint32_t, i));
        if (!group)
            continue;
        group->may_be_swapped = false;
        if (group->pinned_at + EXIT_NS > time)
            report_unprobed(inheritance, group, time - EXIT_NS);
    }
    g_array_set_size(inheritance->swappable, 0);
}

static struct probed_task *add_task(struct inheritance *inheritance, uint32_t tid, uint32_t pid,
                                    uint32_t visible_tid, uint32_t visible_pid)
{
    struct probed_group *group = group_of(inheritance, pid);
    if (!group) {
        group = g_new(struct probed_group, 1);
        *group = (struct probed_group){.visible_pid = visible_pid};
        g_hash_table_insert(inheritance->groups, KEY(pid), group);
    }
    group->threads++;
    struct probed_task *task = g_new(struct probed_task, 1);
    *task = (struct probed_task){
        .pid = pid, .visible_tid = visible_tid, .pins = g_array_new(FALSE, FALSE, sizeof(int))};
    g_hash_table_insert(inheritance->tasks, KEY(tid), task);
    return task;
}

/* False when the task may have been born without some of the events. */
static bool inherit(struct inheritance *inheritance, struct probed_task *task, struct probed_task *creator,
                    uint64_t time)
{
    struct probed_group *group = group_of(inheritance, task->pid);
    if (task->pid != creator->pid && !group->opened &&
        (group->opened = group_of(inheritance, creator->pid)->opened))
        group->opened->references++;
    bool may_have_overlapped = creator->was_running && time >= creator->opened_at;
    creator->was_running &= !may_have_overlapped;
    if (time < creator->opened_at + (may_have_overlapped ? FORK_NS : 0))
        return false;
    /* A fork can take even longer, and then this is all that the task gets. */
    if (may_have_overlapped)
        give_events(inheritance, task, 0);
    else
        pin(inheritance, task, 0);
    task->opened_at = 0;
    task->was_running = false;
    if (time < creator->pinned_at) {
        note_swappable(inheritance, creator);
        note_swappable(inheritance, task);
    }
    return true;
}

static void admit(struct inheritance *inheritance, const struct task_record *record, bool is_held)
{
    bool is_born = record->header.kind == RECORD_TASK_BORN;
    if (record->visible_pid == probe_events_cleaner(inheritance->events) ||
        (!is_born && g_hash_table_contains(inheritance->tasks, KEY(record->tid))))
        return;
    remove_task(inheritance, record->tid);
    struct probed_task *creator =
        is_born ? g_hash_table_lookup(inheritance->tasks, KEY(record->value)) : NULL;
    struct probed_task *task =
        add_task(inheritance, record->tid, record->pid, record->visible_tid, record->visible_pid);
    struct probed_group *group = group_of(inheritance, record->pid);
    task->is_held = is_held;
    bool has_inherited = creator && inherit(inheritance, task, creator, record->header.time);
    if (!has_inherited)
        give_events(inheritance, task, 0);
    /* One thread's events serve its whole process. */
    if (group->threads > 1)
        return;
    group->pinned_at = task->pinned_at;
    if (!has_inherited && !is_held)
        report_unprobed(inheritance, group, record->header.time);
}

/* A second thread that calls exec takes the main thread's id, and the two exchange their records of exits. */
static void follow_exec(struct inheritance *inheritance, const struct task_record *record)
{
    const struct probed_group *group = group_of(inheritance, record->pid);
    if (!group)
        return;
    struct probed_task *task = g_hash_table_lookup(inheritance->tasks, KEY(record->tid));
    if (!task)
        task = add_task(inheritance, record->tid, record->pid, group->visible_pid, group->visible_pid);
    task->is_held = false;
    bool is_second = record->value != record->tid;
    const struct probed_task *former = g_hash_table_lookup(inheritance->tasks, KEY(record->value));
    bool had_events = !is_second || !former || former->opened_at < record->header.time;
    if (is_second || (record->header.detail & EXEC_DROPS_EVENTS))
        give_events(inheritance, task, 0);
    if (is_second)
        remove_task(inheritance, record->value);
    if (!had_events || (record->header.detail & EXEC_DROPS_EVENTS))
        report_unprobed(inheritance, group, record->header.time);
}

void inheritance_follow(struct inheritance *inheritance, const struct task_record *record, bool is_held)
{
    uint16_t kind = record->header.kind;
    if (kind == RECORD_TASK_BORN || kind == RECORD_TASK_FOUND) {
        admit(inheritance, record, is_held);
    } else if (kind == RECORD_TASK_EXEC) {
        follow_exec(inheritance, record);
    } else if (kind == RECORD_TASK_EXITED || kind == RECORD_TASK_LEFT) {
        const struct probed_task *task = g_hash_table_lookup(inheritance->tasks, KEY(record->tid));
        bool may_be_swapped = task && task->may_be_swapped;
        remove_task(inheritance, record->tid);
        if (may_be_swapped)
            report_swaps(inheritance, record->header.time);
    }
}

static bool add_set(struct inheritance *inheritance, const GArray *batches, uint32_t serial)
{
    struct event_set *set = event_set_new(inheritance->events, batches, serial);
    if (set)
        g_ptr_array_add(inheritance->sets, set);
    return set;
}

static void give_last_set_to_all(const struct inheritance *inheritance)
{
    FOR_VALUES(struct probed_task, task, inheritance->tasks)
    give_events(inheritance, task, inheritance->sets->len - 1);
}

bool inheritance_add(struct inheritance *inheritance, const GArray *batches)
{
    if (!batches->len)
        return true;
    if (!add_set(inheritance, batches, inheritance->serial))
        return false;
    give_last_set_to_all(inheritance);
    return true;
}

/* The kernel takes no probe out of an event that is in use, and no inherited event from a task. */
bool inheritance_replace(struct inheritance *inheritance, const GArray *batches)
{
    uint32_t serial = probe_events_next_serial(inheritance->events);
    guint old_sets = inheritance->sets->len;
    if (batches->len && !add_set(inheritance, batches, serial))
        return false;
    g_autoptr(GPtrArray) old_events = g_ptr_array_new();
    g_autoptr(GArray) old_pins = g_array_new(FALSE, FALSE, sizeof(int));
    FOR_VALUES(struct probed_group, group, inheritance->groups)
    g_ptr_array_add(old_events, g_steal_pointer(&group->opened));
    FOR_VALUES(struct probed_task, task, inheritance->tasks)
    {
        g_array_append_vals(old_pins, task->pins->data, task->pins->len);
        g_array_set_size(task->pins, 0);
    }

    probe_events_begin_replacing(inheritance->events, inheritance->serial, serial);
    if (batches->len)
        give_last_set_to_all(inheritance);
    probe_events_close(inheritance->events, old_pins);
    for (guint i = 0; i < old_events->len; i++)
        release(inheritance, old_events->pdata[i]);
    g_ptr_array_remove_range(inheritance->sets, 0, old_sets);
    probe_events_end_replacing(inheritance->events);
    inheritance->serial = serial;
    return true;
}

bool inheritance_apply(struct inheritance *inheritance)
{
    for (guint i = 0; i < inheritance->sets->len; i++)
        if (!event_set_apply(inheritance->sets->pdata[i]))
            return false;
    return true;
}
