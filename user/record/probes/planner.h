/* The job that reads a binary and plans its probes. It runs in a sandbox. */
#pragma once

#include <glib.h>

/* From a packed request to a packed plan, for the first of the files. */
GBytes *planner_run(GBytes *packed_request, const int *files);
