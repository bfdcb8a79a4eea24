/* From BPF's records about MPI to the journal. */
#pragma once

#include "format/mpi.h"
#include "journal/writer.h"

void mpi_append_process(struct journal_stream *stream, const struct mpi_process_record *record);
void mpi_append_event(struct journal_stream *stream, const struct mpi_event_record *record);
