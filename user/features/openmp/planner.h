/* What the planner's process does for --openmp. */
#pragma once

#include "record/probes/plan_parts.h"

/* The probes in libgomp, or in LLVM's or Intel's runtime. They need no symbols but the exported ones. */
void openmp_plan_runtime(struct planning *planning);

/* The index in that plan of the function that a site belongs to. */
guint openmp_planned_function(uint8_t site);

/* Names a region for each pattern, whose glob has the file offsets of its function and of its call. */
void openmp_name_regions(struct planning *planning);

#define REGION_OFFSETS_FORMAT "%" G_GUINT64_FORMAT " %" G_GUINT64_FORMAT
