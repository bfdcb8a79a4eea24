/* Which definitions in DWARF are different functions of one name, and what tells them apart. */
#pragma once

#include "symbols/dwarf/definitions.h"

/* What the symbols say. */
struct namesake_symbols {
    /* The name that the function is shown under, at one address for equal names. */
    const char *(*name_of)(void *context, const struct definition *definition);
    /* The qualifier of the symbol at an address, or "". */
    const char *(*qualifier_at)(void *context, uint64_t address);
    bool (*has_symbol)(void *context, const char *name);
    void *context;
};

struct debug_namesakes;

struct debug_namesakes *debug_namesakes_new(const GPtrArray *definitions,
                                            const struct namesake_symbols *symbols);
void debug_namesakes_free(struct debug_namesakes *namesakes);

/* "" when the function needs none. It lasts as long as `namesakes`. */
const char *debug_namesakes_qualifier(struct debug_namesakes *namesakes, const struct definition *definition);
