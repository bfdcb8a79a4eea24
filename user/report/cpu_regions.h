/* Telling apart what is entered on a CPU's location. */
#pragma once

#include "report/view.h"

enum cpu_region_kind {
    CPU_REGION_NONE,
    CPU_REGION_TASK,
    CPU_REGION_IDLE,
    CPU_REGION_HARD,
    CPU_REGION_SOFT,
};

/* Each region's kind, by its index. For g_free. */
uint8_t *cpu_regions_classify(const struct trace *trace);

/* TRACE_ABSENT unless it is a CPU's. */
int64_t cpu_of_location(const struct trace_location *location);
