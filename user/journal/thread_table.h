/*
 * The one reader of threads' lives in a journal: which thread has a tid at the moment, and when it begins, is
 * renamed and ends. Conversion, thinning and `top` each keep their own struct for a thread, and find it here.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "format/entries.h"

struct thread_start {
    const struct journal_entry *entry;
    uint32_t tid; /* the kernel's */
    uint32_t pid;
    uint32_t visible_tid; /* as the user sees them */
    uint32_t visible_pid;
    const char *comm;
    bool is_new;         /* it was created now, and not found at the start */
    bool is_bystander;   /* it is out of scope, and only named on the CPUs' timelines */
    bool starts_process; /* even if an earlier one with its pid was not seen to end */
};

/* Only the time is known of one whose end was lost, and whose tid another has now taken. */
struct thread_end {
    uint64_t time;
    bool exited; /* otherwise it left the scope */
    uint64_t wait_status;
    uint64_t cpu_ns; /* 0 when unknown */
    bool outlives_journal;
};

/* `thread` is what `begin` returned, and is never NULL. Entries about unknown threads are skipped. */
struct thread_visitor {
    /* NULL for a thread that is not to be followed. */
    void *(*begin)(void *self, const struct thread_start *start);
    /* The thread can still be found. */
    void (*end)(void *self, void *thread, const struct thread_end *end);
    /* ENTRY_RENAME or ENTRY_EXEC. */
    void (*rename)(void *self, void *thread, const struct journal_entry *entry);
    /* These two are optional. */
    void (*container)(void *self, void *thread, const struct journal_entry *entry);
    void (*cpu_time)(void *self, void *thread, const struct journal_entry *entry);
};

enum {
    RECENT_THREADS = 1024
};

struct thread_table {
    const struct thread_visitor *visitor;
    void *self;
    GHashTable *by_tid;
    /* In front of `by_tid`, since nearly every entry of a journal names a thread. */
    struct recent_thread {
        uint32_t tid;
        void *thread;
    } recent[RECENT_THREADS];
};

void thread_table_init(struct thread_table *table, const struct thread_visitor *visitor, void *self);
/* Ends and frees no thread. */
void thread_table_clear(struct thread_table *table);

/* Takes entries in time order. False for a kind that is not about a thread's life. */
bool thread_table_read(struct thread_table *table, const struct journal_entry *entry);

/* Does nothing unless it is alive. */
void thread_table_end(struct thread_table *table, uint32_t tid, const struct thread_end *end);

/* NULL unless it is alive. */
static inline void *thread_table_find(const struct thread_table *table, uint32_t tid)
{
    const struct recent_thread *recent = &table->recent[tid % RECENT_THREADS];
    return recent->thread && recent->tid == tid ? recent->thread
                                                : g_hash_table_lookup(table->by_tid, GUINT_TO_POINTER(tid));
}
