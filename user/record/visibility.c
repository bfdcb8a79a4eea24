#include "record/visibility.h"

#include <mntent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "base/proc.h"

#define HOST_PID_NAMESPACE_INODE 0xeffffffcU
#define NEED_HOST_PID "Set hostPID: true in the pod, or run the container with --pid=host."

bool in_host_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == HOST_PID_NAMESPACE_INODE;
}

char *find_cgroup_mount(void)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    char *path = NULL;
    for (const struct mntent *mount; table && !path && (mount = getmntent(table));)
        if (g_str_equal(mount->mnt_type, "cgroup2"))
            path = g_strdup(mount->mnt_dir);
    if (table)
        endmntent(table);
    return path;
}

static bool is_alone(void)
{
    g_autofree char *own = g_strdup_printf("%d", getpid());
    g_auto(GStrv) entries = proc_list();
    for (char **entry = entries; *entry; entry++)
        if (g_ascii_isdigit(**entry) && !g_str_equal(*entry, own))
            return false;
    return true;
}

/* The kernel lists a process that we cannot see as 0. */
static bool hides_a_process(int cgroup)
{
    GQueue folders = G_QUEUE_INIT;
    g_queue_push_tail(&folders, g_strdup_printf("/proc/self/fd/%d", cgroup));
    bool hidden = false;
    for (char *folder; (folder = g_queue_pop_head(&folders)); g_free(folder)) {
        g_autofree char *pids = kernel_file_read("%s/cgroup.procs", folder);
        hidden |= pids && (pids[0] == '0' || strstr(pids, "\n0"));
        g_auto(GStrv) names = kernel_folder_list("%s", folder);
        for (char **name = names; *name; name++)
            g_queue_push_tail(&folders, g_build_filename(folder, *name, NULL));
    }
    return hidden;
}

bool visibility_check(const struct record_config *config, int cgroup, GError **error)
{
    if (in_host_pid_namespace())
        return true;
    if (config->container)
        return fail(error, "cannot record another container: our PID namespace hides it.\n" NEED_HOST_PID);
    if (config->cgroup && hides_a_process(cgroup))
        return fail(error,
                    "cannot record the cgroup '%s': our PID namespace hides its processes.\n" NEED_HOST_PID,
                    config->cgroup);
    if (config->all_cpus && !config->cgroup)
        return fail(error, "cannot record the whole system: our PID namespace hides it.\n" NEED_HOST_PID
                           "\nTo record what this namespace does show, use --sidecar.");
    if (config->sidecar && is_alone())
        return fail(
            error,
            "cannot record as a sidecar: no other process is in our PID namespace.\n"
            "Set shareProcessNamespace: true in the pod, or run the container with --pid=container:NAME.");
    return true;
}
