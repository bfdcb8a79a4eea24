#include "base/proc.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/units.h"

enum {
    START_TIME_FIELD = 22 /* of stat */
};

static int proc_root = -1;

/* Our status lists one pid for each namespace from the mount's down to ours. */
static bool mounted_proc_is_ours(void)
{
    g_autofree char *status = NULL;
    g_autofree char *line = g_strdup_printf("\nNSpid:\t%d\n", getpid());
    return g_file_get_contents("/proc/self/status", &status, NULL, NULL) &&
           (strstr(status, line) || !strstr(status, "\nNSpid:"));
}

/* A mount that is attached nowhere, and goes with its descriptor. */
static int mount_own_proc(void)
{
    AUTO_CLOSE int context = fsopen("proc", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) != 0)
        return -1;
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

bool proc_init(GError **error)
{
    if (access("/proc/self/fd", F_OK) == 0)
        proc_root =
            mounted_proc_is_ours() ? open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC) : mount_own_proc();
    if (proc_root < 0)
        return fail(error,
                    "cannot read the /proc of this PID namespace: %s.\nMount it: mount -t proc proc /proc",
                    g_strerror(errno));
    return true;
}

static int open_if_alive(const char *id)
{
    int folder = openat(proc_root, id, O_PATH | O_DIRECTORY | O_CLOEXEC);
    char first;
    if (folder >= 0 && readlinkat(folder, "exe", &first, 1) < 0 && errno == ENOENT)
        io_close(&folder);
    return folder;
}

int proc_open_process(uint32_t pid)
{
    char name[32];
    snprintf(name, sizeof name, "%u", pid);
    int folder = open_if_alive(name);
    if (folder >= 0)
        return folder;
    snprintf(name, sizeof name, "%u/task", pid);
    DIR *threads = fdopendir(openat(proc_root, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!threads)
        return -1;
    for (const struct dirent *thread; folder < 0 && (thread = readdir(threads));)
        if (thread->d_name[0] != '.')
            folder = open_if_alive(thread->d_name);
    closedir(threads);
    return folder;
}

GStrv proc_list(void)
{
    return kernel_folder_list("/proc/self/fd/%d", proc_root);
}

char *proc_read(uint32_t pid, const char *name)
{
    return kernel_file_read("/proc/self/fd/%d/%u/%s", proc_root, pid, name);
}

void proc_read_uid(uint32_t pid, uint32_t *uid)
{
    g_autofree char *status = proc_read(pid, "status");
    char *line = status ? strstr(status, "\nUid:") : NULL;
    if (line && strchr(line + 1, '\n')) {
        *strchr(line + 1, '\n') = '\0';
        *uid = (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
    }
}

uint64_t proc_read_start_time(uint32_t pid)
{
    g_autofree char *stat = proc_read(pid, "stat");
    /* The second field is the name, which may hold anything. */
    const char *at = stat ? strrchr(stat, ')') : NULL;
    for (int field = 2; at && field < START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    if (!at)
        return 0;
    return strtoull(at, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK)) -
           clock_offset(CLOCK_BOOTTIME);
}

/* start-end perms offset major:minor inode path */
static bool parse_mapping(char *line, struct mapping_report *report)
{
    char *at = line;
    *report = (struct mapping_report){.start = strtoull(at, &at, 16)};
    report->end = strtoull(at + 1, &at, 16);
    if (strlen(at) < strlen(" r-xp "))
        return false;
    report->is_data = at[3] != 'x';
    report->file_offset = strtoull(at + strlen(" r-xp "), &at, 16);
    report->device = strtoull(at, &at, 16) << 32;
    report->device |= strtoull(at + 1, &at, 16);
    report->inode = strtoull(at, &at, 10);
    at[strcspn(at, "\n")] = '\0';
    report->path = at + strspn(at, " ");
    return true;
}

static bool read_mappings(uint32_t pid, bool with_data, mapping_sink sink, void *context)
{
    AUTO_CLOSE int folder = proc_open_process(pid);
    FILE *maps = fdopen(openat(folder, "maps", O_RDONLY | O_CLOEXEC), "r");
    if (!maps)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    struct mapping_report report;
    while (getline(&line, &capacity, maps) > 0)
        if (parse_mapping(line, &report) && (with_data || !report.is_data))
            sink(context, &report);
    free(line);
    fclose(maps);
    return true;
}

bool proc_read_mappings(uint32_t pid, mapping_sink sink, void *context)
{
    return read_mappings(pid, false, sink, context);
}

bool proc_read_all_mappings(uint32_t pid, mapping_sink sink, void *context)
{
    return read_mappings(pid, true, sink, context);
}

uint64_t proc_read_auxiliary(int process, uint64_t type, uint64_t otherwise)
{
    Elf64_auxv_t entries[64] = {0};
    AUTO_CLOSE int file = openat(process, "auxv", O_RDONLY | O_CLOEXEC);
    ssize_t bytes = read(file, entries, sizeof entries);
    for (ssize_t i = 0; i < bytes / (ssize_t)sizeof *entries; i++)
        if (entries[i].a_type == type)
            return entries[i].a_un.a_val;
    return otherwise;
}
