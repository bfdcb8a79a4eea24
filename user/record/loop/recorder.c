#include "record/loop/recorder.h"

#include <errno.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hints.h"
#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "record/loop/engine.h"
#include "record/loop/output.h"
#include "record/loop/targets.h"
#include "record/loop/witness.h"
#include "record/preflight.h"
#include "record/sample_events.h"

#define STATUS_INTERVAL (500 * NS_PER_MS)
/* A signalled command gets this long to exit on the record. */
#define EXIT_GRACE (250 * NS_PER_MS)
#define DUMP_POLL (25 * NS_PER_MS)
#define LAST_SWITCH_US 20000
#define NEVER UINT64_MAX

enum {
    MAPPED_BYTES_LEAST = 256 << 10,
    UNUSED_BYTES_MOST = 256 << 10, /* at the end of each arena */
};

struct recorder {
    const struct record_config *config;
    struct recorder_duty *duty; /* NULL outside a job */
    bool launches;
    bool hurries;
    const struct account *owner; /* of the output; NULL for ourselves */
    struct supervisor supervisor;
    struct targets targets;
    struct engine *engine;
    struct output output;
    struct journal_file journal; /* until the engine takes it */
    uint64_t started_at;         /* 0 during the delay */
    uint64_t next_status;
    uint64_t next_rotation;
    bool dumping;
    bool failed; /* after the recording had begun */
};

bool recorder_prepare_command(const struct record_config *config, struct supervisor *supervisor,
                              GError **error)
{
    struct account user = {0};
    if (config->drop_root && !config->user && !account_from_sudo(&user))
        return fail(error, "cannot tell who -u should run the command as: we were not started through "
                           "sudo.\nUse sudo, or name the user with -U.");
    if (config->user && !account_from_name(config->user, &user, error))
        return false;
    bool prepared =
        launch_prepare(&supervisor->launch, config, config->user || config->drop_root ? &user : NULL,
                       &supervisor->signals, error);
    account_clear(&user);
    supervisor->witness = witness_start();
    return prepared;
}

static bool create_output(struct recorder *recorder, GError **error)
{
    const struct recorder_duty *duty = recorder->duty;
    struct folder part = {0};
    bool opened = duty ? duty->create_folder(duty->context, recorder->owner, &part, error)
                       : output_open(&recorder->output, recorder->config, recorder->owner,
                                     &recorder->supervisor, error);
    if (duty)
        output_open_part(&recorder->output, recorder->config, &part, &recorder->supervisor);
    return opened && output_next_journal(&recorder->output, &recorder->journal, error);
}

/* Left alone, glibc raises both limits with each large block that is freed. Every thread that had once read
 * the kernel's symbols or compacted a journal then left those megabytes in its arena for good. */
static void return_freed_memory(void)
{
    mallopt(M_MMAP_THRESHOLD, MAPPED_BYTES_LEAST);
    mallopt(M_TRIM_THRESHOLD, UNUSED_BYTES_MOST);
}

static bool prepare(struct recorder *recorder, GError **error)
{
    const struct record_config *config = recorder->config;
    if (!preflight_check(error) ||
        (recorder->launches && !recorder_prepare_command(config, &recorder->supervisor, error)) ||
        !proc_init(error) || !targets_open(&recorder->targets, config, error) ||
        (config->sampling.enabled && !sample_events_check(&config->sampling, error)) ||
        !create_output(recorder, error))
        return false;
    recorder->targets.scope.launched_pid = (uint32_t)recorder->supervisor.launch.pid;
    if (recorder->launches && config->pids->len == 0)
        g_array_append_val(recorder->targets.roots, recorder->targets.scope.launched_pid);
    recorder->engine = engine_new(config, &recorder->targets.scope, error);
    return_freed_memory();
    return recorder->engine;
}

static bool begin(struct recorder *recorder, GError **error)
{
    if (!engine_begin_journal(recorder->engine, &recorder->journal, error))
        return false;
    recorder->started_at = clock_now();
    if (recorder->config->rotate_ns)
        recorder->next_rotation = recorder->started_at + recorder->config->rotate_ns;
    if (recorder->config->size.window_ns)
        message_notice("keeping the latest %g s; kill -USR1 %d writes them below %s.",
                       (double)recorder->config->size.window_ns / 1e9, getpid(), recorder->output.root.path);
    if (!recorder->config->command)
        message_notice("recording to %s; Ctrl-C stops.", recorder->output.root.path);
    return true;
}

static void rotate(struct recorder *recorder, uint64_t now)
{
    while (recorder->next_rotation <= now)
        recorder->next_rotation += recorder->config->rotate_ns;
    g_autoptr(GError) error = NULL;
    recorder->failed = !output_next_journal(&recorder->output, &recorder->journal, &error) ||
                       !engine_begin_journal(recorder->engine, &recorder->journal, &error);
    if (recorder->failed)
        message_error(error);
    /* The earlier intervals' threads have left free pages between the blocks that are in use. */
    malloc_trim(0);
}

/* Requests that come during a dump are served by one more. */
static void tend_dumps(struct recorder *recorder)
{
    if (recorder->dumping && !engine_progress(recorder->engine).dumping) {
        recorder->dumping = false;
        output_end_dump(&recorder->output);
    }
    if (recorder->dumping || !recorder->supervisor.wants_dump)
        return;
    recorder->supervisor.wants_dump = false;
    g_autoptr(GError) error = NULL;
    int file = recorder->started_at ? output_begin_dump(&recorder->output, &error) : -1;
    recorder->dumping = file >= 0;
    if (recorder->dumping)
        engine_dump(recorder->engine, file);
    else
        message_warning("%s", error ? error->message : "there is nothing to write until --delay has passed.");
}

static void show_status(struct recorder *recorder, uint64_t now)
{
    struct engine_progress progress = engine_progress(recorder->engine);
    /* Drawing it wakes the terminal, wherever that runs. */
    if (now < recorder->next_status || progress.lets_cpus_sleep)
        return;
    recorder->next_status = now + STATUS_INTERVAL;
    if (!recorder->started_at) {
        message_status("waiting for --delay to pass");
        return;
    }
    g_autofree char *size = g_format_size_full(progress.journal_bytes, G_FORMAT_SIZE_IEC_UNITS);
    message_status("recording %.0f s: %u thread%s, %" G_GUINT64_FORMAT " samples, %" G_GUINT64_FORMAT
                   " lost, journal %s",
                   (double)(now - recorder->started_at) / 1e9, progress.threads,
                   progress.threads == 1 ? "" : "s", progress.samples, progress.lost, size);
}

/* When the recording is to end, as far as is known now. */
static uint64_t end_time(struct recorder *recorder)
{
    const struct record_config *config = recorder->config;
    const struct supervisor *supervisor = &recorder->supervisor;
    struct engine_progress progress = engine_progress(recorder->engine);
    if ((recorder->launches && !supervisor->launch.pid) ||
        targets_are_gone(&recorder->targets, progress.threads) || progress.journal_error ||
        recorder->failed || supervisor->stop_requests > 1)
        return 0;
    /* In a job, the launcher signals every task, and ends them itself. */
    if (supervisor->limit_announced && !config->command && !recorder->duty)
        return 0;
    uint64_t end =
        recorder->started_at && config->duration_ns ? recorder->started_at + config->duration_ns : NEVER;
    if (supervisor->stop_requests)
        end = MIN(end, supervisor->stop_requested_at + (supervisor->launch.pid ? EXIT_GRACE : 0));
    return end;
}

static bool is_collector(const struct recorder *recorder)
{
    return recorder->duty && recorder->duty->tend;
}

/* A launcher's signals are meant for the ranks, whose last moments are worth recording. */
static void wait_for_work(struct recorder *recorder, uint64_t timeout_ns)
{
    struct supervisor *supervisor = &recorder->supervisor;
    supervisor->also_watched = is_collector(recorder) ? recorder->duty->descriptor : -1;
    supervisor_wait(supervisor, engine_descriptor(recorder->engine), recorder->targets.exits, timeout_ns);
    supervisor->also_watched = -1;
    if (is_collector(recorder)) {
        recorder->hurries |= supervisor->stop_requests;
        supervisor->stop_requests = 0;
    }
}

static bool record(struct recorder *recorder, GError **error)
{
    const struct record_config *config = recorder->config;
    uint64_t start = clock_now() + config->delay_ns;
    if ((!config->delay_ns && !begin(recorder, error)) ||
        (recorder->launches && !launch_release(&recorder->supervisor.launch, error)))
        return false;
    if (config->delay_ns && config->cluster.for_user)
        message_notice("waiting for --delay to pass.");
    message_share_terminal(config->command);
    recorder->next_status = clock_now() + STATUS_INTERVAL / 2;
    for (uint64_t end, now; (end = end_time(recorder)) > (now = clock_now());) {
        if (!recorder->started_at && now >= start) {
            if (!begin(recorder, error))
                return false;
            continue;
        }
        if (now >= recorder->next_rotation)
            rotate(recorder, now);
        uint64_t due = now + engine_round(recorder->engine);
        if (is_collector(recorder)) {
            uint64_t pause =
                recorder->duty->tend(recorder->duty->context, recorder->engine, recorder->hurries, error);
            if (!pause)
                break;
            due = MIN(due, now + pause);
        }
        tend_dumps(recorder);
        if (recorder->dumping)
            due = MIN(due, now + DUMP_POLL);
        if (!engine_progress(recorder->engine).closing)
            output_tend(&recorder->output);
        show_status(recorder, now);
        due = MIN(due, MIN(end, recorder->started_at ? recorder->next_rotation : start));
        now = clock_now();
        wait_for_work(recorder, due > now ? due - now : 0);
    }
    if (is_collector(recorder))
        recorder->duty->end(recorder->duty->context);
    if (*error)
        return false;
    return recorder->started_at ||
           fail(error, "nothing was recorded: the run ended before --delay had passed.\nShorten the delay.");
}

static void notice_survivors(struct recorder *recorder)
{
    const struct record_config *config = recorder->config;
    if (!config->command || recorder->supervisor.launch.pid ||
        (is_collector(recorder) && config->duration_ns) || config->pids->len ||
        config_scope(config) != SCOPE_TREE || engine_progress(recorder->engine).threads == 0)
        return;
    /* The command's own last switch may come after we have reaped it. */
    g_usleep(LAST_SWITCH_US);
    engine_round(recorder->engine);
    if (engine_progress(recorder->engine).threads)
        message_notice("'%s' has exited, but left processes running. They are no longer recorded; attach to "
                       "them with -p.",
                       config->command[0]);
}

static bool stop(struct recorder *recorder)
{
    int failure = engine_end_journal(recorder->engine);
    if (recorder->duty && recorder->output.root.is_restored)
        recorder->duty->replace_folder(recorder->duty->context, &recorder->output.root);
    message_share_terminal(false);
    notice_survivors(recorder);
    if (failure)
        message_warning("the recording stopped early, because the journal cannot be written: %s.\n"
                        "What was written is kept. %s",
                        g_strerror(failure),
                        failure == EFBIG     ? "Raise ulimit -f."
                        : failure == ENOBUFS ? "Raise --max-size, or leave out --in-memory."
                                             : HINT("", "free some space", "choose another disk",
                                                    "keep the journal on one with --journal-dir"));
    return !failure && !recorder->failed;
}

static int convert(struct recorder *recorder)
{
    /* Detaching waits for the kernel, and the conversion need not. */
    output_start_finishing(&recorder->output);
    g_clear_pointer(&recorder->engine, engine_free);
    return output_finish(&recorder->output);
}

/* The command's status wins, unless it would hide a failure of ours. */
static int wait_for_command(struct supervisor *supervisor, int own_status)
{
    if (supervisor->launch.pid)
        message_notice("the recording has ended; waiting for '%s' to exit.", supervisor->launch.program);
    while (supervisor->launch.pid)
        supervisor_wait(supervisor, -1, -1, NS_PER_S);
    return supervisor->launch.exit_status ? supervisor->launch.exit_status : own_status;
}

int recorder_run_for(const struct record_config *config, struct recorder_duty *duty)
{
    struct recorder recorder = {.config = config,
                                .duty = duty,
                                .journal = NO_JOURNAL_FILE,
                                .supervisor = SUPERVISOR_INIT,
                                .next_rotation = NEVER,
                                .targets = {.exits = -1, .cgroup = -1}};
    recorder.launches = config->command && !is_collector(&recorder);
    recorder.supervisor.takes_dumps = config->size.window_ns;
    recorder.supervisor.launch.dies_with_us = duty;
    struct account invoker = {0};
    recorder.owner = config->cluster.for_user      ? &config->cluster.account
                     : account_from_sudo(&invoker) ? &invoker
                                                   : NULL;
    signals_capture(&recorder.supervisor.signals);

    g_autoptr(GError) error = NULL;
    int status = EXIT_FAILED;
    recorder.supervisor.converter_niceness = getpriority(PRIO_PROCESS, 0);
    bool recorded = prepare(&recorder, &error);
    if (recorded) {
        recorded = record(&recorder, &error);
        bool whole = stop(&recorder);
        status = recorded ? convert(&recorder) : EXIT_FAILED;
        status = status || whole ? status : EXIT_FAILED;
    }
    if (!recorded) {
        message_error(error);
        launch_cancel(&recorder.supervisor.launch);
        journal_file_close(&recorder.journal);
        if (duty)
            duty->abandon_folder(duty->context);
        output_discard(&recorder.output);
    }
    g_clear_pointer(&recorder.engine, engine_free);
    output_close(&recorder.output);
    targets_close(&recorder.targets);
    account_clear(&invoker);
    int exit_status = wait_for_command(&recorder.supervisor, status);
    if (duty) {
        duty->archived = status == 0;
        duty->command_killed_by = recorder.supervisor.launch.killed_by;
    }
    return exit_status;
}

int recorder_run(const struct record_config *config)
{
    return recorder_run_for(config, NULL);
}
