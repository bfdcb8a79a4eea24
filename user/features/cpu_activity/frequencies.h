/*
 * Each CPU's frequency. Only some drivers announce changes, so a CPU is polled until its first announcement.
 * Polling reads what the kernel has noted, and interrupts no CPU.
 */
#pragma once

#include "journal/writer.h"

struct frequencies;

struct frequencies *frequencies_new(unsigned cpu_count);
void frequencies_free(struct frequencies *frequencies);

/* Every CPU's, as of a journal's start. */
void frequencies_append_first(struct frequencies *frequencies, struct journal_stream *stream);
/* Those that have changed unannounced. */
void frequencies_poll(struct frequencies *frequencies, struct journal_stream *stream, uint64_t now);
/* On several threads at once, but not during the other calls. */
void frequencies_announce(struct frequencies *frequencies, struct journal_stream *stream, uint64_t time,
                          uint32_t cpu, uint32_t kilohertz);
