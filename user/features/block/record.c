/* Requests to block devices. */
#include "record/skeleton.h"

#include <stdlib.h>

#include "features/block/feature.h"
#include "format/block_io.h"
#include "record/option_group.h"
#include "record/source.h"

enum {
    ORIGINS_MAX = 1 << 16, /* far more than a machine's queues hold */
    REQUEST_ALIGNMENT = 8,
    REQUEST_NUMBER_BITS = 44,
};

/* Random, so that a request's number does not tell where the kernel's memory lies. */
static uint64_t request_shift;

static bool is_wanted(const struct record_config *config)
{
    return config_has_switch(config, &block_options);
}

static void *create(const struct source_setup *setup, G_GNUC_UNUSED GError **error)
{
    struct tracer_bpf *bpf = setup->bpf;
    struct bpf_program *programs[] = {bpf->progs.block_made, bpf->progs.block_prefixed,
                                      bpf->progs.block_issued, bpf->progs.block_completed,
                                      bpf->progs.block_requeued};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        bpf_program__set_autoload(programs[i], true);
    bpf_map__set_max_entries(bpf->maps.block_origins, ORIGINS_MAX);
    arc4random_buf(&request_shift, sizeof request_shift);
    return NULL;
}

static void describe(G_GNUC_UNUSED void *state, struct journal_stream *session)
{
    journal_append(session, &(struct journal_entry){.kind = ENTRY_BLOCK_DEVICE});
}

/* The bits that all kernel addresses share would only lengthen the journal. */
static uint64_t request_number(uint64_t address)
{
    return (address / REQUEST_ALIGNMENT + request_shift) % (UINT64_C(1) << REQUEST_NUMBER_BITS);
}

static void append_issue(struct journal_stream *stream, const struct block_issue_record *record)
{
    uint64_t time = record->header.time;
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_BLOCK_ISSUE,
                               .time = time,
                               ENTRY_FIELDS([ISSUE_REQUEST] = request_number(record->request),
                                            [ISSUE_OPERATION] = record->header.detail,
                                            [ISSUE_BYTES] = record->bytes, [ISSUE_SECTOR] = record->sector,
                                            [ISSUE_ISSUER] = record->issuer, [ISSUE_TID] = record->tid,
                                            [ISSUE_QUEUED] = record->submitted && record->submitted < time
                                                                 ? time - record->submitted
                                                                 : 0),
                               .texts = {record->disk},
                           });
}

static void append_end(struct journal_stream *stream, const struct block_end_record *record)
{
    journal_append(stream,
                   &(struct journal_entry){
                       .kind = ENTRY_BLOCK_COMPLETE,
                       .time = record->header.time,
                       ENTRY_FIELDS([COMPLETE_REQUEST] = request_number(record->request),
                                    [COMPLETE_OUTCOME] = record->header.detail,
                                    [COMPLETE_BYTES] = record->bytes, [COMPLETE_STATUS] = record->status),
                   });
}

static void consume(G_GNUC_UNUSED void *state, const struct record_header *header,
                    const struct delivery *delivery)
{
    if (header->kind == BLOCK_RECORD_ISSUE)
        append_issue(delivery->stream, (const void *)header);
    else
        append_end(delivery->stream, (const void *)header);
}

const struct source block_source = {
    .traits = SOURCE_CAN_WAIT,
    .ring = RING_BLOCK,
    .stream = STREAM_BLOCK,
    .overflow = GAP_BLOCK_RING,
    .is_wanted = is_wanted,
    .create = create,
    .describe = describe,
    .consume = consume,
};
