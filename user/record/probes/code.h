/* The control flow of a binary's functions. Call this in a sandbox. */
#pragma once

#include "record/probes/instruction.h"
#include "record/probes/symbol_list.h"

/* A function, or a part of one that lies apart. */
struct code_piece {
    uint64_t start;
    uint64_t end;
    GArray *instructions;
    GHashTable *labels; /* where its own jumps lead */
    /* It is code throughout, and all of it is understood. Otherwise only its start is sure to be code. */
    bool is_sound;
    int height; /* belongs to code.c */
};

#define FOR_INSTRUCTIONS(each, piece)                                                  \
    for (const struct instruction *(each) = (const void *)(piece)->instructions->data; \
         (piece)->instructions->len && (each) <= piece_last(piece); (each)++)

static inline const struct instruction *piece_last(const struct code_piece *piece)
{
    return &g_array_index(piece->instructions, struct instruction, piece->instructions->len - 1);
}

static inline bool piece_holds(const struct code_piece *piece, uint64_t address)
{
    return address >= piece->start && address < piece->end;
}

struct code;

/* `trusts_imports`: functions of other binaries return, and call nothing back. */
struct code *code_new(struct image *image, const struct symbol_list *symbols, bool trusts_imports);
void code_free(struct code *code);

/* The piece that holds the address; NULL when neither symbols nor unwind tables give its bounds. */
const struct code_piece *code_piece(struct code *code, uint64_t address);
/* The same, but from the address on, and never NULL. */
const struct code_piece *code_function(struct code *code, uint64_t address);

bool code_has_unwind_entry(const struct code *code, uint64_t address);
struct rule code_rule(const struct code *code, uint64_t address);
bool code_is_stub(const struct code *code, uint64_t address);
/* The binary's own function that a stub leads to, unless another is preloaded; or 0. It is slow. */
uint64_t code_behind_stub(const struct code *code, uint64_t stub);

/* Whether a computed jump may be a tail call. */
bool code_may_jump_out(const struct code *code, const struct code_piece *piece,
                       const struct instruction *jump);

/* Whether control may run past its last instruction, into what follows. */
bool piece_falls_through(const struct code_piece *piece);

/*
 * Whether nothing that the function may run can unwind, switch stacks or look at its return address. Unless
 * that holds for the whole program, all of it must be known, and must neither recurse nor nest deeply.
 */
bool code_is_closed(struct code *code, uint64_t function);

/* Appends the addresses of the functions among which an IFUNC resolver picks. */
void code_list_implementations(struct code *code, uint64_t resolver, GArray *addresses);
