/* Interrupts, as far as the source of idle states needs them too: they are what ends those. */
#pragma once

#include "record/source.h"

/* The programs for the entries of hard interrupts, and with `all` those for exits and soft ones. */
void irq_choose_programs(struct tracer_bpf *bpf, bool all);

void irq_append_names(struct journal_stream *session);
void irq_append(struct journal_stream *stream, const struct record_header *header);
