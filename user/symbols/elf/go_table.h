/* The function table of a Go program (pclntab). The runtime needs it, so stripping leaves it alone. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct go_table;

/* Reads all that it needs at once. NULL when the file has no such table. */
struct go_table *go_table_load(int file);
void go_table_free(struct go_table *table);

struct go_function {
    uint64_t start;
    uint64_t end;
    const char *name; /* lasts as long as the table, and may lack a terminator */
    size_t name_length;
};

size_t go_table_count(const struct go_table *table);
/* False when that entry is damaged. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);

/* The runtime's functions that are not called and left in the usual way. */
enum go_role {
    GO_ORDINARY,
    GO_SWITCHES_STACK,   /* its frame size may not lead to its caller */
    GO_LEAVES_GOROUTINE, /* it also never returns: the goroutine may move, or run on in another thread */
    GO_PREEMPTS,         /* its caller was interrupted by a signal */
    GO_ENDS_SIGNAL,      /* a handler returns to its first instruction; includes the byte before that */
};

struct go_frame {
    uint32_t bytes; /* by which the function has lowered the stack pointer */
    uint64_t end;   /* of the code for which that holds */
    enum go_role role;
};

/* False when the table does not cover the address. */
bool go_table_frame(struct go_table *table, uint64_t address, struct go_frame *frame);
