/* Whether this machine and this user can record, and if not, why. Shared by recording and `doctor`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The checks that cost no time: privileges, BTF, lockdown. */
bool preflight_check(GError **error);

/*
 * Why loading or attaching BPF failed with `error_number`, found by probing the kernel. Returns false.
 * `what` follows "cannot": "load the BPF programs".
 */
bool preflight_explain_bpf_failure(const char *what, int error_number, GError **error);

/* Every condition of recording, the slow probes included, added to `findings` (capture/findings.h). */
void preflight_examine(GArray *findings);
