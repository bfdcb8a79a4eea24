/*
 * Folds recursion that makes too many distinct stacks. A folded stack has the same functions and the same
 * leaf as the true one, so each function keeps its self and total time. docs/stacks.md shows the form.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define FOLDED_NAME "[folded]" /* also the region group of both marks */
#define ESTIMATED_NAME "[folded, estimated]"
#define NO_FUNCTION UINT32_MAX

enum {
    CONTEXTS_ALLOWED_LEAST = 500000,
    CONTEXTS_ALLOWED_PER_STACK = 4, /* a C++ compiler's sample adds under 3 */
    CONTEXTS_ALLOWED_MOST = 3000000,
};

/* How many calling contexts this many samples, calls and waits may have before recursion is folded. */
static inline uint64_t contexts_allowed(uint64_t stacks)
{
    return MIN(CONTEXTS_ALLOWED_LEAST + CONTEXTS_ALLOWED_PER_STACK * stacks, CONTEXTS_ALLOWED_MOST);
}

/* One frame of a stack. Stacks are arrays of these, outermost first. Functions are small numbers. */
struct recursion_level {
    uint32_t frame;    /* equal for equal frames */
    uint32_t function; /* NO_FUNCTION for a frame that is never part of a recursion */
    uint32_t inlined_count;
    const uint32_t *inlined;
};

/* One frame of a folded stack. */
struct folded_frame {
    enum {
        FOLDED_KEPT,      /* the true stack's frame at the level `value` */
        FOLDED_FUNCTION,  /* the function `value`, at no line */
        FOLDED_MARK,      /* FOLDED_NAME */
        FOLDED_ESTIMATED, /* ESTIMATED_NAME */
    } kind;
    uint32_t value;
};

/* Which functions' recursion is folded. */
struct recursions;

struct recursions *recursions_new(void);
void recursions_free(struct recursions *recursions);
/* Allows for functions below `count`. */
void recursions_reserve(struct recursions *recursions, uint32_t count);

/* Given every stack in turn, this chooses the functions whose recursion makes too many contexts. */
void recursions_scan(struct recursions *recursions, const struct recursion_level *levels, uint32_t depth);
/* Frees the memory that only serves the scan. */
void recursions_end_scan(struct recursions *recursions);
bool recursions_is_chosen(const struct recursions *recursions, uint32_t function);

/*
 * Of struct folded_frame, until the next call; NULL where there is nothing to fold. `outer` stands for what
 * lies outside the first level.
 */
const GArray *recursions_fold(struct recursions *recursions, uint64_t outer,
                              const struct recursion_level *levels, uint32_t depth);

/* Which marks a stack has. */
enum {
    FOLDED_HAS_MARK = 1,
    FOLDED_HAS_ESTIMATE = 2,
};

struct folded_counts {
    uint64_t samples;
    uint64_t estimated_samples;
    uint64_t calls_and_waits;
};

static inline void folded_counts_add(struct folded_counts *counts, uint8_t marks, uint64_t samples)
{
    counts->samples += marks & FOLDED_HAS_MARK ? samples : 0;
    counts->estimated_samples += marks & FOLDED_HAS_ESTIMATE ? samples : 0;
}

/* Ends a notice of folding with the counts, and what they mean for a report. */
void folded_counts_describe(const struct folded_counts *counts, GString *notice);
