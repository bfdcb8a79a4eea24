/* What passes between the recorder and the planner. */
#pragma once

#include "record/probes/plan.h"

/* What the recorder takes of one plan. An IFUNC may give a matched symbol further names. */
enum {
    PLAN_FUNCTIONS_MAX = 2 * PROBED_FUNCTIONS_MAX,
    PLAN_PROBES_MAX = 256 * 1024,
    PLAN_NOTICES_MAX = 8,
    PLAN_FACT_BYTES_MAX = 256,
    PLAN_LINES_MAX = 8 * 1024 * 1024,
};

enum plan_task {
    TASK_PLAN,
    TASK_LIST, /* the answer's names are lines, and it has nothing else */
};

GBytes *plan_request_pack(enum plan_task task, const struct plan_request *request);
/* The request points into `bytes`, and to `patterns`, which this fills. Its file is left to the caller. */
enum plan_task plan_request_unpack(GBytes *bytes, struct plan_request *request, GPtrArray *patterns);

/* `refusal` says why the file takes no probes, or is "". */
GBytes *plan_pack(const struct probe_plan *plan, const char *refusal);
/* NULL when the bytes are no plan, or too large a one. Nothing else is checked: see plan_check.h. */
struct probe_plan *plan_unpack(GBytes *bytes, const struct plan_request *request, enum plan_task task,
                               const char **refusal);
