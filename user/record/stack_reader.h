/* From the kernel chain and user snapshot in a record to a stack. All sources with stacks share one reader.
 */
#pragma once

#include "record/source.h"

/*
 * Fills the delivery's stack, and sets `end` to what follows it in the record. Every record of the scratch
 * `level` must come here, since BPF leaves out what it has sent before. If locator_must_wait() follows,
 * the caller does nothing more: the record will come again.
 */
enum stack_outcome stack_reader_read(struct stack_reader *reader, const struct sample_record *record,
                                     unsigned level, const struct delivery *delivery, const uint8_t **end);
