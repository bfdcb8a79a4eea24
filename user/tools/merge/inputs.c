#include "tools/merge/inputs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/message.h"
#include "format/folder_files.h"
#include "format/manifest.h"

enum {
    DEEPEST = 3 /* a folder of jobs, a job, a node and its intervals */
};

static bool holds(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool is_same_file(const char *one, const char *other)
{
    struct stat a;
    struct stat b;
    return stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* So that node2 comes before node10. */
static int compare_paths(const void *one, const void *other)
{
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

static GPtrArray *list_subfolders(const char *folder, const char *output)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GDir) directory = g_dir_open(folder, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (name[0] != '.' && g_file_test(path, G_FILE_TEST_IS_DIR) && !is_same_file(path, output))
            g_ptr_array_add(paths, g_steal_pointer(&path));
    }
    g_ptr_array_sort(paths, compare_paths);
    return paths;
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than DEEPEST
static void add_folder(struct inputs *inputs, GPtrArray *job_parts, const char *folder, const char *output,
                       int depth)
{
    if (depth > 0 && holds(folder, MANIFEST_FILE))
        g_ptr_array_add(job_parts, g_strdup(folder));
    bool is_recording =
        holds(folder, ARCHIVE_ANCHOR) || holds(folder, JOURNAL_FILE) || holds(folder, ARCHIVE_DEFINITIONS);
    g_autoptr(GPtrArray) below = is_recording || depth == DEEPEST ? NULL : list_subfolders(folder, output);
    if (!below || below->len == 0)
        g_ptr_array_add(inputs->folders, g_strdup(folder));
    for (guint i = 0; below && i < below->len; i++)
        add_folder(inputs, job_parts, below->pdata[i], output, depth + 1);
}

void inputs_list(struct inputs *inputs, char *const *operands, const char *output)
{
    g_autoptr(GPtrArray) job_parts = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    inputs->folders = g_ptr_array_new_with_free_func(g_free);
    for (char *const *operand = operands; *operand; operand++) {
        g_autofree char *name = g_path_get_basename(*operand);
        g_autofree char *folder =
            strcmp(name, ARCHIVE_ANCHOR) == 0 ? g_path_get_dirname(*operand) : g_strdup(*operand);
        if (!is_same_file(folder, output))
            add_folder(inputs, job_parts, folder, output, 0);
    }
    inputs->absent = job_parts->len ? job_find_missing((char *const *)job_parts->pdata) : g_new0(char *, 1);
}

void inputs_clear(struct inputs *inputs)
{
    g_ptr_array_unref(inputs->folders);
    g_strfreev(inputs->absent);
}

bool inputs_are_of_one_series(const char *one, const char *other)
{
    g_autofree char *above_one = g_build_filename(one, "..", NULL);
    g_autofree char *above_other = g_build_filename(other, "..", NULL);
    return holds(one, INTERVAL_STAMP) && holds(other, INTERVAL_STAMP) && is_same_file(above_one, above_other);
}

/* In a process of its own, which may become the folder's owner. */
static bool recover(const char *folder, struct notes *notes)
{
    message_status_clear();
    message_notice("recovering '%s', whose recording did not finish", folder);
    char *command[] = {"/proc/self/exe", "recover", "--quiet", "--", (char *)folder, NULL};
    g_autofree char *said = NULL;
    g_autoptr(GError) error = NULL;
    g_spawn_sync(NULL, command, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &said, NULL, &error);
    if (holds(folder, ARCHIVE_ANCHOR))
        return true;
    const char *reason = error ? error->message : said[0] ? g_strchomp(said) : "recover was killed.";
    if (g_str_has_prefix(reason, PROGRAM_NAME ": "))
        reason += strlen(PROGRAM_NAME ": ");
    notes_add(notes, NULL, "'%s' is left out: %s", folder, reason);
    return false;
}

bool input_make_ready(const char *folder, struct notes *notes)
{
    if (holds(folder, ARCHIVE_ANCHOR))
        return true;
    if (holds(folder, JOURNAL_FILE))
        return recover(folder, notes);
    g_autofree char *inside = g_build_filename(folder, ".", NULL);
    notes_add(notes, NULL, "'%s' is left out: %s.", folder,
              access(inside, R_OK) == 0 ? "it holds no recording" : g_strerror(errno));
    return false;
}
