#include "symbols/unwind/rule_listing.h"

#include "symbols/unwind/common_rules.h"

enum {
    SLOW_LOOK_UPS_MAX = 1 << 22
};

struct rule_listing {
    struct rule_table *table;
    rule_sink sink;
    void *context;
    uint64_t reached;
    unsigned slow_look_ups;
};

/* Asks for one row after the other. A table may claim any range, so only the file's code is gone through. */
static void list_slowly(struct rule_listing *listing, struct frame_range range)
{
    const GArray *segments = rule_table_segments(listing->table);
    for (guint i = 0; i < segments->len; i++) {
        const GElf_Phdr *segment = &g_array_index(segments, GElf_Phdr, i);
        uint64_t end = MIN(range.end, segment->p_vaddr + segment->p_filesz);
        for (uint64_t at = MAX(MAX(range.start, segment->p_vaddr), listing->reached);
             at < end && listing->slow_look_ups < SLOW_LOOK_UPS_MAX; at = listing->reached) {
            struct rule rule = rule_table_find(listing->table, at);
            listing->reached = at + MIN((uint64_t)rule.extent + 1, end - at);
            listing->sink(listing->context, at, listing->reached, &rule);
            listing->slow_look_ups++;
        }
    }
}

static bool list_common_row(void *context, struct frame_range row, const struct rule *rule)
{
    struct rule_listing *listing = context;
    if (row.end > listing->reached) {
        listing->sink(listing->context, MAX(row.start, listing->reached), row.end, rule);
        listing->reached = row.end;
    }
    return true;
}

/* The entry of .eh_frame with that number, up to where the next one takes over. */
static void list_entry(struct rule_listing *listing, size_t number, uint64_t next_start)
{
    const struct common_rules *plain = rule_table_common(listing->table);
    struct frame_range range;
    common_rules_list(plain, frame_index_row(plain->index, number).description, next_start, &range,
                      list_common_row, listing);
    if (listing->reached >= range.end)
        return;
    /* Not even the first rule was plain, as with the entry that follows clone's gap. */
    if (listing->reached < range.start)
        range.start -= MIN(range.start, CLONE_GAP_BYTES);
    list_slowly(listing, range);
}

void rule_table_list(struct rule_table *table, rule_sink sink, void *context)
{
    struct rule_listing listing = {table, sink, context, 0, 0};
    g_autoptr(GArray) others = rule_table_other_ranges(table);
    guint other = 0;
    GBytes *index = rule_table_common(table)->index;
    size_t count = index ? frame_index_count(index) : 0;
    for (size_t number = 0; number <= count; number++) {
        uint64_t start = number < count ? frame_index_row(index, number).function : UINT64_MAX;
        for (; other < others->len && g_array_index(others, struct frame_range, other).start < start; other++)
            list_slowly(&listing, g_array_index(others, struct frame_range, other));
        if (number < count)
            list_entry(&listing, number,
                       number + 1 < count ? frame_index_row(index, number + 1).function : UINT64_MAX);
    }
}
