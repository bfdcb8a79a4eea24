#include "base/file_access.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/io.h"

enum {
    GROUPS_MAX = 1024,
    PASSWD_ENTRY_BYTES = 4096,
    NO_GROUP = 65534,
};

/* What decides a thread's access to files. */
struct credentials {
    uid_t user;
    gid_t group;
    int group_count;
    gid_t groups[GROUPS_MAX];
};

struct opening {
    int directory;
    const char *path;
    struct open_how how;
};

char *file_path_of(int file)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    return file < 0 ? NULL : g_file_read_link(link, NULL);
}

static int open_now(const struct opening *opening)
{
    return (int)syscall(SYS_openat2, opening->directory, opening->path, &opening->how, sizeof opening->how);
}

/* glibc's setgroups() would change every thread. */
static void take_on(const struct credentials *credentials)
{
    if (credentials->group_count >= 0)
        syscall(SYS_setgroups, credentials->group_count, credentials->groups);
    setfsgid(credentials->group);
    setfsuid(credentials->user);
}

/* Changing the user takes this thread's capabilities over files away, but only if it was root. */
static int open_with(const struct credentials *credentials, const struct opening *opening)
{
    struct credentials own = {(uid_t)setfsuid((uid_t)-1), (gid_t)setfsgid((gid_t)-1), 0, {0}};
    own.group_count = getgroups(GROUPS_MAX, own.groups);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    struct __user_cap_data_struct reduced[_LINUX_CAPABILITY_U32S_3];
    syscall(SYS_capget, &header, held);
    memcpy(reduced, held, sizeof held);
    reduced[0].effective = reduced[1].effective = 0;

    take_on(credentials);
    if (credentials->user != 0)
        syscall(SYS_capset, &header, reduced);
    int file = open_now(opening);
    int failure = errno;
    syscall(SYS_capset, &header, held);
    take_on(&own);
    syscall(SYS_capset, &header, held);
    errno = failure;
    return file;
}

static bool find_groups(struct credentials *credentials)
{
    char room[PASSWD_ENTRY_BYTES];
    struct passwd entry;
    struct passwd *found = NULL;
    if (credentials->user == NO_GROUP ||
        getpwuid_r(credentials->user, &entry, room, sizeof room, &found) != 0 || !found)
        return false;
    int count = GROUPS_MAX;
    getgrouplist(entry.pw_name, entry.pw_gid, credentials->groups, &count);
    credentials->group = entry.pw_gid;
    credentials->group_count = MIN(count, GROUPS_MAX);
    return true;
}

/* The user database may be a server far away, so it is asked only when the user's number is not enough. */
static int open_as(uid_t user, const struct opening *opening)
{
    struct credentials credentials = {user, NO_GROUP, 0, {0}};
    int file = open_with(&credentials, opening);
    if (file >= 0 || errno != EACCES)
        return file;
    if (find_groups(&credentials))
        return open_with(&credentials, opening);
    errno = EACCES;
    return -1;
}

/* As `*user`, or else as ourselves and then as the owner. */
static int reopen(int path_descriptor, const uid_t *user)
{
    AUTO_CLOSE int found = path_descriptor;
    struct stat status;
    if (found < 0 || fstat(found, &status) != 0)
        return -1;
    if (!S_ISREG(status.st_mode)) {
        errno = EINVAL;
        return -1;
    }
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", found);
    struct opening opening = {AT_FDCWD, link, {.flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK}};
    if (user)
        return open_as(*user, &opening);
    int file = open(link, (int)opening.how.flags);
    return file < 0 && errno == EACCES && geteuid() == 0 ? open_as(status.st_uid, &opening) : file;
}

int file_reopen_regular(int path_descriptor)
{
    return reopen(path_descriptor, NULL);
}

/* The owner of the last folder on the way that we can see. */
static bool find_obstacle(const struct opening *opening, uid_t *owner)
{
    g_autofree char *folder = g_strdup(opening->path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        AUTO_CLOSE int found = open_now(&(struct opening){opening->directory, folder, opening->how});
        struct stat status;
        if (found >= 0 && fstat(found, &status) == 0) {
            *owner = status.st_uid;
            return true;
        }
    }
    return false;
}

int file_find(int directory, const char *path, unsigned resolve)
{
    struct opening opening = {directory, path, {.flags = O_PATH | O_CLOEXEC, .resolve = resolve}};
    int found = open_now(&opening);
    uid_t owner = 0;
    if (found < 0 && errno == EACCES && geteuid() == 0 && find_obstacle(&opening, &owner))
        found = open_as(owner, &opening);
    return found;
}

int file_open_as(uid_t user, const char *path)
{
    int found = open_as(
        user,
        &(struct opening){AT_FDCWD, path, {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_MAGICLINKS}});
    struct statfs system;
    if (found >= 0 &&
        (fstatfs(found, &system) != 0 || system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC)) {
        io_close(&found);
        errno = EINVAL;
    }
    return reopen(found, &user);
}
