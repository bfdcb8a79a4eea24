/* The tracepoints after -t: finding them, and reading their data by the formats in tracefs. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#include "format/tracepoints.h"
#include "tracepoint_records.h"

struct tracepoint_value {
    char *name; /* an array of numbers gives one for each element */
    char *c_type;
    enum field_type type;
    enum {
        STORED_IN_PLACE,
        STORED_DYNAMIC,
        STORED_BEHIND_POINTER
    } storage;
    bool in_hex;    /* bytes that are no text */
    uint16_t place; /* in the data; or which of the layout's pointers */
    uint16_t size;  /* in place; for a dynamic one, what its offset counts from */
};

struct tracepoint {
    char *name;
    uint64_t id;
    bool is_named; /* and not only matched by a pattern */
    struct hit_layout layout;
    GArray *values;
};

/* NULL when the format cannot be understood. */
struct tracepoint *tracepoint_parse(const char *name, const char *format);
void tracepoint_free(struct tracepoint *tracepoint);

/* Adds those that match any of the patterns, which are between commas. Each must match one. */
bool tracepoints_add(GPtrArray *tracepoints, const char *patterns, GError **error);

/* Fills one number for each value, and appends the texts, as ENTRY_TRACEPOINT_HIT holds them. */
void tracepoint_decode(const struct tracepoint *tracepoint, const struct hit_record *hit, uint64_t *numbers,
                       GString *texts);
