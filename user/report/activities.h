/* What threads were doing in given stretches of time: the reason why a rank was late. */
#pragma once

#include "report/view.h"

enum activity_kind {
    ACTIVITY_COMPUTING,
    ACTIVITY_PREEMPTED,
    ACTIVITY_IO,
    ACTIVITY_MPI,
    ACTIVITY_SLEEPING,
    ACTIVITY_BLOCKED,
    ACTIVITY_UNKNOWN,
    ACTIVITY_KIND_COUNT,
};

extern const char *const activity_kind_names[ACTIVITY_KIND_COUNT];

/* Questions with one `account` are summed. */
struct stretch {
    uint64_t from;
    uint64_t to;
    uint32_t place; /* the index of a location */
    uint32_t account;
};

struct activity {
    uint32_t account;
    enum activity_kind kind;
    const char *what; /* a function, a task, or a call with its file; NULL when the archive cannot say */
    double ns;
};

/*
 * An array of struct activity, whose times add up to those of the stretches. Their texts last as long as
 * `texts`. Sorts the stretches. NULL on failure.
 */
GArray *activities_find(struct reader *reader, GArray *stretches, GStringChunk *texts, GError **error);

/* "computing in solve", "preempted by backup (812)" */
char *activity_describe(const struct activity *activity);
