/* Chooses the places of an address from the saved symbols, a debug file's symbols and DWARF. */
#pragma once

#include <glib.h>

#include "symbols/dwarf/debug_file.h"
#include "symbols/dwarf/naming.h"

struct namer_task {
    const struct naming_source *source;
    const uint64_t *addresses; /* sorted */
    size_t count;
    const struct debug_search *search; /* NULL for the saved symbols only */
    bool demangles;
};

/* A packed place list. Needs a sandbox if it searches, or demangles untrusted names. */
GBytes *namer_run(const struct namer_task *task);
