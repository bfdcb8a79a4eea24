#include "record/probes/user_probes.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hints.h"
#include "base/job.h"
#include "base/message.h"
#include "base/units.h"
#include "record/probes/binary_access.h"
#include "record/probes/copied_code.h"
#include "record/probes/file_set.h"
#include "record/probes/mapped_files.h"

#define DELETED " (deleted)"
#define FIRST_PID_NAMESPACE 0xeffffffcU /* its inode number */

/* A program may fill memory with its code, or move it into place, some time after making it executable. */
static const uint64_t COPYING_NS = 2 * NS_PER_S;

/* A pattern, and what has become of it. */
struct wanted_pattern {
    const struct probe_pattern *pattern;
    GPtrArray *paths; /* that its binary has led to, through symbolic links */
    bool is_found;
    bool was_mapped;
};

struct user_probes {
    const struct record_config *config;
    const struct processes *processes;
    struct probe_pattern family_pattern;
    GPtrArray *patterns;
    struct wanted_pattern *wanted_patterns;
    guint wanted_count;
    GHashTable *in_scope;     /* the kernel's pids, by those that we see */
    GHashTable *main_threads; /* the kernel's pids, where the main thread is known to live */
    GArray *exited;           /* struct probed_process, of which a thread has ended in this round */
    struct file_set files;    /* the worker's, while there is one */
    GThreadPool *worker;
    uint64_t copying_until;
    bool needs_renewal; /* of inherited probes */
};

struct scope_change {
    enum {
        PROCESS_ADDED,
        COMMAND_ADDED,
        PROCESS_REMOVED,
        THREAD_EXITED,
        THREAD_EXECUTED,
        FILE_MAPPED,
        FUNCTION_DROPPED,
        TASK_CHANGED,
        RENEWAL_DUE,
        COPY_SUSPECTED,
        REPAIR_DUE,
        TRAP_STRAYED,
    } kind;
    struct probed_process process;
    uint32_t parent;
    uint32_t function;
    uint64_t time;
    int file;
    struct file_mapping *mapping;
    GPtrArray *patterns;
    void *record; /* a task_record or a stray_trap */
    bool is_held;
};

static bool records_command_alone(const struct record_config *config)
{
    return config_scope(config) == SCOPE_TREE && config->pids->len == 0;
}

/* -a records only what our PID namespace shows, but a file's probes know no namespace. */
static bool records_every_process(const struct record_config *config)
{
    struct stat space;
    return config->all_cpus && config_scope(config) == SCOPE_SYSTEM &&
           stat("/proc/self/ns/pid", &space) == 0 && space.st_ino == FIRST_PID_NAMESPACE;
}

struct user_probes *user_probes_new(const struct record_config *config, unsigned family, GPtrArray *patterns,
                                    const struct processes *processes)
{
    struct user_probes *probes = g_new0(struct user_probes, 1);
    probes->config = config;
    probes->processes = processes;
    probes->family_pattern = (struct probe_pattern){PATTERN_OF_FAMILY + family, "", "", ""};
    probes->patterns = family ? g_ptr_array_new() : g_ptr_array_ref(patterns);
    if (family)
        g_ptr_array_add(probes->patterns, &probes->family_pattern);
    probes->wanted_count = probes->patterns->len;
    probes->wanted_patterns = g_new(struct wanted_pattern, probes->wanted_count);
    for (guint i = 0; i < probes->wanted_count; i++)
        probes->wanted_patterns[i] = (struct wanted_pattern){.pattern = probes->patterns->pdata[i],
                                                             .paths = g_ptr_array_new_with_free_func(g_free)};
    probes->in_scope = g_hash_table_new(NULL, NULL);
    probes->main_threads = g_hash_table_new(NULL, NULL);
    probes->exited = g_array_new(FALSE, FALSE, sizeof(struct probed_process));

    probes->files.reach = records_every_process(config) ? REACH_WHOLE_FILES : REACH_PROCESSES;
    binary_access_configure(config);
    linkage_read(&probes->files.linkage, config->command ? config->command[0] : NULL);
    /* Return probes make a system call that some kernels let a seccomp filter kill the program for. */
    if (!family && records_command_alone(config) && prctl(PR_GET_SECCOMP) == 0)
        probes->files.safety = return_safety_of(&probes->files.linkage);
    file_set_init(&probes->files);
    return probes;
}

/* With a link for each of a node's ranks, every trap would go through all of them. */
bool user_probes_want_events(const struct user_probes *probes)
{
    const struct record_config *config = probes->config;
    const struct return_safety *safety = &probes->files.safety;
    bool is_one_process = safety->stays_alone && safety->leaves_stacks_alone &&
                          (config->cluster.alone || !job_detect(&(struct launcher_job){0}));
    return config_scope(config) == SCOPE_CGROUP ||
           (records_command_alone(config) && !(is_one_process && links_have_multi_uprobes()));
}

void user_probes_use_events(struct user_probes *probes, struct probe_events *events)
{
    file_set_inherit(&probes->files, events);
}

bool user_probes_may_hook_returns(const struct user_probes *probes)
{
    return probes->files.safety.leaves_stacks_alone;
}

static void stop_worker(struct user_probes *probes)
{
    probes->files.is_ending = true;
    if (probes->worker)
        g_thread_pool_free(g_steal_pointer(&probes->worker), FALSE, TRUE);
}

void user_probes_free(struct user_probes *probes)
{
    stop_worker(probes);
    file_set_clear(&probes->files);
    for (guint i = 0; i < probes->wanted_count; i++)
        g_ptr_array_unref(probes->wanted_patterns[i].paths);
    g_free(probes->wanted_patterns);
    g_ptr_array_unref(probes->patterns);
    g_hash_table_unref(probes->in_scope);
    g_hash_table_unref(probes->main_threads);
    g_array_unref(probes->exited);
    g_free(probes);
}

static void carry_out(const struct scope_change *change, struct file_set *files)
{
    uint32_t visible_pid = change->process.visible_pid;
    switch (change->kind) {
    case PROCESS_ADDED:
        file_set_add_process(files, change->process, change->parent, change->time);
        break;
    case COMMAND_ADDED:
        file_set_add_command(files, change->process);
        break;
    case PROCESS_REMOVED:
        file_set_remove_process(files, visible_pid);
        break;
    case THREAD_EXITED:
    case THREAD_EXECUTED:
        file_set_follow_thread(files, visible_pid, change->time, change->kind == THREAD_EXECUTED);
        break;
    case FILE_MAPPED:
        file_set_add_mapping(files, visible_pid, change->file, change->mapping, change->patterns,
                             change->time);
        g_ptr_array_unref(change->patterns);
        break;
    case FUNCTION_DROPPED:
        file_set_drop_function(files, change->function);
        break;
    case TASK_CHANGED:
        inherited_files_follow(files->inherited, change->record, change->is_held);
        break;
    case RENEWAL_DUE:
        if (!files->is_ending)
            inherited_files_renew(files->inherited, files->processes);
        break;
    case COPY_SUSPECTED:
        file_set_suspect_copy(files, visible_pid, change->time);
        break;
    case REPAIR_DUE:
        file_set_repair_copies(files, false);
        break;
    case TRAP_STRAYED:
        file_set_explain_trap(files, change->record);
        break;
    }
}

static void apply(void *pointer, void *set)
{
    struct scope_change *change = pointer;
    struct file_set *files = set;
    carry_out(change, files);
    g_free(change->record);
    g_free(change);
    if (files->inherited && g_atomic_int_get(&files->changes_waiting) == 1)
        inherited_files_settle(files->inherited);
    g_atomic_int_add(&files->changes_waiting, -1);
}

static void submit(struct user_probes *probes, struct scope_change change)
{
    g_atomic_int_inc(&probes->files.changes_waiting);
    if (probes->worker)
        g_thread_pool_push(probes->worker, g_memdup2(&change, sizeof change), NULL);
    else
        apply(g_memdup2(&change, sizeof change), &probes->files);
}

/* The patterns for a file that a process in scope has mapped. */
static GPtrArray *note_mapping(struct user_probes *probes, const char *path)
{
    GPtrArray *patterns = g_ptr_array_new();
    g_autofree char *name =
        g_strndup(path, strlen(path) - (g_str_has_suffix(path, DELETED) ? strlen(DELETED) : 0));
    for (struct wanted_pattern *wanted = probes->wanted_patterns;
         wanted < probes->wanted_patterns + probes->wanted_count; wanted++) {
        if (pattern_names_file(wanted->pattern, name) ||
            g_ptr_array_find_with_equal_func(wanted->paths, name, g_str_equal, NULL)) {
            wanted->was_mapped = true;
            g_ptr_array_add(patterns, (void *)wanted->pattern);
        }
        /* A container has the same file under another path. */
        for (guint i = 0; i < wanted->paths->len; i++)
            wanted->was_mapped |= g_strcmp0(strrchr(wanted->paths->pdata[i], '/'), strrchr(name, '/')) == 0;
    }
    return patterns;
}

/* Anonymous memory, or a file without a name, as on hugetlbfs or from memfd_create(). */
void user_probes_mapped(struct user_probes *probes, uint32_t visible_pid, const struct mapping_report *report,
                        uint64_t time)
{
    if (!probes->worker || !g_hash_table_contains(probes->in_scope, GUINT_TO_POINTER(visible_pid)))
        return;
    if (copied_code_may_be_in(report)) {
        probes->copying_until = clock_now() + COPYING_NS;
        submit(probes, (struct scope_change){.kind = COPY_SUSPECTED,
                                             .process.visible_pid = visible_pid,
                                             .time = probes->copying_until});
    }
    g_autoptr(GPtrArray) patterns = note_mapping(probes, report->path);
    if (patterns->len)
        submit(probes, (struct scope_change){.kind = FILE_MAPPED,
                                             .process.visible_pid = visible_pid,
                                             .time = time,
                                             .file = mapped_file_open(visible_pid, report),
                                             .mapping = file_mapping_new(report),
                                             .patterns = g_steal_pointer(&patterns)});
}

struct mapping_visit {
    struct user_probes *probes;
    uint32_t pid;
    uint64_t time;
};

static void add_late_mapping(void *context, const struct mapping_report *report)
{
    const struct mapping_visit *visit = context;
    user_probes_mapped(visit->probes, visit->pid, report, visit->time);
}

static void pass_on_task(struct user_probes *probes, const struct task_record *record, bool is_held)
{
    if (!probes->files.inherited)
        return;
    probes->needs_renewal |= record->header.kind == RECORD_TASK_LEFT;
    submit(probes, (struct scope_change){.kind = TASK_CHANGED,
                                         .record = g_memdup2(record, sizeof *record),
                                         .is_held = is_held});
}

static void add_task(struct user_probes *probes, const struct task_record *record)
{
    bool is_forked = record->header.kind == RECORD_TASK_BORN && record->tid == record->pid;
    void *key = GUINT_TO_POINTER(record->visible_pid);
    if (!is_forked && g_hash_table_contains(probes->in_scope, key)) {
        pass_on_task(probes, record, false);
        return;
    }
    g_hash_table_insert(probes->in_scope, key, GUINT_TO_POINTER(record->pid));
    /* A node's collector takes in one command for each rank. */
    bool is_command = !is_forked && records_command_alone(probes->config) &&
                      !processes_find(probes->processes, record->parent_pid);
    const struct process *parent = is_forked ? processes_find(probes->processes, record->parent_pid) : NULL;
    submit(probes, (struct scope_change){.kind = is_command && probes->worker ? COMMAND_ADDED : PROCESS_ADDED,
                                         .process = {record->pid, record->visible_pid},
                                         .parent = parent ? parent->ids.visible_pid : 0,
                                         .time = record->header.time});
    pass_on_task(probes, record, is_command);
    if (!parent && !is_command && probes->worker)
        proc_read_mappings(record->visible_pid, add_late_mapping,
                           &(struct mapping_visit){probes, record->visible_pid, record->header.time});
}

/* While the main thread lives, the exits of the others change nothing. */
static void follow_threads(struct user_probes *probes, const struct task_record *record)
{
    uint16_t kind = record->header.kind;
    void *key = GUINT_TO_POINTER(record->pid);
    bool is_main = record->tid == record->pid;
    if (is_main && (kind == RECORD_TASK_BORN || kind == RECORD_TASK_FOUND))
        g_hash_table_add(probes->main_threads, key);
    if (is_main && (kind == RECORD_TASK_EXITED || kind == RECORD_TASK_LEFT))
        g_hash_table_remove(probes->main_threads, key);
    bool by_exec = kind == RECORD_TASK_EXEC && record->value != record->tid;
    if (!by_exec && (kind != RECORD_TASK_EXITED || g_hash_table_contains(probes->main_threads, key)))
        return;
    const struct process *process = processes_find(probes->processes, record->pid);
    if (process && probes->files.reach == REACH_PROCESSES)
        submit(probes, (struct scope_change){.kind = by_exec ? THREAD_EXECUTED : THREAD_EXITED,
                                             .process = {record->pid, process->ids.visible_pid},
                                             .time = record->header.time});
}

void user_probes_task_changed(struct user_probes *probes, const struct task_record *record)
{
    uint16_t kind = record->header.kind;
    if (record->header.detail & (TASK_IS_KERNEL | TASK_IS_BYSTANDER))
        return;
    if (kind == RECORD_TASK_BORN || kind == RECORD_TASK_FOUND)
        add_task(probes, record);
    else if (kind == RECORD_TASK_EXEC || kind == RECORD_TASK_EXITED || kind == RECORD_TASK_LEFT)
        pass_on_task(probes, record, false);
    follow_threads(probes, record);
    const struct process *process = kind == RECORD_TASK_EXITED || kind == RECORD_TASK_LEFT
                                        ? processes_find(probes->processes, record->pid)
                                        : NULL;
    if (process)
        g_array_append_val(probes->exited, ((struct probed_process){record->pid, process->ids.visible_pid}));
}

void user_probes_tidy(struct user_probes *probes)
{
    for (guint i = 0; i < probes->exited->len; i++) {
        struct probed_process process = g_array_index(probes->exited, struct probed_process, i);
        if (!processes_find(probes->processes, process.pid) &&
            g_hash_table_remove(probes->in_scope, GUINT_TO_POINTER(process.visible_pid)))
            submit(probes, (struct scope_change){.kind = PROCESS_REMOVED, .process = process});
    }
    g_array_set_size(probes->exited, 0);
    if (!probes->worker)
        return;
    if (clock_now() < probes->copying_until)
        submit(probes, (struct scope_change){.kind = REPAIR_DUE});
    if (probes->needs_renewal)
        submit(probes, (struct scope_change){.kind = RENEWAL_DUE});
    probes->needs_renewal = false;
}

/* Takes over the descriptor, which may be -1. */
static void add_file(struct user_probes *probes, struct wanted_pattern *wanted, int file)
{
    if (file < 0)
        return;
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    g_autofree char *path = g_file_read_link(link, NULL);
    file_set_add(&probes->files, file, path ? path : wanted->pattern->binary, wanted->pattern);
    if (path && !g_ptr_array_find_with_equal_func(wanted->paths, path, g_str_equal, NULL))
        g_ptr_array_add(wanted->paths, g_steal_pointer(&path));
    wanted->is_found = true;
}

static void add_first_mapping(void *context, const struct mapping_report *report)
{
    const struct mapping_visit *visit = context;
    g_autoptr(GPtrArray) patterns = note_mapping(visit->probes, report->path);
    for (guint i = 0; i < visit->probes->wanted_count; i++)
        if (g_ptr_array_find(patterns, visit->probes->wanted_patterns[i].pattern, NULL))
            add_file(visit->probes, &visit->probes->wanted_patterns[i], mapped_file_open(visit->pid, report));
}

/* The launcher still has our own libraries. */
static void search_processes(struct user_probes *probes)
{
    g_autoptr(GList) pids =
        records_command_alone(probes->config) ? NULL : g_hash_table_get_keys(probes->in_scope);
    for (const GList *link = pids; link; link = link->next) {
        uint32_t pid = GPOINTER_TO_UINT(link->data);
        for (struct wanted_pattern *wanted = probes->wanted_patterns;
             wanted < probes->wanted_patterns + probes->wanted_count; wanted++)
            if (wanted->pattern->binary[0] == '/')
                add_file(probes, wanted, mapped_file_open_path(pid, wanted->pattern->binary));
        proc_read_mappings(pid, add_first_mapping, &(struct mapping_visit){probes, pid, 0});
    }
}

static bool search_here(struct user_probes *probes, struct wanted_pattern *wanted, GError **error)
{
    const struct probe_pattern *pattern = wanted->pattern;
    bool is_path = strchr(pattern->binary, '/');
    if (is_path) {
        add_file(probes, wanted, binary_access_open(pattern->binary));
    } else {
        g_autoptr(GPtrArray) paths = pattern_family(pattern)
                                         ? pattern_family(pattern)->find_files(probes->config)
                                         : libraries_find(pattern, &probes->files.linkage);
        for (guint i = 0; i < paths->len; i++)
            add_file(probes, wanted, binary_access_open(paths->pdata[i]));
    }
    if (wanted->is_found || pattern_family(pattern))
        return true;
    /* A container that has not started has no files yet. */
    if (is_path && config_scope(probes->config) != SCOPE_CGROUP)
        return fail(error,
                    "%s %s: cannot open '%s': %s.\nCheck the path. For a file that appears later, give its "
                    "name alone.",
                    pattern_option(pattern), pattern->text, pattern->binary,
                    access(pattern->binary, R_OK) == 0 ? "it is no regular file" : g_strerror(errno));
    message_notice("'%s' is not found yet; it will be probed once a recorded process maps it.",
                   pattern->binary);
    return true;
}

bool user_probes_start(struct user_probes *probes, const struct probe_context *shared, GError **error)
{
    const struct record_config *config = probes->config;
    probes->files.shared = *shared;
    search_processes(probes);
    for (struct wanted_pattern *wanted = probes->wanted_patterns;
         wanted < probes->wanted_patterns + probes->wanted_count; wanted++)
        if ((!wanted->is_found || config->command || shared->family) && !search_here(probes, wanted, error))
            return false;
    if (!file_set_start(&probes->files, probes->patterns, records_command_alone(config), error))
        return false;
    probes->worker = g_thread_pool_new(apply, &probes->files, 1, TRUE, error);
    g_autoptr(GList) pids = records_command_alone(config) ? NULL : g_hash_table_get_keys(probes->in_scope);
    for (const GList *link = pids; link; link = link->next) {
        uint32_t pid = GPOINTER_TO_UINT(link->data);
        proc_read_mappings(pid, add_late_mapping, &(struct mapping_visit){probes, pid, clock_now()});
    }
    return !*error;
}

bool user_probes_are_attaching(struct user_probes *probes)
{
    return g_atomic_int_get(&probes->files.changes_waiting) > 0;
}

bool user_probes_follow_forks(const struct user_probes *probes)
{
    return probes->files.reach != REACH_WHOLE_FILES;
}

void user_probes_drop_function(struct user_probes *probes, uint32_t function)
{
    submit(probes, (struct scope_change){.kind = FUNCTION_DROPPED, .function = function});
    probes->needs_renewal = probes->files.inherited;
}

void user_probes_explain_trap(struct user_probes *probes, const struct stray_trap *trap)
{
    submit(probes, (struct scope_change){.kind = TRAP_STRAYED, .record = g_memdup2(trap, sizeof *trap)});
}

void user_probes_finish(struct user_probes *probes)
{
    stop_worker(probes);
    /* A copy would outlast the probes. */
    file_set_repair_copies(&probes->files, true);
    const struct probe_family *family = probes->files.shared.family;
    if (family && family->if_absent && !probes->wanted_patterns->was_mapped)
        probe_registry_add_notice(probes->files.shared.registry, "%s%s", family->if_absent,
                                  HINT(" ", family->step_if_absent));
    for (const struct wanted_pattern *wanted = probes->wanted_patterns;
         wanted < probes->wanted_patterns + probes->wanted_count; wanted++)
        if (!wanted->was_mapped && !family)
            probe_registry_add_notice(probes->files.shared.registry, "%s %s: no recorded process mapped %s.",
                                      pattern_option(wanted->pattern), wanted->pattern->text,
                                      wanted->paths->len ? (const char *)wanted->paths->pdata[0]
                                                         : "a binary of that name");
}
