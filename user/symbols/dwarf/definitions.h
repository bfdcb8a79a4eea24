/*
 * Where in the source each function with one of some names is defined. All units are searched, so that a
 * function's name does not depend on which of its namesakes were sampled. Call this in isolation.
 */
#pragma once

#include "symbols/dwarf/debug_units.h"

/* One function of the source, however many units it was compiled into. */
struct definition {
    const char *name; /* these two as in struct debug_frame */
    const char *short_name;
    const char *host; /* the function that contains it, or "" */
    const char *file; /* absolute, without "." or ".."; or "" */
    uint32_t line;
    uint32_t column;
    bool is_relative; /* `file` lacks its outer folders, as after dwz or in a reproducible build */
    bool is_external;
    GArray *copies; /* an address in each copy that was not inlined */
};

struct definitions;

struct definitions *definitions_new(struct debug_units *units);
void definitions_free(struct definitions *definitions);

/* Adds the function that a DIE of the unit stands for, and asks for its namesakes. NULL if it has no name. */
const struct definition *definitions_add(struct definitions *definitions, const struct debug_unit *unit,
                                         Dwarf_Die *function);

/* Adds from all units the functions that may have the name of one that was added. */
void definitions_search(struct definitions *definitions, Dwarf *dwarf);

/* Of struct definition. */
const GPtrArray *definitions_list(const struct definitions *definitions);

bool definition_is_external(Dwarf_Die *function);
