/* An archive in another tool's format. Names are untrusted, and stay text in each. */
#pragma once

#include "report/view.h"
#include "tools/export/rows.h"

enum folded_root {
    ROOT_NONE,
    ROOT_PROCESS,
    ROOT_THREAD,
    ROOT_RANK,
    ROOT_HOST,
};

struct export_request {
    struct reader *reader; /* with the selection in force */
    const struct export_rows *rows;
    struct time_range range;
    const char *output; /* may be NULL where the format is one file */
    enum folded_root root;
};

bool export_chrome(const struct export_request *request, GError **error);
bool export_folded(const struct export_request *request, GError **error);
bool export_paraver(const struct export_request *request, GError **error);
bool export_regions(const struct export_request *request, GError **error);
