#include "report/output/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <zlib.h>

#include "base/message.h"
#include "base/text.h"
#include "format/folder_files.h"

static bool belongs_to_a_recording(const char *path)
{
    static const char *const names[] = {ARCHIVE_ANCHOR, ARCHIVE_DEFINITIONS, JOURNAL_FILE, NULL};
    g_autofree char *name = g_path_get_basename(path);
    return g_strv_contains(names, name) && g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

/* The ending that promises another kind of packed file than gzip's, or NULL. */
static const char *find_foreign_ending(const char *path)
{
    static const char *const endings[] = {".tar.gz", ".tgz", ".tar", ".zip", ".zst", ".xz", ".bz2", ".lz4"};
    for (size_t i = 0; i < G_N_ELEMENTS(endings); i++)
        if (text_has_ending(path, endings[i]))
            return endings[i];
    return NULL;
}

bool destination_check_file(const char *path, GError **error)
{
    const char *ending = find_foreign_ending(path);
    return !ending ||
           fail(error, "cannot write a %s file.\nFor a compressed one, end its name in .gz.", ending);
}

bool destination_check_folder(const char *path, GError **error)
{
    return (!find_foreign_ending(path) && !text_has_ending(path, GZIP_ENDING)) ||
           fail(error,
                "'%s' names a packed file, but an OTF2 archive is a folder.\n"
                "Leave out the ending, and pack the folder with tar afterwards.",
                path);
}

static ssize_t write_gzip(void *file, const char *bytes, size_t size)
{
    return (ssize_t)gzfwrite(bytes, 1, size, file);
}

static int close_gzip(void *file)
{
    return gzclose(file) == Z_OK ? 0 : EOF;
}

static FILE *open_gzip(int descriptor)
{
    gzFile file = gzdopen(descriptor, "w");
    return file ? fopencookie(file, "w", (cookie_io_functions_t){.write = write_gzip, .close = close_gzip})
                : NULL;
}

FILE *destination_open(const char *path, GError **error)
{
    if (!path || strcmp(path, "-") == 0)
        return stdout;
    if (belongs_to_a_recording(path)) {
        fail(error, "cannot write %s: it is part of a recording.\nChoose another path with -o.", path);
        return NULL;
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NOCTTY | O_CLOEXEC, 0666);
    FILE *out = descriptor < 0                       ? NULL
                : text_has_ending(path, GZIP_ENDING) ? open_gzip(descriptor)
                                                     : fdopen(descriptor, "w");
    if (!out)
        fail(error, "cannot write %s: %s.\nChoose another path with -o, or leave it out for standard output.",
             path, errno == ELOOP ? "it is a symbolic link" : g_strerror(errno));
    return out;
}

bool destination_close(FILE *out, const char *path, GError **error)
{
    const char *name = out == stdout ? "to standard output" : path;
    bool failed_earlier = ferror(out);
    if (fclose(out) == 0 && !failed_earlier)
        return true;
    return fail(error, "cannot write %s: %s.\nThe output is incomplete. Write it elsewhere with -o.", name,
                g_strerror(errno));
}
