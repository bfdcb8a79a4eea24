/* Messages, collectives and one-sided accesses that were only counted, as records of a metric. */
#pragma once

#include "convert/timeline.h"

/* The name and the description of two attributes. */
#define PEER_ATTRIBUTE "peer", "a rank in the communicator"
#define TAG_ATTRIBUTE "tag", "of the message"

struct counted_messages {
    /* Totals that agree in these are summed in a profile. */
    struct tally_site site;
    uint32_t region;
    uint32_t kind; /* an enum mpi_event_kind */
    uint32_t peer; /* this and the tag may be OTF2_UNDEFINED_UINT32 */
    uint32_t tag;
    uint64_t size_bits;

    uint64_t since;
    uint64_t until;
    uint64_t count;
    uint64_t sent;
    uint64_t received;
};

struct total_writer *total_writer_new(struct timeline *timeline);
void total_writer_free(struct total_writer *totals);
void total_writer_add(struct total_writer *totals, struct timeline_thread *thread,
                      const struct counted_messages *total);
void total_writer_end_thread(struct total_writer *totals, struct timeline_thread *thread);
