/*
 * Folds the recursion in a journal's stacks. Functions are known only once frames have names, so the journal
 * is read twice before it is replayed: for its frames, and then for the recursions to fold.
 */
#pragma once

#include "convert/frames.h"
#include "convert/session.h"
#include "format/recursion.h"

/* The binary of the frames that folding makes. Their address is a site. */
#define BINARY_ID_FOLDED UINT32_MAX

struct stack_folding;

/* Numbers every frame of the journal. */
struct stack_folding *stack_folding_new(struct journal_reader *reader, struct frames *frames);
void stack_folding_free(struct stack_folding *folding);

/* After the frames have been named. False when there is no recursion to fold. */
bool stack_folding_scan(struct stack_folding *folding, struct journal_reader *reader,
                        struct catalog *catalog);

/* For any thread. Both stacks have the outermost frame first. False, with `folded` untouched, where there is
 * nothing to fold. */
bool stack_folding_apply(struct stack_folding *folding, const struct frame *stack, uint32_t depth,
                         GArray *folded);

/* The site of FOLDED_NAME or ESTIMATED_NAME. */
uint32_t stack_folding_mark(const struct stack_folding *folding, bool is_estimated);

/* Adds the archive's properties and notices. */
void stack_folding_report(const struct stack_folding *folding, const struct catalog *catalog,
                          const struct folded_counts *counts, struct session *session);
