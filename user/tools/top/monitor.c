#include "tools/top/monitor.h"

#include <errno.h>
#include <sys/epoll.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "record/loop/engine.h"
#include "record/loop/recorder.h"
#include "record/loop/supervisor.h"
#include "record/loop/targets.h"
#include "record/preflight.h"
#include "record/sample_events.h"
#include "tools/top/screen.h"

/* The journal is read at least this often, so that little of it is ever held. */
#define PIECE_INTERVAL (250 * NS_PER_MS)
/* Then samples are counted without the names that are still being read. */
#define NAMES_PATIENCE (5 * NS_PER_S)
#define NAMES_POLL (5 * NS_PER_MS)
#define NEVER UINT64_MAX

struct monitor {
    const struct record_config *recording;
    const struct monitor_config *config;
    struct supervisor supervisor;
    struct targets targets;
    struct engine *engine;
    struct screen *screen; /* NULL for plain output */
    struct top_tables *tables;
    int poller; /* for the targets' exits and the screen */

    GByteArray *piece; /* its names have been read, and its events have not */
    uint64_t cut_at;   /* the end of a piece that waits for more names, or 0 */
    uint64_t next_cut;
    uint64_t next_picture;
    uint64_t pictures;
    int output_error;
};

static bool prepare_command(struct monitor *monitor, GError **error)
{
    if (monitor->screen)
        screen_shield(monitor->screen, true);
    bool prepared = recorder_prepare_command(monitor->recording, &monitor->supervisor, error);
    if (monitor->screen)
        screen_shield(monitor->screen, false);
    return prepared;
}

static bool start(struct monitor *monitor, GError **error)
{
    const struct record_config *recording = monitor->recording;
    struct targets *targets = &monitor->targets;
    if (!preflight_check(error) ||
        (screen_is_possible() && !(monitor->screen = screen_new(monitor->config->page, error))) ||
        (recording->command && !prepare_command(monitor, error)) || !proc_init(error) ||
        !targets_open(targets, recording, error) || !sample_events_check(&recording->sampling, error))
        return false;
    targets->scope.launched_pid = (uint32_t)monitor->supervisor.launch.pid;
    if (recording->command && recording->pids->len == 0)
        g_array_append_val(targets->roots, targets->scope.launched_pid);
    monitor->poller = epoll_create1(EPOLL_CLOEXEC);
    epoll_ctl(monitor->poller, EPOLL_CTL_ADD, targets->exits, &(struct epoll_event){.events = EPOLLIN});
    if (!(monitor->engine = engine_new(recording, &targets->scope, error)) ||
        !engine_begin_journal(monitor->engine, NULL, error))
        return false;
    monitor->tables = top_tables_new(recording, clock_now());
    return !recording->command || launch_release(&monitor->supervisor.launch, error);
}

static void print_picture(struct monitor *monitor, struct page page, struct picture picture)
{
    const struct monitor_config *config = monitor->config;
    g_autofree char *headline = text_printable(picture.headline);
    printf("%s\n\n", headline);
    for (page.view = 0; page.view < TOP_VIEWS; page.view++) {
        if (config->has_view && page.view != config->page.view)
            continue;
        g_autofree char *table = page_render(&page, &picture, config->rows ? config->rows : SIZE_MAX);
        printf("%s%s", table, table[0] ? "\n" : "");
    }
    picture_clear(&picture);
    if (fflush(stdout) != 0 || ferror(stdout))
        monitor->output_error = errno;
}

static void take_journal(struct monitor *monitor, GByteArray *piece)
{
    g_autoptr(GByteArray) written = engine_take_journal(monitor->engine);
    top_tables_read_names(monitor->tables, written);
    g_byte_array_append(piece, written->data, written->len);
}

static void cut_piece(struct monitor *monitor)
{
    monitor->cut_at = engine_cut_journal(monitor->engine);
    take_journal(monitor, monitor->piece);
}

/* False while the names that it needs are still to come. */
static bool read_piece(struct monitor *monitor)
{
    if (!engine_has_journalled_names(monitor->engine) && clock_now() < monitor->cut_at + NAMES_PATIENCE)
        return false;
    g_autoptr(GByteArray) piece = monitor->piece;
    take_journal(monitor, monitor->piece = g_byte_array_new());
    top_tables_read_events(monitor->tables, piece, monitor->cut_at);
    monitor->cut_at = 0;
    return true;
}

static void show_picture(struct monitor *monitor, uint64_t time)
{
    uint64_t interval = monitor->config->interval_ns;
    monitor->next_picture += interval;
    if (monitor->next_picture < time + interval / 2)
        monitor->next_picture = time + interval;
    monitor->pictures++;
    if (monitor->screen)
        screen_show(monitor->screen, top_tables_take_picture(monitor->tables));
    else
        print_picture(monitor, monitor->config->page, top_tables_take_picture(monitor->tables));
}

/* Returns when it is next due. */
static uint64_t follow_journal(struct monitor *monitor)
{
    if (!monitor->cut_at && clock_now() >= monitor->next_cut)
        cut_piece(monitor);
    uint64_t cut_at = monitor->cut_at;
    if (cut_at && !read_piece(monitor))
        return clock_now() + NAMES_POLL;
    if (cut_at >= monitor->next_picture)
        show_picture(monitor, cut_at);
    if (cut_at)
        monitor->next_cut = MIN(cut_at + PIECE_INTERVAL, monitor->next_picture);
    return monitor->next_cut;
}

static bool has_target(struct monitor *monitor)
{
    return (!monitor->recording->command || monitor->supervisor.launch.pid) &&
           !targets_are_gone(&monitor->targets, engine_progress(monitor->engine).threads);
}

/* True when the target or the time ran out, in the midst of an interval that is still to be shown. */
static bool watch(struct monitor *monitor)
{
    const struct monitor_config *config = monitor->config;
    uint64_t now = clock_now();
    uint64_t end = monitor->recording->duration_ns ? now + monitor->recording->duration_ns : NEVER;
    monitor->next_picture = now + config->interval_ns;
    if (monitor->screen)
        screen_enter(monitor->screen, monitor->poller);
    while (!monitor->supervisor.stop_requests) {
        if (!has_target(monitor) || clock_now() >= end ||
            (monitor->supervisor.limit_announced && !monitor->recording->command))
            return true;
        uint64_t due = engine_round(monitor->engine);
        due += clock_now();
        uint64_t journal_due = follow_journal(monitor);
        if (monitor->output_error || (config->iterations && monitor->pictures >= config->iterations) ||
            (monitor->screen && !screen_tend(monitor->screen)))
            break;
        due = MIN(due, MIN(journal_due, end));
        now = clock_now();
        supervisor_wait(&monitor->supervisor, engine_descriptor(monitor->engine), monitor->poller,
                        due > now ? due - now : 0);
    }
    return false;
}

static void await_piece(struct monitor *monitor)
{
    while (monitor->cut_at && !read_piece(monitor))
        g_usleep(NAMES_POLL / NS_PER_US);
}

static void print_last_picture(struct monitor *monitor)
{
    await_piece(monitor);
    cut_piece(monitor);
    await_piece(monitor);
    struct page page = monitor->config->page;
    /* This is all that stays of the screen, and the interval may have had hardly a sample. */
    if (monitor->screen)
        page_set_order(&page, ORDER_TIME);
    print_picture(monitor, page, top_tables_take_picture(monitor->tables));
}

static bool check_output(const struct monitor *monitor, GError **error)
{
    return !monitor->output_error || monitor->output_error == EPIPE ||
           fail(error, "cannot write to standard output: %s.\nSend it elsewhere.",
                g_strerror(monitor->output_error));
}

static int wait_for_command(struct supervisor *supervisor, int own_status)
{
    if (supervisor->launch.pid && !supervisor->stop_requests)
        message_notice("waiting for '%s' to exit; Ctrl-C stops it.", supervisor->launch.program);
    while (supervisor->launch.pid)
        supervisor_wait(supervisor, -1, -1, NS_PER_S);
    return supervisor->launch.exit_status ? supervisor->launch.exit_status : own_status;
}

int monitor_run(const struct record_config *recording, const struct monitor_config *config)
{
    struct monitor monitor = {.recording = recording,
                              .config = config,
                              .supervisor = SUPERVISOR_INIT,
                              .targets = {.exits = -1, .cgroup = -1},
                              .poller = -1,
                              .piece = g_byte_array_new()};
    signals_capture(&monitor.supervisor.signals);
    g_autoptr(GError) error = NULL;
    bool started = start(&monitor, &error);
    bool has_more = started && watch(&monitor);
    if (monitor.screen)
        screen_leave(monitor.screen);
    if (has_more)
        print_last_picture(&monitor);
    if (!started || !check_output(&monitor, &error))
        message_error(error);
    launch_cancel(&monitor.supervisor.launch);
    if (monitor.engine)
        engine_end_journal(monitor.engine);
    g_clear_pointer(&monitor.engine, engine_free);
    g_clear_pointer(&monitor.tables, top_tables_free);
    g_byte_array_unref(monitor.piece);
    io_close(&monitor.poller);
    targets_close(&monitor.targets);
    int status = wait_for_command(&monitor.supervisor, error ? EXIT_FAILED : EXIT_SUCCESS);
    g_clear_pointer(&monitor.screen, screen_free);
    return status;
}
