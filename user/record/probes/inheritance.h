/*
 * Keeps probe events on every recorded task. Most tasks inherit them at birth, and miss nothing. The others
 * get them here: those that were there first or came in from outside, and what they created before that. For
 * one thread at a time.
 */
#pragma once

#include "record/probes/probe_events.h"
#include "records.h"

struct inheritance;

struct inheritance_observer {
    /* The process may have lacked the probes from `since` until now, and still does in what it has mapped. */
    void (*was_unprobed)(void *context, uint32_t visible_pid, uint64_t since);
    /* It could not be given them, because of this errno. */
    void (*failed)(void *context, int error_number);
    void *context;
};

struct inheritance *inheritance_new(struct probe_events *events, struct inheritance_observer observer);
void inheritance_free(struct inheritance *inheritance);

/* Every task record, in order. `is_held` is for a command that waits before its exec. */
void inheritance_follow(struct inheritance *inheritance, const struct task_record *record, bool is_held);

/* Gives every task these probes too, for what it maps from now on. False with errno. */
bool inheritance_add(struct inheritance *inheritance, const GArray *batches);
/*
 * Gives them these, which they all have, in place of all others. No call is missed, and a task that is no
 * longer recorded loses its probes. False with errno, and then nothing has changed.
 */
bool inheritance_replace(struct inheritance *inheritance, const GArray *batches);
/* Sets the breakpoints in what they have mapped already. False with errno. */
bool inheritance_apply(struct inheritance *inheritance);
