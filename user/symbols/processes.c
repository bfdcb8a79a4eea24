#include "symbols/processes.h"

#include "base/clock.h"
#include "symbols/former_text.h"

struct processes {
    struct binaries *binaries;
    GHashTable *by_pid;
    GHashTable *by_visible_pid; /* those that live */
    GHashTable *changed;        /* have something to forget */
    bool ignores_mappings;
    unsigned open_losses;
};

struct rereading {
    struct processes *processes;
    struct process *process;
    uint64_t time;
    GArray *copies; /* mappings that may hold moved text; the address space has their references */
};

static void drop_jit(struct process *process)
{
    if (process->jit)
        binaries_release(process->space.binaries, g_steal_pointer(&process->jit));
}

static void free_process(void *pointer)
{
    struct process *process = pointer;
    drop_jit(process);
    address_space_clear(&process->space);
    g_free(process);
}

struct processes *processes_new(struct binaries *binaries)
{
    struct processes *processes = g_new(struct processes, 1);
    *processes = (struct processes){
        .binaries = binaries,
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_process),
        .by_visible_pid = g_hash_table_new(NULL, NULL),
        .changed = g_hash_table_new(NULL, NULL),
    };
    return processes;
}

void processes_free(struct processes *processes)
{
    g_hash_table_unref(processes->changed);
    g_hash_table_unref(processes->by_visible_pid);
    g_hash_table_unref(processes->by_pid);
    g_free(processes);
}

static struct process *look_up(GHashTable *table, uint32_t pid)
{
    return g_hash_table_lookup(table, GUINT_TO_POINTER(pid));
}

const struct process *processes_find(const struct processes *processes, uint32_t pid)
{
    return look_up(processes->by_pid, pid);
}

/* .NET maps its compiled code twice, through a memfd. */
static bool is_generated_code(const char *path)
{
    static const char *const prefixes[] = {"//anon",    "[anon",          "[heap]", "[stack]",
                                           "/dev/zero", "/anon_hugepage", "/SYSV",  "/memfd:doublemapper"};
    for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
        if (g_str_has_prefix(path, prefixes[i]))
            return true;
    return path[0] == '\0';
}

/* `inherited` is the generated code of the process that forked it, or NULL. */
static struct binary *retain_jit(struct processes *processes, struct process *process,
                                 const struct binary *inherited)
{
    if (!process->jit) {
        struct jit_process jit = {.own_pid = process->ids.own_pid};
        if (inherited) {
            jit.forked_from =
                inherited->jit.forked_from ? inherited->jit.forked_from : inherited->jit.own_pid;
            jit.uid = inherited->jit.uid;
        }
        proc_read_uid(process->ids.visible_pid, &jit.uid);
        struct binary_origin origin = {.pid = process->ids.visible_pid,
                                       .parent_pid = process->visible_parent_pid};
        uint64_t began = process->born_at ? process->born_at : proc_read_start_time(origin.pid);
        process->jit = binaries_new_jit(processes->binaries, &origin, &jit, began);
    }
    return binary_retain(process->jit);
}

/* A child may compile other code into the memory that it inherited, and names that in a map of its own. */
static void inherit_mappings(struct processes *processes, struct process *child, const struct process *parent)
{
    address_space_inherit(&child->space, &parent->space, child->born_at);
    for (guint i = 0; i < child->space.current->len; i++) {
        struct mapping *mapping = &g_array_index(child->space.current, struct mapping, i);
        struct binary *inherited = mapping->binary;
        if (inherited->kind == BINARY_JIT) {
            mapping->binary = retain_jit(processes, child, inherited);
            binaries_release(processes->binaries, inherited);
        }
    }
}

static bool follows_mappings(const struct processes *processes)
{
    return !processes->open_losses && !processes->ignores_mappings;
}

static struct binary_origin origin_of(const struct process *process, const struct mapping_report *report)
{
    return (struct binary_origin){process->ids.visible_pid, process->visible_parent_pid, report->start,
                                  report->end};
}

static struct mapping mapping_of(struct processes *processes, struct process *process,
                                 const struct mapping_report *report, uint64_t time, bool just_mapped)
{
    struct binary_origin origin = origin_of(process, report);
    struct mapping mapping = {report->start, report->end, report->file_offset, .since = time};
    if (is_generated_code(report->path)) {
        mapping.binary = retain_jit(processes, process, NULL);
        mapping.file_offset = report->start;
    } else if (just_mapped) {
        mapping.binary = binaries_get_mapped(processes->binaries, report, &origin, time);
    } else {
        mapping.binary = binaries_get_found(processes->binaries, report, &origin);
    }
    return mapping;
}

/* Appends the part of `copy` that lies where `former` had a file's code, or had itself replaced some. */
static void add_moved_part(GArray *parts, const struct mapping *copy, const struct mapping *former)
{
    struct mapping part = *copy;
    part.start = MAX(copy->start, former->start);
    part.end = MIN(copy->end, former->end);
    part.file_offset += part.start - copy->start;
    struct binary *original = former->moved ? moved_text_original(former->moved) : former->binary;
    if (part.start >= part.end || !moved_text_may_be_from(original, copy->binary))
        return;
    uint64_t offset =
        former->moved ? moved_text_file_offset(former->moved, former->start) : former->file_offset;
    part.moved = moved_text_new(original, former->start - offset);
    binary_retain(part.binary);
    g_array_append_val(parts, part);
}

static void map_parts(struct process *process, const GArray *parts)
{
    for (guint i = 0; i < parts->len; i++)
        address_space_map(&process->space, &g_array_index(parts, struct mapping, i));
}

static void add_mapping(struct processes *processes, struct process *process,
                        const struct mapping_report *report, uint64_t time)
{
    struct mapping mapping = mapping_of(processes, process, report, time, true);
    struct binary_origin origin = origin_of(process, report);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    size_t count = 0;
    const struct mapping *replaced =
        address_space_overlaps(&process->space, mapping.start, mapping.end, &count);
    if (count && moved_text_may_be_in(mapping.binary, report->path, &origin))
        for (size_t i = 0; i < count; i++)
            add_moved_part(parts, &mapping, &replaced[i]);
    address_space_map(&process->space, &mapping);
    map_parts(process, parts);
    g_hash_table_add(processes->changed, process);
}

static void add_found_mapping(void *context, const struct mapping_report *report)
{
    const struct rereading *rereading = context;
    struct process *process = rereading->process;
    struct mapping mapping = mapping_of(rereading->processes, process, report, rereading->time, false);
    struct binary_origin origin = origin_of(process, report);
    if (moved_text_may_be_in(mapping.binary, report->path, &origin))
        g_array_append_val(rereading->copies, mapping);
    address_space_map(&process->space, &mapping);
    g_hash_table_add(rereading->processes->changed, process);
}

static void add_text_moved_earlier(struct processes *processes, struct process *process, const GArray *copies)
{
    struct binary_origin origin = origin_of(process, &(struct mapping_report){0});
    g_autoptr(GArray) former = former_text_find(processes->binaries, &origin, copies);
    g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    for (guint i = 0; i < former->len; i++) {
        const struct mapping *code = &g_array_index(former, struct mapping, i);
        for (guint copy = 0; copy < copies->len; copy++)
            add_moved_part(parts, &g_array_index(copies, struct mapping, copy), code);
        binaries_release(processes->binaries, code->binary);
    }
    map_parts(process, parts);
}

static void read_from_proc(struct processes *processes, struct process *process, uint64_t time)
{
    g_autoptr(GArray) copies = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    struct rereading rereading = {processes, process, time, copies};
    if (follows_mappings(processes))
        proc_read_mappings(process->ids.visible_pid, add_found_mapping, &rereading);
    process->read_at = clock_now();
    if (copies->len)
        add_text_moved_earlier(processes, process, copies);
}

static void unmap_all(struct processes *processes, struct process *process, uint64_t time)
{
    address_space_unmap_all(&process->space, time);
    drop_jit(process);
    g_hash_table_add(processes->changed, process);
}

static void unlist(struct processes *processes, struct process *process)
{
    if (look_up(processes->by_visible_pid, process->ids.visible_pid) == process)
        g_hash_table_remove(processes->by_visible_pid, GUINT_TO_POINTER(process->ids.visible_pid));
    process->threads = 0;
}

void processes_ignore_mappings(struct processes *processes)
{
    processes->ignores_mappings = true;
}

void processes_reuse_pid(struct processes *processes, uint32_t pid)
{
    struct process *process = look_up(processes->by_pid, pid);
    if (process)
        unlist(processes, process);
}

void processes_add_thread(struct processes *processes, const struct process_ids *ids, uint32_t copied_pid,
                          uint64_t time)
{
    struct process *process = look_up(processes->by_pid, ids->pid);
    if (!process) {
        process = g_new0(struct process, 1);
        address_space_init(&process->space, processes->binaries);
        g_hash_table_insert(processes->by_pid, GUINT_TO_POINTER(ids->pid), process);
    }
    if (process->threads++ > 0)
        return;

    const struct process *parent = look_up(processes->by_pid, ids->parent_pid);
    const struct process *copied = look_up(processes->by_pid, copied_pid);
    process->ids = *ids;
    process->visible_parent_pid = parent ? parent->ids.visible_pid : 0;
    process->exec_reported = false;
    process->read_at = 0;
    process->born_at = copied && copied != process ? time : 0;
    g_hash_table_insert(processes->by_visible_pid, GUINT_TO_POINTER(ids->visible_pid), process);
    unmap_all(processes, process, time);
    if (process->born_at)
        inherit_mappings(processes, process, copied);
    else
        read_from_proc(processes, process, time);
}

void processes_remove_thread(struct processes *processes, uint32_t pid, uint64_t time)
{
    struct process *process = look_up(processes->by_pid, pid);
    if (!process || process->threads == 0 || --process->threads > 0)
        return;
    unlist(processes, process);
    unmap_all(processes, process, time);
}

void processes_begin_exec(struct processes *processes, uint32_t visible_pid, uint64_t time)
{
    struct process *process = look_up(processes->by_visible_pid, visible_pid);
    if (!process)
        return;
    process->exec_reported = true;
    /* If /proc was read after this exec, what it showed was never the old program's. */
    unmap_all(processes, process, time < process->read_at ? 0 : time);
    process->read_at = 0;
}

void processes_finish_exec(struct processes *processes, uint32_t pid, uint64_t time)
{
    struct process *process = look_up(processes->by_pid, pid);
    if (!process)
        return;
    if (!process->exec_reported) {
        unmap_all(processes, process, time);
        read_from_proc(processes, process, time);
    }
    process->exec_reported = false;
}

void processes_map(struct processes *processes, uint32_t visible_pid, const struct mapping_report *report,
                   uint64_t time)
{
    struct process *process = look_up(processes->by_visible_pid, visible_pid);
    if (process && report->start < report->end && follows_mappings(processes))
        add_mapping(processes, process, report, time);
}

void processes_begin_loss(struct processes *processes, uint64_t time)
{
    processes->open_losses++;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, processes->by_visible_pid);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        unmap_all(processes, process, time);
}

void processes_end_loss(struct processes *processes)
{
    if (--processes->open_losses > 0)
        return;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, processes->by_visible_pid);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct process *process = value;
        read_from_proc(processes, process, 0);
        /* /proc says nothing about any earlier moment. */
        for (guint i = 0; i < process->space.current->len; i++)
            g_array_index(process->space.current, struct mapping, i).since = process->read_at;
    }
}

void processes_forget_past(struct processes *processes)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, processes->changed);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);) {
        struct process *process = key;
        address_space_forget_replaced(&process->space);
        if (process->threads == 0)
            g_hash_table_remove(processes->by_pid, GUINT_TO_POINTER(process->ids.pid));
    }
    g_hash_table_remove_all(processes->changed);
}

const struct process *processes_find_visible(const struct processes *processes, uint32_t visible_pid)
{
    return look_up(processes->by_visible_pid, visible_pid);
}
