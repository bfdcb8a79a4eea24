/* The messages that can be drawn: those with both ends within an export. */
#pragma once

#include "tools/export/export.h"

enum message_side {
    SIDE_SEND,
    SIDE_RECEIVE,
    SIDE_COUNT,
};

struct message_point {
    uint64_t time;
    uint64_t other_time; /* when the sending call returned, or the receive was posted */
    uint32_t location;   /* its index */
};

struct message {
    struct message_point ends[SIDE_COUNT];
    uint64_t bytes;
    int32_t tag;
    uint32_t comm; /* its index */
};

struct messages {
    GArray *all;
    GArray *orders[SIDE_COUNT]; /* indexes of `all`, by the location and time of that end */
    guint next[SIDE_COUNT];
};

/* Says how many ends it leaves out. Clear it even after a failure. */
bool messages_load(struct messages *messages, const struct export_request *request, GError **error);
void messages_clear(struct messages *messages);

/* Goes to the location's first end. */
void messages_rewind(struct messages *messages, const struct trace_location *location);

/* The next message with that end on the location by that time, as an index of `all`. False for none. */
bool messages_take(struct messages *messages, enum message_side side, const struct trace_location *location,
                   uint64_t time, uint32_t *index);

static inline const struct message *messages_at(const struct messages *messages, uint32_t index)
{
    return &g_array_index(messages->all, struct message, index);
}
