/* What this process is allowed to do. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

/* The capability, in whichever user namespace we are. */
bool privileges_have(int capability);

/* Capabilities held there do not count for BPF or perf events. */
bool privileges_in_user_namespace(void);

/* CAP_BPF with CAP_PERFMON, or CAP_SYS_ADMIN, of the host. */
bool privileges_allow_tracing(void);

bool privileges_filtered_by_seccomp(void);

/* The program's file has given us powers that whoever started it lacks: setcap, or setuid. */
bool privileges_come_from_file(void);

/* Every capability, for good. False with errno. */
bool privileges_drop(void);
