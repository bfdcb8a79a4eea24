/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* Every runtime puts a container's id into the name of its cgroup. The loader knows their spellings. */
#pragma once

#include "rings.h"

/* A container may run cgroups of its own below the runtime's. */
enum {
    CONTAINER_DEPTH_MAX = 8
};

static __always_inline struct cgroup *cgroup_parent(struct cgroup *cgroup)
{
    struct cgroup_subsys_state *parent = cgroup->self.parent;
    return parent ? parent->cgroup : NULL;
}

/* The innermost of the task's cgroups whose name is long enough to hold an id. */
static __always_inline const char *container_cgroup_name(struct task_struct *task)
{
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    char start[CONTAINER_ID_LENGTH + 1];
    for (int depth = 0; cgroup && depth < CONTAINER_DEPTH_MAX; depth++, cgroup = cgroup_parent(cgroup)) {
        const char *name = BPF_CORE_READ(cgroup, kn, name);
        if (bpf_probe_read_kernel_str(start, sizeof start, name) == sizeof start)
            return name;
    }
    return NULL;
}

/* A restarted container has a new cgroup of the same name. */
static __always_inline void adopt_if_wanted_container(struct cgroup *cgroup)
{
    char name[CGROUP_NAME_BYTES];
    if (bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(cgroup, kn, name)) > 0 &&
        bpf_strncmp(name, sizeof name, (const char *)settings.cgroup_name) == 0)
        control.cgroup_id = cgroup->kn->id;
}

static __always_inline void look_for_wanted_container(struct task_struct *task)
{
    struct cgroup *cgroup = task->cgroups->dfl_cgrp;
    for (int depth = 0; cgroup && depth < CONTAINER_DEPTH_MAX; depth++, cgroup = cgroup_parent(cgroup))
        adopt_if_wanted_container(cgroup);
}
