/* The numbers of a Paraver trace, and the two files that name them. They are Extrae's where Extrae has one.
 */
#pragma once

#include <stdio.h>

#include "tools/export/export.h"
#include "tools/export/readings.h"

enum paraver_state {
    STATE_IDLE = 0,
    STATE_RUNNING = 1,
    STATE_NOT_CREATED = 2,
    STATE_RECEIVE = 3,
    STATE_SEND = 4,
    STATE_SYNCHRONIZATION = 5,
    STATE_TEST = 6,
    STATE_WAIT = 8,
    STATE_BLOCKED = 9,
    STATE_ISEND = 10,
    STATE_IRECV = 11,
    STATE_IO = 12,
    STATE_COLLECTIVE = 13,
    STATE_GAP = 14,
    STATE_OTHER_MPI = 15,
    STATE_SENDRECV = 16,
    STATE_SLEEPING = 40,
    STATE_RUNNABLE,
    STATE_ALIVE,
};

enum {
    TYPE_SAMPLED_FUNCTION = 30000000, /* plus the distance from the leaf */
    SAMPLED_DEPTH = 100,
    TYPE_SAMPLED_LINE = TYPE_SAMPLED_FUNCTION + SAMPLED_DEPTH,
    TYPE_CALL = 60000019,
    TYPE_FIRST_METRIC = 91000000,
};

struct paraver_call {
    uint32_t type;
    uint32_t value;
    enum paraver_state state; /* of an MPI call */
};

struct paraver_labels;

struct paraver_labels *paraver_labels_new(const struct trace *trace);
void paraver_labels_free(struct paraver_labels *labels);

/* Each of these also notes that the number needs a label. */
struct paraver_call paraver_call(struct paraver_labels *labels, const struct trace_region *region);
uint32_t paraver_function(struct paraver_labels *labels, const struct trace_region *region,
                          uint32_t distance);
uint32_t paraver_line(struct paraver_labels *labels, const struct trace_source *source);
uint32_t paraver_metric(struct paraver_labels *labels, const struct value_stretch *stretch);

/* Once all values are noted. Paraver has only integers, so a metric with fractions counts millionths. */
int64_t paraver_metric_value(const struct paraver_labels *labels, uint32_t type, double value);

void paraver_print_pcf(const struct paraver_labels *labels, FILE *out);

/* The .prv's first line, and the .row, list the same hosts, processes and threads. */
void paraver_print_header(const struct export_request *request, FILE *out);
void paraver_print_row(const struct export_request *request, FILE *out);
