/* The names of system calls, by their numbers as functions: see call_records.h. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "call_records.h"

/* NULL for a number that the kernel's headers did not know. */
const char *syscall_name(uint32_t function);

/* Appends the uint32_t functions for a list of names, numbers, patterns or `all`. */
bool syscall_select(const char *list, GArray *functions, GError **error);

/* How BPF is to treat it, if it is recorded. Only `posix_io` gives it a role. */
struct syscall_plan syscall_plan_of(uint32_t function, bool posix_io);
