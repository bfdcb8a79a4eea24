/* The entries of tracepoints. Append fields only. */
#pragma once

enum {
    TRACEPOINTS_MAX = 4096,
    TRACEPOINT_FIELDS_MAX = 254, /* with the count of hits, as many members as OTF2 allows */
};

/* ENTRY_TRACEPOINT; text: group:event */
enum tracepoint_field {
    TRACEPOINT_NUMBER
};

/* ENTRY_TRACEPOINT_FIELD; texts: name, C type */
enum tracepoint_field_field {
    FIELD_TRACEPOINT,
    FIELD_NUMBER,
    FIELD_TYPE
};

enum field_type {
    FIELD_UNSIGNED,
    FIELD_SIGNED, /* zigzag */
    FIELD_TEXT,   /* its length plus one, or 0 when it could not be read */
};

/* ENTRY_TRACEPOINT_HIT: a value for each field; text: the texts, one after the other */
enum hit_field {
    HIT_TID,
    HIT_TRACEPOINT,
    HIT_VALUES
};

/* In an archive, after a tracepoint's name: the member that is 1 at each hit. */
#define TRACEPOINT_HIT "::hit"
