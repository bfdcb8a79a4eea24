/* The names under which an archive describes calls. Its writer and its views share them. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define FILTERED_CALLS "filtered::calls"
#define FILTERED_WAITS "filtered::waits"
#define FILTERED_TIME "filtered::time"
#define DETACHED_METRIC "overhead::detached"

/* Of a call's Leave: it goes on in the next archive; its nanoseconds with those before this archive. */
#define CONTINUES_ATTRIBUTE "continues"
#define LASTED_ATTRIBUTE "lasted"
/* Of a Leave: how many failed polls the call stands for. All but one are among the filtered calls too. */
#define POLLS_ATTRIBUTE "polls"
/* Of filtered calls: the nanoseconds of those that lay inside another call of their function. */
#define RECURSIVE_ATTRIBUTE "recursive"
/* Likewise: where they were made. */
#define CONTEXT_ATTRIBUTE "context"

/* A histogram of durations has an attribute for each bin that is used, and one for each power of two. */
#define BIN_ATTRIBUTE_FORMAT "from_%" G_GUINT64_FORMAT "_ns"
#define BUCKET_ATTRIBUTE_FORMAT "under_%" G_GUINT64_FORMAT "_ns"

enum {
    DURATION_BUCKETS = 40 /* the last has no upper end */
};

static inline unsigned duration_bucket(uint64_t nanoseconds)
{
    return MIN(nanoseconds ? g_bit_storage(nanoseconds) : 0, DURATION_BUCKETS - 1);
}
