#include "tools/merge/merge.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"
#include "base/units.h"
#include "format/folder_files.h"
#include "tools/merge/copy.h"
#include "tools/merge/summary.h"

/* Shared with the process that does the work. */
struct progress {
    const char *reading; /* one of the request's folders, or NULL */
};

struct merge {
    const struct merge_request *request;
    struct progress *progress;
    struct notes notes;
    struct input_scan scan;
    GPtrArray *scanned; /* the request's folder for each input */
    struct merge_summary summary;
};

static void scan_all(struct merge *merge, const GPtrArray *fatal)
{
    const struct merge_request *request = merge->request;
    for (guint i = 0; i < request->folder_count; i++) {
        const char *folder = request->folders[i];
        message_status("merging: reading archive %u of %u", i + 1, request->folder_count);
        if (g_ptr_array_find((GPtrArray *)fatal, folder, NULL)) {
            notes_add(&merge->notes, NULL, "'%s' is left out: it is too damaged for the OTF2 library.",
                      folder);
        } else if (input_make_ready(folder, &merge->notes)) {
            merge->progress->reading = folder;
            scan_add(&merge->scan, folder);
            merge->progress->reading = NULL;
        }
        if (merge->scan.inputs->len > merge->scanned->len)
            g_ptr_array_add(merge->scanned, (char *)folder);
    }
    scan_join_intervals(&merge->scan);
    notes_add_lines(&merge->notes, NULL, request->notices);
    for (char *const *what = request->absent; what && *what; what++)
        notes_add_absent(&merge->notes, *what);
    for (guint i = 0; i < merge->scan.owners->len; i++)
        notes_host_is_present(&merge->notes, g_array_index(merge->scan.owners, struct clock_owner, i).host);
}

static void note_reading(void *self, uint32_t input)
{
    struct merge *merge = self;
    merge->progress->reading = merge->scanned->pdata[input];
}

/* `interval` is NULL unless the input is one. */
static bool copy_input(struct merge *merge, struct unifier *unifier, guint number,
                       const struct rotated_interval *interval, struct copy_totals *totals, GError **error)
{
    const struct input *input = scan_input(&merge->scan, number);
    message_status("merging: writing archive %u of %u", number + 1, merge->scan.inputs->len);
    note_reading(merge, number);
    struct merge_source *source = input_reopen(input, error);
    bool is_open = source;
    if (is_open) {
        struct reference_mapping mapping;
        mapping_init(&mapping, unifier, input, source, interval);
        /* Copying an interval adds contexts to its own. Any other input's locations need their events
         * counted. */
        if (interval)
            mapping_write(&mapping);
        copy_events(&mapping, source, totals);
        if (!interval)
            mapping_write(&mapping);
        moved_contexts_finish(&mapping);
        mapping_clear(&mapping);
        source_close(source);
    }
    merge->progress->reading = NULL;
    return is_open;
}

static bool copy_rotation(struct merge *merge, struct unifier *unifier, guint first,
                          struct copy_totals *totals, GError **error)
{
    /* A location's file stays open for as long as its thread goes on. */
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    struct rotation *rotation = rotation_read(&merge->scan, first, note_reading, merge, error);
    merge->progress->reading = NULL;
    if (!rotation)
        return false;
    rotation_begin(rotation, unifier);
    bool is_copied = true;
    for (guint i = 0; is_copied && i < rotation->intervals->len; i++) {
        const struct rotated_interval *interval = rotation->intervals->pdata[i];
        is_copied = copy_input(merge, unifier, interval->input, interval, totals, error);
    }
    if (is_copied)
        totals->events += rotation_finish(rotation, unifier);
    rotation_free(rotation);
    return is_copied;
}

static bool copy_all(struct merge *merge, struct unifier *unifier, struct copy_totals *totals, GError **error)
{
    for (guint i = 0; i < merge->scan.inputs->len; i++) {
        const struct input *input = scan_input(&merge->scan, i);
        if (input->previous != NO_INPUT)
            continue;
        if (!(input->next == NO_INPUT ? copy_input(merge, unifier, i, NULL, totals, error)
                                      : copy_rotation(merge, unifier, i, totals, error)))
            return false;
    }
    return true;
}

static void write_clock(struct merge *merge, struct sink *sink)
{
    int64_t first = INT64_MAX;
    int64_t last = 0;
    for (guint i = 0; i < merge->scan.inputs->len; i++) {
        const struct input *input = scan_input(&merge->scan, i);
        for (guint k = 0; k < input->hosts->len; k++) {
            const struct input_host *host = &g_array_index(input->hosts, struct input_host, k);
            const struct host_clock *clock =
                &g_array_index(merge->scan.clocks, struct host_clock, host->clock);
            first = MIN(first, MAX(clock_corrected(clock, host->start), 0));
            last = MAX(last, clock_corrected(clock, host->start + input->length_ns));
        }
    }
    merge->summary.length_ns = last - first;
    OTF2_GlobalDefWriter_WriteClockProperties(sink->definitions, NS_PER_S, first, last - first, first);
}

static bool write_all(struct merge *merge, GError **error)
{
    const struct input_scan *scan = &merge->scan;
    uint64_t global_ranks = 0;
    for (guint i = 0; i < scan->jobs->len; i++)
        global_ranks += g_array_index(scan->jobs, struct merged_job, i).size;
    struct sink sink;
    sink_open(&sink, merge->request->output,
              MAX(scan->regions.used, MAX(scan->location_count, global_ranks)));
    write_clock(merge, &sink);
    struct unifier unifier;
    struct copy_totals totals = {0};
    unifier_init(&unifier, &sink, scan);
    if (!copy_all(merge, &unifier, &totals, error))
        return false;
    unifier_finish(&unifier);
    summary_add_notes(&merge->summary, scan);
    notes_write(&merge->notes, sink.archive);
    OTF2_Archive_SetMachineName(sink.archive, CLUSTER_CLASS);
    merge->summary.events = totals.events;
    merge->summary.bytes = sink_close(&sink);
    return true;
}

static bool merge_scanned(struct merge *merge, GError **error)
{
    struct input_scan *scan = &merge->scan;
    if (scan->inputs->len == 0)
        return fail(error, "cannot merge: there is no archive to read.\nName the folders that the recordings "
                           "made, or the one that holds them.");
    message_status("merging: correcting clocks");
    if (!sync_points_match(scan->sync_points, &merge->summary.sync_points, error))
        return false;
    clocks_correct((void *)scan->clocks->data, scan->clocks->len, scan->sync_points, &merge->summary.clocks);
    return sync_points_check(scan->sync_points, error) && write_all(merge, error);
}

static bool attempt(const struct merge_request *request, struct progress *progress, const GPtrArray *fatal)
{
    g_autoptr(GError) error = NULL;
    struct sync_points *sync_points = sync_points_new(request->output, SORTER_RUN_LENGTH, &error);
    if (!sync_points) {
        message_error(error);
        return false;
    }
    struct merge merge = {.request = request, .progress = progress, .scanned = g_ptr_array_new()};
    notes_init(&merge.notes);
    scan_init(&merge.scan, &merge.notes, sync_points);
    scan_all(&merge, fatal);
    bool succeeded = false;
    if (merge.scan.inputs->len == 0 && request->left_over) {
        g_autofree char *text = notes_text(&merge.notes);
        succeeded = g_file_set_contents(request->left_over, text, -1, &error);
    } else {
        succeeded = merge_scanned(&merge, &error);
    }
    message_status_clear();
    if (!succeeded || !request->left_over)
        notes_print(&merge.notes);
    if (!succeeded)
        message_error(error);
    else if (!request->left_over)
        summary_print_merge(&merge.summary, &merge.scan, request->output);
    scan_clear(&merge.scan);
    notes_clear(&merge.notes);
    g_ptr_array_unref(merge.scanned);
    sync_points_free(sync_points);
    return succeeded;
}

static void remove_archive(const char *folder)
{
    const char *const parts[] = {ARCHIVE_ANCHOR, ARCHIVE_DEFINITIONS, ARCHIVE_EVENTS};
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        g_autofree char *path = g_build_filename(folder, parts[i], NULL);
        tree_remove(path);
    }
}

/* Where damage makes libotf2 crash, the guard ends the process. Then another starts over without that input.
 */
bool merge_run(const struct merge_request *request)
{
    g_autoptr(GPtrArray) fatal = g_ptr_array_new();
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    for (;;) {
        int status = 0;
        pid_t child = progress == MAP_FAILED ? -1 : fork();
        if (child == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            exit(attempt(request, progress, fatal) ? EXIT_SUCCESS : EXIT_FAILED);
        }
        if (child < 0 || waitpid(child, &status, 0) < 0 || WIFSIGNALED(status)) {
            g_autoptr(GError) error = NULL;
            fail(&error, "cannot merge: %s.",
                 WIFSIGNALED(status) ? g_strsignal(WTERMSIG(status)) : g_strerror(errno));
            message_error(error);
        } else if (WEXITSTATUS(status) == EXIT_SUCCESS) {
            munmap(progress, sizeof *progress);
            return true;
        }
        remove_archive(request->output);
        /* A failure of writing has removed the folder. */
        if (child < 0 || WIFSIGNALED(status) || !progress->reading || access(request->output, F_OK) != 0)
            return false;
        g_ptr_array_add(fatal, (char *)g_steal_pointer(&progress->reading));
    }
}
