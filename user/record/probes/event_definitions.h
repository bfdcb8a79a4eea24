/*
 * Our uprobe events in tracefs. A definition sets no breakpoint by itself, but it keeps its file's file
 * system busy and would outlive us. So a small process waits for our end and removes what is left.
 */
#pragma once

#include <sys/types.h>

#include "record/probes/links.h"

struct event_definitions {
    int tracefs;
    char *group;
    pid_t cleaner;
    int cleaner_handle; /* a pidfd */
};

/* False where we may not define events. Also removes those of recorders that were killed with their cleaners.
 */
bool event_definitions_open(struct event_definitions *definitions);
void event_definitions_close(struct event_definitions *definitions);

/* Adds the batch's probes to the event of that number, each with its cookie as an argument. False with errno.
 */
bool event_definitions_add(const struct event_definitions *definitions, unsigned event,
                           const struct probe_batch *batch);
/* As perf_event_open() takes it. */
bool event_definitions_find_id(const struct event_definitions *definitions, unsigned event, uint64_t *id);
/* No perf event may use it: some kernels would free its probes all the same, and then crash. */
void event_definitions_remove(const struct event_definitions *definitions, unsigned event);
