/* MPI's journal entries, whether BPF or the preload library has seen the calls. */
#pragma once

#include "format/mpi.h"
#include "journal/writer.h"
#include "record/config.h"

struct mpi_event_place {
    uint64_t time;
    uint64_t begin; /* of its call */
    uint32_t tid;
    uint32_t function;
};

/* Makes an event the total of so many. */
struct mpi_event_count {
    uint64_t count;
    uint64_t size_bits;
    uint64_t idle_ns;
};

void mpi_append_settings(struct journal_stream *session, const struct record_config *config);
void mpi_append_process(struct journal_stream *stream, const struct mpi_process_record *record,
                        bool is_guess);
/* `count` may be NULL. */
void mpi_append_event(struct journal_stream *stream, const struct mpi_event_place *place,
                      const struct mpi_event *event, const struct mpi_event_count *count);
