#include "record/cluster/rank.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "record/cluster/collector.h"
#include "record/cluster/rendezvous.h"
#include "record/loop/recorder.h"
#include "record/loop/supervisor.h"
#include "record/output/output_name.h"
#include "record/preflight.h"

#define WAIT_NS (60 * NS_PER_S)

enum {
    /* A collector may end just as we come. */
    JOIN_ATTEMPTS = 8
};

/* We stay the command's parent, and stand for it before the launcher. */
struct rank {
    const struct launcher_task *task;
    struct supervisor supervisor;
    int connection;
};

/* The collector's next note, or NOTE_NONE after more than so many requests to stop. */
static struct note await_note(struct rank *rank, unsigned tolerated_requests)
{
    struct note note;
    while ((note = note_receive(rank->connection)).kind == NOTE_NONE &&
           rank->supervisor.stop_requests <= tolerated_requests)
        supervisor_wait(&rank->supervisor, rank->connection, -1, WAIT_NS);
    return note;
}

static struct note ask_to_join(struct rank *rank, const char *key, int listener)
{
    struct note note = {.kind = NOTE_CLOSED};
    for (int attempt = 1; rank->connection >= 0; attempt++) {
        note_send(rank->connection,
                  (struct note){NOTE_JOIN, rank->task->job.rank, (uint32_t)rank->supervisor.launch.pid});
        bool is_founder = listener >= 0;
        if (is_founder)
            collector_start(rank->task, listener);
        io_close(&listener);
        note = await_note(rank, 0);
        if (note.kind != NOTE_CLOSED || is_founder || attempt == JOIN_ATTEMPTS)
            break;
        io_close(&rank->connection);
        rank->connection = rendezvous_connect(key, &listener);
    }
    return note;
}

static void run_command(struct rank *rank)
{
    struct launch *launch = &rank->supervisor.launch;
    g_autoptr(GError) error = NULL;
    if (launch->pid && !launch_release(launch, &error))
        message_error(error);
    note_send(rank->connection, (struct note){.kind = NOTE_STARTED, .value = !error});
    while (launch->pid)
        supervisor_wait(&rank->supervisor, -1, -1, WAIT_NS);
}

/* The collector's exit status, as far as we are to know it. */
static int take_part(struct rank *rank)
{
    struct note note = {.kind = NOTE_NONE};
    if (rank->task->config->command)
        run_command(rank);
    else
        note = await_note(rank, 0);
    shutdown(rank->connection, SHUT_WR);
    if (note.kind == NOTE_NONE)
        note = await_note(rank, MAX(rank->supervisor.stop_requests, 1));
    if (note.kind != NOTE_CLOSED)
        return (int)note.value;
    g_autofree char *path = text_shell_word(rank->task->job_path);
    message_warning("the collector on %s has died.\nWhat it wrote is safe. Run " PROGRAM_NAME
                    " recover on its folder in %s",
                    g_get_host_name(), path);
    return EXIT_FAILED;
}

static int stay_out(struct rank *rank, struct note note, int *killed_by)
{
    launch_cancel(&rank->supervisor.launch);
    *killed_by = note.kind == NOTE_NONE ? rank->supervisor.stop_signal : rank->supervisor.launch.killed_by;
    if (note.kind == NOTE_CLOSED)
        message_warning(
            "the collector on %s ended before it had taken rank %u in.\nCheck ulimit -n, ulimit -u "
            "and the memory limit.",
            g_get_host_name(), rank->task->job.rank);
    return note.value ? (int)note.value : EXIT_FAILED;
}

/* What is safe for probes is judged by the command's program. */
static char *make_key(const struct launcher_task *task, const char *options)
{
    const struct record_config *config = task->config;
    g_autofree char *path = g_canonicalize_filename(task->job_path, NULL);
    return g_strjoin("\n", task->job.name, task->job.node, path, options,
                     !config->command            ? ""
                     : config->needs.user_probes ? config->command[0]
                                                 : "a command",
                     g_getenv("SUDO_UID"), NULL);
}

static int record_apart(struct rank *rank, const struct launcher_task *own, int *killed_by)
{
    message_warning("cannot meet the other ranks on %s: a stranger's process holds the place.\nRank %u is "
                    "recorded on its own.",
                    g_get_host_name(), rank->task->job.rank);
    launch_cancel(&rank->supervisor.launch);
    io_close(&rank->supervisor.witness);
    io_close(&rank->supervisor.signals.descriptor);
    signals_restore(&rank->supervisor.signals);
    return record_own_part(own, killed_by);
}

static int record_with_others(const struct launcher_task *own, const char *options, int *killed_by)
{
    /* The command is to find the collector, which may be another rank's. */
    g_autofree char *key = make_key(own, options);
    g_autofree char *name = g_compute_checksum_for_string(G_CHECKSUM_SHA256, key, -1);
    struct record_config config = *own->config;
    struct launcher_task shared = *own;
    const struct launcher_task *task = &shared;
    config.recorder_name = name;
    shared.config = &config;
    struct rank rank = {.task = task, .supervisor = SUPERVISOR_INIT};
    rank.supervisor.launch.dies_with_us = true;
    signals_capture(&rank.supervisor.signals);
    g_autoptr(GError) error = NULL;
    /* First, or the held command would keep the listener open after the collector's death. */
    if (task->config->command && !recorder_prepare_command(task->config, &rank.supervisor, &error)) {
        message_error(error);
        return EXIT_FAILED;
    }
    int listener = -1;
    rank.connection = rendezvous_connect(key, &listener);
    if (rank.connection < 0)
        return record_apart(&rank, own, killed_by);
    struct note note = ask_to_join(&rank, key, listener);
    if (note.kind != NOTE_GO)
        return stay_out(&rank, note, killed_by);
    int status = take_part(&rank);
    *killed_by = rank.supervisor.launch.killed_by;
    return rank.supervisor.launch.exit_status ? rank.supervisor.launch.exit_status : status;
}

/* Any core file is the command's. */
static void die_of(int number)
{
    prctl(PR_SET_DUMPABLE, 0);
    signals_die_of(number);
}

/* Then the name alone keeps the tasks apart, and each folder holds its archive directly. */
static bool output_is_per_task(const char *pattern, const struct launcher_job *job)
{
    struct output_fields fields = output_name_fields(pattern, job_variable_names_rank);
    return fields.has_chosen_variable || (fields.has_host && job->local_size == 1);
}

int rank_record(const struct record_config *config, const char *options)
{
    struct launcher_task task = {.config = config};
    const char *pattern = config->output ? config->output : DEFAULT_OUTPUT;
    if (config->cluster.alone || !job_detect(&task.job) || output_is_per_task(pattern, &task.job))
        return recorder_run(config);
    g_autoptr(GError) error = NULL;
    /* No two nodes need agree on the time. */
    g_autofree char *path = task.job_path = output_name_expand_undated(pattern, task.job.name, &error);
    if (!path) {
        message_error(error);
        return EXIT_FAILED;
    }
    int killed_by = 0;
    /* Only BPF can take in another process's command. */
    int status = preflight_permits_bpf() ? record_with_others(&task, options, &killed_by)
                                         : record_own_part(&task, &killed_by);
    if (killed_by)
        die_of(killed_by);
    return status;
}
