#include "convert/replayer.h"

#include "base/feature.h"

static bool takes(const struct replayer *replayer, const struct journal_entry *entry)
{
    return (entry->kind >= replayer->first_kind && entry->kind <= replayer->last_kind) ||
           (replayer->later_kind && entry->kind == replayer->later_kind);
}

static const struct active_replayer *find_or_create(struct timeline *timeline,
                                                    const struct journal_entry *entry)
{
    FOR_REPLAYERS_WITH (read, active, timeline)
        if (takes(active->replayer, entry))
            return active;
    FOR_FEATURE_PARTS (replayer, replayer, replayers) {
        if (!takes(replayer, entry))
            continue;
        timeline->replayers =
            g_renew(struct active_replayer, timeline->replayers, timeline->replayer_count + 1);
        timeline->replayers[timeline->replayer_count] =
            (struct active_replayer){replayer, replayer->create(timeline)};
        if (replayer->enter_call)
            timeline->call_owners[replayer->function_kind] = timeline->replayer_count + 1;
        return &timeline->replayers[timeline->replayer_count++];
    }
    return NULL;
}

void replayers_read(struct timeline *timeline, const struct journal_entry *entry)
{
    const struct active_replayer *active = find_or_create(timeline, entry);
    if (active)
        active->replayer->read(active->state, entry);
}

uint32_t replayers_find_region(struct timeline *timeline, uint64_t function)
{
    FOR_REPLAYERS_WITH (find_region, active, timeline)
        return active->replayer->find_region(active->state, function);
    return NO_REFERENCE;
}

void replayers_classify(enum function_kind kind, const char *name, struct catalog_region *region)
{
    FOR_FEATURE_PARTS (replayer, replayer, replayers)
        if (replayer->classify && replayer->function_kind == kind)
            replayer->classify(name, region);
}

void replayers_clear(struct timeline *timeline)
{
    FOR_REPLAYERS_WITH (destroy, active, timeline)
        active->replayer->destroy(active->state);
    g_free(timeline->replayers);
}
