#include "record/loop/engine.h"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "record/cpus.h"
#include "record/feed.h"
#include "record/loop/confinement.h"
#include "record/loop/pace.h"
#include "record/option_group.h"
#include "record/output/size_limiter.h"
#include "record/perf_feed/limits.h"
#include "record/preflight.h"
#include "record/sample_timers.h"
#include "record/skeleton.h"
#include "record/symbol_writer.h"
#include "sandbox/sandbox.h"

/* A checkpoint needs a moment at which no record waits for unwind rules. */
#define WAITING_MOST (5 * NS_PER_S)

enum {
    RULES_WAIT_MS = 25,
    DESCRIPTORS_RESERVED = 64,
    DESCRIPTORS_PER_CPU = 1 + SAMPLE_TIMERS,
    BUDGET_LEAST = 4,
    BUDGET_MOST = 1024,
    STRAGGLERS_US = 1000,
    READY_MAX = 64,
    DRAINING_NICENESS = -10,
};

/* Its symbol writer may wait for the disk, and the rings must not wait with it. */
struct closing_journal {
    struct size_limiter *limiter;
    struct journal_stream *session;
    struct symbol_writer *symbol_writer;
    uint64_t end_time;
    bool is_continued;
};

struct engine {
    const struct record_config *config;
    struct record_config settled_config; /* as far as this machine and the command allow */
    unsigned descriptor_budget;          /* for mapped files, and as much again for the symbol writer */
    int niceness;                        /* as we were started */
    int poller;
    enum pace pace;
    struct confinement *confinement; /* NULL when we may run anywhere */
    struct binaries *binaries;
    struct processes *processes;
    struct source_host host;
    struct tracer tracer;
    struct tasks *tasks;
    const struct feed *feed;
    void *feed_state;
    bool saw_exec;          /* in the last round */
    uint64_t waiting_since; /* 0 unless the last round left records that wait for unwind rules */

    struct size_limiter *limiter;
    struct journal *journal; /* the limiter's */
    struct gap_log gaps;     /* its stream is the session's */
    struct symbol_writer *symbol_writer;
    struct closing_journal closing;
    int journal_error; /* of one that is closed */
    uint64_t lag;      /* of the slowest channel's progress mark behind the last round */
    uint64_t checkpoint_time;
    uint64_t sync_time;
    uint64_t skipped_runs;
    uint64_t cpu_time_at_start;
};

static void save_binary(void *context, const struct binary *binary, int file)
{
    symbol_writer_add_binary(((struct engine *)context)->symbol_writer, binary, file);
}

static void forget_binary(void *context, const struct binary *binary)
{
    const struct engine *engine = context;
    if (engine->symbol_writer)
        symbol_writer_forget_binary(engine->symbol_writer, binary);
}

static unsigned claim_descriptors(const struct record_config *config, unsigned cpu_count)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    uint64_t needed =
        DESCRIPTORS_RESERVED + (uint64_t)(DESCRIPTORS_PER_CPU + config->needs.quiet_cpus) * cpu_count;
    uint64_t spare = limit.rlim_cur > needed ? limit.rlim_cur - needed : 0;
    return (unsigned)CLAMP(spare / 2, BUDGET_LEAST, BUDGET_MOST);
}

static void collect(struct engine *engine, bool all)
{
    FOR_SOURCES_WITH (collect, active, &engine->tracer)
        active->source->collect(active->state, all);
}

static void clear_wake_ups(const struct engine *engine, int timeout_ms)
{
    struct epoll_event ready[READY_MAX];
    while (epoll_wait(engine->poller, ready, READY_MAX, timeout_ms) == READY_MAX)
        timeout_ms = 0;
}

/* False when records before `limit` still wait. Tasks are followed anyway, as their files may soon be gone.
 */
static bool try_advance(struct engine *engine, uint64_t limit)
{
    engine->feed->read_tasks(engine->feed_state, limit);
    engine->saw_exec = tasks_advance(engine->tasks, limit);
    engine->lag = 0;
    FOR_SOURCES_WITH (drain, active, &engine->tracer) {
        uint64_t mark = active->source->drain(active->state, limit);
        engine->lag = MAX(engine->lag, limit - mark);
    }
    bool may_wait = !engine->waiting_since || clock_now() < engine->waiting_since + WAITING_MOST;
    if (!engine->feed->drain(engine->feed_state, limit, may_wait)) {
        engine->waiting_since = engine->waiting_since ? engine->waiting_since : clock_now();
        return false;
    }
    engine->waiting_since = 0;
    processes_forget_past(engine->processes);
    binaries_tidy(engine->binaries, limit);
    FOR_SOURCES_WITH (tidy, active, &engine->tracer)
        active->source->tidy(active->state, limit, engine->gaps.stream);
    return true;
}

static void advance(struct engine *engine, uint64_t limit)
{
    while (!try_advance(engine, limit))
        clear_wake_ups(engine, RULES_WAIT_MS);
}

static void let_cpus_sleep(struct engine *engine)
{
    engine->confinement = confinement_begin(pace_home_cpu());
    /* Without stacks to unwind, an exec is not urgent. */
    epoll_ctl(engine->poller, EPOLL_CTL_DEL, bpf_map__fd(engine->tracer.bpf->maps.task_ring), NULL);
}

static bool open_tracer(struct engine *engine, const struct tracer_scope *scope, unsigned cpu_count,
                        GError **error)
{
    engine->settled_config = *engine->config;
    engine->config = &engine->settled_config;
    option_groups_settle(&engine->settled_config);
    engine->host = (struct source_host){engine->processes, engine->binaries, &engine->gaps, engine->poller};
    engine->feed = preflight_permits_bpf() ? &bpf_feed : &perf_feed;
    if (engine->feed == &bpf_feed)
        return tracer_open(&engine->tracer, engine->config, scope, &engine->host, cpu_count, error);
    return perf_feed_limit_config(&engine->settled_config, error) &&
           tracer_open_without_bpf(&engine->tracer, engine->config, &engine->host, cpu_count, error);
}

static bool start(struct engine *engine, const struct tracer_scope *scope, unsigned cpu_count, GError **error)
{
    struct tracer *tracer = &engine->tracer;
    if (!open_tracer(engine, scope, cpu_count, error) ||
        !(engine->tasks = tasks_new(tracer, engine->processes, &engine->gaps, engine->poller, error)))
        return false;
    engine->pace = pace_of(engine->config);
    if (engine->pace == PACE_POLLING)
        processes_ignore_mappings(engine->processes);
    if (tracer->control)
        tracer->control->ignores_mappings = engine->pace == PACE_POLLING;
    const struct feed_setup setup = {
        engine->config,    scope,         tracer,        engine->tasks, engine->binaries,
        engine->processes, &engine->gaps, engine->poller};
    if (!(engine->feed_state = engine->feed->open(&setup, error)))
        return false;
    advance(engine, clock_now());
    if (engine->pace == PACE_ASLEEP)
        let_cpus_sleep(engine);
    return tracer_start_sources(tracer, error);
}

static void set_recording(struct engine *engine, bool recording)
{
    tracer_set_recording(&engine->tracer, recording);
    if (engine->feed->set_recording)
        engine->feed->set_recording(engine->feed_state, recording);
}

struct engine *engine_new(const struct record_config *config, const struct tracer_scope *scope,
                          GError **error)
{
    g_autoptr(GArray) present = cpu_list_present();
    struct engine *engine = g_new0(struct engine, 1);
    engine->config = config;
    engine->niceness = getpriority(PRIO_PROCESS, 0);
    /* A target with many threads must not starve this thread, or the consumers that inherit from it. */
    setpriority(PRIO_PROCESS, 0, MIN(engine->niceness, DRAINING_NICENESS));
    /* That goes on while the BPF programs are loaded. */
    sandbox_prepare();
    engine->descriptor_budget = claim_descriptors(config, present->len);
    engine->poller = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(engine->poller, EPOLL_CTL_ADD, unwind_tables_event(),
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    engine->binaries = binaries_new(&(struct binary_observer){save_binary, forget_binary, engine},
                                    engine->descriptor_budget);
    engine->processes = processes_new(engine->binaries);
    if (start(engine, scope, g_array_index(present, unsigned, present->len - 1) + 1, error))
        return engine;
    engine_free(engine);
    return NULL;
}

void engine_free(struct engine *engine)
{
    g_clear_pointer(&engine->confinement, confinement_end);
    if (engine->feed_state)
        engine->feed->close(engine->feed_state);
    g_clear_pointer(&engine->tasks, tasks_free);
    tracer_close(&engine->tracer);
    processes_free(engine->processes);
    binaries_free(engine->binaries);
    sandbox_end_workers();
    io_close(&engine->poller);
    g_free(engine);
}

bool engine_admit(struct engine *engine, uint32_t pid, GError **error)
{
    bool admitted = tracer_admit(&engine->tracer, pid, error);
    advance(engine, clock_now());
    return admitted;
}

bool engine_is_attaching(const struct engine *engine)
{
    FOR_SOURCES_WITH (is_attaching, active, &engine->tracer)
        if (active->source->is_attaching(active->state))
            return true;
    return false;
}

int engine_descriptor(const struct engine *engine)
{
    return engine->poller;
}

static void count_skipped_runs(struct engine *engine, uint64_t now)
{
    uint64_t skipped = tracer_skipped_runs(&engine->tracer);
    if (skipped > engine->skipped_runs)
        gap_log_add(&engine->gaps, GAP_RECURSION, engine->checkpoint_time, now,
                    skipped - engine->skipped_runs);
    engine->skipped_runs = skipped;
    engine->checkpoint_time = now;
}

static void checkpoint(struct engine *engine, uint64_t now)
{
    count_skipped_runs(engine, now);
    tasks_flush(engine->tasks);
    engine->feed->flush(engine->feed_state);
    FOR_SOURCES_WITH (flush, active, &engine->tracer)
        active->source->flush(active->state);
    journal_append(engine->gaps.stream,
                   &(struct journal_entry){.kind = ENTRY_PROGRESS, .time = now - engine->lag});
    journal_flush(engine->gaps.stream);
    if (!pace_allows_sync(engine->pace, now - engine->sync_time))
        return;
    engine->sync_time = now;
    symbol_writer_checkpoint(engine->symbol_writer);
}

static void describe_session(const struct engine *engine, struct journal_stream *session, uint64_t start_time)
{
    const struct record_config *config = engine->config;
    journal_append(
        session,
        &(struct journal_entry){
            .kind = ENTRY_SESSION,
            .time = start_time,
            ENTRY_FIELDS([SESSION_REALTIME_OFFSET] = clock_offset(CLOCK_REALTIME),
                         [SESSION_CPU_TIMELINES] = config_has_cpu_timelines(config),
                         [SESSION_SCHEDULING] = config->scheduling, [SESSION_DWARF_MODE] = config->dwarf),
            .texts = {g_get_host_name(), config->command_line},
        });
    journal_append(session,
                   &(struct journal_entry){.kind = ENTRY_CLOCK,
                                           ENTRY_FIELDS([CLOCK_FIELD_OFFSET] = clock_offset(config->clock)),
                                           .texts = {config->clock_name}});
    if (config->experiment)
        journal_append(session, &(struct journal_entry){.kind = ENTRY_PROPERTY,
                                                        .texts = {"EXPERIMENT", config->experiment}});
    engine->feed->describe(engine->feed_state, session);
    FOR_SOURCES_WITH (describe, active, &engine->tracer)
        active->source->describe(active->state, session);
}

static void finish_closing(struct engine *engine)
{
    struct closing_journal *closing = &engine->closing;
    if (!closing->limiter)
        return;
    symbol_writer_free(closing->symbol_writer);
    journal_append(closing->session,
                   &(struct journal_entry){.kind = ENTRY_FINISHED,
                                           .time = closing->end_time,
                                           ENTRY_FIELDS([FINISHED_IS_CONTINUED] = closing->is_continued)});
    journal_stream_free(closing->session);
    int failure = size_limiter_close(g_steal_pointer(&closing->limiter));
    if (failure)
        engine->journal_error = failure;
}

static void set_journal(struct engine *engine, struct journal *journal)
{
    tasks_set_journal(engine->tasks, journal);
    engine->feed->set_journal(engine->feed_state, journal);
    FOR_SOURCES_WITH (set_journal, active, &engine->tracer)
        active->source->set_journal(active->state, journal);
}

static uint64_t prepare_to_close(struct engine *engine)
{
    if (engine->feed->report_cpu_times)
        engine->feed->report_cpu_times(engine->feed_state);
    collect(engine, true);
    return clock_now();
}

static void close_journal(struct engine *engine, uint64_t end_time, bool is_continued)
{
    finish_closing(engine);
    /* A record is stamped a moment before it enters its ring. */
    g_usleep(STRAGGLERS_US);
    advance(engine, end_time);
    count_skipped_runs(engine, end_time);
    set_journal(engine, NULL);
    symbol_writer_finish(engine->symbol_writer);
    size_limiter_stop(engine->limiter);
    engine->journal = NULL;
    engine->closing =
        (struct closing_journal){g_steal_pointer(&engine->limiter), g_steal_pointer(&engine->gaps.stream),
                                 g_steal_pointer(&engine->symbol_writer), end_time, is_continued};
}

bool engine_begin_journal(struct engine *engine, struct journal_file *file, GError **error)
{
    struct size_limiter *limiter = size_limiter_new(&engine->config->size, file, error);
    if (!limiter)
        return false;
    struct journal *journal = size_limiter_journal(limiter);
    struct journal_stream *session = journal_stream_new(journal, STREAM_SESSION, 0);
    /* Written again below. This one stands before the symbols, in case those fill the disk. */
    describe_session(engine, session, clock_now());
    journal_flush(session);
    struct symbol_writer *symbol_writer = symbol_writer_start(
        journal, config_names_kernel_frames(engine->config), engine->descriptor_budget, engine->niceness);
    /* The kernel's symbols take a tenth of a second of CPU time, which is better spent before the target is
     * measured. */
    if (!engine->journal && !engine->config->delay_ns)
        symbol_writer_await_kernel(symbol_writer);
    uint64_t start_time = engine->journal ? prepare_to_close(engine) : clock_now();
    if (engine->journal) {
        close_journal(engine, start_time, true);
    } else {
        engine->cpu_time_at_start = sandbox_cpu_time_with_own();
        binaries_renew_holds(engine->binaries);
        set_recording(engine, true);
        advance(engine, start_time);
    }
    engine->limiter = limiter;
    engine->journal = journal;
    tracer_reset_least_call(&engine->tracer, engine->config->limits.min_duration_ns);
    engine->symbol_writer = symbol_writer;
    engine->gaps.stream = session;
    engine->checkpoint_time = start_time;
    describe_session(engine, session, start_time);
    size_limiter_describe(limiter, session);
    journal_flush_vital(session);
    binaries_next_generation(engine->binaries);
    set_journal(engine, journal);
    return engine->feed->report_states(engine->feed_state, error);
}

static void keep_within_size(struct engine *engine, uint64_t now)
{
    struct size_limiter_advice advice = size_limiter_tend(engine->limiter, now);
    tracer_raise_least_call(&engine->tracer, advice.min_duration_ns);
    void *samples = tracer_state_of(&engine->tracer, &samples_source);
    for (unsigned i = 0; samples && i < advice.halvings; i++)
        samples_source.slow_down(samples, "to stay within --max-size");
    if (size_limiter_is_dumping(engine->limiter) && engine->pace != PACE_BRISK)
        symbol_writer_checkpoint(engine->symbol_writer);
    if (!advice.halvings && size_limiter_is_due(engine->limiter, now)) {
        checkpoint(engine, now);
        size_limiter_compact(engine->limiter);
    }
}

uint64_t engine_cut_journal(struct engine *engine)
{
    collect(engine, true);
    uint64_t now = clock_now();
    advance(engine, now);
    checkpoint(engine, now);
    symbol_writer_flush(engine->symbol_writer);
    return now;
}

bool engine_has_journalled_names(const struct engine *engine)
{
    return symbol_writer_has_flushed(engine->symbol_writer);
}

GByteArray *engine_take_journal(struct engine *engine)
{
    return journal_take(engine->journal);
}

void engine_dump(struct engine *engine, int file)
{
    collect(engine, true);
    size_limiter_dump(engine->limiter, file, clock_now());
}

uint64_t engine_round(struct engine *engine)
{
    clear_wake_ups(engine, 0);
    collect(engine, false);
    uint64_t now = clock_now();
    if (!try_advance(engine, now))
        return pace_round_interval(PACE_BRISK, engine->config, engine->saw_exec);
    if (engine->limiter)
        keep_within_size(engine, now);
    if (engine->closing.limiter && symbol_writer_has_finished(engine->closing.symbol_writer) &&
        !size_limiter_is_working(engine->closing.limiter))
        finish_closing(engine);
    if (engine->journal &&
        (engine->pace == PACE_ASLEEP || now >= engine->checkpoint_time + CHECKPOINT_INTERVAL))
        checkpoint(engine, now);
    if (engine->confinement && confinement_is_tight(engine->confinement, now)) {
        message_notice("one CPU is too little for so many records, so the recorder now uses others too.");
        g_clear_pointer(&engine->confinement, confinement_end);
    }
    return pace_round_interval(engine->closing.limiter ? PACE_BRISK : engine->pace, engine->config,
                               engine->saw_exec);
}

int engine_end_journal(struct engine *engine)
{
    if (!engine->journal)
        return 0;
    set_recording(engine, false);
    close_journal(engine, prepare_to_close(engine), false);
    g_clear_pointer(&engine->confinement, confinement_end);
    finish_closing(engine);
    message_detail("the loader used %.3f s of CPU time for %" G_GUINT64_FORMAT " records while recording",
                   (double)(sandbox_cpu_time_with_own() - engine->cpu_time_at_start) / 1e9,
                   engine->feed->count(engine->feed_state).records);
    return engine->journal_error;
}

struct engine_progress engine_progress(const struct engine *engine)
{
    return (struct engine_progress){
        .samples = engine->feed->count(engine->feed_state).samples,
        .lost = engine->gaps.lost,
        .journal_bytes = engine->journal ? journal_size(engine->journal) : 0,
        .threads = tasks_count(engine->tasks),
        .journal_error = engine->journal && !engine->journal_error ? journal_error(engine->journal)
                                                                   : engine->journal_error,
        .dumping = engine->limiter && size_limiter_is_dumping(engine->limiter),
        .closing = engine->closing.limiter,
        .lets_cpus_sleep = engine->pace == PACE_ASLEEP,
    };
}
