#include "symbols/binary.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/proc.h"
#include "base/units.h"

enum {
    WARNINGS_MAX = 5
};

/* A container's absolute symbolic links must not lead to our files. */
static int open_in_root(int process, const char *path)
{
    AUTO_CLOSE int root = openat(process, "root", O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : file_find(root, path, RESOLVE_IN_ROOT);
}

/* All 64-bit processes share one image, so ours serves. */
static int open_vdso(void)
{
    const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    int file = image ? memfd_create("vdso", MFD_CLOEXEC) : -1;
    if (file >= 0 &&
        !io_write_at(file, image, image->e_shoff + (size_t)image->e_shnum * image->e_shentsize, 0))
        io_close(&file);
    return file;
}

/*
 * A file can be rewritten, or its inode freed and used again. One that is still mapped has at least kept its
 * inode, whose status also changes when it is unlinked. A time in the future is a file server's clock, and
 * not a change.
 */
static bool changed_since_mapping(const struct binary *binary, int file, bool still_mapped)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return true;
    uint64_t changed = file_time_ns(status.st_ctim);
    if (still_mapped)
        changed = MIN(changed, file_time_ns(status.st_mtim));
    uint64_t margin = still_mapped || binary->identity.build_id_size ? 0 : FILE_TIME_LAG;
    return changed + margin > binary->wall_ns &&
           changed <= (uint64_t)g_get_real_time() * NS_PER_US + NS_PER_US;
}

/* Where no sandbox can be started, every mapping of every process fails alike. */
static void warn_of_unread(const char *path, const GError *error)
{
    static atomic_uint count;
    unsigned earlier = count++;
    if (earlier < WARNINGS_MAX)
        message_warning("cannot read %s in a sandbox: %s.\nIts frames may lack names and callers. Check "
                        "ulimit -u, ulimit -n, and that seccomp() is allowed.%s",
                        path, error->message,
                        earlier + 1 == WARNINGS_MAX ? " Further such files are not named." : "");
}

/* Without a build ID, the inode must do; its upper half differs on overlayfs. */
static bool is_the_file(struct binary *binary, int file, bool still_mapped)
{
    struct file_identity found;
    /* A build maps the same libraries again and again. */
    if (binary->identified && file_identity_by_status(file, &found) &&
        file_identity_matches(&found, &binary->identity))
        return true;
    g_autoptr(GError) error = NULL;
    if (!file_identity_try(file, &found, &error)) {
        binary->is_unreadable = true;
        warn_of_unread(binary->path, error);
        return false;
    }
    if (binary->identified)
        return file_identity_is_same(&binary->identity, &found);
    bool alike = binary->identity.build_id_size ? file_identity_matches(&binary->identity, &found)
                                                : (uint32_t)found.inode == (uint32_t)binary->identity.inode;
    if (!alike || changed_since_mapping(binary, file, still_mapped))
        return false;
    binary->identity = found;
    binary->identified = true;
    return true;
}

static int keep_if_right(struct binary *binary, int file, bool still_mapped)
{
    if (file >= 0 && (binary->is_unreadable || !is_the_file(binary, file, still_mapped)))
        io_close(&file);
    return file;
}

static int open_through(struct binary *binary, uint32_t pid, const struct binary_origin *mapped)
{
    AUTO_CLOSE int process = proc_open_process(pid);
    if (process < 0)
        return -1;
    if (binary->kind == BINARY_JIT)
        return open_in_root(process, "/tmp");
    int file = -1;
    if (mapped) {
        g_autofree char *link = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, mapped->start, mapped->end);
        file = keep_if_right(binary, file_open_regular(process, link), true);
        /* map_files takes more privilege than the others. */
        if (file < 0)
            file = keep_if_right(binary, file_open_regular(process, "exe"), true);
    }
    return file >= 0 ? file
                     : keep_if_right(binary, file_reopen_regular(open_in_root(process, binary->path)), false);
}

int binary_open(struct binary *binary, const struct binary_origin *origin)
{
    if (binary->kind == BINARY_ELF && binary->path[0] != '/')
        return g_str_equal(binary->path, "[vdso]") && origin->end > UINT32_MAX ? open_vdso() : -1;
    binary->is_unreadable = false;
    int file = open_through(binary, origin->pid, origin);
    if (file < 0 && origin->parent_pid)
        file = open_through(binary, origin->parent_pid, NULL);
    if (file < 0 && binary->kind == BINARY_ELF)
        file = keep_if_right(binary, file_open_regular(AT_FDCWD, binary->path), false);
    return file;
}

int binary_reopen(struct binary *binary, const struct binary_origin *origin)
{
    g_mutex_lock(&binary->lock);
    int file = binary_open(binary, origin);
    g_mutex_unlock(&binary->lock);
    return file;
}
