/* From a linker's name for a function to the programmer's. */
#pragma once

#include "symbols/elf/symbols.h"

/*
 * A copy of the name without the suffixes that compilers give to pieces and specialised copies of a function
 * (.cold, .part.0, .isra.0, ...), and without glibc's __GI_. `neighbours` are the symbols of the same binary,
 * which tell its language where the name alone does not; they may be NULL.
 */
char *demangle_base_name(const char *name, struct symbol_table *neighbours);

/*
 * Demangles C++, Rust and Fortran module procedures, and copies any other name. A result longer than
 * SYMBOL_NAME_MAX is cut, and ends in a hash and "...". libiberty can be slow on a crafted name or overflow
 * the stack, so call this in isolation unless the name is trusted.
 */
char *demangle(const char *name, struct symbol_table *neighbours);
