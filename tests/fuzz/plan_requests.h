/* Each kind of request that the recorder makes of the planner. */
#pragma once

#include "features/mpi/feature.h"
#include "features/openmp/feature.h"
#include "record/probes/family.h"
#include "record/probes/plan_packing.h"

#define PATH_OF_INPUT "/nonexistent/input"

enum {
    ASKS_FOR_FUNCTIONS,
    ASKS_FOR_RETURN_PROBES,
    ASKS_FOR_MARKERS,
    ASKS_FOR_MISSPELT,
    ASKS_FOR_MPI,
    ASKS_FOR_OPENMP,
    ASKS_FOR_REGION_NAMES,
    REQUEST_KINDS
};

/* Appends the request's patterns to `patterns`, which must not free them. */
static inline struct plan_request request_of_kind(unsigned kind, int file, GPtrArray *patterns)
{
    static struct probe_pattern all[REQUEST_KINDS][2] = {
        [ASKS_FOR_FUNCTIONS] = {{PATTERN_FUNCTION, "input:*", "input", "*"}},
        [ASKS_FOR_RETURN_PROBES] = {{PATTERN_FUNCTION, "input:*a*", "input", "*a*"},
                                    {PATTERN_MARKER, "input:*", "input", "*:*"}},
        [ASKS_FOR_MARKERS] = {{PATTERN_MARKER, "input:*", "input", "*:*"}},
        [ASKS_FOR_MISSPELT] = {{PATTERN_FUNCTION, "input:Laef", "input", "Laef"},
                               {PATTERN_MARKER, "input:shop:garded", "input", "shop:garded"}},
        [ASKS_FOR_MPI] = {{PATTERN_OF_FAMILY, "", "", ""}},
        [ASKS_FOR_OPENMP] = {{PATTERN_OF_FAMILY, "", "", ""}},
        [ASKS_FOR_REGION_NAMES] = {{PATTERN_OF_FAMILY, "", "", "1200 1300"},
                                   {PATTERN_OF_FAMILY, "", "", "4400 0"}},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(all[kind]) && all[kind][i].glob; i++) {
        if (kind >= ASKS_FOR_MPI)
            all[kind][i].kind =
                PATTERN_OF_FAMILY + probe_family_index(kind == ASKS_FOR_MPI ? &mpi_family : &openmp_family);
        g_ptr_array_add(patterns, &all[kind][i]);
    }
    return (struct plan_request){
        .file = file,
        .path = PATH_OF_INPUT,
        .patterns = patterns,
        .allows_return_probes = kind == ASKS_FOR_RETURN_PROBES,
        .trusts_imports = kind == ASKS_FOR_RETURN_PROBES,
        .dwarf = DWARF_NONE,
    };
}
