/* Finding the functions that the wrappers stand in for. */
#pragma once

#include <stdbool.h>

/* The definition that the program would have got without us, also in a library that it opened privately. */
void *symbols_find_next(const char *name);

/* The path of the file that has the address; "" for none. */
const char *symbols_file_of(const void *address);

/* Whether the address is in the preload library. */
bool symbols_is_ours(const void *address);

/*
 * A program may test a weak reference to learn whether its library has a function, as mpi4py's wheels do.
 * Clears those that only our wrappers have answered.
 */
void symbols_clear_hollow_references(void);
