/* Whether our PID namespace shows what we are asked to record. What it hides would be missing in silence. */
#pragma once

#include "record/config.h"

/* `cgroup` is the folder of --cgroup, or -1. */
bool visibility_check(const struct record_config *config, int cgroup, GError **error);

bool in_host_pid_namespace(void);

/* Where cgroup v2 is mounted, or NULL. */
char *find_cgroup_mount(void);
