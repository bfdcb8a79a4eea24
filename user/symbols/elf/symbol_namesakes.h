/* Which symbols of an ELF file are different functions of one name, as far as its symbol table tells. */
#pragma once

#include <glib.h>

#include "symbols/elf/symbols.h"

/* The object file that a local symbol came from. All zeros for a global one. */
struct symbol_unit {
    uint32_t number;
    const char *file; /* "" when the table does not tell, as after LTO */
};

/* Sets the `module` of those that have namesakes. `units` has one per symbol, and `strings` keeps the texts.
 */
void symbol_namesakes_qualify(struct symbol *symbols, const struct symbol_unit *units, size_t count,
                              GStringChunk *strings);
