#include "record/probes/event_definitions.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "perf/tracefs.h"

#define LIST "uprobe_events"

enum {
    /* For a task that was exiting or forking, and so still held an inherited event, when its owner died. */
    STRAGGLERS_S = 1,
};

/* Without O_APPEND, and with O_TRUNC, the kernel would remove everyone's events. */
static int open_list(int tracefs)
{
    return openat(tracefs, LIST, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* The owner's pid follows. Of an owner in another PID namespace we cannot tell whether it lives. */
static char *group_prefix(void)
{
    struct stat space = {0};
    stat("/proc/self/ns/pid", &space);
    return g_strdup_printf("bpftrace_otf2_%ju_", (uintmax_t)space.st_ino);
}

/* A process's perf events are released before it becomes a zombie. */
static bool has_exited(pid_t pid)
{
    AUTO_CLOSE int handle = pidfd_open(pid, 0);
    return handle < 0 ? errno == ESRCH : poll(&(struct pollfd){handle, POLLIN, 0}, 1, 0) == 1;
}

/* Those under our own pid are from an earlier process that had it. */
static void remove_abandoned(int tracefs)
{
    g_autofree char *prefix = group_prefix();
    g_autofree char *text = kernel_file_read("/proc/self/fd/%d/" LIST, tracefs);
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    AUTO_CLOSE int list = open_list(tracefs);
    for (char **line = lines; *line; line++) {
        char *name = strchr(*line, ':');
        if (!name || !g_str_has_prefix(++name, prefix))
            continue;
        name[strcspn(name, " ")] = '\0';
        pid_t owner = (pid_t)g_ascii_strtoull(name + strlen(prefix), NULL, 10);
        if (g_hash_table_add(seen, name) && (owner == getpid() || has_exited(owner)))
            dprintf(list, "-:%s\n", name);
    }
}

/* It holds nothing that anyone could wait for, and no signal meant for the job ends it. */
static _Noreturn void run_cleaner(int tracefs, int recorder)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "probe-cleaner");
    dup2(tracefs, 0);
    dup2(recorder, 1);
    close_range(2, ~0U, 0);
    if (chdir("/") == 0 && poll(&(struct pollfd){1, POLLIN, 0}, 1, -1) == 1) {
        sleep(STRAGGLERS_S);
        remove_abandoned(0);
    }
    _exit(0);
}

static bool start_cleaner(struct event_definitions *definitions)
{
    AUTO_CLOSE int self = pidfd_open(getpid(), 0);
    definitions->cleaner = self < 0 ? -1 : fork();
    if (definitions->cleaner == 0)
        run_cleaner(definitions->tracefs, self);
    if (definitions->cleaner > 0)
        definitions->cleaner_handle = pidfd_open(definitions->cleaner, 0);
    return definitions->cleaner_handle >= 0;
}

bool event_definitions_open(struct event_definitions *definitions)
{
    *definitions = (struct event_definitions){.tracefs = tracefs_open_to_write(LIST), .cleaner_handle = -1};
    AUTO_CLOSE int list = open_list(definitions->tracefs);
    if (list < 0 || !start_cleaner(definitions)) {
        io_close(&definitions->tracefs);
        return false;
    }
    remove_abandoned(definitions->tracefs);
    g_autofree char *prefix = group_prefix();
    definitions->group = g_strdup_printf("%s%d", prefix, getpid());
    return true;
}

/* An event that was still in use is left to the cleaner. */
void event_definitions_close(struct event_definitions *definitions)
{
    g_autofree char *folder = g_strconcat("events/", definitions->group, NULL);
    if (faccessat(definitions->tracefs, folder, F_OK, AT_EACCESS) != 0 &&
        pidfd_send_signal(definitions->cleaner_handle, SIGKILL, NULL, 0) == 0)
        waitid(P_PIDFD, (id_t)definitions->cleaner_handle, &(siginfo_t){0}, WEXITED);
    io_close(&definitions->cleaner_handle);
    io_close(&definitions->tracefs);
    g_clear_pointer(&definitions->group, g_free);
}

bool event_definitions_add(const struct event_definitions *definitions, unsigned event,
                           const struct probe_batch *batch)
{
    AUTO_CLOSE int list = open_list(definitions->tracefs);
    for (guint i = 0; list >= 0 && i < batch->uprobes->len; i++) {
        const struct uprobe *uprobe = &g_array_index(batch->uprobes, struct uprobe, i);
        g_autofree char *line = g_strdup_printf(
            "%c:%s/probes%u /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ") cookie=\\0x%" PRIx64 ":x64\n",
            batch->at_return ? 'r' : 'p', definitions->group, event, batch->file, uprobe->offset,
            uprobe->semaphore, uprobe->cookie);
        /* EEXIST: the same probe with the same cookie. */
        if (write(list, line, strlen(line)) < 0 && errno != EEXIST)
            return false;
    }
    return list >= 0;
}

bool event_definitions_find_id(const struct event_definitions *definitions, unsigned event, uint64_t *id)
{
    g_autofree char *name = g_strdup_printf("%s:probes%u", definitions->group, event);
    return tracefs_find_id(definitions->tracefs, name, id);
}

void event_definitions_remove(const struct event_definitions *definitions, unsigned event)
{
    AUTO_CLOSE int list = open_list(definitions->tracefs);
    dprintf(list, "-:%s/probes%u\n", definitions->group, event);
}
