/* What each journal must be told about the probes: their functions, and what they miss. For any thread. */
#pragma once

#include <glib.h>

#include "format/calls.h"
#include "journal/writer.h"
#include "record/probes/trap_costs.h"

#define LAST_PROBED_FUNCTION (FIRST_PRELOADED_FUNCTION - 1)

struct probe_registry;

struct probe_registry *probe_registry_new(void);
void probe_registry_free(struct probe_registry *registry);

/* Returns its number; they are consecutive. 0 when they have run out. */
uint32_t probe_registry_add_function(struct probe_registry *registry, enum function_kind kind,
                                     const char *name, const char *group, struct traps traps);

/* The first of so many numbers, which the caller names in the journal itself. 0 when they have run out. */
uint32_t probe_registry_reserve(struct probe_registry *registry, uint32_t count);

/* False for a number that it did not give out, or only reserved. A kernel function meets no traps. */
bool probe_registry_find_traps(struct probe_registry *registry, uint32_t number, struct traps *traps);

/* Both are NULL for a number that it did not give out, and the second also for one of another kind. */
const char *probe_registry_name_of(struct probe_registry *registry, uint32_t number);
const char *probe_registry_find_name(struct probe_registry *registry, uint32_t number,
                                     enum function_kind kind);

/* It holds for all later journals too. */
void probe_registry_add_notice(struct probe_registry *registry, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The process could run the file's code from `since` until now, without probes. */
void probe_registry_add_delay(struct probe_registry *registry, const char *path, uint32_t pid,
                              uint64_t since);
/* The same until an earlier time. */
void probe_registry_add_gap(struct probe_registry *registry, const char *path, uint32_t pid, uint64_t since,
                            uint64_t until);
/* The same in a process that had probes, until the thread that they were set for exited. */
void probe_registry_add_interruption(struct probe_registry *registry, const char *path, uint32_t pid,
                                     uint64_t since);

void probe_registry_begin_journal(struct probe_registry *registry, struct journal_stream *session);
/* Appends what is new. */
void probe_registry_update_journal(struct probe_registry *registry, struct journal_stream *session);
void probe_registry_end_journal(struct probe_registry *registry, struct journal_stream *session);
