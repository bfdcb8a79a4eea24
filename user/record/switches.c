/* Context switches and wake-ups. */
#include "record/skeleton.h"

#include "record/source.h"

static bool is_wanted(const struct record_config *config)
{
    return config->scheduling;
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    if (!setup->bpf)
        return NULL;
    /* The switch program is always loaded, because it also reports exits. */
    setup->bpf->rodata->settings.scheduling = true;
    bpf_program__set_autoload(setup->bpf->progs.task_woken, true);
    return NULL;
}

static void consume_missed_switch(const struct missed_switch_record *record, struct journal_stream *stream)
{
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_SWITCH,
                               .time = record->switched_at,
                               ENTRY_FIELDS([SCHED_FROM] = TID_OTHER, [SCHED_TO] = record->to,
                                            [SCHED_STATE] = STATE_RUNNABLE, [SCHED_WAS_MISSED] = true),
                           });
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *header,
                    const struct delivery *delivery)
{
    if (header->kind == RECORD_MISSED_SWITCH) {
        consume_missed_switch((const void *)header, delivery->stream);
        return;
    }
    const struct sched_record *record = (const void *)header;
    journal_append(delivery->stream, &(struct journal_entry){
                                         .kind = header->kind == RECORD_SWITCH ? ENTRY_SWITCH : ENTRY_WAKE,
                                         .time = header->time,
                                         ENTRY_FIELDS([SCHED_FROM] = record->from, [SCHED_TO] = record->to,
                                                      [SCHED_STATE] = header->detail),
                                     });
}

const struct source sched_source = {
    .traits = SOURCE_WITHOUT_BPF | SOURCE_CAN_WAIT,
    .ring = RING_SCHED,
    .stream = STREAM_SCHED,
    .overflow = GAP_SCHED_RING,
    .is_wanted = is_wanted,
    .create = create,
    .consume = consume,
};
