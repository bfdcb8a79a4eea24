/* What each journal must be told about the probes: their functions, and what they miss. For any thread. */
#pragma once

#include <glib.h>

#include "format/calls.h"
#include "journal/writer.h"
#include "record/probes/trap_costs.h"

/* The numbers after these are for floating-point exceptions. */
#define LAST_PROBED_FUNCTION 65000U

struct ledger;

struct ledger *ledger_new(void);
void ledger_free(struct ledger *ledger);

/* Returns its number; they are consecutive. 0 when they have run out. */
uint32_t ledger_add_function(struct ledger *ledger, enum function_kind kind, const char *name,
                             const char *group, struct traps traps);

/* The first of so many numbers, which the caller names in the journal itself. 0 when they have run out. */
uint32_t ledger_reserve(struct ledger *ledger, uint32_t count);

/* False for a number that it did not give out, or only reserved. A kernel function meets no traps. */
bool ledger_find_traps(struct ledger *ledger, uint32_t number, struct traps *traps);

/* Both are NULL for a number that it did not give out, and the second also for one of another kind. */
const char *ledger_name_of(struct ledger *ledger, uint32_t number);
const char *ledger_find_name(struct ledger *ledger, uint32_t number, enum function_kind kind);

/* It holds for all later journals too. */
void ledger_add_notice(struct ledger *ledger, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The process could run the file's code from `since` until now, without probes. */
void ledger_add_delay(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since);
/* The same until an earlier time. */
void ledger_add_gap(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since, uint64_t until);
/* The same in a process that had probes, until the thread that they were set for exited. */
void ledger_add_interruption(struct ledger *ledger, const char *path, uint32_t pid, uint64_t since);

void ledger_begin_journal(struct ledger *ledger, struct journal_stream *session);
/* Appends what is new. */
void ledger_update_journal(struct ledger *ledger, struct journal_stream *session);
void ledger_end_journal(struct ledger *ledger, struct journal_stream *session);
