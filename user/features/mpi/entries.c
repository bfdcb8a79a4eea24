#include "features/mpi/entries.h"

#include "base/varint.h"
#include "features/mpi/launchers.h"

void mpi_append_process(struct journal_stream *stream, const struct mpi_process_record *record)
{
    uint32_t rank = record->rank;
    uint32_t size = record->size;
    if (!size)
        launcher_read_rank(record, &rank, &size);
    g_autofree char *job = launcher_name_job(record);
    journal_append(
        stream,
        &(struct journal_entry){
            .kind = ENTRY_MPI_PROCESS,
            .time = record->header.time,
            ENTRY_FIELDS([PROCESS_PID] = record->pid, [PROCESS_RANK] = rank, [PROCESS_WORLD_SIZE] = size,
                         [PROCESS_LAUNCHER] = record->launcher, [PROCESS_IS_DECODED] = record->size > 0),
            .texts = {job}});
}

void mpi_append_event(struct journal_stream *stream, const struct mpi_event_record *record)
{
    const struct mpi_event *event = &record->event;
    const uint64_t fields[] = {
        [EVENT_TID] = record->tid,
        [EVENT_FUNCTION] = record->function,
        [EVENT_AGE] = record->header.time - record->begin,
        [EVENT_KIND] = event->kind,
        [EVENT_FLAGS] = event->flags,
        [EVENT_COMM] = event->comm,
        [EVENT_MAKER] = event->maker,
        [EVENT_RANK] = event->rank,
        [EVENT_SIZE] = event->size,
        [EVENT_PEER] = zigzag_encode((uint64_t)(int64_t)event->peer),
        [EVENT_TAG] = zigzag_encode((uint64_t)(int64_t)event->tag),
        [EVENT_BYTES] = event->bytes,
        [EVENT_REQUEST] = event->request,
        [EVENT_COLLECTIVE] = event->collective,
        [EVENT_OTHER] = event->other,
    };
    journal_append(stream, &(struct journal_entry){.kind = ENTRY_MPI_EVENT,
                                                   .time = record->header.time,
                                                   .fields = fields,
                                                   .field_count = G_N_ELEMENTS(fields)});
}
