#include "features/mpi/entries.h"

#include "base/job.h"
#include "base/varint.h"
#include "features/mpi/config.h"
#include "features/mpi/launchers.h"

void mpi_append_settings(struct journal_stream *session, const struct record_config *config)
{
    bool is_part = !config->command || config->pids->len || job_detect(&(struct launcher_job){0});
    journal_append(
        session,
        &(struct journal_entry){
            .kind = ENTRY_MPI,
            ENTRY_FIELDS([MPI_IS_PROFILE] = mpi_config(config)->profile, [MPI_IS_WHOLE_JOB] = !is_part)});
}

void mpi_append_process(struct journal_stream *stream, const struct mpi_process_record *record, bool is_guess)
{
    uint32_t rank = record->rank;
    uint32_t size = record->size;
    if (!size)
        launcher_read_rank(record, &rank, &size);
    g_autofree char *job = launcher_name_job(record);
    journal_append(stream,
                   &(struct journal_entry){
                       .kind = ENTRY_MPI_PROCESS,
                       .time = record->header.time,
                       ENTRY_FIELDS([PROCESS_PID] = record->pid, [PROCESS_RANK] = rank,
                                    [PROCESS_WORLD_SIZE] = size, [PROCESS_LAUNCHER] = record->launcher,
                                    [PROCESS_IS_DECODED] = record->size > 0, [PROCESS_IS_GUESS] = is_guess),
                       .texts = {job}});
}

void mpi_append_event(struct journal_stream *stream, const struct mpi_event_place *place,
                      const struct mpi_event *event, const struct mpi_event_count *count)
{
    uint64_t fields[EVENT_FIELDS];
    fields[EVENT_TID] = place->tid;
    fields[EVENT_FUNCTION] = place->function;
    fields[EVENT_AGE] = place->time - MIN(place->begin, place->time);
    fields[EVENT_KIND] = event->kind;
    fields[EVENT_FLAGS] = event->flags;
    fields[EVENT_COMM] = event->comm;
    fields[EVENT_MAKER] = event->maker;
    fields[EVENT_RANK] = event->rank;
    fields[EVENT_SIZE] = event->size;
    fields[EVENT_PEER] = zigzag_encode((uint64_t)(int64_t)event->peer);
    fields[EVENT_TAG] = zigzag_encode((uint64_t)(int64_t)event->tag);
    fields[EVENT_BYTES] = event->bytes;
    fields[EVENT_REQUEST] = event->request;
    fields[EVENT_COLLECTIVE] = event->collective;
    fields[EVENT_OTHER] = event->other;
    fields[EVENT_PEER_IN_WORLD] = event->peer_in_world;
    fields[EVENT_FIRST_SIDE] = event->first_side;
    uint32_t used = count ? EVENT_FIELDS : EVENT_COUNT;
    if (count) {
        fields[EVENT_COUNT] = count->count;
        fields[EVENT_SIZE_BITS] = count->size_bits;
        fields[EVENT_IDLE] = count->idle_ns;
    }
    /* A reader takes missing fields as 0. */
    while (used > EVENT_BYTES && !fields[used - 1])
        used--;
    journal_append(stream,
                   &(struct journal_entry){
                       .kind = ENTRY_MPI_EVENT, .time = place->time, .fields = fields, .field_count = used});
}
