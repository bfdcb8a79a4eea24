#include "format/mpi_stacks.h"

#include <glib.h>
#include <string.h>

#include "format/preload.h"

/* The libraries, their bindings, the parts that run threads of their own, and our wrappers. */
static const char *const library_patterns[] = {
    "libmpi.*",     "libmpi_*",     "libmpich*",   "libmpifort*",   "libmpicxx*", "libmvapich*",
    "libopen-pal*", "libopen-rte*", "libmca_*",    "mca_*.so",      "libpmix*",   "libucp.*",
    "libucs.*",     "libuct.*",     "libfabric.*", PRELOAD_LIBRARY,
};

bool mpi_is_library(const char *binary)
{
    const char *file = strrchr(binary, '/') ? strrchr(binary, '/') + 1 : binary;
    for (size_t i = 0; i < G_N_ELEMENTS(library_patterns); i++)
        if (g_pattern_match_simple(library_patterns[i], file))
            return true;
    return false;
}

static bool is_library(GHashTable *known, const char *binary)
{
    void *answer = NULL;
    if (g_hash_table_lookup_extended(known, binary, NULL, &answer))
        return answer;
    bool matches = mpi_is_library(binary);
    g_hash_table_insert(known, (char *)binary, GINT_TO_POINTER(matches));
    return matches;
}

/* A reduction's operator or an error handler is in the binary that made the call. */
static bool is_called_back(const char *binary, const char *entered, const char *caller)
{
    return binary[0] && entered[0] && binary != entered && binary == caller;
}

/*
 * An MPI function that ends in a jump, as Open MPI's MPI_Finalize does, leaves only its target on the stack.
 * The C library calls in as well, but to start a thread.
 */
static bool is_unnamed_call(const char *binary, const char *caller)
{
    return g_pattern_match_simple("*/libmpi*", binary) && caller[0] &&
           !g_pattern_match_simple("*/libc.so*", caller) && !g_pattern_match_simple("*/libpthread*", caller);
}

struct mpi_stack_place *mpi_stacks_place(const void *tree, uint32_t count,
                                         struct mpi_stack_node (*node_at)(const void *tree, uint32_t index))
{
    const struct mpi_stack_place outside = {NO_MPI_FRAME, NO_MPI_FRAME};
    struct mpi_stack_place *places = g_new0(struct mpi_stack_place, count + 1);
    g_autoptr(GHashTable) known = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < count; i++) {
        struct mpi_stack_node node = node_at(tree, i);
        struct mpi_stack_place *place = &places[i];
        *place = node.parent < i ? places[node.parent] : outside;
        bool enters =
            place->entry == NO_MPI_FRAME && (node.is_mpi_function || is_library(known, node.binary));
        if (node.is_mpi_function ? place->call == NO_MPI_FRAME || !node_at(tree, place->call).is_mpi_function
                                 : enters && node.parent != NO_MPI_FRAME &&
                                       is_unnamed_call(node.binary, node_at(tree, node.parent).binary))
            place->call = i;
        if (enters)
            place->entry = i;
        if (place->call >= i)
            continue;
        struct mpi_stack_node entry = node_at(tree, place->entry);
        if (entry.parent != NO_MPI_FRAME &&
            is_called_back(node.binary, entry.binary, node_at(tree, entry.parent).binary))
            *place = outside;
    }
    return places;
}
