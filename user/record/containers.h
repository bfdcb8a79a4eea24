/* Containers, known by the names that Docker, containerd, CRI-O and Podman give their cgroups. */
#pragma once

#include <glib.h>

/* The id in a cgroup's name. NULL when it is no container's, or a runtime's monitor of one. */
char *container_id_in(const char *cgroup_name);

/* An id or its start, as tools print it: any case, perhaps after "containerd://". NULL on failure. */
char *container_id_normalize(const char *text, GError **error);

/* The name of the cgroup of the one running container whose id starts with `prefix`. NULL on failure. */
char *container_find_cgroup(const char *prefix, GError **error);
