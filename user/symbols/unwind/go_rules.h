/* Unwind rules from Go's function table. */
#pragma once

#include "symbols/unwind/rules.h"

/* False when the table does not cover the address. */
bool go_rules_find(struct go_table *table, uint64_t address, struct rule *rule);
