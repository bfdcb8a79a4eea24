#include "record/output/journal_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/message.h"
#include "format/folder_files.h"
#include "journal/writer.h"
#include "record/output/series.h"

enum {
    PRIVATE_FILE = 0600
};

static int create_linked(const struct folder *folder, const char *elsewhere, char **name)
{
    g_autofree char *absolute = g_canonicalize_filename(elsewhere, NULL);
    g_autofree char *path = g_build_filename(absolute, JOURNAL_ELSEWHERE_PREFIX "XXXXXX", NULL);
    int file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, PRIVATE_FILE);
    if (file >= 0 && symlinkat(path, folder->descriptor, JOURNAL_FILE) != 0) {
        io_close(&file);
        unlink(path);
    }
    if (file >= 0)
        *name = g_path_get_basename(path);
    return file;
}

static int create_private(int folder, const char *name)
{
    return openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
}

/* Sets errno. */
static bool create_in(struct journal_file *file, const struct folder *folder, const char *elsewhere)
{
    account_borrow_for_files(folder->owner);
    file->descriptor = elsewhere ? create_linked(folder, elsewhere, &file->name)
                                 : create_private(folder->descriptor, JOURNAL_FILE);
    if (file->descriptor >= 0) {
        file->name = elsewhere ? file->name : g_strdup(JOURNAL_FILE);
        file->storage = openat(elsewhere ? AT_FDCWD : folder->descriptor, elsewhere ? elsewhere : ".",
                               O_PATH | O_DIRECTORY | O_CLOEXEC);
        flock(file->descriptor, LOCK_EX | LOCK_NB);
    }
    account_borrow_for_files(NULL);
    file->owner = folder->owner;
    return file->descriptor >= 0;
}

/* The output, or `interval`, which the caller closes. Either is made if it is missing. NULL on failure. */
static const struct folder *open_folder(const struct journal_file *file, struct folder *interval,
                                        GError **error)
{
    if (!folder_restore(file->output, error))
        return NULL;
    if (!file->interval)
        return file->output;
    bool opened = series_open(file->output, file->interval, interval) ||
                  series_add(file->output, file->interval, interval, error);
    return opened ? interval : NULL;
}

bool journal_file_create(struct journal_file *file, struct folder *output, const char *interval,
                         const char *elsewhere, GError **error)
{
    *file = NO_JOURNAL_FILE;
    file->output = output;
    file->interval = g_strdup(interval);
    file->elsewhere = elsewhere;
    struct folder opened = {0};
    const struct folder *folder = open_folder(file, &opened, error);
    bool created = folder && create_in(file, folder, elsewhere);
    if (folder && !created)
        fail(error, "cannot create the journal in '%s': %s.\nChoose a folder that %s can write to, with %s.",
             elsewhere ? elsewhere : folder->path, g_strerror(errno),
             folder->owner ? "the user who called sudo" : "you", elsewhere ? "--journal-dir" : "-o");
    folder_close(&opened);
    if (!created)
        journal_file_close(file);
    return created;
}

static char *spare_name(const struct journal_file *file)
{
    return g_strconcat(file->name, JOURNAL_SPARE_SUFFIX, NULL);
}

static void remove_from_storage(const struct journal_file *file, const char *name)
{
    account_borrow_for_files(file->owner);
    unlinkat(file->storage, name, 0);
    account_borrow_for_files(NULL);
}

void journal_file_close(struct journal_file *file)
{
    if (file->name) {
        g_autofree char *spare = spare_name(file);
        remove_from_storage(file, spare);
    }
    io_close(&file->descriptor);
    io_close(&file->storage);
    g_clear_pointer(&file->name, g_free);
    g_clear_pointer(&file->interval, g_free);
}

bool journal_file_reserve(const struct journal_file *file, uint64_t least, uint64_t most, GError **error)
{
    /* The recorded program may need the disk too. */
    struct statvfs disk;
    uint64_t bytes = fstatvfs(file->descriptor, &disk) == 0 && disk.f_blocks
                         ? MIN(most, (uint64_t)disk.f_bavail * disk.f_frsize / 2)
                         : most;
    int failure = ENOSPC;
    if (bytes >= least)
        failure = fallocate(file->descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)bytes) == 0 ? 0 : errno;
    /* Some file systems cannot reserve. Should one of them fill up, the journal is written elsewhere. */
    if (failure != ENOSPC && failure != EDQUOT)
        return true;
    g_autofree char *size = g_format_size_full(2 * MAX(bytes, least), G_FORMAT_SIZE_IEC_UNITS);
    return fail(error,
                "cannot reserve room for --in-memory in '%s': %s.\nIt needs %s free. Lower --max-size, or "
                "choose another disk with %s.",
                file->elsewhere ? file->elsewhere : file->output->path, g_strerror(failure), size,
                file->elsewhere ? "--journal-dir" : "-o");
}

static bool is_removal(int error_number)
{
    return error_number == ENOENT || error_number == ESTALE;
}

int journal_file_create_spare(const struct journal_file *file)
{
    g_autofree char *name = spare_name(file);
    account_borrow_for_files(file->owner);
    unlinkat(file->storage, name, 0);
    int spare = create_private(file->storage, name);
    account_borrow_for_files(NULL);
    /* A compacted journal is small, and making the folder now could disturb whoever removed it. */
    if (spare < 0 && is_removal(errno))
        spare = memfd_create(JOURNAL_FILE, MFD_CLOEXEC);
    if (spare >= 0)
        flock(spare, LOCK_EX | LOCK_NB);
    return spare;
}

bool journal_file_promote_spare(const struct journal_file *file)
{
    g_autofree char *name = spare_name(file);
    account_borrow_for_files(file->owner);
    bool renamed = renameat(file->storage, name, file->storage, file->name) == 0;
    account_borrow_for_files(NULL);
    return renamed || is_removal(errno);
}

static bool has_lost_its_name(int file, const struct folder *folder)
{
    struct stat held;
    struct stat named;
    account_borrow_for_files(folder->owner);
    bool found = fstatat(folder->descriptor, JOURNAL_FILE, &named, 0) == 0;
    account_borrow_for_files(NULL);
    if (!found)
        return is_removal(errno);
    return fstat(file, &held) == 0 && (held.st_dev != named.st_dev || held.st_ino != named.st_ino);
}

/* Returns 0, or an errno. */
static int write_content(int file, const struct journal_store *content)
{
    struct journal *copy = journal_new(fcntl(file, F_DUPFD_CLOEXEC, 0));
    journal_append_from(copy, content, 0, content->size);
    journal_sync(copy);
    int failure = journal_error(copy);
    /* What is left of a reservation is then free for the archive. */
    if (ftruncate(file, (off_t)journal_size(copy)) != 0 && !failure)
        failure = errno;
    journal_free(copy);
    return failure;
}

static int write_anew(const struct folder *folder, const char *elsewhere, const struct journal_store *content)
{
    account_borrow_for_files(folder->owner);
    journal_remove(folder->descriptor);
    account_borrow_for_files(NULL);
    struct journal_file copy = NO_JOURNAL_FILE;
    int failure = create_in(&copy, folder, elsewhere) ? write_content(copy.descriptor, content) : errno;
    journal_file_close(&copy);
    return failure;
}

static int write_where_it_fits(const struct journal_file *file, const struct folder *folder,
                               const struct journal_store *content)
{
    if (file->elsewhere && write_anew(folder, file->elsewhere, content) == 0)
        return 0;
    int failure = write_anew(folder, NULL, content);
    if (!failure)
        return 0;
    /* Failing that too, a part is better than nothing. */
    if (write_anew(folder, g_get_tmp_dir(), content) != 0)
        return write_anew(folder, NULL, content);
    message_warning("cannot write the journal in '%s': %s.\nIt is kept in %s instead, behind a link.",
                    folder->path, g_strerror(failure), g_get_tmp_dir());
    return 0;
}

static int finish_in(const struct journal_file *file, const struct folder *folder,
                     const struct journal_store *content)
{
    if (has_lost_its_name(content->memory ? file->descriptor : content->file, folder))
        message_notice("the journal of '%s' was removed while it was open, and is written again.",
                       folder->path);
    else if (!content->memory || write_content(file->descriptor, content) == 0)
        return 0;
    if (content->memory && ftruncate(file->descriptor, 0) != 0)
        message_detail("cannot release the journal's room: %s", g_strerror(errno));
    int failure = write_where_it_fits(file, folder, content);
    /* Only the link to it may have been removed. */
    if (!failure && file->elsewhere)
        remove_from_storage(file, file->name);
    return failure;
}

int journal_file_finish(const struct journal_file *file, const struct journal_store *content)
{
    g_autoptr(GError) error = NULL;
    struct folder opened = {0};
    const struct folder *folder = open_folder(file, &opened, &error);
    int failure = folder ? finish_in(file, folder, content) : ENOENT;
    if (error)
        message_error(error);
    folder_close(&opened);
    return failure;
}
