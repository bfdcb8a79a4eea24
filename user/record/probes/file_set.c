#include "record/probes/file_set.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "record/probes/copied_code.h"
#include "record/probes/mapped_files.h"

#define FOR_FILES(file, set)                                             \
    for (struct probed_file **at = (void *)(set)->files->pdata, *(file); \
         (set)->files->len && (void **)at < (set)->files->pdata + (set)->files->len && ((file) = *at); at++)

void file_set_init(struct file_set *set)
{
    set->files = g_ptr_array_new();
    set->processes = g_hash_table_new(NULL, NULL);
    set->copiers = g_hash_table_new(NULL, NULL);
}

void file_set_inherit(struct file_set *set, struct probe_events *events)
{
    set->reach = REACH_INHERITED;
    set->inherited = inherited_files_new(events, set->files, &set->shared);
}

void file_set_clear(struct file_set *set)
{
    g_clear_pointer(&set->inherited, inherited_files_free);
    FOR_FILES(file, set)
    probed_file_free(file, &set->shared);
    g_ptr_array_unref(set->files);
    g_hash_table_unref(set->processes);
    g_hash_table_unref(set->copiers);
    linkage_clear(&set->linkage);
}

/* Our probes are on the inode, so a second set for a file that was merely touched would count calls twice. */
static bool is_touched_since(const struct probed_file *file, const struct file_identity *found)
{
    struct file_identity touched = file->identity;
    touched.modified_ns = found->modified_ns;
    return mapped_file_is_same(&touched, found) && file_identity_matches(&touched, found) &&
           mapped_file_is_open_as(found, file->file);
}

static struct probed_file *find_or_add(struct file_set *set, int descriptor, const char *path)
{
    struct file_identity identity;
    file_identity_read(descriptor, &identity);
    FOR_FILES(file, set)
    if (mapped_file_is_same(&file->identity, &identity) || is_touched_since(file, &identity)) {
        close(descriptor);
        return file;
    }
    struct probed_file *file = probed_file_new(descriptor, path, &identity);
    g_ptr_array_add(set->files, file);
    return file;
}

void file_set_add(struct file_set *set, int file, const char *path, const struct probe_pattern *pattern)
{
    GPtrArray *patterns = find_or_add(set, file, path)->patterns;
    if (!g_ptr_array_find(patterns, pattern, NULL))
        g_ptr_array_add(patterns, (void *)pattern);
}

static bool is_linked(const struct file_set *set, const struct probed_file *file, guint *index)
{
    return g_ptr_array_find_with_equal_func(set->linkage.paths, file->path, g_str_equal, index);
}

/* Other programs may switch stacks in ways of their own, so a library has return probes only if the command
 * starts none. */
static struct probe_plan *make_plan(const struct file_set *set, const struct probed_file *file, bool is_late,
                                    GError **error)
{
    guint index = 0;
    bool is_known = !is_late && set->safety.leaves_stacks_alone && is_linked(set, file, &index);
    return plan_make(
        &(struct plan_request){
            .file = file->file,
            .path = file->path,
            .patterns = file->patterns,
            .allows_return_probes = is_known && (index == 0 || set->safety.stays_alone),
            .trusts_imports = is_known && index == 0 && set->safety.has_plain_imports,
            .dwarf = set->shared.dwarf,
        },
        error);
}

static void describe_reach(const struct file_set *set, const struct probed_file *file)
{
    static const char *const words[] = {[REACH_PROCESSES] = "in each process",
                                        [REACH_INHERITED] = "inherited by new processes",
                                        [REACH_WHOLE_FILES] = "on the whole file"};
    message_detail("%s: %u probes%s, %s", file->path, file->plan->probes->len + file->plan->markers->len,
                   probed_file_has_return_probes(file) ? " with return probes" : "", words[set->reach]);
}

static char *describe_failure(const struct probe_pattern *pattern, const struct probed_file *file,
                              const char *failure)
{
    if (pattern_family(pattern))
        return g_strdup_printf("%s: cannot probe %s: %s", pattern_option(pattern), file->path, failure);
    return g_strdup_printf("%s %s: cannot probe %s: %s", pattern_option(pattern), pattern->text, file->path,
                           failure);
}

/* `failures` gets a text for each pattern that has failed so far, and NULL for one that has worked anywhere.
 */
static void prepare(struct file_set *set, struct probed_file *file, bool is_late, GHashTable *failures)
{
    g_autoptr(GError) error = NULL;
    struct probe_plan *plan = make_plan(set, file, is_late, &error);
    g_autoptr(GPtrArray) own = plan ? g_ptr_array_ref(plan->failures) : NULL;
    if (plan)
        probed_file_adopt(file, &set->shared, plan, &error);
    for (guint i = 0; i < file->patterns->len; i++) {
        void *pattern = file->patterns->pdata[i];
        const char *failure = own && !error ? own->pdata[i] : error->message;
        if (!failure[0] || !g_hash_table_contains(failures, pattern))
            g_hash_table_insert(failures, pattern,
                                failure[0] ? describe_failure(pattern, file, failure) : NULL);
        /* The recording goes on if another file of that name has matches. */
        if (failure[0] && !is_late && !set->shared.family)
            probe_registry_add_notice(set->shared.registry, "'%s' is not probed in %s: %.*s",
                                      ((const struct probe_pattern *)pattern)->glob, file->path,
                                      (int)strcspn(failure, "\n"), failure);
    }
    if (file->plan)
        describe_reach(set, file);
}

static bool attach(struct file_set *set, struct probed_file *file, uint32_t visible_pid, GError **error)
{
    struct probed_process process = {
        GPOINTER_TO_UINT(g_hash_table_lookup(set->processes, GUINT_TO_POINTER(visible_pid))), visible_pid};
    if (probed_file_attach(file, &set->shared, process, error))
        return true;
    g_prefix_error(error, "cannot attach the probes to %s: ", file->path);
    return false;
}

bool file_set_start(struct file_set *set, const GPtrArray *patterns, bool all_are_held, GError **error)
{
    g_autoptr(GHashTable) failures = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_FILES(file, set)
    prepare(set, file, false, failures);
    for (guint i = 0; i < patterns->len; i++) {
        const char *failure = g_hash_table_lookup(failures, patterns->pdata[i]);
        if (failure)
            return fail(error, "%s", failure);
    }
    if (set->inherited) {
        bool started = inherited_files_start(set->inherited, all_are_held, error);
        g_prefix_error(error, "cannot attach the probes: ");
        return started;
    }
    g_autoptr(GList) pids = g_hash_table_get_keys(set->processes);
    FOR_FILES(file, set)
    {
        if (file->plan && set->reach == REACH_WHOLE_FILES && !attach(set, file, 0, error))
            return false;
        for (const GList *pid = pids; file->plan && set->reach == REACH_PROCESSES && pid; pid = pid->next)
            if (!attach(set, file, GPOINTER_TO_UINT(pid->data), error))
                return false;
    }
    return true;
}

static void note_failure(const struct file_set *set, const char *text)
{
    g_autofree char *line = g_strdelimit(g_strdup(text), "\n", ' ');
    probe_registry_add_notice(set->shared.registry, "%s", line);
}

static void attach_late(struct file_set *set, struct probed_file *file, uint32_t visible_pid, uint64_t since)
{
    uint32_t target = set->reach == REACH_WHOLE_FILES ? 0 : visible_pid;
    if (!file->plan || probed_file_is_attached(file, target))
        return;
    g_autoptr(GError) error = NULL;
    if (set->is_ending || attach(set, file, target, &error))
        probe_registry_add_delay(set->shared.registry, file->path, visible_pid, since);
    else
        note_failure(set, error->message);
}

void file_set_remove_process(struct file_set *set, uint32_t visible_pid)
{
    g_hash_table_remove(set->processes, GUINT_TO_POINTER(visible_pid));
    g_hash_table_remove(set->copiers, GUINT_TO_POINTER(visible_pid));
    if (set->inherited)
        inherited_files_forget(set->inherited, visible_pid);
    FOR_FILES(file, set)
    probed_file_detach(file, &set->shared, visible_pid);
}

void file_set_add_process(struct file_set *set, struct probed_process process, uint32_t parent, uint64_t time)
{
    file_set_remove_process(set, process.visible_pid);
    g_hash_table_insert(set->processes, GUINT_TO_POINTER(process.visible_pid), GUINT_TO_POINTER(process.pid));
    if (!parent)
        return;
    void *until = g_hash_table_lookup(set->copiers, GUINT_TO_POINTER(parent));
    if (until)
        g_hash_table_insert(set->copiers, GUINT_TO_POINTER(process.visible_pid), until);
    FOR_FILES(file, set)
    {
        probed_file_fork_mapping(file, parent, process.visible_pid);
        if (probed_file_is_attached(file, parent))
            attach_late(set, file, process.visible_pid, time);
    }
}

void file_set_add_command(struct file_set *set, struct probed_process process)
{
    file_set_add_process(set, process, 0, 0);
    FOR_FILES(file, set)
    {
        g_autoptr(GError) error = NULL;
        if (file->plan && set->reach == REACH_PROCESSES && !attach(set, file, process.visible_pid, &error))
            note_failure(set, error->message);
    }
}

void file_set_follow_thread(struct file_set *set, uint32_t visible_pid, uint64_t time, bool by_exec)
{
    FOR_FILES(file, set)
    {
        g_autoptr(GError) error = NULL;
        if (probed_file_follow_thread(file, &set->shared, visible_pid, time, by_exec, &error))
            continue;
        g_prefix_error(&error,
                       "calls in %s may be missing in a process whose main thread has exited: ", file->path);
        note_failure(set, error->message);
    }
}

static void prepare_late(struct file_set *set, struct probed_file *file, const GPtrArray *patterns)
{
    g_ptr_array_extend(file->patterns, (GPtrArray *)patterns, NULL, NULL);
    g_autoptr(GHashTable) failures = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    prepare(set, file, true, failures);
    for (guint i = 0; i < patterns->len; i++)
        if (g_hash_table_lookup(failures, patterns->pdata[i]))
            note_failure(set, g_hash_table_lookup(failures, patterns->pdata[i]));
    g_autoptr(GError) error = NULL;
    if (file->plan && set->inherited && !set->is_ending &&
        !inherited_files_add(set->inherited, file, &error)) {
        g_prefix_error(&error, "cannot attach the probes to %s: ", file->path);
        note_failure(set, error->message);
        g_clear_pointer(&file->plan, plan_free);
    }
    file->found_late_at = clock_now();
}

static struct probed_file *find_by_path(const struct file_set *set, const char *path)
{
    FOR_FILES(file, set)
    if (strcmp(file->path, path) == 0)
        return file;
    return NULL;
}

void file_set_add_mapping(struct file_set *set, uint32_t visible_pid, int descriptor,
                          struct file_mapping *mapping, const GPtrArray *patterns, uint64_t time)
{
    struct probed_file *file =
        descriptor < 0 ? find_by_path(set, mapping->path) : find_or_add(set, descriptor, mapping->path);
    if (!file) {
        probe_registry_add_notice(set->shared.registry,
                                  "%s is not probed: it was gone before it could be opened.", mapping->path);
        g_free(mapping);
        return;
    }
    if (!file->patterns->len)
        prepare_late(set, file, patterns);
    probed_file_add_mapping(file, visible_pid, mapping);
    if (!set->inherited) {
        probed_file_note_mapping(file, &set->shared, visible_pid, time);
        attach_late(set, file, visible_pid, time);
    } else if (file->plan) {
        inherited_files_note_mapping(set->inherited, file, visible_pid, time);
    }
}

void file_set_drop_function(struct file_set *set, uint32_t function)
{
    FOR_FILES(file, set)
    if (!set->inherited)
        probed_file_drop_function(file, &set->shared, function);
}

void file_set_suspect_copy(struct file_set *set, uint32_t visible_pid, uint64_t until)
{
    g_hash_table_insert(set->copiers, GUINT_TO_POINTER(visible_pid), GSIZE_TO_POINTER(until));
}

void file_set_repair_copies(struct file_set *set, bool in_all)
{
    g_autoptr(GList) pids = g_hash_table_get_keys(in_all ? set->processes : set->copiers);
    for (const GList *pid = pids; pid; pid = pid->next) {
        FOR_FILES(file, set)
        copied_code_repair(file, set->shared.registry, GPOINTER_TO_UINT(pid->data));
        if (GPOINTER_TO_SIZE(g_hash_table_lookup(set->copiers, pid->data)) < clock_now())
            g_hash_table_remove(set->copiers, pid->data);
    }
}

void file_set_explain_trap(struct file_set *set, const struct stray_trap *trap)
{
    FOR_FILES(file, set)
    if (file->plan && copied_code_explain(file, set->shared.registry, trap))
        return;
}
