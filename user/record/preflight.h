/* Whether this machine and this user can record, and if not, why. Shared by recording and `doctor`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* If not, recording falls back on plain perf events. */
bool preflight_permits_bpf(void);
/* Why not: a sentence, and the remedy on a second line. NULL when it is permitted. */
char *preflight_bpf_obstacle(void);

/* The checks that cost no time, for whichever way of recording applies. */
bool preflight_check(GError **error);

/*
 * Why loading or attaching BPF failed with `error_number`, found by probing the kernel. Returns false.
 * `what` follows "cannot": "load the BPF programs".
 */
bool preflight_explain_bpf_failure(const char *what, int error_number, GError **error);

/* Every condition of recording, the slow probes included, added to `findings` (record/findings.h). */
void preflight_examine(GArray *findings);
