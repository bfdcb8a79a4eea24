/* Which member of a structure a function such as MPI_Comm_rank copies to its caller. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All zeros at first. */
struct getter {
    uint32_t offset;       /* of a 32-bit member */
    uint32_t outer_offset; /* of the pointer that led to its structure, or 0 */
    unsigned matches;
    bool is_ambiguous;
};

/* Looks for a load of a member whose value is then stored through a plain pointer, with no jump between. */
void getter_search(struct getter *getter, const uint8_t *code, size_t size, uint64_t address);
