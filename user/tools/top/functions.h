/* The functions that `top` has seen, of which a bounded number are listed. */
#pragma once

#include "journal/stack.h"

/* Weights are periods: nanoseconds, or events. */
struct top_function {
    char *name; /* still mangled */
    char *binary;
    uint64_t self; /* in this interval */
    uint64_t total;
    uint64_t self_ever;
    uint64_t last_sample; /* so that recursion counts once */
};

struct functions;

struct functions *functions_new(void);
void functions_free(struct functions *functions);

/* Any entry of the streams of symbols and of the session. */
void functions_read(struct functions *functions, const struct journal_entry *entry);

/* Valid until the interval ends. */
struct top_function *functions_find(struct functions *functions, struct frame frame);
/* Of struct top_function. Free the list. */
GList *functions_list(const struct functions *functions);

/* After each piece of the journal: forgets the binaries that no later sample can name. */
void functions_end_piece(struct functions *functions);
/* Where there are too many functions, also sets the least aside until they are sampled again. */
void functions_end_interval(struct functions *functions);
