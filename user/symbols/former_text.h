/* Where files had their code in a process that was found running, and may have moved its text long ago. */
#pragma once

#include "symbols/address_space.h"

/* The code of the program, and of the files next to each of `copies`, where their headers place it. Both
 * arrays are of struct mapping, `copies` by address. Each result has a reference to its binary. */
GArray *former_text_find(struct binaries *binaries, const struct binary_origin *process,
                         const GArray *copies);
