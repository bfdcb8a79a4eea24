/*
 * What the rules share. Each pass runs all entries through the same rules. The first, the scan, writes
 * nothing: it learns how long each wait, call and name lasts, so that later ones can judge it at its start.
 */
#pragma once

#include "base/pair_map.h"
#include "base/units.h"
#include "journal/stack.h"
#include "journal/thinning/thinning.h"
#include "journal/thread_table.h"

#define NO_SPAN UINT32_MAX
#define STILL_OPEN UINT64_MAX

struct thin_process {
    uint64_t weight; /* running time; without scheduling, lifetime */
    uint64_t end;
    const char *comm;
    uint32_t live_threads;
    struct thin_thread *aggregate;
};

struct thin_thread {
    struct thin_process *process; /* NULL for a bystander */
    uint64_t weight;
    uint64_t begin;
    uint64_t end;
    bool is_first; /* of its process */

    /* The rest begins anew with each pass. */
    struct thin_life {
        uint64_t fields[THREAD_CREATOR + 1];
        char comm[2 * COMM_BYTES];
        const char *container;
        struct thin_thread
            *owner; /* of its entries: itself, or an aggregate thread; NULL before the window */
        uint32_t name_span;
        uint64_t named_at;
        uint64_t credit; /* of sampled weight */
        bool has_credit;

        enum task_state state;
        uint64_t since;
        uint32_t cpu;
        bool state_known;
        bool state_shown; /* by an entry that was kept */
        bool keeps_wait;
        uint64_t hidden_waits; /* tallied by an earlier thinning, and so looking like running */
        uint64_t left_cpu_at;
        uint32_t wait_span;
        uint32_t stack_span;

        GArray *open_calls;
        bool has_called;
    } life;
};

/* What is summed over a slot. It is written with the time of the last addition, when its thread was running.
 */
struct sum {
    struct sum_key {
        const struct thin_thread *thread;
        uint64_t numbers[3];
    } key;
    uint64_t began; /* at first, the time of the first addition */
    uint64_t additions;
    struct journal_entry entry;
    GArray *growing_fields; /* for a rule that cannot tell their number in advance; freed with the sum */
    uint64_t fields[];
};

struct thinning {
    struct journal_reader *reader;
    const atomic_bool *stop;
    bool is_last;
    uint8_t levels[DETAILS];

    /* From the scan. */
    struct size_budget budget;
    uint64_t start; /* of the window, if there is one */
    uint64_t end;
    uint64_t overhead_elapsed; /* by the last estimate */
    bool is_cut;
    bool is_dump;
    bool is_continued; /* by the next journal of a rotation */
    bool scheduling;
    bool symbols_cut;
    uint64_t damaged_bytes;
    uint64_t session_period; /* 0 when it varies */
    uint64_t first_period;
    double sampled_weight;
    uint64_t sample_count;
    unsigned halvings;
    GStringChunk *texts;
    GHashTable *definitions; /* names and counts, by kind and number */
    GByteArray *spans;       /* for each, the binary digits of its length */
    GPtrArray *threads;
    GPtrArray *processes;
    struct thin_files *files;

    /* Of the pass at hand. */
    struct thin_pass {
        struct journal *out; /* NULL in the scan */
        uint64_t now;        /* never before the start */
        bool in_window;
        uint64_t costs[DETAILS + 1]; /* the last is what cannot be thinned */
        uint32_t next_span;
        uint32_t next_thread;
        uint32_t phases; /* of sampling, that were given out */
        GHashTable *streams;
        struct thread_table live_threads;
        GHashTable *processes; /* the latest with each pid */
        GPtrArray *aggregates;
        GHashTable *named_aggregates;
        GHashTable *sums[DETAILS];
        uint64_t slots[DETAILS];
        GHashTable *seen; /* definitions */
        GHashTable *held; /* entries, of what is going on in a CPU or a device */
        GHashTable *series;
        struct pair_map contexts; /* by their hash: one in 2^context_shift of the distinct ones */
        unsigned context_shift;
        struct pair_map frames; /* that were kept */
        struct thin_thread nobody;
        uint8_t functions_used[(UINT16_MAX + 1) / CHAR_BIT];
    } pass;
    struct stack stack;
    uint64_t fields[ENTRY_FIELDS_MAX];
};

typedef void thinning_rule(struct thinning *thinning, const struct journal_entry *entry);

/* Streams that no CPU has, for what would break another's order. */
enum {
    CPU_OF_TALLIES = 0xfffe,
    CPU_OF_HANDLES = 0xfffd,
    CPU_OF_RANKS = 0xfffc,
};

static inline unsigned binary_digits(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* rules.c */
/* Gathers the rules of all features; before the other three. */
void rules_prepare(void);
void rules_apply(struct thinning *thinning, const struct journal_entry *entry);
enum detail rules_detail(const struct journal_entry *entry);
uint64_t rules_cost(const struct journal_entry *entry);

/* pass.c */
void pass_begin(struct thinning *thinning, struct journal *out);
void pass_end(struct thinning *thinning);
/* Into the stream that the entry names. */
void pass_emit(struct thinning *thinning, const struct journal_entry *entry);
void pass_emit_uncharged(struct thinning *thinning, const struct journal_entry *entry);
/* Of the definitions that are the same. */
bool pass_is_first(struct thinning *thinning, const struct journal_entry *entry);
void pass_emit_once(struct thinning *thinning, const struct journal_entry *entry);
/* Every entry with a stack must be followed, kept or not. False when it has none. */
bool pass_follow_stack(struct thinning *thinning, const struct journal_entry *entry, uint32_t first);
/* With `first` fields from `thinning->fields`, and then the stack that was followed last in its stream. */
void pass_emit_with_stack(struct thinning *thinning, const struct journal_entry *entry, uint32_t first);
/* Zeros at first. `like` gives its kind, stream, time, text and greatest number of fields. */
struct sum *pass_sum(struct thinning *thinning, struct sum_key key, const struct journal_entry *like);
void pass_flush_sums(struct thinning *thinning);
/* One block for g_free(). */
struct journal_entry *entry_copy(const struct journal_entry *entry);

uint32_t span_open(struct thinning *thinning);
/* Sets it to NO_SPAN. */
void span_close(struct thinning *thinning, uint32_t *span, uint64_t began);
/* It reaches into the window, and is long enough for the level or still open. */
bool span_stays(const struct thinning *thinning, uint32_t span, enum detail detail);

/* threads.c */
extern const struct thread_visitor thin_thread_visitor;
/* For all that thread_table_read() takes. */
thinning_rule thin_thread;
struct thin_thread *threads_find(const struct thinning *thinning, uint64_t tid);
/* Sets the tid to that of the thread's aggregate, if it has one. Never NULL. */
struct thin_thread *threads_owner(struct thinning *thinning, uint64_t *tid);
bool threads_is_process_folded(const struct thinning *thinning, const struct thin_process *process);
/* One that is alive cannot until the end, and costs nothing until then: no level would help. */
bool threads_can_be_folded(const struct thinning *thinning, const struct thin_thread *thread);
/* Known even before the window. */
bool threads_will_be_folded(const struct thinning *thinning, const struct thin_thread *thread);
void threads_enter_window(struct thinning *thinning);
void threads_finish(struct thinning *thinning);

static inline bool thread_is_folded(const struct thin_thread *thread)
{
    return thread->life.owner && thread->life.owner != thread;
}

/* waits.c */
thinning_rule thin_switch, thin_offline, thin_wake, thin_state, thin_wait_stack, thin_wait_tally;
void waits_count_thread(struct thinning *thinning, struct thin_thread *thread);
void waits_end_thread(struct thinning *thinning, struct thin_thread *thread, bool exited);

/* measures.c */
thinning_rule thin_sample, thin_gap;

/* session.c */
thinning_rule scan_session, thin_session, thin_overhead;
/* What the scan found in a definition: a text, or a count. */
void *session_definition(const struct thinning *thinning, enum entry_kind kind, uint64_t first,
                         uint64_t second);
void session_write_marks(struct thinning *thinning);

/* symbols.c */
void symbols_write(struct thinning *thinning);
