/*
 * Follows each thread through an archive, and tells a view what the thread is doing: its state, its CPU, its
 * open calls, and their stacks. A view gives the callbacks that it needs, and reads the rest from the walker:
 *
 *     static void on_call_leave(void *self, const struct walker *walker, const struct walker_call *call)
 *     {
 *         if (walker->in_thread && !call->is_recursive)
 *             *(uint64_t *)self += time_range_overlap(walker->range, call->since, walker->time);
 *     }
 *
 *     walker_run(reader, range, &(struct walker_visitor){.call_leave = on_call_leave}, &total_ns, error);
 *
 * A stack is a chain of contexts: that of a sample, an open call or a wait leads through `parent` to the
 * outermost frame. During a callback, reader_number() and its kin give the attributes of the event.
 */
#pragma once

#include "trace/reader.h"
#include "trace/time_range.h"

/* Any entered region that is not a wait. On a CPU's location these are tasks, interrupts and idle states. */
struct walker_call {
    const struct trace_context *context;
    uint64_t since;
    bool is_recursive; /* an outer call of the same region is open */
};

/* A thread's time in one state, within the range. */
struct stay {
    enum thread_state state;
    struct time_range span;
    double seconds;
    const struct trace_context *context; /* of a wait that is on the timeline; otherwise NULL */
    /*
     * True for the short waits that --max-size left only as a total, somewhere in the span. The timeline
     * shows the thread as running there, so a total of negative running time follows each such total.
     */
    bool is_total;
};

struct walker {
    const struct trace *trace;
    struct time_range range;
    const struct trace_location *location;
    uint64_t time; /* of the event */

    /* All that follows starts afresh with each location, and where a thread begins or has ended. */
    bool in_thread;             /* false on a CPU or a device, and in archives that begin no threads */
    struct trace_thread thread; /* all zeros outside one */
    uint64_t thread_since;
    /* It stands for threads that were folded into it, or recorded elsewhere. Its timeline has no stays. */
    bool is_aggregate;

    enum thread_state state;
    enum thread_state previous_state;
    uint64_t state_since;
    const struct trace_context *wait; /* NULL while it runs */
    int32_t cpu;                      /* where it runs, or ran last; TRACE_ABSENT when unknown */
    struct time_range last_turn;      /* the latest on a CPU that is over, and had a length */
    uint64_t earlier_turn_end;        /* of the one before that */

    struct walker_call *calls; /* the open ones, outermost first */
    uint32_t call_count;
    uint32_t outermost[TRACE_PARADIGMS]; /* its index in `calls` plus one, or 0 */

    /* Within the range, and complete in `thread_end`. */
    uint64_t spent_ns[THREAD_STATE_COUNT];
    uint64_t folded_threads;
};

/*
 * Any member may be NULL. The order of events is that of a `struct trace_visitor`. The two `_begin` callbacks
 * see what has just begun. All others come before their event takes effect, so the walker still shows what
 * the thread was doing up to that moment.
 */
struct walker_visitor {
    void (*location_begin)(void *self, const struct walker *walker);
    void (*thread_begin)(void *self, const struct walker *walker);
    /* Where the archive is cut, calls are still open here or in `location_end`. They are never left. */
    void (*thread_end)(void *self, const struct walker *walker, const struct trace_thread_end *end);
    void (*location_end)(void *self, const struct walker *walker);

    /* `wait` is NULL for a change to THREAD_RUNNING, which also lies between two waits that adjoin. */
    void (*state_change)(void *self, const struct walker *walker, const struct trace_context *wait);
    /* Once a stay is over: after its `state_change`, or before `thread_end`. */
    void (*stay)(void *self, const struct walker *walker, const struct stay *stay);
    void (*cpu_change)(void *self, const struct walker *walker, int32_t cpu);
    void (*call_enter)(void *self, const struct walker *walker, const struct trace_context *context);
    void (*call_leave)(void *self, const struct walker *walker, const struct walker_call *call);

    /* Only samples and stays are kept to the range. */
    void (*sample)(void *self, const struct walker *walker, const struct trace_context *context,
                   const struct trace_generator *generator, double weight);
    /* Also those from which the walker has taken a CPU or totals. */
    void (*metric)(void *self, const struct walker *walker, const struct trace_metric *metric,
                   const double *values);
    void (*io)(void *self, const struct walker *walker, const struct trace_io *io);
    void (*mpi)(void *self, const struct walker *walker, const struct trace_mpi *mpi);
    void (*gap)(void *self, const struct walker *walker, bool begins);
};

/* One visit of the reader's selection, during which the walker keeps its address. Fails as reader_visit(). */
bool walker_run(struct reader *reader, struct time_range range, const struct walker_visitor *visitor,
                void *self, GError **error);

struct walker_client {
    struct walker_visitor visitor;
    void *self;
};

/* The same visit for several clients, which get each event in this order. */
bool walker_run_all(struct reader *reader, struct time_range range, const struct walker_client *clients,
                    size_t count, GError **error);

/* The state that a `state_change` leads to. */
static inline enum thread_state wait_state(const struct trace_context *wait)
{
    return wait ? wait->region->state : THREAD_RUNNING;
}

/* These two give NULL where no such call is open. */
static inline const struct walker_call *walker_innermost_call(const struct walker *walker)
{
    return walker->call_count ? &walker->calls[walker->call_count - 1] : NULL;
}

static inline const struct walker_call *walker_outermost_call(const struct walker *walker,
                                                              enum trace_paradigm paradigm)
{
    return walker->outermost[paradigm] ? &walker->calls[walker->outermost[paradigm] - 1] : NULL;
}

/*
 * Whether the thread has had a turn on a CPU since its last wait. A wake-up makes one wait follow another at
 * the same moment, without a turn between them. But only a turn ends a stay in the run queue, even one
 * without a length because the kernel did not report its start.
 */
static inline bool walker_has_run(const struct walker *walker)
{
    return walker->state == THREAD_RUNNING &&
           (walker->time > walker->state_since || walker->previous_state == THREAD_RUNNABLE);
}

/* In `thread_end`: whether the kernel's count, which is of the thread's whole life, holds for the range. */
static inline bool walker_cpu_time_applies(const struct walker *walker, const struct trace_thread_end *end)
{
    return end->cpu_ns != TRACE_ABSENT && walker->thread_since >= walker->range.from &&
           walker->time <= walker->range.to;
}

/*
 * When a thread's counter began to grow between its reading at `before` and now. Counters stand still during
 * waits, so that is with the latest turn, if the thread hardly ran before that turn. Otherwise it is
 * `before`.
 */
uint64_t walker_growth_start(const struct walker *walker, uint64_t before);
