/* One thread's calls, events and totals as journal entries: the same that BPF's records become. */
#pragma once

#include "format/calls.h"
#include "format/mpi_functions.h"
#include "format/preload.h"
#include "journal/stack.h"
#include "symbols/locator.h"

/* What all threads share. */
struct preload_journal {
    struct journal *journal;        /* NULL between journals, when entries are dropped */
    struct journal_stream *session; /* likewise */
    uint64_t generation;
    uint64_t start; /* before this, nothing belongs to any journal */
    const struct processes *processes;
    struct locator *locator;
    GHashTable *libraries; /* the numbers of their functions, by path */
    uint32_t next_function;
    uint64_t next_handle;
    uint64_t fields[CALL_WORDS + CALL_WORDS_MAX + STACK_FIELDS_MAX];
};

struct preloaded_process {
    uint32_t pid; /* the kernel's */
    bool is_introduced;
    struct mpi_process_record introduction;
    GHashTable *files; /* by their numbers in the process; NULL before the first */
    unsigned references;
};

struct thread_entries;

void preload_journal_init(struct preload_journal *journal, const struct processes *processes,
                          struct binaries *binaries);
void preload_journal_clear(struct preload_journal *journal);

struct preloaded_process *preloaded_process_new(uint32_t pid);
void preloaded_process_release(void *pointer);

/* `stream` is a number that no CPU and no other live thread has. */
struct thread_entries *thread_entries_new(struct preload_journal *journal, struct preloaded_process *process,
                                          uint32_t tid, uint64_t library_address, uint32_t stream);
void thread_entries_free(struct thread_entries *entries);
void thread_entries_flush(struct thread_entries *entries);
/* Before the journal ends. */
void thread_entries_close(struct thread_entries *entries);

/* Each takes a private copy, whose function is a row of the table. False for a path that cannot be true. */
bool entries_define_path(struct thread_entries *entries, const struct preload_path *path);
void entries_add_process(struct thread_entries *entries, const struct preload_process *record);
void entries_define_file(struct thread_entries *entries, const struct preload_file *record);
void entries_add_call(struct thread_entries *entries, const struct preload_call *call, unsigned flags,
                      bool has_path);
void entries_add_event(struct thread_entries *entries, const struct preload_event *record);
void entries_add_total(struct thread_entries *entries, const struct preload_total *total);
