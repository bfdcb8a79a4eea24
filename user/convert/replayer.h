/* The conversion of one source: from its entries to events on tracks. Journals may be damaged or hostile. */
#pragma once

#include "convert/timeline.h"
#include "format/calls.h"

/* `create`, `destroy` and `read` are required. */
struct replayer {
    enum entry_kind first_kind;
    enum entry_kind last_kind;
    enum entry_kind later_kind; /* one that was added outside that range, or 0 */

    /* At the first of its entries. Returns the state that the others get. */
    void *(*create)(struct timeline *timeline);
    void (*destroy)(void *state);
    /* Between the session's entries and the rest, for one that must look ahead. */
    void (*preview)(void *state, struct journal_reader *reader);
    /* First those of the session's stream, perhaps repeated; then the rest in time order, at `timeline->now`.
     */
    void (*read)(void *state, const struct journal_entry *entry);

    /* For the calls of one kind of function, which another replayer enters and leaves. */
    enum function_kind function_kind;
    /* Gives such a function's region its paradigm and role. It needs no state. */
    void (*classify)(const char *name, struct catalog_region *region);
    /* Just after the one event and just before the other. `begin` is the call's, as the kernel had it. */
    void (*enter_call)(void *state, struct timeline_thread *thread, uint64_t begin, uint64_t time);
    void (*leave_call)(void *state, struct timeline_thread *thread, uint64_t begin, const char *name,
                       bool has_returned);

    /* Of the one that reads ENTRY_FUNCTION. */
    uint32_t (*find_region)(void *state, uint64_t function);

    /* While its track is still open. */
    void (*end_thread)(void *state, struct timeline_thread *thread);
    /* At the session's end: after the last thread has ended, and before the CPUs' and places' tracks close.
     */
    void (*close)(void *state);
    /* Appends lines to the summary, each after a line break. */
    void (*summarize)(void *state, GString *text);
};

struct active_replayer {
    const struct replayer *replayer;
    void *state;
};

#define FOR_REPLAYERS_WITH(hook, active, timeline)                                              \
    for (const struct active_replayer *(active) = (timeline)->replayers;                        \
         (active) && (active) < (timeline)->replayers + (timeline)->replayer_count; (active)++) \
        if ((active)->replayer->hook)

/* Hands the entry to the replayer of its kind, if there is one. */
void replayers_read(struct timeline *timeline, const struct journal_entry *entry);
/* The one with `enter_call` and `leave_call` for that kind, or NULL. */
static inline const struct active_replayer *replayers_find_owner(const struct timeline *timeline,
                                                                 enum function_kind kind)
{
    return timeline->call_owners[kind] ? &timeline->replayers[timeline->call_owners[kind] - 1] : NULL;
}
uint32_t replayers_find_region(struct timeline *timeline, uint64_t function);
void replayers_classify(enum function_kind kind, const char *name, struct catalog_region *region);
void replayers_clear(struct timeline *timeline);
