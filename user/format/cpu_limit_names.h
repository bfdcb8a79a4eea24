/* The names under which the CPU limits of the recorded threads are in an archive. */
#pragma once

#define CPU_LIMITS_LOCATION "cpu limits"

/* A cpuset's scope is this, and a list such as "0-3,8". */
#define CPUSET_SCOPE_PREFIX "cpuset "
#define CPUSET_CPUS "cpuset::cpus"
#define CPUSET_QUOTAS_KNOWN "cpuset::quotas_known"
#define CPUSET_IDLE_TIME "cpuset::idle_time"
