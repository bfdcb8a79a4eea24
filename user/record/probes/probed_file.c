#include "record/probes/probed_file.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "record/probes/live_thread.h"

enum {
    /* Up to this many functions each have links of their own, so that one goes without touching the others.
     */
    LINK_GROUPS = 16,
    EVERY_GROUP = LINK_GROUPS + 1,
};

struct attachment {
    struct probed_process process;
    GArray *links[LINK_GROUPS + 1]; /* the last for shared exits */

    uint32_t thread;  /* that the probes are set for: see live_thread.h */
    bool needs_holds; /* multi links, and the main thread that they were made for is gone */
    GArray *holds[LINK_GROUPS + 1];
    uint64_t threadless_from; /* when the last such thread exited, unless the registry knows */
    uint64_t threadless_until;
};

/* The probes of one group of functions in one process. */
struct group_probes {
    GArray *returns;
    GArray *sites;
    GArray *markers;
};

static void group_probes_clear(struct group_probes *probes)
{
    g_array_unref(probes->returns);
    g_array_unref(probes->sites);
    g_array_unref(probes->markers);
}

#define AUTO_GROUP __attribute__((cleanup(group_probes_clear)))

static void free_attachment(void *pointer)
{
    struct attachment *attachment = pointer;
    for (uint32_t group = 0; group <= LINK_GROUPS; group++) {
        g_array_unref(attachment->links[group]);
        g_array_unref(attachment->holds[group]);
    }
    g_free(attachment);
}

static void close_attachment(struct attachment *attachment, struct closer *closer)
{
    for (uint32_t group = 0; group <= LINK_GROUPS; group++) {
        closer_take(closer, attachment->links[group]);
        closer_take(closer, attachment->holds[group]);
    }
}

struct probed_file *probed_file_new(int file, const char *path, const struct file_identity *identity)
{
    struct probed_file *probed = g_new(struct probed_file, 1);
    *probed = (struct probed_file){
        .file = file,
        .path = g_strdup(path),
        .identity = *identity,
        .patterns = g_ptr_array_new(),
        .attachments = g_hash_table_new_full(NULL, NULL, NULL, free_attachment),
        .mappings = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return probed;
}

void probed_file_free(struct probed_file *file, struct probe_context *shared)
{
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, file->attachments);
    for (void *attachment; g_hash_table_iter_next(&iterator, NULL, &attachment);)
        close_attachment(attachment, shared->closer);
    g_hash_table_unref(file->attachments);
    g_hash_table_unref(file->mappings);
    g_clear_pointer(&file->sites, g_array_unref);
    g_clear_pointer(&file->plan, plan_free);
    g_ptr_array_unref(file->patterns);
    io_close(&file->file);
    g_free(file->path);
    g_free(file);
}

/* A marker is a nop. Of a function's bodies the first counts, and its exit is taken to be a ret. */
static struct traps traps_of(const struct probe_plan *plan, guint function)
{
    for (guint i = 0; i < plan->probes->len; i++) {
        union site_cookie cookie = g_array_index(plan->probes, struct planned_probe, i).cookie;
        if (cookie.subject != function || !(cookie.actions & SITE_ENTERS))
            continue;
        struct traps traps = {0};
        traps.counts[cookie.actions & SITE_IS_STEPPED ? TRAP_STEPPED : TRAP_EMULATED]++;
        if (!(cookie.actions & (SITE_RETURNS | SITE_JUMPS_OUT)))
            traps.counts[cookie.actions & SITE_HOOKS_RETURN ? TRAP_AT_RETURN : TRAP_STEPPED]++;
        return traps;
    }
    return (struct traps){.counts[TRAP_EMULATED] = 1};
}

static bool register_plan(struct probed_file *file, struct probe_context *shared,
                          const struct probe_plan *plan)
{
    enum function_kind kind = shared->family ? shared->family->kind : FUNCTION_PROBED;
    for (guint i = 0; i < plan->names->len; i++) {
        uint32_t number =
            probe_registry_add_function(shared->registry, i < plan->function_count ? kind : FUNCTION_INSTANT,
                                        plan->names->pdata[i], file->path, traps_of(plan, i));
        if (!number)
            return false;
        file->first_function = number - i;
    }
    file->first_marker = shared->marker_count;
    for (guint i = 0; i < plan->markers->len; i++, shared->marker_count++) {
        struct marker_site site = g_array_index(plan->markers, struct planned_marker, i).site;
        site.function += file->first_function;
        if (bpf_map_update_elem(shared->marker_sites, &shared->marker_count, &site, 0) != 0)
            return false;
    }
    return true;
}

bool probed_file_adopt(struct probed_file *file, struct probe_context *shared, struct probe_plan *plan,
                       GError **error)
{
    bool registered = register_plan(file, shared, plan);
    for (guint i = 0; i < plan->notices->len; i++)
        probe_registry_add_notice(shared->registry, "%s", (const char *)plan->notices->pdata[i]);
    if (registered && (plan->probes->len || plan->markers->len))
        file->plan = plan;
    else
        plan_free(plan);
    if (file->plan && shared->family && shared->family->adopt)
        shared->family->adopt(shared, file);
    return registered || fail(error, "too much is probed in other binaries already.\nNarrow the globs.");
}

bool probed_file_has_return_probes(const struct probed_file *file)
{
    for (guint i = 0; i < file->plan->probes->len; i++)
        if (g_array_index(file->plan->probes, struct planned_probe, i).cookie.actions & SITE_HOOKS_RETURN)
            return true;
    return false;
}

bool probed_file_is_attached(const struct probed_file *file, uint32_t visible_pid)
{
    return g_hash_table_contains(file->attachments, GUINT_TO_POINTER(visible_pid));
}

struct file_mapping *file_mapping_new(const struct mapping_report *report)
{
    size_t path_bytes = strlen(report->path) + 1;
    struct file_mapping *mapping = g_malloc(sizeof *mapping + path_bytes);
    *mapping =
        (struct file_mapping){.start = report->start, .end = report->end, .file_offset = report->file_offset};
    memcpy(mapping->path, report->path, path_bytes);
    return mapping;
}

struct file_mapping *probed_file_find_mapping(const struct probed_file *file, uint32_t visible_pid)
{
    return file->plan ? g_hash_table_lookup(file->mappings, GUINT_TO_POINTER(visible_pid)) : NULL;
}

void probed_file_add_mapping(struct probed_file *file, uint32_t visible_pid, struct file_mapping *mapping)
{
    const struct file_mapping *earlier = probed_file_find_mapping(file, visible_pid);
    mapping->accounted_until = earlier ? earlier->accounted_until : 0;
    /* Another segment of the same image, or a part of one after mprotect(). */
    if (earlier && earlier->start - earlier->file_offset == mapping->start - mapping->file_offset) {
        mapping->start = MIN(mapping->start, earlier->start);
        mapping->file_offset = MIN(mapping->file_offset, earlier->file_offset);
        mapping->end = MAX(mapping->end, earlier->end);
    }
    g_hash_table_insert(file->mappings, GUINT_TO_POINTER(visible_pid), mapping);
}

void probed_file_fork_mapping(struct probed_file *file, uint32_t parent, uint32_t child)
{
    const struct file_mapping *mapping = probed_file_find_mapping(file, parent);
    if (mapping)
        probed_file_add_mapping(file, child, g_memdup2(mapping, sizeof *mapping + strlen(mapping->path) + 1));
}

static uint8_t generation_after(uint8_t generation, unsigned steps)
{
    return (generation + steps) % DETACHED_GENERATION;
}

/* False when the function, by its index in the plan, has no place in that group. */
static bool complete_cookie(const struct probed_file *file, const struct probe_context *shared,
                            uint32_t function, uint32_t group, unsigned steps, union site_cookie *cookie)
{
    if (function == SHARED_EXIT)
        return group >= LINK_GROUPS;
    uint8_t generation = shared->generations[file->first_function + function];
    cookie->generation = generation_after(generation, steps);
    return (group == EVERY_GROUP || function % LINK_GROUPS == group) && generation != DETACHED_GENERATION;
}

/* Exits come first: a call whose entry is seen must be able to end. `steps` is 1 for links that replace
 * others. */
static struct group_probes list_group(const struct probed_file *file, const struct probe_context *shared,
                                      struct probed_process process, uint32_t group, unsigned steps)
{
    GArray *returns = g_array_new(FALSE, FALSE, sizeof(struct uprobe));
    GArray *sites = g_array_new(FALSE, FALSE, sizeof(struct uprobe));
    GArray *markers = g_array_new(FALSE, FALSE, sizeof(struct uprobe));
    for (guint i = file->plan->probes->len; i-- > 0;) {
        struct planned_probe probe = g_array_index(file->plan->probes, struct planned_probe, i);
        if (!complete_cookie(file, shared, probe.cookie.subject, group, steps, &probe.cookie))
            continue;
        probe.cookie.subject += file->first_function;
        probe.cookie.pid = process.pid;
        struct uprobe uprobe = {.offset = probe.offset, .cookie = probe.cookie.word};
        g_array_append_val(sites, uprobe);
        if (probe.cookie.actions & SITE_HOOKS_RETURN)
            g_array_append_val(returns, uprobe);
    }
    for (guint i = 0; i < file->plan->markers->len; i++) {
        const struct planned_marker *marker = &g_array_index(file->plan->markers, struct planned_marker, i);
        union site_cookie cookie = {.subject = file->first_marker + i, .pid = process.pid};
        if (complete_cookie(file, shared, marker->site.function, group, steps, &cookie))
            g_array_append_val(markers, ((struct uprobe){marker->offset, marker->semaphore, cookie.word}));
    }
    return (struct group_probes){returns, sites, markers};
}

static void add_batch(GArray *batches, struct probe_batch batch)
{
    if (!batch.uprobes->len)
        return;
    g_array_ref(batch.uprobes);
    g_array_append_val(batches, batch);
}

void probed_file_list(const struct probed_file *file, const struct probe_context *shared, GArray *batches)
{
    AUTO_GROUP struct group_probes all = list_group(file, shared, (struct probed_process){0}, EVERY_GROUP, 0);
    add_batch(batches, (struct probe_batch){file->file, shared->at_return, true, all.returns});
    add_batch(batches, (struct probe_batch){file->file, shared->at_site, false, all.sites});
    add_batch(batches, (struct probe_batch){file->file, shared->at_marker, false, all.markers});
}

/* A thread that has just exited is no failure: its record will bring another. */
static bool hold_group(const struct probed_file *file, struct attachment *attachment, uint32_t group,
                       const struct group_probes *probes)
{
    GArray *holds = attachment->holds[group];
    return !attachment->needs_holds ||
           (links_hold_breakpoints(holds, file->file, attachment->thread, probes->sites) &&
            links_hold_breakpoints(holds, file->file, attachment->thread, probes->markers)) ||
           errno == ESRCH;
}

static bool attach_group(const struct probed_file *file, const struct probe_context *shared,
                         struct attachment *attachment, uint32_t group, unsigned steps)
{
    AUTO_GROUP struct group_probes probes = list_group(file, shared, attachment->process, group, steps);
    GArray *links = attachment->links[group];
    uint32_t id = links_have_multi_uprobes() ? attachment->process.visible_pid : attachment->thread;
    return links_add_uprobes(links, &(struct uprobe_target){file->file, id, shared->at_return, true},
                             probes.returns) &&
           links_add_uprobes(links, &(struct uprobe_target){file->file, id, shared->at_site, false},
                             probes.sites) &&
           links_add_uprobes(links, &(struct uprobe_target){file->file, id, shared->at_marker, false},
                             probes.markers) &&
           hold_group(file, attachment, group, &probes);
}

static void move_links(GArray *from, GArray *to)
{
    g_array_append_vals(to, from->data, from->len);
    g_array_set_size(from, 0);
}

static bool attach_groups(const struct probed_file *file, const struct probe_context *shared,
                          struct attachment *attachment, GError **error)
{
    for (uint32_t group = LINK_GROUPS + 1; group-- > 0;) {
        if (!attach_group(file, shared, attachment, group, 0)) {
            int failure = errno;
            close_attachment(attachment, shared->closer);
            return failure == ESRCH || links_explain_failure(failure, error);
        }
    }
    return true;
}

static void leave_main_thread(const struct probe_context *shared, struct attachment *attachment,
                              uint32_t thread)
{
    attachment->thread = thread;
    attachment->needs_holds = links_have_multi_uprobes();
    if (attachment->needs_holds && !links_outlive_main_thread())
        probe_registry_add_notice(shared->registry,
                                  "a process has outlived its main thread, and this kernel may run no "
                                  "probe in it from then on; Linux 6.12 does.");
}

bool probed_file_attach(struct probed_file *file, struct probe_context *shared, struct probed_process process,
                        GError **error)
{
    struct attachment *attachment = g_new(struct attachment, 1);
    *attachment = (struct attachment){.process = process, .thread = process.visible_pid};
    for (uint32_t group = 0; group <= LINK_GROUPS; group++) {
        attachment->links[group] = g_array_new(FALSE, FALSE, sizeof(int));
        attachment->holds[group] = g_array_new(FALSE, FALSE, sizeof(int));
    }
    g_hash_table_insert(file->attachments, GUINT_TO_POINTER(process.visible_pid), attachment);
    uint32_t thread = process.visible_pid ? live_thread_of(process.visible_pid) : 0;
    if (thread && thread != process.visible_pid)
        leave_main_thread(shared, attachment, thread);
    return attach_groups(file, shared, attachment, error);
}

/* The old ones go last, as closing one takes out each breakpoint that no other holds. */
static bool renew_holds(const struct probed_file *file, const struct probe_context *shared,
                        struct attachment *attachment, GError **error)
{
    g_autoptr(GArray) old = g_array_new(FALSE, FALSE, sizeof(int));
    int failure = 0;
    for (uint32_t group = LINK_GROUPS + 1; !failure && group-- > 0;) {
        AUTO_GROUP struct group_probes probes = list_group(file, shared, attachment->process, group, 0);
        move_links(attachment->holds[group], old);
        failure = hold_group(file, attachment, group, &probes) ? 0 : errno;
    }
    closer_take(shared->closer, old);
    return !failure || links_explain_failure(failure, error);
}

/* Events for a thread that has exited run nothing. Those for one that called exec would count calls twice. */
static bool renew_events(const struct probed_file *file, const struct probe_context *shared,
                         struct attachment *attachment, GError **error)
{
    if (attachment->thread == attachment->process.visible_pid) {
        struct closer *closer = closer_new();
        close_attachment(attachment, closer);
        closer_free(closer);
    }
    /* The kernel closes and opens events under one lock, so closing first would lengthen the gap. */
    g_autoptr(GArray) old = g_array_new(FALSE, FALSE, sizeof(int));
    for (uint32_t group = 0; group <= LINK_GROUPS; group++)
        move_links(attachment->links[group], old);
    bool is_attached = attach_groups(file, shared, attachment, error);
    closer_take(shared->closer, old);
    return is_attached;
}

bool probed_file_follow_thread(struct probed_file *file, struct probe_context *shared, uint32_t visible_pid,
                               uint64_t time, bool by_exec, GError **error)
{
    struct attachment *attachment = g_hash_table_lookup(file->attachments, GUINT_TO_POINTER(visible_pid));
    uint32_t thread = attachment ? live_thread_of(visible_pid) : 0;
    if (!thread || (thread == attachment->thread && !by_exec))
        return true;
    leave_main_thread(shared, attachment, thread);
    if (!(attachment->needs_holds ? renew_holds : renew_events)(file, shared, attachment, error))
        return false;
    /* A multi link's breakpoints have stayed where they were, and only new mappings lacked them. */
    if (attachment->needs_holds && !by_exec) {
        attachment->threadless_from = time;
        attachment->threadless_until = clock_now();
    } else {
        attachment->threadless_until = 0;
        probe_registry_add_interruption(shared->registry, file->path, visible_pid, time);
    }
    return true;
}

void probed_file_note_mapping(const struct probed_file *file, struct probe_context *shared,
                              uint32_t visible_pid, uint64_t time)
{
    const struct attachment *attachment =
        g_hash_table_lookup(file->attachments, GUINT_TO_POINTER(visible_pid));
    if (attachment && time >= attachment->threadless_from && time < attachment->threadless_until)
        probe_registry_add_delay(shared->registry, file->path, visible_pid, time);
}

void probed_file_detach(struct probed_file *file, struct probe_context *shared, uint32_t visible_pid)
{
    struct attachment *attachment = g_hash_table_lookup(file->attachments, GUINT_TO_POINTER(visible_pid));
    if (attachment)
        close_attachment(attachment, shared->closer);
    g_hash_table_remove(file->attachments, GUINT_TO_POINTER(visible_pid));
    g_hash_table_remove(file->mappings, GUINT_TO_POINTER(visible_pid));
}

/* The rest of its group gets new links before the old ones go, and BPF is told which of the two count. */
void probed_file_drop_function(struct probed_file *file, struct probe_context *shared, uint32_t function)
{
    if (!file->plan || function - file->first_function >= file->plan->names->len)
        return;
    shared->generations[function] = DETACHED_GENERATION;
    uint32_t group = (function - file->first_function) % LINK_GROUPS;
    g_autoptr(GArray) old = g_array_new(FALSE, FALSE, sizeof(int));
    g_autoptr(GList) attachments = g_hash_table_get_values(file->attachments);
    for (const GList *link = attachments; link; link = link->next) {
        struct attachment *attachment = link->data;
        move_links(attachment->links[group], old);
        move_links(attachment->holds[group], old);
        if (!attach_group(file, shared, attachment, group, 1) && errno != ESRCH)
            probe_registry_add_notice(
                shared->registry, "calls in %s are missing, because its probes could not be set again: %s.",
                file->path, g_strerror(errno));
    }
    for (uint32_t other = group; other < file->plan->names->len; other += LINK_GROUPS) {
        volatile uint8_t *generation = &shared->generations[file->first_function + other];
        if (*generation != DETACHED_GENERATION)
            *generation = generation_after(*generation, 1);
    }
    closer_take(shared->closer, old);
}
