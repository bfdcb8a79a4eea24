#include "sandbox/parse.h"

#include <errno.h>
#include <sys/stat.h>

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

int parse_open_related(int file, const char *path)
{
    int related = file_open_as(NOBODY, path);
    struct stat status;
    if (related >= 0 || errno != EACCES || fstat(file, &status) != 0)
        return related;
    related = file_open_as(status.st_uid, path);
    if (parse_author_of(related) != author_in(&status))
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
    struct sandbox_access access = {{file}, 1, open_related, &file};
    return sandbox_run(
        &(struct sandbox_call){job, request, request_size, access, *limits, parse_author_of(file)}, error);
}
