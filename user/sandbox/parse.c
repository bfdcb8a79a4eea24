#include "sandbox/parse.h"

#include <elf.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file_access.h"
#include "base/io.h"
#include "sandbox/confine.h"

static uint64_t author_in(const struct stat *status)
{
    /* The kernel's device numbers have 32 bits. */
    return (uint64_t)status->st_dev << 32 | status->st_uid;
}

uint64_t parse_author_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 ? author_in(&status) : UINT64_MAX;
}

bool parse_may_describe_code(int file)
{
    Elf32_Ehdr header;
    return io_read_at(file, &header, sizeof header, 0) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           header.e_type <= ET_DYN;
}

static bool is_written_by_root(int file)
{
    struct stat status;
    struct statfs system;
    return fstat(file, &status) == 0 && status.st_uid == 0 && !(status.st_mode & S_IWOTH) &&
           fstatfs(file, &system) == 0 && system.f_type != FUSE_SUPER_MAGIC;
}

int parse_open_related(int file, const char *path)
{
    struct stat status;
    if (fstat(file, &status) != 0)
        return -1;
    int related = file_open_as(status.st_uid, path);
    if (related >= 0 && parse_author_of(related) != author_in(&status)) {
        io_close(&related);
        related = file_open_as(NOBODY, path);
        if (!is_written_by_root(related))
            io_close(&related);
    }
    if (!parse_may_describe_code(related))
        io_close(&related);
    return related;
}

static int open_related(void *file, const char *path)
{
    return parse_open_related(*(const int *)file, path);
}

GBytes *parse_file(const struct sandbox_job *job, int file, const void *request, size_t request_size,
                   const struct sandbox_limits *limits, GError **error)
{
    struct sandbox_access access = {{file}, 1, NULL, NULL};
    return sandbox_run(
        &(struct sandbox_call){job, request, request_size, access, *limits, parse_author_of(file)}, error);
}

GBytes *parse_file_with_related(const struct sandbox_job *job, int file, const void *request,
                                size_t request_size, const struct sandbox_limits *limits, GError **error)
{
    struct sandbox_access access = {{file}, 1, open_related, &file};
    return sandbox_run(
        &(struct sandbox_call){job, request, request_size, access, *limits, parse_author_of(file)}, error);
}
