#include "record/loop/output.h"

#include "base/message.h"
#include "record/output/output_name.h"
#include "record/output/series.h"
#include "record/output/size_limiter.h"

#define NO_INTERVAL UINT64_MAX

/* Journals that may wait for conversion, beside the archives that are kept. */
enum {
    BACKLOG_MAX = 2
};

bool output_open(struct output *output, const struct record_config *config, const struct account *owner,
                 struct supervisor *supervisor, GError **error)
{
    *output = (struct output){.config = config, .supervisor = supervisor};
    g_autofree char *path = output_name_expand(config->output ? config->output : DEFAULT_OUTPUT, error);
    enum if_taken if_taken = !config->output     ? TAKEN_ADD_NUMBER
                             : config->rotate_ns ? TAKEN_REUSE
                                                 : TAKEN_REFUSE;
    if (!path || !folder_create(&output->root, path, if_taken, owner, error))
        return false;
    if (config->rotate_ns) {
        g_autoptr(GArray) earlier = series_list(&output->root);
        output->current = earlier->len ? g_array_index(earlier, struct interval, earlier->len - 1).number : 0;
    }
    return true;
}

void output_open_part(struct output *output, const struct record_config *config, struct folder *folder,
                      struct supervisor *supervisor)
{
    *output = (struct output){.config = config, .supervisor = supervisor, .root = *folder, .is_part = true};
}

void output_close(struct output *output)
{
    folder_close(&output->converting);
    folder_close(&output->root);
    g_clear_pointer(&output->current_name, g_free);
}

void output_discard(struct output *output)
{
    if (output->current_name)
        series_remove(&output->root, output->current_name);
    folder_discard(&output->root);
}

static bool add_interval(struct output *output, struct journal_file *journal, GError **error)
{
    g_autofree char *name = series_name(output->current + 1);
    if (!journal_file_create(journal, &output->root, name, output->config->journal_folder, error)) {
        series_remove(&output->root, name);
        return false;
    }
    g_free(output->current_name);
    output->current_name = g_steal_pointer(&name);
    output->current++;
    output->changed = true;
    output->current_is_whole = false;
    return true;
}

bool output_next_journal(struct output *output, struct journal_file *journal, GError **error)
{
    if (output->config->rotate_ns)
        return add_interval(output, journal, error);
    return journal_file_create(journal, &output->root, NULL, output->config->journal_folder, error) &&
           size_limiter_reserve(&output->config->size, journal, error);
}

int output_begin_dump(struct output *output, GError **error)
{
    struct journal_file journal = NO_JOURNAL_FILE;
    add_interval(output, &journal, error);
    int file = journal.descriptor;
    journal.descriptor = -1;
    journal_file_close(&journal);
    return file;
}

void output_end_dump(struct output *output)
{
    output->changed = output->current_is_whole = true;
}

/* It gets the summary. */
static bool is_last_archive(const struct output *output, uint64_t interval)
{
    return output->config->rotate_ns && interval == output->current;
}

static void start_conversion(struct output *output, const struct folder *folder, bool quiet)
{
    g_autoptr(GError) error = NULL;
    if (supervisor_start_conversion(output->supervisor, folder, quiet, &error))
        return;
    message_error(error);
    output->supervisor->converter_status = EXIT_FAILED;
}

static void note_result(struct output *output, const struct folder *folder, int status)
{
    const char *link = g_getenv("LO2S_OUTPUT_LINK");
    if (status != 0)
        output->failed_status = status;
    else if (link && link[0] && !output->is_part)
        folder_link(folder, link);
}

/* Removes the oldest of the finished intervals, and drops them from the list. */
static void prune(const struct output *output, GArray *finished)
{
    uint64_t keep = output->config->keep;
    uint64_t archives = 0;
    for (guint i = 0; i < finished->len; i++)
        archives += g_array_index(finished, struct interval, i).has_archive;
    while (keep && (archives > keep || finished->len > keep + BACKLOG_MAX)) {
        /* The one being converted is spared. */
        guint index = output->converting.path &&
                      g_array_index(finished, struct interval, 0).number == output->converted;
        const struct interval *oldest = &g_array_index(finished, struct interval, index);
        if (!oldest->has_archive)
            message_warning("removing %s/%s before it could be converted.\nRaise --keep, or record less.",
                            output->root.path, oldest->name);
        series_remove(&output->root, oldest->name);
        archives -= oldest->has_archive;
        g_array_remove_index(finished, index);
    }
}

static void convert_next_interval(struct output *output, uint64_t recording)
{
    g_autoptr(GArray) finished = series_list(&output->root);
    while (finished->len && g_array_index(finished, struct interval, finished->len - 1).number >= recording)
        g_array_set_size(finished, finished->len - 1);
    prune(output, finished);
    for (guint i = 0; i < finished->len && !output->converting.path; i++) {
        const struct interval *interval = &g_array_index(finished, struct interval, i);
        if (interval->has_archive || interval->number <= output->converted ||
            !series_open(&output->root, interval->name, &output->converting))
            continue;
        output->converted = interval->number;
        start_conversion(output, &output->converting, !is_last_archive(output, interval->number));
    }
}

static void end_interval_conversion(struct output *output, int status)
{
    if (status == 0 && !is_last_archive(output, output->converted))
        message_notice("wrote %s", output->converting.path);
    note_result(output, &output->converting, status);
    folder_close(&output->converting);
    output->changed = true;
}

void output_tend(struct output *output)
{
    if (output->converting.path && !output->supervisor->converter)
        end_interval_conversion(output,
                                supervisor_finish_conversion(output->supervisor, &output->converting));
    if (output->changed)
        convert_next_interval(output, output->current + output->current_is_whole);
    output->changed = false;
}

static void start_converting_root(struct output *output)
{
    if (folder_follow_move(&output->root)) {
        start_conversion(output, &output->root, false);
    } else {
        message_warning("the output '%s' was removed after the recording, and the journal with it.\nGive -o "
                        "a folder that nothing else removes.",
                        output->root.path);
        output->supervisor->converter_status = EXIT_FAILED;
    }
}

void output_start_finishing(struct output *output)
{
    if (!output->current)
        start_converting_root(output);
}

int output_finish(struct output *output)
{
    struct supervisor *supervisor = output->supervisor;
    for (bool more = output->current; more; more = output->converting.path) {
        if (output->converting.path)
            end_interval_conversion(output, supervisor_finish_conversion(supervisor, &output->converting));
        if (supervisor->stop_requests > 1)
            return EXIT_SIGNAL_BASE + supervisor->stop_signal;
        convert_next_interval(output, NO_INTERVAL);
    }
    if (output->config->rotate_ns)
        return output->failed_status;
    if (output->current)
        start_converting_root(output);
    note_result(output, &output->root, supervisor_finish_conversion(supervisor, &output->root));
    return output->failed_status;
}
