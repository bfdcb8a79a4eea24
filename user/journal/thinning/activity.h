/* For what devices and CPUs do: it is either kept, or becomes counts and times by name. */
#pragma once

#include "journal/thinning/pass.h"

bool activity_is_thinned(const struct thinning *thinning, const struct journal_entry *entry);
/* Keeps the entry, or returns false when it is to become statistics. */
bool activity_passes(struct thinning *thinning, const struct journal_entry *entry);
void activity_add(struct thinning *thinning, enum activity_kind kind, const char *name, uint64_t count,
                  uint64_t since, uint64_t bytes);

/* A key of `pass.held`. Two things of one kind that go on at once have different numbers. */
void *activity_key(enum entry_kind kind, uint64_t number);
void activity_hold(struct thinning *thinning, void *key, const struct journal_entry *entry);

thinning_rule thin_activity_tally;
/* Drops a definition whose events are gone, or a view would take their lack for a quiet machine. */
thinning_rule thin_activity_definition;
