/* Writing the OTF2 archive. docs/archive.md describes what comes out. */
#pragma once

#include <otf2/otf2.h>

#include "convert/ancestry.h"
#include "convert/layout.h"

/* Writes traces.otf2 and its files into `folder`, which it creates. */
bool write_archive(const char *folder, const struct timeline *timeline, GError **error);

/* The rest is shared by the parts of the writer. */

enum written_parameter {
    PARAMETER_COMM,
    PARAMETER_EXEC
};

void write_location_events(OTF2_EvtWriter *writer, const struct timeline *timeline,
                           const struct ancestry *ancestry, const struct layout_location *location);
/* `operands` are those that its kind takes. */
void write_io_event(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes, uint64_t time,
                    const struct track_event *event, const OTF2_MetricValue *operands);
/* `attributes` is empty, and not NULL. */
void write_mpi_event(OTF2_EvtWriter *writer, OTF2_AttributeList *attributes, uint64_t time,
                     const struct track_event *event, const OTF2_MetricValue *operands,
                     const struct mpi_receives *receives);

void write_rma_event(OTF2_EvtWriter *writer, uint64_t time, const struct track_event *event,
                     const OTF2_MetricValue *operands, const struct mpi_ranks *ranks);

struct definitions_writer {
    OTF2_GlobalDefWriter *writer;
    struct catalog *catalog;
    const struct session *session;
    uint32_t strings_written;
    uint32_t nodes_written;
    uint32_t groups_written;
    uint32_t *cpu_nodes; /* of each of the session's CPUs */
    uint32_t *package_nodes;
};

enum {
    HOST_NODE
};

/* A string must be defined before whatever names it. */
uint32_t write_string(struct definitions_writer *out, const char *text);
void write_metric_definitions(struct definitions_writer *out, const struct metrics *metrics,
                              const struct layout *layout);
void write_io_definitions(struct definitions_writer *out, const struct io_handles *handles);
void write_mpi_definitions(struct definitions_writer *out, const struct mpi_ranks *ranks,
                           const struct layout *layout);
void write_definitions(OTF2_GlobalDefWriter *writer, const struct timeline *timeline,
                       const struct layout *layout);
