/*
 * The functions of a unit that was compiled with -gsplit-dwarf, from a .dwp or its .dwo. Debian 12's libdw
 * reads neither a .dwp nor a .dwo in zstd. Call this in isolation.
 */
#pragma once

#include "symbols/dwarf/debug_file.h"

/* What the split units of one binary share. */
struct split_source;
struct split_unit;

/* `file` holds the skeletons, and must outlive the result. */
struct split_source *split_source_new(const struct debug_file *file, const char *binary);
void split_source_free(struct split_source *source);

/* NULL when no file has the skeleton's unit. The result must not outlive the source. */
struct split_unit *split_unit_open(struct split_source *source, Dwarf_Die *skeleton);
void split_unit_free(struct split_unit *unit);

Dwarf_Die split_unit_root(const struct split_unit *unit);

/* The .dwo that a skeleton names; NULL for any other unit. */
const char *split_unit_name(Dwarf_Die *root);

/* As dwarf_ranges(), for a DIE of the unit; or, if that is NULL, of one that is not split. */
ptrdiff_t split_unit_ranges(const struct split_unit *unit, Dwarf_Die *die, ptrdiff_t offset, Dwarf_Addr *base,
                            Dwarf_Addr *start, Dwarf_Addr *end);
