/*
 * Stacks in a journal: outermost frame first, less the frames shared with the block's previous stack. That
 * needs no table of stacks, so the recorder's memory stays flat and every block can be read alone.
 */
#pragma once

#include <glib.h>

#include "base/varint.h"
#include "format/stack.h"
#include "journal/writer.h"

enum {
    STACK_FIELDS_MAX = 1 + 2 * STACK_DEPTH_MAX
};

/* One stream's previous stack, outermost frame first. All zeros is an empty one. */
struct stack_history {
    struct frame *frames;
    uint32_t depth;
    uint32_t capacity;
};

void stack_history_clear(struct stack_history *history);

/* Fills `fields` for the stream's next entry, and returns how many there are. */
uint32_t stack_encode(struct stack_history *history, const struct journal_stream *stream,
                      const struct stack *stack, uint64_t *fields);

/* The same for frames that are outermost first, of which `shared` are those of the stream's previous stack.
 */
uint32_t stack_encode_frames(const struct frame *frames, uint32_t shared, uint32_t depth, uint64_t *fields);

/* How many of the first `most` are equal. */
uint32_t frames_in_common(const struct frame *one, const struct frame *other, uint32_t most);

/* A stack as it stands in an entry. */
struct stack_change {
    uint32_t shared; /* outer frames of the previous stack */
    uint32_t added;
    const uint64_t *fields;
};

/* The stack that starts at field `first`. False when it is malformed. */
bool stack_decode(const struct journal_entry *entry, uint32_t first, struct stack_change *change);

static inline struct frame stack_change_frame(const struct stack_change *change, size_t index)
{
    return (struct frame){zigzag_decode(change->fields[2 * index + 1]), (uint32_t)change->fields[2 * index]};
}
