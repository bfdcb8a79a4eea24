/*
 * make_journal FILE EVENTS: the journal of an imagined job, which converts to about that many OTF2 events.
 * On each CPU a few threads take turns. A turn has some samples, whose stacks wander through a call tree, and
 * ends in a preemption or a sleep.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "journal/stack.h"
#include "symbols/dwarf/naming.h"

enum {
    CPUS = 64,
    THREADS_PER_CPU = 8,
    FIRST_TID = 1000,
    PERIOD_NS = 1003009,
    SAMPLES_PER_TURN = 4,
    TICKS_PER_CHECKPOINT = 400,
    TREE_NODES = 100000,
    TREE_TRUNK = 8,
    FUNCTIONS = 5000,
    FUNCTION_BYTES = 512,
    CALL_SITES = 8,
    NEARBY_NODES = 64,
    SEED = 1,
};

struct cpu {
    struct journal_stream *sched;
    struct journal_stream *samples;
    struct stack_history history;
    uint32_t first_tid;
    uint32_t turn;
    uint32_t node;
    bool asleep[THREADS_PER_CPU];
};

struct job {
    GRand *random;
    struct journal_stream *session;
    struct cpu cpus[CPUS];
    uint32_t parents[TREE_NODES];
    uint32_t addresses[TREE_NODES];
    uint64_t events;
};

static uint32_t below(struct job *job, uint32_t limit)
{
    return (uint32_t)g_rand_int_range(job->random, 0, (int)limit);
}

/* A random parent makes stacks about 19 deep, as gcc's are. */
static void grow_tree(struct job *job)
{
    for (uint32_t node = 1; node < TREE_NODES; node++) {
        job->parents[node] = node <= TREE_TRUNK ? node - 1 : TREE_TRUNK + below(job, node - TREE_TRUNK);
        job->addresses[node] =
            below(job, FUNCTIONS) * FUNCTION_BYTES + below(job, CALL_SITES) * (FUNCTION_BYTES / CALL_SITES);
    }
}

static void describe_session(struct journal_stream *session, uint64_t time)
{
    journal_append(session, &(struct journal_entry){.kind = ENTRY_SESSION,
                                                    .time = time,
                                                    ENTRY_FIELDS([SESSION_SCHEDULING] = true),
                                                    .texts = {"node", "make_journal"}});
    journal_append(session, &(struct journal_entry){
                                .kind = ENTRY_SAMPLING,
                                ENTRY_FIELDS([SAMPLING_COUNTS_TIME] = true, [SAMPLING_PERIOD] = PERIOD_NS),
                                .texts = {"cpu-clock"}});
    for (uint32_t cpu = 0; cpu < CPUS; cpu++)
        journal_append(session, &(struct journal_entry){.kind = ENTRY_CPU,
                                                        ENTRY_FIELDS([CPU_NUMBER] = cpu, [CPU_CORE] = cpu)});
    journal_flush(session);
}

static void describe_binary(struct journal *journal)
{
    struct journal_stream *stream = journal_stream_new(journal, STREAM_SYMBOLS, 0);
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_BINARY,
                               ENTRY_FIELDS([BINARY_ID] = BINARY_ID_FIRST, [BINARY_KIND] = BINARY_ELF),
                               .texts = {"/nonexistent/solver"}});
    for (uint32_t function = 0; function < FUNCTIONS; function++) {
        char name[sizeof "function_4294967295"];
        snprintf(name, sizeof name, "function_%u", function);
        journal_append(
            stream,
            &(struct journal_entry){
                .kind = ENTRY_SYMBOL,
                ENTRY_FIELDS([SYMBOL_BINARY] = BINARY_ID_FIRST, [SYMBOL_START] = function * FUNCTION_BYTES,
                             [SYMBOL_SIZE] = FUNCTION_BYTES),
                .texts = {name}});
    }
    journal_stream_free(stream);
}

static void begin_threads(struct journal *journal, uint64_t time)
{
    struct journal_stream *stream = journal_stream_new(journal, STREAM_TASKS, 0);
    for (uint32_t thread = 0; thread < CPUS * THREADS_PER_CPU; thread++) {
        uint32_t tid = FIRST_TID + thread;
        uint32_t pid = tid - thread % THREADS_PER_CPU;
        journal_append(stream,
                       &(struct journal_entry){
                           .kind = ENTRY_THREAD,
                           .time = time,
                           ENTRY_FIELDS([THREAD_TID] = tid, [THREAD_PID] = pid, [THREAD_VISIBLE_TID] = tid,
                                        [THREAD_VISIBLE_PID] = pid, [THREAD_IS_NEW] = true),
                           .texts = {"solver"}});
    }
    journal_stream_free(stream);
}

static void add_sample(struct job *job, struct cpu *cpu, uint64_t time)
{
    static struct stack stack;
    static uint64_t fields[SAMPLE_STACK + STACK_FIELDS_MAX];
    /* Half of the samples are where the last one was. */
    if (below(job, 2))
        cpu->node = 1 + (cpu->node + below(job, NEARBY_NODES)) % (TREE_NODES - 1);
    stack.depth = 0;
    for (uint32_t node = cpu->node; node; node = job->parents[node])
        stack_push(&stack, BINARY_ID_FIRST, job->addresses[node]);
    fields[SAMPLE_TID] = cpu->first_tid + cpu->turn;
    fields[SAMPLE_OUTCOME] = STACK_COMPLETE;
    uint32_t count = SAMPLE_STACK + stack_encode(&cpu->history, cpu->samples, &stack, fields + SAMPLE_STACK);
    journal_append(
        cpu->samples,
        &(struct journal_entry){.kind = ENTRY_SAMPLE, .time = time, .fields = fields, .field_count = count});
    job->events++;
}

/* Each of these makes one wait, which is entered and left. */
static void add_sched(struct job *job, struct cpu *cpu, enum entry_kind kind, uint64_t time, uint32_t to,
                      enum task_state state)
{
    journal_append(cpu->sched, &(struct journal_entry){
                                   .kind = kind,
                                   .time = time,
                                   ENTRY_FIELDS([SCHED_FROM] = cpu->first_tid + cpu->turn,
                                                [SCHED_TO] = cpu->first_tid + to, [SCHED_STATE] = state)});
    job->events += 2;
}

static void run_tick(struct job *job, struct cpu *cpu, uint64_t time)
{
    add_sample(job, cpu, time);
    if (below(job, SAMPLES_PER_TURN))
        return;
    uint32_t next = (cpu->turn + 1 + below(job, THREADS_PER_CPU - 1)) % THREADS_PER_CPU;
    if (cpu->asleep[next])
        add_sched(job, cpu, ENTRY_WAKE, time + 1 + below(job, PERIOD_NS / 4), next, STATE_RUNNING);
    cpu->asleep[next] = false;
    cpu->asleep[cpu->turn] = below(job, 4) != 0;
    add_sched(job, cpu, ENTRY_SWITCH, time + PERIOD_NS / 3, next,
              cpu->asleep[cpu->turn] ? STATE_SLEEPING : STATE_RUNNABLE);
    cpu->turn = next;
}

static void checkpoint(struct job *job, enum entry_kind kind, uint64_t time)
{
    for (struct cpu *cpu = job->cpus; cpu < job->cpus + CPUS; cpu++) {
        journal_flush(cpu->sched);
        journal_flush(cpu->samples);
    }
    journal_append(job->session, &(struct journal_entry){.kind = kind, .time = time});
    journal_flush(job->session);
}

int main(int argc, char **argv)
{
    static struct job job;
    if (argc != 3)
        errx(2, "usage: make_journal FILE EVENTS");
    int file = open(argv[1], O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        err(1, "%s", argv[1]);
    struct journal *journal = journal_new(file);
    uint64_t time = PERIOD_NS;
    job.random = g_rand_new_with_seed(SEED);
    job.session = journal_stream_new(journal, STREAM_SESSION, 0);
    grow_tree(&job);
    describe_session(job.session, time);
    describe_binary(journal);
    begin_threads(journal, time);
    for (uint32_t cpu = 0; cpu < CPUS; cpu++)
        job.cpus[cpu] = (struct cpu){.sched = journal_stream_new(journal, STREAM_SCHED, cpu),
                                     .samples = journal_stream_new(journal, STREAM_SAMPLES, cpu),
                                     .first_tid = FIRST_TID + cpu * THREADS_PER_CPU,
                                     .node = 1 + below(&job, TREE_NODES - 1)};

    uint64_t wanted = strtoull(argv[2], NULL, 10);
    for (uint64_t tick = 1; job.events < wanted; tick++) {
        time += PERIOD_NS;
        for (uint32_t cpu = 0; cpu < CPUS; cpu++)
            run_tick(&job, &job.cpus[cpu], time + cpu * (PERIOD_NS / 2 / CPUS) + below(&job, 1000));
        if (tick % TICKS_PER_CHECKPOINT == 0)
            checkpoint(&job, ENTRY_PROGRESS, time);
    }
    checkpoint(&job, ENTRY_FINISHED, time + PERIOD_NS);
    journal_sync(journal);
    if (journal_error(journal))
        errx(1, "%s: %s", argv[1], g_strerror(journal_error(journal)));
    return 0;
}
