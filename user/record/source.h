/* A source of entries. Most are BPF programs that fill one class of ring, and the code that reads it. */
#pragma once

#include "journal/writer.h"
#include "record/config.h"
#include "record/gaps.h"
#include "symbols/locator.h"

struct stack_reader;
struct tracer;
struct tracer_bpf;

/* What the recording loop lends to its sources. It outlives them. */
struct source_host {
    const struct processes *processes;
    struct binaries *binaries;
    struct gap_log *gaps;
    int poller; /* an epoll descriptor; what becomes readable there brings the next round forward */
};

struct source_setup {
    const struct record_config *config;
    const struct tracer *tracer; /* has all its sources once they start */
    struct tracer_bpf *bpf;      /* opened and not yet loaded; no program is chosen */
    const struct processes *processes;
    unsigned cpu_count;           /* the highest CPU number, plus one */
    struct stack_reader **stacks; /* set by the first source, for the others */
    const struct source_host *host;
};

/* Where a record was found, and what the consuming thread has at hand. */
struct delivery {
    unsigned cpu;
    struct journal_stream *stream;
    struct locator *locator;
    struct stack *stack;
    uint64_t *fields; /* room for ENTRY_FIELDS_MAX */
};

enum source_trait {
    SOURCE_WITHOUT_BPF = 1 << 0, /* it also works where `bpf` is NULL */
    SOURCE_CAN_WAIT = 1 << 1,    /* its records may lie in their rings for seconds */
    SOURCE_ONLY_POLLS = 1 << 2,  /* it needs no mappings, and a round only as often as values are polled */
};

/* The first two functions are required. All but `consume` run on the recording's main thread. */
struct source {
    unsigned traits;
    bool (*is_wanted)(const struct record_config *config);
    /* Chooses its programs and sizes its maps. Returns the state that the others get, or sets the error. */
    void *(*create)(const struct source_setup *setup, GError **error);
    /* Before the BPF object goes. Not after `create` has failed. */
    void (*destroy)(void *state);
    /* Once BPF is loaded, and before its programs are attached. */
    void (*loaded)(void *state);
    /* Once BPF is attached and the tasks in scope are known, and before a command starts. */
    bool (*start)(void *state, GError **error);
    /* Off comes just before the last journal's end, so what is sent or written then still belongs to it. */
    void (*set_enabled)(void *state, bool enabled);

    /* With `consume`, each CPU has a ring of this class. */
    enum ring_class ring;
    enum stream_class stream;
    enum gap_cause overflow;
    /* On several threads at once, but on one at a time for each CPU. */
    void (*consume)(void *state, const struct record_header *record, const struct delivery *delivery);
    /* Like `consume`, for what its programs send through the ring of calls. Ignore other sources' kinds. */
    void (*consume_beside_calls)(void *state, const struct record_header *record,
                                 struct journal_stream *stream);
    /* Journals what the source holds outside its rings: overdue ones at each round, and all before a cut. */
    void (*collect)(void *state, bool all);

    /*
     * For a channel of its own: journals what came up to `limit`, once tasks and mappings are known that far.
     * Returns its progress mark, the time before which nothing more will come. Checkpoints stay behind that.
     */
    uint64_t (*drain)(void *state, uint64_t limit);
    /* Before a checkpoint, for its own streams. */
    void (*flush)(void *state);
    /* The nanoseconds that it has cost the busiest thread so far, where no ring or probe accounts for them.
     */
    uint64_t (*cost)(void *state);

    /* Also after a CPU has come back. Perf's own reports are to go to the event `side_band`. */
    bool (*attach_cpu)(void *state, unsigned cpu, int side_band, GError **error);
    void (*detach_cpu)(void *state, unsigned cpu);
    /* Once a round: how often recorded threads have fallen asleep on that CPU since the last. */
    void (*threads_slept)(void *state, unsigned cpu, uint64_t sleeps);

    /* Each task record, in time order, after the processes have been told. */
    void (*task_changed)(void *state, const struct task_record *record);
    /* True while probes are still being attached to processes that started recently. */
    bool (*is_attaching)(void *state);
    /* Code was mapped, by any process on the machine. */
    void (*mapped)(void *state, uint32_t visible_pid, const struct mapping_report *report, uint64_t time);

    /* Halves its rate, and journals that. Returns the halvings so far, or 0 when it cannot. */
    unsigned (*slow_down)(void *state, const char *reason);
    /* The nanoseconds that its probes add to one call of a function; 0 for one that is not its own. */
    uint64_t (*call_cost)(void *state, uint32_t function);
    /* Whether the function is one of those that make sense only together, such as sends and receives. */
    bool (*is_essential)(void *state, uint32_t function);
    /* The function's name if the user chose it by that, and not by a wildcard or with its library; or NULL.
     */
    const char *(*chosen_name)(void *state, uint32_t function);
    /* Takes that function's probes off for good, without waiting for the kernel. Returns its name, or NULL.
     */
    const char *(*detach_function)(void *state, uint32_t function);

    /* What conversion must know about it, at the start of each journal. It may be read several times. */
    void (*describe)(void *state, struct journal_stream *session);
    /* After each journal has begun; with NULL before it ends, when the source must free its own streams. */
    void (*set_journal)(void *state, struct journal *journal);
    /* Between rounds of consuming. `session` takes gaps, notices and late definitions; NULL between journals.
     */
    void (*tidy)(void *state, uint64_t now, struct journal_stream *session);
};

/* The recorder's own. */
extern const struct source stacks_source, sched_source, samples_source;

/* Those that the configuration asks for, the features' included. Each may build on those before it. */
GPtrArray *sources_wanted(const struct record_config *config);

/* Whether every one of those has the trait. */
bool sources_all_have(const struct record_config *config, enum source_trait trait);
