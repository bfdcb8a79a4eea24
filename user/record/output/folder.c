#include "record/output/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file_access.h"
#include "base/io.h"
#include "base/message.h"
#include "format/folder_files.h"

enum {
    PRIVATE_FOLDER = 0700,
    NUMBERS_MAX = 1000,
    HANDOVER_ATTEMPTS = 20,
    HANDOVER_US = 50000,
};

static bool is_refusal(int error_number)
{
    return error_number == EACCES || error_number == EPERM;
}

static int make_and_open(int parent, const char *name)
{
    if (mkdirat(parent, name, PRIVATE_FOLDER) != 0)
        return -1;
    return openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* The owner of a removed folder has had the whole recording to turn a part of its path into a link. */
static bool may_act_as_root(const struct folder *folder)
{
    return folder->owner && !folder->is_restored;
}

/* As its owner where that is allowed. Elsewhere the owner cannot swap it for another before we hand it over.
 */
static int make_folder(struct folder *folder, const char *path)
{
    g_autofree char *parent_path = g_path_get_dirname(path);
    g_autofree char *name = g_path_get_basename(path);
    int made = -1;
    for (int attempt = 0; attempt < 2 && made < 0; attempt++) {
        bool as_root = attempt == 1;
        if (as_root && !(is_refusal(errno) && may_act_as_root(folder)))
            return -1;
        if (folder->owner && !as_root)
            account_borrow_for_files(folder->owner);
        AUTO_CLOSE int parent = open(parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        made = parent < 0 ? -1 : make_and_open(parent, name);
        account_borrow_for_files(NULL);
        if (made >= 0 && as_root && folder->owner &&
            fchown(made, folder->owner->uid, folder->owner->gid) != 0)
            message_warning("'%s' stays root's: %s.", path, g_strerror(errno));
    }
    if (made >= 0)
        g_ptr_array_add(folder->made, g_strdup(path));
    return made;
}

static void make_parents(struct folder *folder, const char *path)
{
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        g_autofree char *parent = g_strndup(path, (size_t)(slash - path));
        int made = make_folder(folder, parent);
        io_close(&made);
    }
}

bool folder_refuse(const char *path, int error_number, GError **error)
{
    if (error_number == EEXIST)
        return fail(
            error,
            "cannot create the output '%s': it exists, and is never overwritten.\nRemove it, or give -o a "
            "new name, such as one with {DATE}.",
            path);
    if (error_number == EWOULDBLOCK)
        return fail(
            error,
            "cannot use the output '%s': another recording is writing there.\nStop that, or give -o another "
            "folder.",
            path);
    return fail(error, "cannot create the output '%s': %s.\nGive -o a folder in a place that can be written.",
                path, g_strerror(error_number));
}

static bool refuse_creation(struct folder *folder, GError **error)
{
    folder_refuse(folder->path, errno, error);
    folder_discard(folder);
    return false;
}

static bool open_existing(struct folder *folder)
{
    if (folder->descriptor < 0 && errno == EEXIST) {
        account_borrow_for_files(folder->owner);
        folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        account_borrow_for_files(NULL);
        errno = errno == ENOTDIR ? EEXIST : errno;
    }
    return folder->descriptor >= 0;
}

static bool is_owners(const struct folder *folder, struct stat *status)
{
    return fstat(folder->descriptor, status) == 0 &&
           status->st_uid == (folder->owner ? folder->owner->uid : geteuid());
}

static bool reuse(struct folder *folder)
{
    folder->is_locked = true;
    return open_existing(folder) && (!folder->is_restored || is_owners(folder, &(struct stat){0})) &&
           (flock(folder->descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
}

/* A stranger who could write there could swap what we make in it. */
static bool share(struct folder *folder)
{
    if (folder->descriptor >= 0)
        return true;
    /* Another recorder may have made it as root, and not handed it over yet. */
    for (int attempt = 1; !open_existing(folder); attempt++, errno = EEXIST) {
        if (!folder->owner || errno != EACCES || attempt == HANDOVER_ATTEMPTS)
            return false;
        g_usleep(HANDOVER_US);
    }
    struct stat status;
    bool private = is_owners(folder, &status) && !(status.st_mode & S_IWOTH);
    if (!private)
        io_close(&folder->descriptor);
    errno = EEXIST;
    return private;
}

/* Takes over the path. */
static struct folder new_folder(char *path, const struct account *owner, bool is_restored)
{
    return (struct folder){.path = path,
                           .descriptor = -1,
                           .owner = owner,
                           .made = g_ptr_array_new_with_free_func(g_free),
                           .is_restored = is_restored};
}

static bool create(struct folder *folder, enum if_taken if_taken, GError **error)
{
    g_autofree char *path = g_strdup(folder->path);
    make_parents(folder, path);
    folder->descriptor = make_folder(folder, path);
    for (int number = 2;
         if_taken == TAKEN_ADD_NUMBER && folder->descriptor < 0 && errno == EEXIST && number < NUMBERS_MAX;
         number++) {
        g_free(folder->path);
        folder->path = g_strdup_printf("%s-%d", path, number);
        folder->descriptor = make_folder(folder, folder->path);
    }
    return (if_taken == TAKEN_REUSE   ? reuse(folder)
            : if_taken == TAKEN_SHARE ? share(folder)
                                      : folder->descriptor >= 0) ||
           refuse_creation(folder, error);
}

bool folder_create(struct folder *folder, const char *path, enum if_taken if_taken,
                   const struct account *owner, GError **error)
{
    *folder = new_folder(g_strdup(path), owner, false);
    return create(folder, if_taken, error);
}

bool folder_create_in(struct folder *folder, const struct folder *parent, const char *name, GError **error)
{
    *folder = new_folder(g_build_filename(parent->path, name, NULL), parent->owner, parent->is_restored);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d/%s", parent->descriptor, name);
    folder->descriptor = make_folder(folder, path);
    return folder->descriptor >= 0 || refuse_creation(folder, error);
}

void folder_close(struct folder *folder)
{
    if (!folder->path)
        return;
    io_close(&folder->descriptor);
    g_clear_pointer(&folder->path, g_free);
    g_clear_pointer(&folder->made, g_ptr_array_unref);
}

static void remove_empty_folder(const struct folder *folder, const char *path)
{
    account_borrow_for_files(folder->owner);
    bool refused = rmdir(path) != 0 && is_refusal(errno);
    account_borrow_for_files(NULL);
    if (refused && may_act_as_root(folder))
        rmdir(path);
}

void folder_discard(struct folder *folder)
{
    if (!folder->path)
        return;
    account_borrow_for_files(folder->owner);
    if (folder->descriptor >= 0 && folder->made->len)
        journal_remove(folder->descriptor);
    account_borrow_for_files(NULL);
    for (guint i = folder->made->len; i-- > 0;)
        remove_empty_folder(folder, folder->made->pdata[i]);
    folder_close(folder);
}

bool folder_follow_move(struct folder *folder)
{
    struct stat held;
    struct stat named;
    if (fstat(folder->descriptor, &held) != 0)
        return errno != ESTALE;
    if (held.st_nlink && (stat(folder->path, &named) == 0 ? named.st_ino == held.st_ino : is_refusal(errno)))
        return true;
    char *path = held.st_nlink ? file_path_of(folder->descriptor) : NULL;
    if (path) {
        g_free(folder->path);
        folder->path = path;
    }
    return held.st_nlink;
}

static bool create_again(struct folder *folder, const struct folder *removed, const char *path,
                         GError **error)
{
    *folder = new_folder(g_strdup(path), removed->owner, true);
    return create(folder, removed->is_locked ? TAKEN_REUSE : TAKEN_ADD_NUMBER, error);
}

bool folder_restore(struct folder *folder, GError **error)
{
    if (folder_follow_move(folder))
        return true;
    g_autofree char *name = g_path_get_basename(folder->path);
    g_autofree char *temporary = g_build_filename(g_get_tmp_dir(), name, NULL);
    struct folder again;
    if (!create_again(&again, folder, folder->path, NULL)) {
        /* A folder of that name there is not ours to use. */
        folder->is_locked = false;
        if (!create_again(&again, folder, temporary, error))
            return false;
    }
    message_warning("the output '%s' was removed during the recording, which now goes to a new '%s'.",
                    folder->path, again.path);
    folder_close(folder);
    *folder = again;
    return true;
}

void folder_link(const struct folder *folder, const char *link)
{
    g_autofree char *target = g_canonicalize_filename(folder->path, NULL);
    struct stat status;
    account_borrow_for_files(folder->owner);
    if (lstat(link, &status) == 0 && S_ISLNK(status.st_mode))
        unlink(link);
    if (symlink(target, link) != 0)
        message_warning("cannot link '%s' to the output: %s.\nCheck LO2S_OUTPUT_LINK.", link,
                        errno == EEXIST ? "it exists and is not a symbolic link" : g_strerror(errno));
    account_borrow_for_files(NULL);
}
