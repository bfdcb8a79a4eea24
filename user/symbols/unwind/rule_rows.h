/*
 * All unwind rules of a binary as one sorted list. A sandbox makes it from the file's tables, so that the
 * recorder needs only a binary search.
 */
#pragma once

#include "symbols/unwind/rules.h"

/* The sandbox's side. Add rows by rising address; what lies between them has no rule. */
struct rule_packer;

struct rule_packer *rule_packer_new(void);
void rule_packer_add(struct rule_packer *packer, uint64_t start, uint64_t end, const struct rule *rule);
/* Frees the packer. */
GBytes *rule_packer_finish(struct rule_packer *packer);

/* The recorder's side. Threads may share it. */
struct rule_rows;

/* Keeps a reference to the bytes. NULL unless all of them are sound. */
struct rule_rows *rule_rows_unpack(GBytes *packed);
void rule_rows_free(struct rule_rows *rows);

/* The rule, which lasts as long as the rows, and the lowest address from which it holds. */
struct rule rule_rows_find(const struct rule_rows *rows, uint64_t address, uint64_t *start);
