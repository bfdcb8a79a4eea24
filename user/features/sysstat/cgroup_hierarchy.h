/* Where a cgroup controller's files are, under cgroup v1, v2 or both at once. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct cgroup_hierarchy {
    const char *controller;
    bool is_v1;
    char *mount; /* NULL when it is not mounted */
    char *root;  /* the cgroup that is mounted there; empty for the hierarchy's own */
};

/* `mountinfo` is the text of /proc/self/mountinfo, or NULL. */
struct cgroup_hierarchy cgroup_hierarchy_find(const char *mountinfo, const char *controller);
void cgroup_hierarchy_clear(struct cgroup_hierarchy *hierarchy);

/*
 * A task's cgroup as a path to append to the mount, from the text of its /proc/PID/cgroup. Empty for the
 * mount itself, and NULL where the mount does not show it.
 */
char *cgroup_hierarchy_path(const struct cgroup_hierarchy *hierarchy, const char *memberships);

/* Makes such a path that of the parent. False for the mount itself. */
bool cgroup_path_ascend(char *path);
/* Whether the cgroup is `ancestor` or lies below it. */
bool cgroup_path_is_within(const char *path, const char *ancestor);
