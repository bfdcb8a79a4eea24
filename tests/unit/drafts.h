/* Journals that a test writes in memory, and what conversion makes of them. */
#pragma once

#include "convert/convert.h"

enum {
    DRAFT_CPUS = 2,
    DRAFT_START = 1000,
    DRAFT_BINARY = BINARY_ID_FIRST,
    DRAFT_MAIN = 0x1000, /* the functions main and solve of that binary */
    DRAFT_SOLVE = 0x2000,
};

struct draft {
    int file;
    struct journal *journal;
    struct journal_stream *streams[STREAM_CLASSES][DRAFT_CPUS];
    struct stack_history histories[DRAFT_CPUS];
};

void draft_open(struct draft *draft);
/* The same, with a session that began at DRAFT_START. */
void draft_begin(struct draft *draft, bool cpu_timelines);
void draft_flush(struct draft *draft);
/* Leaves `file` open, for the caller to close. */
void draft_close(struct draft *draft);
/* Closes it all. The journal is finished at `end`, unless that is 0. */
void draft_convert(struct draft *draft, uint64_t end, struct conversion *conversion);

#define DRAFT_ADD(draft, class, cpu, ...) \
    journal_append((draft)->streams[class][cpu], &(struct journal_entry){__VA_ARGS__})

/* `creator` is 0 for a thread that was already there. */
void draft_thread(struct draft *draft, uint64_t time, uint32_t tid, uint32_t pid, uint32_t creator);
void draft_exit(struct draft *draft, uint64_t time, uint32_t tid, int code);
void draft_switch(struct draft *draft, uint64_t time, uint32_t cpu, uint32_t from, uint32_t to,
                  enum task_state state);
void draft_wake(struct draft *draft, uint64_t time, uint32_t waker, uint32_t tid);
/* In solve, called by main; and below that at `kernel_address`, unless it is 0. */
void draft_sample(struct draft *draft, uint64_t time, uint32_t cpu, uint32_t tid, uint64_t kernel_address);
void draft_gap(struct draft *draft, uint64_t from, uint64_t to, enum gap_cause cause, uint64_t count);
/* Flushes every stream first, as the recorder does. */
void draft_checkpoint(struct draft *draft, uint64_t time);

/* A line of text for each entry, in the order of the merge. */
GPtrArray *entry_lines(struct journal_reader *reader);
char *entry_line(const struct journal_entry *entry);
