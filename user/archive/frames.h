/* From the journal's stacks to calling contexts: first every frame is collected, then named, then used. */
#pragma once

#include "archive/catalog.h"
#include "journal/stack.h"
#include "stacks/naming.h"

struct frames;

struct frames *frames_new(struct catalog *catalog);
void frames_free(struct frames *frames);

/* Takes binaries, symbols and the frames of samples, and ignores other entries. */
void frames_read(struct frames *frames, const struct journal_entry *entry);

/* Starts child processes, so no other thread may be running. `partial`: some symbols may be missing. */
void frames_name(struct frames *frames, enum dwarf_mode mode, bool partial);

/* One stream's previous stack. All zeros is an empty one. */
struct context_path {
    struct path_step *steps;
    uint32_t depth;
    uint32_t capacity;
};

void context_path_clear(struct context_path *path);

/* The context of the stream's next stack. NO_REFERENCE when that builds on frames which the stream never had.
 */
uint32_t frames_context(struct frames *frames, struct context_path *path, const struct stack_change *change);

bool frames_path_in_interrupt(const struct frames *frames, const struct context_path *path);
