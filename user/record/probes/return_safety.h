/*
 * What a program may do that a return probe would break. The probe replaces a return address on the stack,
 * and the kernel expects the returns of one thread in order, on one stack.
 */
#pragma once

#include "record/probes/libraries.h"

struct return_safety {
    /* Nothing but its own calls and returns can reach a function that is running. */
    bool leaves_stacks_alone;
    /* What it calls in other binaries returns, and calls nothing back. */
    bool has_plain_imports;
    /* It starts no other process, and its main thread lasts. */
    bool stays_alone;
};

/* Whether importing this name bears on any of them. */
bool return_safety_depends_on(const char *import);

struct return_safety return_safety_of(const struct linkage *linkage);
