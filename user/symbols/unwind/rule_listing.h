/* Going through all of a binary's unwind rules at once. */
#pragma once

#include "symbols/unwind/rules.h"

typedef void (*rule_sink)(void *context, uint64_t start, uint64_t end, const struct rule *rule);

/* What rule_table_find() gives for all code, by rising address. The rules' extents mean nothing. */
void rule_table_list(struct rule_table *table, rule_sink sink, void *context);
