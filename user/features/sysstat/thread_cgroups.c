#include "features/sysstat/thread_cgroups.h"

#include "base/proc.h"

struct cgroup_place {
    struct cgroup_paths paths; /* first, as the list is of these */
    unsigned threads;
};

struct cgroup_thread {
    uint32_t visible_tid;
    uint32_t visible_pid;
    struct cgroup_place *place; /* NULL until it is known */
    bool is_new;                /* found, forked or past an exec since it was last looked up */
    GList link;
};

struct thread_change {
    uint16_t kind;
    uint32_t tid;
    uint32_t other_tid; /* the creator, or the thread's own before an exec */
    uint32_t visible_tid;
    uint32_t visible_pid;
};

struct thread_cgroups {
    const struct cgroup_hierarchy *cpu;
    const struct cgroup_hierarchy *cpuset;
    GHashTable *places;  /* by both paths */
    GHashTable *threads; /* by the kernel's tid */
    GQueue queue;        /* of all threads, in the order in which to look them up */

    GMutex lock;
    GArray *changes;
};

static void free_place(void *pointer)
{
    struct cgroup_place *place = pointer;
    g_free(place->paths.cpu);
    g_free(place->paths.cpuset);
    g_free(place);
}

static GArray *new_changes(void)
{
    return g_array_new(FALSE, FALSE, sizeof(struct thread_change));
}

struct thread_cgroups *thread_cgroups_new(const struct cgroup_hierarchy *cpu,
                                          const struct cgroup_hierarchy *cpuset)
{
    struct thread_cgroups *cgroups = g_new(struct thread_cgroups, 1);
    *cgroups = (struct thread_cgroups){
        .cpu = cpu,
        .cpuset = cpuset,
        .places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_place),
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .changes = new_changes(),
    };
    g_mutex_init(&cgroups->lock);
    return cgroups;
}

void thread_cgroups_free(struct thread_cgroups *cgroups)
{
    g_hash_table_unref(cgroups->threads);
    g_hash_table_unref(cgroups->places);
    g_array_unref(cgroups->changes);
    g_mutex_clear(&cgroups->lock);
    g_free(cgroups);
}

void thread_cgroups_note(struct thread_cgroups *cgroups, const struct task_record *record)
{
    struct thread_change change = {record->header.kind, record->tid, record->value, record->visible_tid,
                                   record->visible_pid};
    bool matters = change.kind == RECORD_TASK_BORN || change.kind == RECORD_TASK_FOUND ||
                   change.kind == RECORD_TASK_EXEC || change.kind == RECORD_TASK_EXITED ||
                   change.kind == RECORD_TASK_LEFT;
    if (!matters || (record->header.detail & (TASK_IS_KERNEL | TASK_IS_BYSTANDER)))
        return;
    g_mutex_lock(&cgroups->lock);
    g_array_append_val(cgroups->changes, change);
    g_mutex_unlock(&cgroups->lock);
}

static struct cgroup_thread *find_thread(const struct thread_cgroups *cgroups, uint32_t tid)
{
    return g_hash_table_lookup(cgroups->threads, GUINT_TO_POINTER(tid));
}

static void set_place(struct cgroup_thread *thread, struct cgroup_place *place)
{
    if (thread->place)
        thread->place->threads--;
    thread->place = place;
    if (place)
        place->threads++;
}

static void remove_thread(struct thread_cgroups *cgroups, uint32_t tid)
{
    struct cgroup_thread *thread = find_thread(cgroups, tid);
    if (!thread)
        return;
    set_place(thread, NULL);
    g_queue_unlink(&cgroups->queue, &thread->link);
    g_hash_table_remove(cgroups->threads, GUINT_TO_POINTER(tid));
}

/* A process mostly changes its cgroup between fork and exec. Its further threads are where their creator is.
 */
static void add_thread(struct thread_cgroups *cgroups, uint32_t tid, uint32_t visible_tid,
                       uint32_t visible_pid, struct cgroup_place *place)
{
    remove_thread(cgroups, tid);
    struct cgroup_thread *thread = g_new(struct cgroup_thread, 1);
    *thread =
        (struct cgroup_thread){visible_tid, visible_pid, NULL, visible_tid == visible_pid, {.data = thread}};
    set_place(thread, place);
    g_hash_table_insert(cgroups->threads, GUINT_TO_POINTER(tid), thread);
    (thread->is_new ? g_queue_push_head_link : g_queue_push_tail_link)(&cgroups->queue, &thread->link);
}

static void apply(struct thread_cgroups *cgroups, const struct thread_change *change)
{
    const struct cgroup_thread *other = find_thread(cgroups, change->other_tid);
    if (change->kind == RECORD_TASK_BORN || change->kind == RECORD_TASK_FOUND) {
        add_thread(cgroups, change->tid, change->visible_tid, change->visible_pid,
                   other && change->kind == RECORD_TASK_BORN ? other->place : NULL);
    } else if (change->kind != RECORD_TASK_EXEC) {
        remove_thread(cgroups, change->tid);
    } else if (other || (other = find_thread(cgroups, change->tid))) {
        add_thread(cgroups, change->tid, other->visible_pid, other->visible_pid, other->place);
        if (change->other_tid != change->tid)
            remove_thread(cgroups, change->other_tid);
    }
}

static bool look_up(struct thread_cgroups *cgroups, struct cgroup_thread *thread)
{
    g_autofree char *name = g_strdup_printf("task/%u/cgroup", thread->visible_tid);
    g_autofree char *memberships = proc_read(thread->visible_pid, name);
    if (!memberships)
        return false;
    g_autofree char *cpu = cgroup_hierarchy_path(cgroups->cpu, memberships);
    g_autofree char *cpuset = cgroup_hierarchy_path(cgroups->cpuset, memberships);
    g_autofree char *key = g_strconcat(cpu ? cpu : "?", "\n", cpuset ? cpuset : "?", NULL);
    struct cgroup_place *place = g_hash_table_lookup(cgroups->places, key);
    bool is_new = !place;
    if (is_new) {
        place = g_new(struct cgroup_place, 1);
        *place = (struct cgroup_place){{g_steal_pointer(&cpu), g_steal_pointer(&cpuset)}, 0};
        g_hash_table_insert(cgroups->places, g_steal_pointer(&key), place);
    }
    set_place(thread, place);
    return is_new;
}

bool thread_cgroups_update(struct thread_cgroups *cgroups, unsigned most)
{
    g_mutex_lock(&cgroups->lock);
    g_autoptr(GArray) changes = cgroups->changes;
    cgroups->changes = new_changes();
    g_mutex_unlock(&cgroups->lock);
    for (guint i = 0; i < changes->len; i++)
        apply(cgroups, &g_array_index(changes, struct thread_change, i));

    bool met_new = false;
    bool was_new = true;
    for (unsigned left = MIN(most, cgroups->queue.length); left && was_new; left--) {
        GList *link = g_queue_pop_head_link(&cgroups->queue);
        struct cgroup_thread *thread = link->data;
        was_new = thread->is_new;
        thread->is_new = false;
        met_new |= look_up(cgroups, thread);
        g_queue_push_tail_link(&cgroups->queue, link);
    }
    return met_new;
}

static gboolean is_deserted(G_GNUC_UNUSED void *key, void *place, G_GNUC_UNUSED void *unused)
{
    return ((const struct cgroup_place *)place)->threads == 0;
}

GList *thread_cgroups_list(struct thread_cgroups *cgroups)
{
    g_hash_table_foreach_remove(cgroups->places, is_deserted, NULL);
    return g_hash_table_get_values(cgroups->places);
}
