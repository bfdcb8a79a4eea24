/* What the keys of pieces and the frames of stacks stand for: a name, where it is from, and a category. */
#pragma once

#include "trace/reader.h"

/* page/model.js lists the same, in this order. The first four are the reader's thread states. */
enum category {
    CATEGORY_RUNNING,
    CATEGORY_RUNNABLE,
    CATEGORY_SLEEPING,
    CATEGORY_BLOCKED,
    CATEGORY_ALIVE, /* in an unknown state */
    CATEGORY_MPI,
    CATEGORY_OPENMP,
    CATEGORY_SYSCALL,
    CATEGORY_FUNCTION,
    CATEGORY_TASK,
    CATEGORY_IDLE,
    CATEGORY_INTERRUPT,
    CATEGORY_FILE,
};

/* Keys that always exist. Up to CATEGORY_ALIVE, a category is also the key of its state. */
enum {
    LABEL_OTHER_THREADS = CATEGORY_ALIVE + 1,
    LABEL_RARE,
};

/* Calls that count differently in the table of calls have keys of their own. */
enum call_kind {
    CALL_PLAIN = 0,
    CALL_RECURSIVE = 1, /* its time is within that of an outer call of the same function */
    CALL_UNTIMED = 2,   /* it was counted, but its return was not seen */
    CALL_CONTINUES = 4, /* in the next archive of a rotation, where it counts */
};

struct label {
    const char *name;
    const char *binary;
    enum category category;
    uint32_t key;
    uint32_t asleep_key; /* 0 until it is asked for */
    unsigned kind;       /* of call_kind's bits */
    const char *process; /* of a thread that may share its row with other processes; otherwise NULL */
};

struct labels;

struct labels *labels_new(const struct trace *trace);
void labels_free(struct labels *labels);

/* Labels that look alike have one key. */
uint32_t labels_key(struct labels *labels, const char *name, const char *binary, enum category category);
uint32_t labels_region_key(struct labels *labels, const struct trace_region *region);

/* For a thread that sleeps in that call. Waiting in MPI or OpenMP stays what it is. */
uint32_t labels_asleep_key(struct labels *labels, uint32_t call_key);

uint32_t labels_call_key(struct labels *labels, uint32_t plain_key, unsigned kind);

void labels_set_process(struct labels *labels, uint32_t thread_key, const char *process);

uint32_t labels_count(const struct labels *labels);
const struct label *labels_at(const struct labels *labels, uint32_t key);
