/* Block requests become counts, times and bytes by device and operation. */
#include "format/block_io.h"
#include "journal/thinning/activity.h"
#include "journal/thinning/reducer.h"

static void thin_block_issue(struct thinning *thinning, const struct journal_entry *entry)
{
    void *key = activity_key(ENTRY_BLOCK_ISSUE, entry_field(entry, ISSUE_REQUEST));
    if (activity_passes(thinning, entry))
        return;
    /* A request that was only partly done is issued again. */
    struct journal_entry *earlier = g_hash_table_lookup(thinning->pass.held, key);
    if (earlier && earlier->offset == UINT64_MAX)
        earlier->offset = 0;
    else
        activity_hold(thinning, key, entry);
}

static void thin_block_complete(struct thinning *thinning, const struct journal_entry *entry)
{
    static const char *const operations[BLOCK_OPERATIONS] = {
        "read", "write", "flush", "discard", "secure-erase", "write-zeroes", "zone", "passthrough"};
    void *key = activity_key(ENTRY_BLOCK_ISSUE, entry_field(entry, COMPLETE_REQUEST));
    struct journal_entry *issue = g_hash_table_lookup(thinning->pass.held, key);
    if (activity_passes(thinning, entry) || !issue)
        return;
    bool is_done = entry_field(entry, COMPLETE_OUTCOME) == BLOCK_DONE;
    g_autofree char *name = g_strconcat(
        issue->texts[0], " ", operations[MIN(entry_field(issue, ISSUE_OPERATION), BLOCK_PASSTHROUGH)], NULL);
    activity_add(thinning, ACTIVITY_BLOCK, name, is_done, is_done ? issue->time : thinning->pass.now,
                 entry_field(entry, COMPLETE_STATUS) ? 0 : entry_field(entry, COMPLETE_BYTES));
    issue->offset = UINT64_MAX;
    if (is_done)
        g_hash_table_remove(thinning->pass.held, key);
}

static void release(G_GNUC_UNUSED void *key, void *held, void *context)
{
    struct thinning *thinning = context;
    const struct journal_entry *entry = held;
    if (entry->kind == ENTRY_BLOCK_ISSUE && activity_is_thinned(thinning, entry) && !thinning->is_last)
        pass_emit_uncharged(thinning, entry);
}

/* What is still going on is left for the next thinning, which will see its end. */
static void finish(struct thinning *thinning)
{
    g_hash_table_foreach(thinning->pass.held, release, thinning);
}

static const struct reduce_rule rules[] = {
    {ENTRY_BLOCK_DEVICE, thin_activity_definition, DETAIL_BLOCK, 0, 0},
    {ENTRY_BLOCK_ISSUE, thin_block_issue, DETAIL_BLOCK, 60, 0},
    {ENTRY_BLOCK_COMPLETE, thin_block_complete, DETAIL_BLOCK, 20, 0},
    {0},
};

const struct reducer block_reducer = {.rules = rules, .finish = finish};
