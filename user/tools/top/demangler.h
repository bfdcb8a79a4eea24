/* Demangles the names that `top` shows, in a sandbox: a crafted one can crash or hang libiberty. */
#pragma once

#include <glib.h>

/* Replaces the strings in `names`, which frees them. One that cannot be demangled stays. */
void demangle_all(GPtrArray *names);
