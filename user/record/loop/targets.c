#include "record/loop/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/pidfd.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "record/containers.h"
#include "record/visibility.h"

#define RESTART_PATIENCE (5 * NS_PER_S)

static bool explain_bad_pid(uint32_t pid, GError **error)
{
    int error_number = errno;
    g_autofree char *status = proc_read(pid, "status");
    const char *line = status ? strstr(status, "\nTgid:") : NULL;
    unsigned long process = line ? strtoul(line + strlen("\nTgid:"), NULL, 10) : pid;
    if (process != pid)
        return fail(error,
                    "cannot attach to %u: it is a thread, not a process.\nUse -p %lu, which records all of "
                    "its threads.",
                    pid, process);
    if (error_number == ESRCH)
        return fail(error, "cannot attach to PID %u: no such process.\nFind its PID with 'ps -e'.%s", pid,
                    in_host_pid_namespace()
                        ? ""
                        : " Another container's processes take shareProcessNamespace, or hostPID.");
    return fail(error, "cannot attach to PID %u: %s.\nCheck ulimit -n, or name fewer processes.", pid,
                g_strerror(error_number));
}

/* A pidfd is readable once the process is a zombie, and cannot be fooled by a reused pid. */
static bool watch_process(struct targets *targets, uint32_t pid, GError **error)
{
    int handle = pidfd_open((pid_t)pid, 0);
    if (handle < 0)
        return explain_bad_pid(pid, error);
    if (poll(&(struct pollfd){handle, POLLIN, 0}, 1, 0) > 0) {
        close(handle);
        return fail(
            error,
            "cannot attach to PID %u: it has already exited, and is a zombie.\nName a running process.", pid);
    }
    epoll_ctl(targets->exits, EPOLL_CTL_ADD, handle,
              &(struct epoll_event){.events = EPOLLIN, .data.fd = handle});
    targets->alive++;
    g_array_append_val(targets->roots, pid);
    return true;
}

static int open_cgroup_folder(const char *path)
{
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (folder >= 0 && (fstatfs(folder, &system) != 0 || system.f_type != CGROUP2_SUPER_MAGIC))
        io_close(&folder);
    return folder;
}

/* A folder, or a name as /proc/PID/cgroup gives it. */
static bool open_cgroup(struct targets *targets, const char *name, GError **error)
{
    g_autofree char *mount = find_cgroup_mount();
    if (!mount)
        return fail(error, "cannot record the cgroup '%s': cgroup v2 is not mounted.\nMount it, or use -p.",
                    name);
    g_autofree char *below_mount =
        g_build_filename(mount, g_str_has_prefix(name, "0::") ? name + strlen("0::") : name, NULL);
    targets->cgroup = open_cgroup_folder(name);
    if (targets->cgroup < 0)
        targets->cgroup = open_cgroup_folder(below_mount);
    struct stat status;
    if (targets->cgroup < 0 || fstat(targets->cgroup, &status) != 0)
        return fail(error,
                    "cannot record the cgroup '%s': there is no such cgroup v2 folder.\n"
                    "Give a folder below %s; /proc/PID/cgroup names a process's after '0::'.",
                    name, mount);
    targets->scope.cgroup_id = status.st_ino;
    return true;
}

bool targets_open(struct targets *targets, const struct record_config *config, GError **error)
{
    *targets = (struct targets){.roots = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
                                .exits = epoll_create1(EPOLL_CLOEXEC),
                                .cgroup = -1};
    targets->scope.pids = targets->roots;
    for (guint i = 0; i < config->pids->len; i++)
        if (!watch_process(targets, g_array_index(config->pids, uint32_t, i), error))
            return false;
    if ((config->cgroup && !open_cgroup(targets, config->cgroup, error)) ||
        !visibility_check(config, targets->cgroup, error))
        return false;
    return !config->container ||
           (targets->scope.cgroup_name = container_find_cgroup(config->container, error));
}

void targets_close(struct targets *targets)
{
    io_close(&targets->exits);
    io_close(&targets->cgroup);
    g_clear_pointer(&targets->scope.cgroup_name, g_free);
    g_clear_pointer(&targets->roots, g_array_unref);
}

bool targets_are_gone(struct targets *targets, unsigned threads_in_scope)
{
    if (threads_in_scope || !targets->last_seen_at)
        targets->last_seen_at = clock_now();
    else if (targets->scope.cgroup_name && clock_now() > targets->last_seen_at + RESTART_PATIENCE)
        return true;
    for (struct epoll_event exit; targets->alive && epoll_wait(targets->exits, &exit, 1, 0) == 1;) {
        close(exit.data.fd);
        if (--targets->alive == 0)
            return true;
    }
    return targets->cgroup >= 0 && faccessat(targets->cgroup, "cgroup.procs", F_OK, 0) != 0;
}
