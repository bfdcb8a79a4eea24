/* Writing the OTF2 archive. docs/archive.md describes what comes out. */
#pragma once

#include <otf2/otf2.h>

#include "archive/layout.h"

/* Writes traces.otf2 and its files into `folder`, which it creates. */
bool write_archive(const char *folder, const struct timeline *timeline, GError **error);

/* The rest is shared by the parts of the writer. */

enum written_attribute {
    ATTRIBUTE_PID,
    ATTRIBUTE_TID,
    ATTRIBUTE_COMM,
    ATTRIBUTE_PROCESS_COMM,
    ATTRIBUTE_PROCESS,
    ATTRIBUTE_EXIT_STATUS,
    ATTRIBUTE_WAKER,
    ATTRIBUTE_PERIOD,
    ATTRIBUTE_CONTAINER,
    ATTRIBUTE_CPU_TIME,
    ATTRIBUTE_COUNT,
};

enum written_parameter {
    PARAMETER_COMM,
    PARAMETER_EXEC
};
enum {
    THREADS_COMM,
    CPU_METRIC = 0,
    SAMPLING_GENERATOR = 0
};

void write_location_events(OTF2_EvtWriter *writer, const struct timeline *timeline,
                           const struct layout_location *location);
void write_definitions(OTF2_GlobalDefWriter *writer, const struct timeline *timeline,
                       const struct layout *layout);
