#include "record/probes/inherited_files.h"

#include <errno.h>

#include "base/clock.h"
#include "base/proc.h"

struct unprobed_time {
    const char *path;
    uint32_t visible_pid;
    uint64_t since;
};

struct inherited_files {
    struct inheritance *inheritance;
    const GPtrArray *files;
    struct probe_context *shared;
    GHashTable *opened_at; /* by visible pid, of the processes that did not inherit their events */
    GArray *open_gaps;     /* they end when the breakpoints are next set */
    bool lacks_breakpoints;
    uint64_t settled_at;
    bool has_leftovers; /* a task has left with its probes */
    guint probe_count;  /* in all events */
    GArray *return_links;
};

static void note_failure(void *context, int error_number)
{
    const struct inherited_files *inherited = context;
    probe_registry_add_notice(inherited->shared->registry,
                              "calls are missing, because probes could not be set: %s.",
                              g_strerror(error_number));
}

static void open_gap(struct inherited_files *inherited, const struct probed_file *file, uint32_t visible_pid,
                     uint64_t since)
{
    g_array_append_val(inherited->open_gaps, ((struct unprobed_time){file->path, visible_pid, since}));
    inherited->lacks_breakpoints = true;
}

static void look_for_files(void *context, const struct mapping_report *report)
{
    struct inherited_files *inherited = context;
    for (guint i = 0; i < inherited->files->len; i++) {
        const struct probed_file *file = inherited->files->pdata[i];
        inherited->lacks_breakpoints |=
            file->plan && (uint32_t)report->inode == (uint32_t)file->identity.inode;
    }
}

static void note_unprobed(void *context, uint32_t visible_pid, uint64_t since)
{
    struct inherited_files *inherited = context;
    uint64_t now = clock_now();
    g_hash_table_insert(inherited->opened_at, GUINT_TO_POINTER(visible_pid), GSIZE_TO_POINTER(now));
    for (guint i = 0; i < inherited->files->len; i++) {
        struct file_mapping *mapping = probed_file_find_mapping(inherited->files->pdata[i], visible_pid);
        if (mapping) {
            mapping->accounted_until = now;
            open_gap(inherited, inherited->files->pdata[i], visible_pid, since);
        }
    }
    /* The reports of its latest mappings may be a round away. */
    if (!inherited->lacks_breakpoints)
        proc_read_mappings(visible_pid, look_for_files, inherited);
}

struct inherited_files *inherited_files_new(struct probe_events *events, const GPtrArray *files,
                                            struct probe_context *shared)
{
    struct inherited_files *inherited = g_new(struct inherited_files, 1);
    *inherited = (struct inherited_files){
        .inheritance =
            inheritance_new(events, (struct inheritance_observer){note_unprobed, note_failure, inherited}),
        .files = files,
        .shared = shared,
        .opened_at = g_hash_table_new(NULL, NULL),
        .open_gaps = g_array_new(FALSE, FALSE, sizeof(struct unprobed_time)),
        .return_links = g_array_new(FALSE, FALSE, sizeof(int)),
    };
    return inherited;
}

void inherited_files_free(struct inherited_files *inherited)
{
    if (inherited->return_links->len)
        closer_take(inherited->shared->closer, inherited->return_links);
    inheritance_free(inherited->inheritance);
    g_hash_table_unref(inherited->opened_at);
    g_array_unref(inherited->open_gaps);
    g_array_unref(inherited->return_links);
    g_free(inherited);
}

void inherited_files_follow(struct inherited_files *inherited, const struct task_record *record, bool is_held)
{
    inherited->has_leftovers |= record->header.kind == RECORD_TASK_LEFT;
    inheritance_follow(inherited->inheritance, record, is_held);
}

void inherited_files_forget(struct inherited_files *inherited, uint32_t visible_pid)
{
    g_hash_table_remove(inherited->opened_at, GUINT_TO_POINTER(visible_pid));
}

static guint count_probes(const GArray *batches)
{
    guint count = 0;
    for (guint i = 0; i < batches->len; i++)
        count += g_array_index(batches, struct probe_batch, i).uprobes->len;
    return count;
}

static GArray *list_all(const struct inherited_files *inherited)
{
    GArray *batches = probe_batches_new();
    for (guint i = 0; i < inherited->files->len; i++)
        if (((const struct probed_file *)inherited->files->pdata[i])->plan)
            probed_file_list(inherited->files->pdata[i], inherited->shared, batches);
    return batches;
}

bool inherited_files_start(struct inherited_files *inherited, bool all_are_held, GError **error)
{
    g_autoptr(GArray) batches = list_all(inherited);
    inherited->probe_count = count_probes(batches);
    return (inheritance_add(inherited->inheritance, batches) &&
            (all_are_held || inheritance_apply(inherited->inheritance))) ||
           links_explain_failure(errno, error);
}

bool inherited_files_add(struct inherited_files *inherited, struct probed_file *file, GError **error)
{
    g_autoptr(GArray) batches = probe_batches_new();
    probed_file_list(file, inherited->shared, batches);
    if (!inheritance_add(inherited->inheritance, batches))
        return links_explain_failure(errno, error);
    inherited->probe_count += count_probes(batches);
    inherited->lacks_breakpoints = true;
    return true;
}

void inherited_files_note_mapping(struct inherited_files *inherited, struct probed_file *file,
                                  uint32_t visible_pid, uint64_t time)
{
    struct file_mapping *mapping = probed_file_find_mapping(file, visible_pid);
    uint64_t opened_at =
        GPOINTER_TO_SIZE(g_hash_table_lookup(inherited->opened_at, GUINT_TO_POINTER(visible_pid)));
    opened_at = MAX(opened_at, file->found_late_at);
    if (time >= opened_at || mapping->accounted_until >= opened_at)
        return;
    mapping->accounted_until = opened_at;
    if (inherited->settled_at > opened_at)
        probe_registry_add_gap(inherited->shared->registry, file->path, visible_pid, time,
                               inherited->settled_at);
    else
        open_gap(inherited, file, visible_pid, time);
}

void inherited_files_settle(struct inherited_files *inherited)
{
    if (!inherited->lacks_breakpoints)
        return;
    if (!inheritance_apply(inherited->inheritance))
        note_failure(inherited, errno);
    inherited->lacks_breakpoints = false;
    inherited->settled_at = clock_now();
    for (guint i = 0; i < inherited->open_gaps->len; i++) {
        const struct unprobed_time *gap = &g_array_index(inherited->open_gaps, struct unprobed_time, i);
        probe_registry_add_gap(inherited->shared->registry, gap->path, gap->visible_pid, gap->since,
                               inherited->settled_at);
    }
    g_array_set_size(inherited->open_gaps, 0);
}

/* From Linux 6.13 an event sees only the returns of calls whose entries it saw. A link sees them all. */
static void watch_open_calls(struct inherited_files *inherited, const GArray *batches, GHashTable *processes)
{
    g_autoptr(GArray) old = inherited->return_links;
    inherited->return_links = g_array_new(FALSE, FALSE, sizeof(int));
    g_autoptr(GList) pids = g_hash_table_get_keys(processes);
    for (guint i = 0; inherited->shared->at_earlier_return && i < batches->len; i++) {
        const struct probe_batch *batch = &g_array_index(batches, struct probe_batch, i);
        for (const GList *pid = pids; batch->at_return && pid; pid = pid->next) {
            struct uprobe_target target = {batch->file, GPOINTER_TO_UINT(pid->data),
                                           inherited->shared->at_earlier_return, true};
            if (!links_add_uprobes(inherited->return_links, &target, batch->uprobes) && errno != ESRCH)
                note_failure(inherited, errno);
        }
    }
    closer_take(inherited->shared->closer, old);
}

void inherited_files_renew(struct inherited_files *inherited, GHashTable *processes)
{
    g_autoptr(GArray) batches = list_all(inherited);
    if (count_probes(batches) == inherited->probe_count && !inherited->has_leftovers)
        return;
    inherited_files_settle(inherited);
    watch_open_calls(inherited, batches, processes);
    if (!inheritance_replace(inherited->inheritance, batches)) {
        probe_registry_add_notice(inherited->shared->registry,
                                  "probes that are no longer wanted could not be taken off: %s.",
                                  g_strerror(errno));
        return;
    }
    inherited->probe_count = count_probes(batches);
    inherited->has_leftovers = false;
}
