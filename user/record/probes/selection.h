/* The functions of a binary that patterns match. Call this in a sandbox. */
#pragma once

#include "record/probes/code.h"
#include "record/probes/pattern.h"

/* One of a function's bodies. It has several when it was cloned, or is chosen by the CPU's features. */
struct body {
    uint64_t address;
    const struct code_symbol *symbol; /* the best of the names that were matched */
};

/* Adds a struct body for each address that is new to `bodies`. Returns how many addresses match. */
guint selection_add(GHashTable *bodies, struct code *code, const struct symbol_list *symbols,
                    const struct probe_pattern *pattern);

/* The titles of all that can be probed, or of all that a pattern matches. May have repeats. */
GPtrArray *selection_titles(const struct code *code, const struct symbol_list *symbols,
                            const struct probe_pattern *pattern);
