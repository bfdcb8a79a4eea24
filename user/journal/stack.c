#include "journal/stack.h"

_Static_assert(SAMPLE_STACK + STACK_FIELDS_MAX <= ENTRY_FIELDS_MAX, "the deepest stack must fit an entry");

void stack_history_clear(struct stack_history *history)
{
    g_free(history->frames);
    *history = (struct stack_history){0};
}

uint32_t stack_encode(struct stack_history *history, const struct journal_stream *stream,
                      const struct stack *stack, uint64_t *fields)
{
    if (stack->depth > history->capacity) {
        history->capacity = 2 * stack->depth;
        history->frames = g_renew(struct frame, history->frames, history->capacity);
    }
    uint32_t comparable = journal_stream_is_fresh(stream) ? 0 : MIN(history->depth, stack->depth);
    uint32_t shared = 0;
    for (; shared < comparable; shared++) {
        const struct frame *frame = &stack->frames[stack->depth - 1 - shared];
        if (frame->address != history->frames[shared].address ||
            frame->binary != history->frames[shared].binary)
            break;
    }
    for (uint32_t level = shared; level < stack->depth; level++)
        history->frames[level] = stack->frames[stack->depth - 1 - level];
    history->depth = stack->depth;
    return stack_encode_frames(history->frames, shared, stack->depth, fields);
}

uint32_t stack_encode_frames(const struct frame *frames, uint32_t shared, uint32_t depth, uint64_t *fields)
{
    uint32_t count = 0;
    fields[count++] = shared;
    for (uint32_t level = shared; level < depth; level++) {
        fields[count++] = frames[level].binary;
        fields[count++] = zigzag_encode(frames[level].address);
    }
    return count;
}

uint32_t frames_in_common(const struct frame *one, const struct frame *other, uint32_t most)
{
    uint32_t count = 0;
    while (count < most && one[count].address == other[count].address &&
           one[count].binary == other[count].binary)
        count++;
    return count;
}

bool stack_decode(const struct journal_entry *entry, uint32_t first, struct stack_change *change)
{
    if (entry->field_count <= first || entry->fields[first] > STACK_DEPTH_MAX)
        return false;
    *change = (struct stack_change){
        .shared = (uint32_t)entry->fields[first],
        .added = (entry->field_count - first - 1) / 2,
        .fields = entry->fields + first + 1,
    };
    uint32_t depth = change->shared + change->added;
    return depth > 0 && depth <= STACK_DEPTH_MAX;
}
