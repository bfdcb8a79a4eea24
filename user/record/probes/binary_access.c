#include "record/probes/binary_access.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/proc.h"
#include "sandbox/parse.h"
#include "symbols/dwarf/debug_requests.h"
#include "symbols/elf/identity.h"

static struct {
    uid_t uid;      /* that the recorded processes run as; 0 when that is not known */
    bool is_served; /* the trace is this user's, and must show nothing that they could not read */
} recorded;

static unsigned downloads_per_job;

void binary_access_configure(const struct record_config *config)
{
    struct account user = {0};
    if (config->user)
        account_from_name(config->user, &user, NULL);
    else if (config->drop_root)
        account_from_sudo(&user);
    recorded.is_served = config->cluster.for_user;
    recorded.uid = recorded.is_served ? config->cluster.account.uid : user.uid;
    account_clear(&user);
    downloads_per_job = config->dwarf == DWARF_FULL && !recorded.is_served ? DOWNLOADS_PER_BINARY : 0;
}

int binary_access_open(const char *path)
{
    int file = file_open_regular(AT_FDCWD, path);
    return file < 0 && errno == EACCES && recorded.uid ? file_open_as(recorded.uid, path) : file;
}

int binary_access_open_named(const char *path)
{
    return recorded.is_served ? file_open_as(recorded.uid, path) : binary_access_open(path);
}

bool binary_access_may_patch(int process, int memory, int file)
{
    struct stat owner;
    struct stat author;
    if (fstat(memory, &owner) != 0 || fstat(file, &author) != 0)
        return false;
    if (recorded.is_served)
        return owner.st_uid == recorded.uid;
    /* The memory of a process that has raised its privileges is root's. */
    return owner.st_uid != 0 || author.st_uid == 0 ||
           (!recorded.uid && !proc_read_auxiliary(process, AT_SECURE, true));
}

char *binary_access_resolve(const char *path)
{
    char *real = realpath(path, NULL);
    AUTO_CLOSE int file = real || errno != EACCES ? -1 : binary_access_open(path);
    return real ? real : file_path_of(file);
}

struct binary_reading {
    int file;
    const char *path;
};

/* A third user's symbols could put probes in the middle of instructions, in everyone who maps the binary. */
static bool may_describe(int debug_file, int binary)
{
    struct stat debug;
    struct stat described;
    return fstat(debug_file, &debug) == 0 && fstat(binary, &described) == 0 &&
           (debug.st_uid == 0 || debug.st_uid == described.st_uid);
}

static bool may_be_shown(int file, const char *path)
{
    if (!recorded.is_served)
        return true;
    AUTO_CLOSE int as_user = file_open_as(recorded.uid, path);
    struct stat one;
    struct stat other;
    return fstat(file, &one) == 0 && fstat(as_user, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

/* The binary again, whose path may be a container's, or one of its debug files. */
static int open_for_job(void *context, const char *name)
{
    const struct binary_reading *reading = context;
    if (g_str_equal(name, reading->path))
        return fcntl(reading->file, F_DUPFD_CLOEXEC, 0);
    int file = parse_open_related(reading->file, name);
    if (file >= 0 && !(may_describe(file, reading->file) && may_be_shown(file, name)))
        io_close(&file);
    return file;
}

GBytes *binary_access_run(const struct sandbox_job *job, int file, const char *path, GBytes *request,
                          const struct sandbox_limits *limits, GError **error)
{
    struct binary_reading reading = {file, path};
    struct debug_server server = {open_for_job, &reading, downloads_per_job};
    struct sandbox_call call = {
        .job = job,
        .access = {.files = {file}, .file_count = 1, .open = debug_request_serve, .context = &server},
        .limits = *limits,
        .author = parse_author_of(file),
    };
    if (request)
        call.request = g_bytes_get_data(request, &call.request_size);
    return sandbox_run(&call, error);
}
