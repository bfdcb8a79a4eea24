#include "record/probes/mapped_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/io.h"
#include "record/probes/binary_access.h"

int mapped_file_open_path(uint32_t pid, const char *path)
{
    AUTO_CLOSE int process = proc_open_process(pid);
    AUTO_CLOSE int root = openat(process, "root", O_PATH | O_CLOEXEC);
    return root < 0 ? -1 : file_reopen_regular(file_find(root, path, RESOLVE_IN_ROOT));
}

/* The process may have gone on to map another file there. */
static int keep_if_reported(int file, const struct mapping_report *report)
{
    if (file < 0)
        return -1;
    struct file_identity found;
    if (report->build_id_size)
        file_identity_read(file, &found);
    else
        file_identity_by_status(file, &found);
    if (report->build_id_size ? found.build_id_size != report->build_id_size ||
                                    memcmp(found.build_id, report->build_id, found.build_id_size) != 0
                              : (uint32_t)found.inode != (uint32_t)report->inode)
        io_close(&file);
    return file;
}

int mapped_file_open(uint32_t pid, const struct mapping_report *report)
{
    AUTO_CLOSE int process = proc_open_process(pid);
    g_autofree char *link = g_strdup_printf("map_files/%" PRIx64 "-%" PRIx64, report->start, report->end);
    int file = keep_if_reported(file_open_regular(process, link), report);
    if (file < 0)
        file = keep_if_reported(mapped_file_open_path(pid, report->path), report);
    return file >= 0 ? file : keep_if_reported(binary_access_open_named(report->path), report);
}

/* Overlayfs puts the layer into an inode number's upper half. */
bool mapped_file_is_same(const struct file_identity *one, const struct file_identity *other)
{
    return (uint32_t)one->inode == (uint32_t)other->inode && one->size == other->size &&
           one->modified_ns == other->modified_ns;
}

bool mapped_file_is_open_as(const struct file_identity *identity, int file)
{
    struct file_identity now;
    return file_identity_by_status(file, &now) && mapped_file_is_same(identity, &now);
}
