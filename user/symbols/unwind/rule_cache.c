#include "symbols/unwind/rule_cache.h"

#include "base/pair_map.h"
#include "base/prefetch.h"
#include "base/table_memory.h"

/* All rows that touch one block of code compete for one set. */
enum {
    BLOCK_BYTES = 256,
    SETS = 1 << 14,
    WAYS_PER_LINE = 2,
    /* With four lines, all first ways would share a quarter of the processor's cache. */
    WAYS = 3 * WAYS_PER_LINE
};

struct way {
    uint64_t block;
    uint32_t binary;
    uint8_t first; /* offsets in the block */
    uint8_t last;
    struct rule rule;
};

struct rule_cache {
    struct way sets[SETS][WAYS]; /* the most recently used first */
};

struct rule_cache *rule_cache_new(void)
{
    return table_memory_new(sizeof(struct rule_cache));
}

void rule_cache_free(struct rule_cache *cache)
{
    g_aligned_free(cache);
}

static const struct rule *put_first(struct way *set, size_t replaced, struct way way)
{
    memmove(set + 1, set, replaced * sizeof *set);
    set[0] = way;
    return &set[0].rule;
}

const struct rule *rule_cache_find(struct rule_cache *cache, uint32_t binary, const struct rule_rows *rows,
                                   uint64_t address)
{
    uint64_t block = address / BLOCK_BYTES;
    uint8_t offset = address % BLOCK_BYTES;
    /* Hot code lies together, and so its sets share pages. */
    struct way *set = cache->sets[(block + pair_hash(0, binary)) % SETS];
    for (size_t i = WAYS_PER_LINE; i < WAYS; i += WAYS_PER_LINE)
        prefetch(&set[i]);
    for (size_t i = 0; i < WAYS; i++)
        if (set[i].block == block && set[i].binary == binary && set[i].first <= offset &&
            offset <= set[i].last)
            return i < WAYS_PER_LINE ? &set[i].rule : put_first(set, i, set[i]);

    uint64_t start = 0;
    struct way found = {block, binary, .rule = rule_rows_find(rows, address, &start)};
    found.first = (uint8_t)(offset - MIN(offset, address - start));
    found.last = (uint8_t)MIN(offset + found.rule.extent, BLOCK_BYTES - 1);
    return put_first(set, WAYS - 1, found);
}
