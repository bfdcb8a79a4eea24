/* From patterns to the probes for one binary. */
#pragma once

#include <stdint.h>

#include "probe_sites.h"
#include "record/probes/pattern.h"
#include "symbols/dwarf/naming.h"

/* The subject of an exit that several functions have in common. */
#define SHARED_EXIT 0xffffU

/* Both count their functions in the plan's names. */
struct planned_probe {
    uint64_t offset;
    union site_cookie cookie;
};

struct planned_marker {
    uint64_t offset;
    uint64_t semaphore; /* an offset too, or 0 */
    struct marker_site site;
};

struct probe_plan {
    GPtrArray *names; /* of the functions, and then of the markers */
    guint function_count;
    GArray *probes;
    GArray *markers;
    GArray *facts;       /* bytes, from a family's `examine` to its `adopt` */
    GPtrArray *notices;  /* what will not be recorded in full */
    GPtrArray *failures; /* for each pattern "WHY.\nWHAT TO DO.", or "" */
};

struct plan_request {
    int file;
    const char *path;
    const GPtrArray *patterns;
    bool allows_return_probes;
    bool trusts_imports;   /* as for code_new() */
    enum dwarf_mode dwarf; /* so that namesakes are told apart as in samples */
};

struct probe_plan *plan_new(void);
void plan_free(struct probe_plan *plan);

/*
 * Has the binary read in a sandbox, and checks the answer. Fails for a file that can take no probes. When the
 * planner crashes, hangs or answers nonsense, the plan is empty but for a notice of that.
 */
struct probe_plan *plan_make(const struct plan_request *request, GError **error);
/* Likewise, but those are failures too. */
struct probe_plan *plan_try(const struct plan_request *request, GError **error);

/* The lines of --list-probes for all the patterns. Fails as plan_try() does. */
char *plan_list(const struct plan_request *request, GError **error);
