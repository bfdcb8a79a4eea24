/* Which processes loaded MPI, and whether the preload library heard from them: no table is empty in silence.
 */
#pragma once

#include "base/proc.h"
#include "journal/writer.h"

struct coverage;

struct coverage *coverage_new(void);
void coverage_free(struct coverage *coverage);

/* Pids are the kernel's. */
void coverage_note_mapping(struct coverage *coverage, uint32_t pid, const char *path);
void coverage_note_ring(struct coverage *coverage, uint32_t pid);
/* At its end, and at an exec. */
void coverage_forget(struct coverage *coverage, uint32_t pid, const char *command, uint32_t visible_pid);

/* At the end of the recording, once all processes are forgotten. */
void coverage_report(const struct coverage *coverage, struct journal_stream *session);
