/* The parts of planner.c, all of which run in its sandbox. */
#pragma once

#include "record/probes/plan.h"
#include "record/probes/symbol_list.h"

struct planning {
    const struct plan_request *request;
    struct image image;
    struct symbol_list symbols;
    struct probe_plan *plan;
};

void plan_functions(struct planning *planning);
void plan_markers(struct planning *planning);

void list_functions(struct planning *planning, const struct probe_pattern *pattern, GPtrArray *lines);
void list_markers(struct planning *planning, const struct probe_pattern *pattern, GPtrArray *lines);

/* Takes over the text. */
void planning_fail(struct planning *planning, guint pattern, char *text);

/* "a, b, c and 7 more" */
char *names_in_brief(const GPtrArray *names);
