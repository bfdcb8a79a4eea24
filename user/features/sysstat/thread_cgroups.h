/* The cgroups that the recorded threads are in. A few threads are looked up at a time, the newest first. */
#pragma once

#include "features/sysstat/cgroup_hierarchy.h"
#include "records.h"

/* As cgroup_hierarchy_path() gives them, so either may be NULL. */
struct cgroup_paths {
    char *cpu;
    char *cpuset;
};

struct thread_cgroups;

/* The hierarchies must outlast it. */
struct thread_cgroups *thread_cgroups_new(const struct cgroup_hierarchy *cpu,
                                          const struct cgroup_hierarchy *cpuset);
void thread_cgroups_free(struct thread_cgroups *cgroups);

/* The only function that another thread may call. It reads no file. */
void thread_cgroups_note(struct thread_cgroups *cgroups, const struct task_record *record);

/* Looks up at most so many new processes, and one older thread. True when it met a cgroup that it did not
 * know. */
bool thread_cgroups_update(struct thread_cgroups *cgroups, unsigned most);

/* The struct cgroup_paths that have a thread, which last until the next call. Free the list alone. */
GList *thread_cgroups_list(struct thread_cgroups *cgroups);
