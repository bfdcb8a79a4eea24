/* The messages that an archive only counts: the events of its metric filtered::messages. */
#pragma once

#include "trace/reader.h"

enum message_operation {
    MESSAGES_SENT,
    MESSAGES_RECEIVED,
    MESSAGES_COLLECTIVE,
    MESSAGES_PUT,
    MESSAGES_GOT,
    MESSAGES_ACCUMULATED,
    MESSAGE_OPERATIONS,
};

/* A message may be kept at one end and counted at the other. */
struct message_totals {
    enum message_operation operation;
    const struct trace_region *region;   /* the function that posted them */
    const struct trace_context *context; /* its call site; this and the next may be NULL */
    const struct trace_comm *comm;
    int32_t world_peer; /* the root of a collective; this and the next two are TRACE_ABSENT if mixed */
    int32_t tag;
    int32_t bits; /* the binary digits of each one's size */
    uint64_t count;
    uint64_t sent_bytes;
    uint64_t received_bytes;
    /* They were posted after all kept ones before `since`, and before all kept ones after it. */
    uint64_t since;
    uint64_t last; /* when the last one was */
};

struct message_totals_reader {
    const struct reader *reader;
    uint32_t region, context, comm, operation, peer, tag, bits, age, since;
};

void message_totals_reader_init(struct message_totals_reader *keys, const struct reader *reader);

bool metric_is_message_totals(const struct trace_metric *metric);

/* From a visitor's `metric`. False for another metric. */
bool message_totals_read(const struct message_totals_reader *keys, const struct trace_location *location,
                         uint64_t time, const struct trace_metric *metric, const double *values,
                         struct message_totals *totals);
