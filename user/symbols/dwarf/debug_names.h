/* The names of functions in DWARF. gcc gives no linkage name to those that are local to one unit. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

struct debug_names;

struct debug_names *debug_names_new(void);
void debug_names_free(struct debug_names *names);

/* The one DIE that all copies and inlined calls of a function lead back to. */
Dwarf_Die debug_names_declaration(Dwarf_Die *function);

/* The declaration of the function that contains this one, as in Fortran or GNU C. False when none does. */
bool debug_names_host(struct debug_names *names, Dwarf_Die *declaration, Dwarf_Die *host);

/* The name qualified by its scopes, or else NULL. It lasts as long as `names`. */
const char *debug_names_qualified(struct debug_names *names, Dwarf_Die *function);

/* The linkage name, or else the name qualified by its scopes, or else NULL. It lasts as long as `names`. */
const char *debug_names_get(struct debug_names *names, Dwarf_Die *function);
