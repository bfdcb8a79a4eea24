/* The sources' per-CPU rings, and the threads that empty them into the journal: one for every 16 CPUs. */
#pragma once

#include "record/gaps.h"
#include "record/tracer.h"

struct consumers;

/* Makes rings for the CPUs in `cpus`. Each wakes the epoll descriptor `poller` when it fills. NULL on
 * failure. */
struct consumers *consumers_new(struct tracer *tracer, struct binaries *binaries, const GArray *cpus,
                                int poller, GError **error);
void consumers_free(struct consumers *consumers);

/* Closes the streams into the former journal. Without one, nothing is read. */
void consumers_set_journal(struct consumers *consumers, struct journal *journal);

/* Journals every record up to `limit`. Mappings must be known that far, and must not change meanwhile.
 * False when some records wait for unwind rules. */
bool consumers_drain(struct consumers *consumers, uint64_t limit, bool may_wait, struct gap_log *gaps);
void consumers_flush(struct consumers *consumers);

uint64_t consumers_record_count(const struct consumers *consumers, enum ring_class class);
