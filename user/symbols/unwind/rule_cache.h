/* Recently used unwind rules, by range of addresses. One per thread. */
#pragma once

#include "symbols/unwind/rule_rows.h"

struct rule_cache;

struct rule_cache *rule_cache_new(void);
void rule_cache_free(struct rule_cache *cache);

/* `binary` stands for `rows`, and is never 0 nor used for another. The result lasts until the next call. */
const struct rule *rule_cache_find(struct rule_cache *cache, uint32_t binary, const struct rule_rows *rows,
                                   uint64_t address);
