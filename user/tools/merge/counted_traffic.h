/*
 * From when on a rank's messages and collectives are partly totals. The nth send on the timeline is then no
 * longer the nth receive, even where both ends keep equally many.
 */
#pragma once

#include "tools/merge/source.h"

struct counted_traffic;

/* NULL for an archive without such totals. */
struct counted_traffic *counted_traffic_new(struct merge_source *source);
void counted_traffic_free(struct counted_traffic *counted);

/* A total is written after kept messages that followed it, so all of a rank's threads are read beforehand. */
void counted_traffic_begin_rank(struct counted_traffic *counted);
void counted_traffic_read_thread(struct counted_traffic *counted, uint32_t location);

/* In nanoseconds since the archive's start; INT64_MAX where all were kept. `comm` is an index. */
int64_t counted_traffic_since(const struct counted_traffic *counted, uint64_t comm, bool of_collectives);
