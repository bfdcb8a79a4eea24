/* The units of a debug file, wherever their functions are kept, and their source files. Call this in
 * isolation. */
#pragma once

#include <stdint.h>

#include "symbols/dwarf/split_unit.h"

struct debug_units;

struct debug_unit {
    Dwarf_Die root;           /* has the ranges and the lines */
    Dwarf_Die top;            /* its children are the functions */
    struct split_unit *split; /* NULL unless the two differ; the caller frees it */
};

struct debug_units *debug_units_new(const struct debug_file *file, const char *binary);
void debug_units_free(struct debug_units *units);

/* False when the unit is split and its other part is missing; `top` is then the root. */
bool debug_units_open(struct debug_units *units, Dwarf_Die *root, struct debug_unit *unit);

/* A path from the unit's line table, made whole. It lasts as long as `units`. Passes NULL through. */
const char *debug_units_path(struct debug_units *units, Dwarf_Die *root, const char *path);

/* Likewise, the file that a DIE of the unit is declared in. Reads no more than the header of a line table. */
const char *debug_units_declared_in(struct debug_units *units, const struct debug_unit *unit, Dwarf_Die *die);

/* Steps through the code of a DIE, from {unit, die}. */
struct die_ranges {
    const struct debug_unit *unit; /* NULL for a root */
    Dwarf_Die *die;
    ptrdiff_t next;
    Dwarf_Addr base, start, end;
};
bool die_ranges_next(struct die_ranges *ranges);
