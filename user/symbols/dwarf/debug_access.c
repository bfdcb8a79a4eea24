#include "symbols/dwarf/debug_access.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/io.h"
#include "sandbox/confine.h"
#include "sandbox/parse.h"

#define NO_AUTHOR UINT64_MAX

struct debug_access {
    const char *path;
    const struct file_identity *identity;
    int binary;      /* -1 unless the very file that was mapped is still at the path */
    uid_t user;      /* whose rights files are opened with */
    uint64_t author; /* whose own files are opened also where a folder on the way is closed to them */
    char *refused;
};

/* Anybody may have written a file that anybody may write, and a FUSE server may name any owner. */
static void act_for_owner_of(struct debug_access *access, int file)
{
    struct stat status;
    struct statfs system;
    bool has_author = fstat(file, &status) == 0 && !(status.st_mode & S_IWOTH);
    access->author = has_author ? parse_author_of(file) : NO_AUTHOR;
    access->user = has_author && fstatfs(file, &system) == 0 && system.f_type != FUSE_SUPER_MAGIC
                       ? status.st_uid
                       : NOBODY;
}

static int find(const char *path)
{
    return path[0] == '/' ? file_find(AT_FDCWD, path, RESOLVE_NO_MAGICLINKS) : -1;
}

static int open_mapped_file(const char *path, const struct file_identity *identity)
{
    int found = find(path);
    struct stat status;
    if (fstat(found, &status) != 0 || status.st_ino != identity->inode ||
        (uint64_t)status.st_size != identity->size || file_time_ns(status.st_mtim) != identity->modified_ns)
        io_close(&found);
    return file_reopen_regular(found);
}

struct debug_access *debug_access_new(const char *binary, const struct file_identity *identity)
{
    struct debug_access *access = g_new(struct debug_access, 1);
    *access = (struct debug_access){binary, identity, .binary = open_mapped_file(binary, identity)};
    act_for_owner_of(access, access->binary);
    return access;
}

void debug_access_free(struct debug_access *access)
{
    io_close(&access->binary);
    g_free(access->refused);
    g_free(access);
}

/* Another build that has taken the binary's place would not have been used anyway. */
static bool is_of_use(const struct debug_access *access, const char *path)
{
    if (strcmp(path, access->path) != 0)
        return true;
    AUTO_CLOSE int file = file_open_as(0, path);
    struct file_identity found;
    file_identity_read(file, &found);
    return file_identity_matches(access->identity, &found);
}

static int open_by_rights(struct debug_access *access, const char *path)
{
    int file = file_open_as(access->user, path);
    if (file >= 0 || errno != EACCES)
        return file;
    int found = find(path);
    if (found >= 0 && parse_author_of(found) == access->author)
        return file_reopen_regular(found);
    if (found >= 0 && geteuid() == 0 && !access->refused && is_of_use(access, path))
        access->refused = g_strdup(path);
    io_close(&found);
    return -1;
}

int debug_access_open(void *context, const char *path)
{
    struct debug_access *access = context;
    if (access->binary >= 0 && strcmp(path, access->path) == 0)
        return fcntl(access->binary, F_DUPFD_CLOEXEC, 0);
    int file = open_by_rights(access, path);
    if (!parse_may_describe_code(file))
        io_close(&file);
    /* Root's binary may lead to a user's file, which then chooses what is asked for. */
    if (file >= 0 && access->user == 0)
        act_for_owner_of(access, file);
    return file;
}

const char *debug_access_refused(const struct debug_access *access)
{
    return access->refused;
}
