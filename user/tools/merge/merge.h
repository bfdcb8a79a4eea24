/* Many archives into one. Memory follows the distinct definitions, and never the events. */
#pragma once

#include "tools/merge/inputs.h"

struct merge_request {
    const char *output; /* exists */
    char *const *folders;
    guint folder_count;
    char *const *absent; /* may be NULL */
    const char *notices; /* lines to pass on; may be NULL */
    const char *
        left_over; /* for a step of a tree that is not its last: where notes go if no archive can hold them */
};

/* Says what it has done, or why not. A step that is not the last says only what nobody else will. */
bool merge_run(const struct merge_request *request);
