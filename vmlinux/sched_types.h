/* SPDX-License-Identifier: (BSD-2-Clause OR GPL-2.0-only) */
/* The scheduler's clocks. A kernel may be built without the fields that lead to them. */
#pragma once

#include "kernel_types.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct rq {
    __u64 clock;      /* as of its last update */
    __u64 clock_task; /* the same without interrupts and stolen time */
};

struct cfs_rq {
    struct rq *rq;
};

struct sched_entity___clocks {
    __u64 exec_start;
    struct cfs_rq *cfs_rq;
};

struct sched_info {
    unsigned long long last_arrival;
};

struct task_struct___clocks {
    struct sched_entity___clocks se;
    struct sched_info sched_info;
};

#pragma clang attribute pop
