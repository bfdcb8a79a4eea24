#include "features/profile/source_files.h"

#include <string.h>
#include <sys/stat.h>

#include "base/message.h"
#include "base/units.h"

enum {
    LARGEST_FILE = 64 * MIB,
    TAB_STOP = 8,
};

struct source_file {
    char *path; /* on this machine; NULL when it was not found */
    GPtrArray *lines;
    bool was_doubted;
};

struct source_files {
    const GPtrArray *folders;
    GHashTable *by_recorded_path;
};

static void free_file(void *pointer)
{
    struct source_file *file = pointer;
    g_clear_pointer(&file->lines, g_ptr_array_unref);
    g_free(file->path);
    g_free(file);
}

struct source_files *source_files_new(const GPtrArray *folders)
{
    struct source_files *files = g_new0(struct source_files, 1);
    files->folders = folders;
    files->by_recorded_path = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_file);
    return files;
}

void source_files_free(struct source_files *files)
{
    g_hash_table_unref(files->by_recorded_path);
    g_free(files);
}

/* The longest end of the path wins. Made canonical, it has no ".." that could lead out of a folder. */
static char *locate(const GPtrArray *folders, const char *recorded)
{
    g_autofree char *clean = strlen(recorded) < PATH_MAX ? g_canonicalize_filename(recorded, "/") : NULL;
    for (const char *end = clean; folders && end; end = strchr(end + 1, '/')) {
        for (guint i = 0; i < folders->len; i++) {
            g_autofree char *path = g_build_filename(folders->pdata[i], end, NULL);
            struct stat status;
            if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
                status.st_size <= LARGEST_FILE)
                return g_steal_pointer(&path);
        }
    }
    return NULL;
}

static GPtrArray *split_lines(const char *text, size_t size)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) line = g_string_new(NULL);
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '\t')
            g_string_append_printf(line, "%*s", (int)(TAB_STOP - line->len % TAB_STOP), "");
        else
            g_string_append_c(line, text[i]);
        if (text[i] == '\n' || i + 1 == size) {
            g_ptr_array_add(lines, g_strchomp(g_strdup(line->str)));
            g_string_truncate(line, 0);
        }
    }
    return lines;
}

static struct source_file *find_file(struct source_files *files, const char *recorded)
{
    struct source_file *file = g_hash_table_lookup(files->by_recorded_path, recorded);
    if (file)
        return file;
    file = g_new0(struct source_file, 1);
    g_hash_table_insert(files->by_recorded_path, g_strdup(recorded), file);
    file->path = locate(files->folders, recorded);
    g_autofree char *text = NULL;
    size_t size = 0;
    g_autoptr(GError) error = NULL;
    if (file->path && g_file_get_contents(file->path, &text, &size, &error))
        file->lines = split_lines(text, size);
    if (error)
        message_warning("%s.", error->message);
    return file;
}

const GPtrArray *source_files_lines(struct source_files *files, const char *path)
{
    return find_file(files, path)->lines;
}

const char *source_files_line(struct source_files *files, const char *path, uint32_t line)
{
    struct source_file *file = find_file(files, path);
    if (!file->lines || line == 0)
        return NULL;
    if (line <= file->lines->len)
        return file->lines->pdata[line - 1];
    if (!file->was_doubted)
        message_warning("%s has no line %u, so it is not the file that was compiled as %s.", file->path, line,
                        path);
    file->was_doubted = true;
    return NULL;
}
