/* What the checks conclude: at most one finding for each cause, and what they could not look at. */
#pragma once

#include "base/table.h"

enum cause {
    CAUSE_OVERSUBSCRIPTION,
    CAUSE_BAD_PINNING,
    CAUSE_IMBALANCE,
    CAUSE_LOCK_WAITS,
    CAUSE_TINY_IO,
    CAUSE_SATURATED_DISK,
    CAUSE_SWAPPING,
    CAUSE_CGROUP_THROTTLING,
    CAUSE_MPI_WAITS,
    CAUSE_SHALLOW_IDLE,
    CAUSE_COUNT,
};

/* Seconds are summed over threads. */
struct loss {
    double lost_s;
    double whole_s; /* of which that is a part */
};

struct finding {
    enum cause cause;
    struct loss loss;
    const char *subject;
    const char *evidence;
    const char *remedy;
    const char *see; /* the arguments of `report` that show more */
};

struct verdict {
    struct finding of_cause[CAUSE_COUNT];
    const char *lacks[CAUSE_COUNT]; /* the option without which a cause cannot be ruled out */
    GStringChunk *texts;
};

/* Whether it is large enough to be reported. */
bool loss_matters(struct loss loss);

/*
 * A text for `lacks`: the option, unless the recording had it or could not have it. `otherwise` stands for
 * one that it had, and is NULL where that rules the cause out.
 */
const char *verdict_lack(const char *option, const char *otherwise);

/* Lasts as long as the verdict. */
const char *verdict_text(struct verdict *verdict, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Keeps it if it matters, and is the largest of its cause. */
void verdict_add(struct verdict *verdict, struct finding finding);

struct table *verdict_tabulate(const struct verdict *verdict);
