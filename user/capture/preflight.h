/* Whether this machine and this user can record, and if not, why. Shared by recording and `doctor`. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* The checks that cost no time: privileges, BTF, lockdown. */
bool preflight_check(GError **error);

/* Why loading or attaching BPF failed with `error_number`, found by probing the kernel. Returns false. */
bool preflight_explain_bpf_failure(const char *what, int error_number, GError **error);
