#include "convert/live.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/tree.h"
#include "convert/convert.h"
#include "convert/finish.h"
#include "format/folder_files.h"

#define ARCHIVE_NAME "snapshot"
#define TRY_ELSEWHERE "Free some space, or set TMPDIR to another folder."

enum {
    ERROR_BYTES_MAX = 4096
};

struct snapshot_job {
    const char *path;
    int folder;
    int journal;
    char *scratch_path;
    int scratch;
};

/* -1 unless a recorder holds its lock. */
static int open_live_journal(int folder)
{
    for (;;) {
        int journal = file_open_regular(folder, JOURNAL_FILE);
        if (journal < 0 || (flock(journal, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK))
            return journal;
        struct stat opened = {0};
        struct stat named = {0};
        fstat(journal, &opened);
        close(journal);
        /* Otherwise a compacted one has just taken its place. */
        if (fstatat(folder, JOURNAL_FILE, &named, 0) != 0 || named.st_ino == opened.st_ino)
            return -1;
    }
}

/* By its descriptor, since the folder's owner may be unable to reach it by its name. */
static char *archive_path(const struct snapshot_job *job)
{
    return g_strdup_printf("/proc/self/fd/%d/" ARCHIVE_NAME, job->scratch);
}

/* However we end, the channel then closes. */
static _Noreturn void clean_up_after_parent(const struct snapshot_job *job, int channel)
{
    setsid();
    close_range(STDIN_FILENO, STDERR_FILENO, 0);
    bool is_owner = finish_become_owner(job->folder, job->path, NULL);
    char byte;
    while (read(channel, &byte, 1) < 0 && errno == EINTR)
        continue;
    if (is_owner)
        tree_remove(archive_path(job));
    rmdir(job->scratch_path);
    _exit(EXIT_SUCCESS);
}

/* A child that calls exit() must leave the snapshot alone. */
static pid_t reader_pid;

static void await_cleaner(G_GNUC_UNUSED int status, void *channel)
{
    char byte;
    if (getpid() == reader_pid && shutdown(GPOINTER_TO_INT(channel), SHUT_WR) == 0)
        TEMP_FAILURE_RETRY(read(GPOINTER_TO_INT(channel), &byte, 1));
}

static void remove_empty_folder(G_GNUC_UNUSED int status, void *path)
{
    if (getpid() == reader_pid)
        rmdir(path);
    g_free(path);
}

static bool make_scratch(struct snapshot_job *job, GError **error)
{
    job->scratch_path = g_build_filename(g_get_tmp_dir(), PROGRAM_NAME "-XXXXXX", NULL);
    struct stat owner;
    int ends[2];
    pid_t cleaner = -1;
    if (g_mkdtemp(job->scratch_path) &&
        (job->scratch = open(job->scratch_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) >= 0 &&
        fstat(job->folder, &owner) == 0 && (geteuid() != 0 || fchown(job->scratch, owner.st_uid, -1) == 0) &&
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0)
        cleaner = fork();
    if (cleaner == 0) {
        close(ends[0]);
        close(job->journal);
        clean_up_after_parent(job, ends[1]);
    }
    if (cleaner < 0)
        fail(error, "cannot make a temporary folder in %s: %s.\n" TRY_ELSEWHERE, g_get_tmp_dir(),
             g_strerror(errno));
    reader_pid = getpid();
    /* The later one runs first. */
    on_exit(remove_empty_folder, job->scratch_path);
    if (cleaner < 0)
        return false;
    close(ends[1]);
    on_exit(await_cleaner, GINT_TO_POINTER(ends[0]));
    return true;
}

static bool convert(const struct snapshot_job *job, GError **error)
{
    if (!finish_become_owner(job->folder, job->path, error))
        return false;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN);
    g_autofree char *scratch = g_strdup_printf("/proc/self/fd/%d", job->scratch);
    g_autofree char *archive = archive_path(job);
    g_autoptr(GError) cause = NULL;
    struct conversion conversion;
    bool converted = conversion_read_so_far(&conversion, job->journal, scratch, &cause);
    if (!converted)
        fail(error, "cannot read %s, which is being recorded: %s", job->path, cause->message);
    else if (!(converted = conversion_write(&conversion, archive, &cause)))
        fail(error, "cannot write a snapshot of %s in %s: %s\n" TRY_ELSEWHERE, job->path, g_get_tmp_dir(),
             cause->message);
    message_status_clear();
    return converted;
}

/* Like `recover`, in a process of its own, with none of root's privileges. */
static bool convert_apart(const struct snapshot_job *job, GError **error)
{
    int ends[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (child == 0) {
        GError *cause = NULL;
        const char *answer = convert(job, &cause) ? "" : cause->message;
        _exit(write(ends[1], answer, strlen(answer) + 1) < 0);
    }
    io_close(&ends[1]);
    AUTO_CLOSE int channel = ends[0];
    if (child < 0)
        return fail(error, "cannot start a process: %s.\nCheck ulimit -u and ulimit -n.", g_strerror(errno));
    char answer[ERROR_BYTES_MAX] = "";
    ssize_t size = TEMP_FAILURE_RETRY(read(channel, answer, sizeof answer - 1));
    waitpid(child, NULL, 0);
    if (size <= 0)
        return fail(
            error,
            "cannot read %s: converting a snapshot of it ended abruptly.\nWait for the recording to end.",
            job->path);
    return !answer[0] || fail(error, "%s", answer);
}

char *live_snapshot(const char *path, GError **error)
{
    AUTO_CLOSE int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int journal = folder >= 0 ? open_live_journal(folder) : -1;
    if (journal < 0)
        return g_strdup(path);
    struct snapshot_job job = {path, folder, journal, NULL, -1};
    char *archive = make_scratch(&job, error) && convert_apart(&job, error)
                        ? g_build_filename(job.scratch_path, ARCHIVE_NAME, NULL)
                        : NULL;
    io_close(&job.scratch);
    return archive;
}
