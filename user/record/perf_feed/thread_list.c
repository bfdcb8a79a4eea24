#include "record/perf_feed/thread_list.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/proc.h"

/* In /proc/PID/stat, counted from the one after the name. */
enum {
    FIELD_STATE,
    FIELD_PARENT,
    FIELD_FLAGS = 6,
    FIELD_CPU = 36
};

enum {
    FLAG_EXITING = 0x4
};

/* Also for a zombie, whose process may have other threads. */
static bool parse_stat(uint32_t pid, uint32_t tid, struct listed_thread *thread)
{
    g_autofree char *name = g_strdup_printf("task/%u/stat", tid);
    g_autofree char *text = proc_read(pid, name);
    char *comm = text ? strchr(text, '(') : NULL;
    char *comm_end = comm ? strrchr(comm, ')') : NULL;
    if (!comm_end)
        return false;
    *comm_end = '\0';
    g_auto(GStrv) fields = g_strsplit(g_strchug(comm_end + 1), " ", -1);
    if (g_strv_length(fields) <= FIELD_CPU)
        return false;
    char state = fields[FIELD_STATE][0];
    *thread = (struct listed_thread){
        .tid = tid,
        .pid = pid,
        .parent_pid = (uint32_t)strtoul(fields[FIELD_PARENT], NULL, 10),
        .cpu = (uint32_t)strtoul(fields[FIELD_CPU], NULL, 10),
        .state = strtoul(fields[FIELD_FLAGS], NULL, 10) & FLAG_EXITING ? STATE_EXITED
                 : state == 'R'                                        ? STATE_RUNNING
                                                                       : STATE_SLEEPING,
    };
    g_strlcpy(thread->comm, comm + 1, COMM_BYTES);
    return true;
}

bool part_counts_read(uint32_t pid, uint32_t tid, struct listed_thread *thread)
{
    return parse_stat(pid, tid, thread) && thread->state != STATE_EXITED;
}

/* An array of the children's pids, by the parent's. */
static GHashTable *list_children(void)
{
    GHashTable *children = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_auto(GStrv) names = proc_list();
    for (char **name = names; *name; name++) {
        uint32_t pid = (uint32_t)strtoul(*name, NULL, 10);
        struct listed_thread process;
        if (pid == 0 || pid == (uint32_t)getpid() || !parse_stat(pid, pid, &process))
            continue;
        GArray *siblings = g_hash_table_lookup(children, GUINT_TO_POINTER(process.parent_pid));
        if (!siblings)
            g_hash_table_insert(children, GUINT_TO_POINTER(process.parent_pid),
                                siblings = g_array_new(FALSE, FALSE, sizeof pid));
        g_array_append_val(siblings, pid);
    }
    return children;
}

static void add_threads(GArray *threads, uint32_t pid)
{
    struct listed_thread thread;
    if (part_counts_read(pid, pid, &thread))
        g_array_append_val(threads, thread);
    AUTO_CLOSE int folder = proc_open_process(pid);
    g_auto(GStrv) names = kernel_folder_list("/proc/self/fd/%d/task", folder);
    for (char **name = names; *name; name++) {
        uint32_t tid = (uint32_t)strtoul(*name, NULL, 10);
        if (tid != pid && part_counts_read(pid, tid, &thread))
            g_array_append_val(threads, thread);
    }
}

GArray *thread_list_read(const GArray *pids, bool with_descendants)
{
    g_autoptr(GHashTable) children = with_descendants ? list_children() : g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) queue = g_array_copy((GArray *)pids);
    GArray *threads = g_array_new(FALSE, FALSE, sizeof(struct listed_thread));
    for (guint i = 0; i < queue->len; i++) {
        uint32_t pid = g_array_index(queue, uint32_t, i);
        if (!g_hash_table_add(seen, GUINT_TO_POINTER(pid)))
            continue;
        add_threads(threads, pid);
        const GArray *own = g_hash_table_lookup(children, GUINT_TO_POINTER(pid));
        if (own)
            g_array_append_vals(queue, own->data, own->len);
    }
    return threads;
}

uint32_t thread_list_own_pid(uint32_t pid)
{
    g_autofree char *status = proc_read(pid, "status");
    char *line = status ? strstr(status, "\nNSpid:\t") : NULL;
    if (!line)
        return pid;
    line[1 + strcspn(line + 1, "\n")] = '\0';
    return (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
}
