/* A binary may have taken over its planner, so no part of a plan is used before it has passed here. */
#pragma once

#include "record/probes/plan.h"

/* Whether the planner could have made this plan for that request, and for a file of that size. */
bool plan_is_valid(const struct probe_plan *plan, const struct plan_request *request, uint64_t file_size);

/* The kernel counts in two aligned bytes there, and a perf event has 32 bits for the offset. */
bool plan_semaphore_is_valid(uint64_t offset, uint64_t file_size);
