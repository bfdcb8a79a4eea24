/*
 * Every function has both its names, since some Fortran bindings call the one and some the other. No argument
 * of MPI's is a float or a struct, so one signature carries any of them in any ABI.
 */
#include "format/mpi_functions.h"
#include "preload/mpi/call.h"

#define PARAMETERS \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m

#define WRAPPER(name, symbol)                                                \
    EXPORTED int name(PARAMETERS);                                           \
    int name(PARAMETERS)                                                     \
    {                                                                        \
        word arguments[MPI_WORDS] = {a, b, c, d, e, f, g, h, i, j, k, l, m}; \
        return mpi_call(arguments, symbol, __builtin_return_address(0));     \
    }

#define WRAPPERS(name, ...) \
    WRAPPER(MPI_##name, 2 * MPI_ROW_##name) WRAPPER(PMPI_##name, 2 * MPI_ROW_##name + 1)

MPI_WRAPPED_FUNCTIONS(WRAPPERS)
