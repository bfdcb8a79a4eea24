#include "convert/replayer.h"

static const struct replayer *const replayers[] = {
    &calls_replayer,  &block_replayer,    &cpu_activity_replayer, &counters_replayer, &tracepoints_replayer,
    &series_replayer, &overhead_replayer, &thinned_replayer,      &mpi_replayer};

static bool takes(const struct replayer *replayer, const struct journal_entry *entry)
{
    return entry->kind >= replayer->first_kind && entry->kind <= replayer->last_kind;
}

static const struct active_replayer *find_or_create(struct timeline *timeline,
                                                    const struct journal_entry *entry)
{
    FOR_REPLAYERS_WITH (read, active, timeline)
        if (takes(active->replayer, entry))
            return active;
    for (size_t i = 0; i < G_N_ELEMENTS(replayers); i++) {
        if (!takes(replayers[i], entry))
            continue;
        timeline->replayers =
            g_renew(struct active_replayer, timeline->replayers, timeline->replayer_count + 1);
        timeline->replayers[timeline->replayer_count] =
            (struct active_replayer){replayers[i], replayers[i]->create(timeline)};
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

void replayers_clear(struct timeline *timeline)
{
    FOR_REPLAYERS_WITH (destroy, active, timeline)
        active->replayer->destroy(active->state);
    g_free(timeline->replayers);
}
