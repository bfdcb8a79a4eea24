#include "features/metrics/plugin_host.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/account.h"
#include "base/clock.h"
#include "base/hints.h"
#include "base/message.h"
#include "base/privileges.h"
#include "base/signals.h"
#include "features/metrics/plugin_messages.h"

#define WITHOUT_IT "To record without plugins, set LO2S_METRIC_PLUGINS to nothing."

enum {
    SIGNAL_STACK_BYTES = 64 * 1024
};

/* The structure has grown before, and the plugin writes all of its own version. */
struct roomy_plugin {
    struct scorep_plugin plugin;
    uint64_t room[1024];
};

struct plugin_host {
    struct scorep_plugin plugin;
    GArray *ids;
    uint64_t polled_at;
};

static void send_message(const struct plugin_message *message, size_t payload_bytes)
{
    while (send(PLUGIN_CHANNEL, message, PLUGIN_HEADER_BYTES + payload_bytes, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            _exit(EXIT_FAILED);
}

static void report_crash(int signal_number)
{
    const uint32_t header[] = {PLUGIN_CRASHED, (uint32_t)signal_number};
    send(PLUGIN_CHANNEL, header, sizeof header, MSG_NOSIGNAL | MSG_DONTWAIT);
    _exit(EXIT_FAILED);
}

static void do_nothing(G_GNUC_UNUSED int signal_number)
{
}

/* Slurm and systemd signal every process of a job, and the recorder has yet to fetch the values. Unlike a
 * blocked signal, a handler is the plugin's to replace, and is not inherited by what it runs. */
static void outlive_signals(void)
{
    sigset_t fatal;
    signals_fill_fatal(&fatal);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&fatal, number) == 1)
            sigaction(number, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART}, NULL);
}

/* The recorder had them blocked. */
static void unblock_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void catch_crashes(void)
{
    static char stack[SIGNAL_STACK_BYTES];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < G_N_ELEMENTS(fatal); i++)
        sigaction(fatal[i], &(struct sigaction){.sa_handler = report_crash, .sa_flags = SA_ONSTACK}, NULL);
}

static bool give_up_privileges(const char *user, GError **error)
{
    if (g_str_equal(user, "+") && getuid() == 0)
        return true;
    char *group = NULL;
    uid_t uid = (uid_t)strtoul(user, &group, 10);
    /* Anyone can pass these arguments, so powers from the program's file must not make them another user. */
    if (privileges_come_from_file() && getuid() != 0) {
        if (setresgid(getgid(), getgid(), getgid()) != 0 || setresuid(getuid(), getuid(), getuid()) != 0)
            return fail(error, "its process cannot give up its privileges: %s.\n" WITHOUT_IT,
                        g_strerror(errno));
    } else if (*group == ':') {
        struct account account;
        account_from_ids(uid, (gid_t)strtoul(group + 1, NULL, 10), &account);
        bool became = account_become(&account);
        int failure = errno;
        account_clear(&account);
        if (!became)
            return fail(error,
                        "its process cannot become user %u: %s.\nThat takes CAP_SETUID and CAP_SETGID.", uid,
                        g_strerror(failure));
    }
    return getuid() == 0 || privileges_drop() ||
           fail(error, "its process cannot give up its capabilities: %s.\n" WITHOUT_IT, g_strerror(errno));
}

static char *find_library(const char *name, const char *path)
{
    g_autofree char *file = g_strconcat("lib", name, ".so", NULL);
    g_auto(GStrv) folders = g_strsplit(path, ":", -1);
    for (char **folder = folders; *folder; folder++) {
        g_autofree char *candidate = g_build_filename(*folder, file, NULL);
        if (**folder && access(candidate, F_OK) == 0)
            return g_steal_pointer(&candidate);
    }
    return g_steal_pointer(&file);
}

static bool has_getter(const struct scorep_plugin *plugin)
{
    if (plugin->timing == SCOREP_STRICTLY_SYNC)
        return plugin->get_current_value;
    if (plugin->timing == SCOREP_SYNC)
        return plugin->get_optional_value;
    return plugin->timing <= SCOREP_ASYNC && plugin->get_all_values;
}

static bool load(const char *name, const char *path, struct scorep_plugin *plugin, GError **error)
{
    g_autofree char *file = find_library(name, path);
    void *library = dlopen(file, RTLD_NOW);
    if (!library)
        return fail(
            error,
            "%s.\nGive --plugin-path a folder that user %u can read; sudo drops LD_LIBRARY_PATH. " WITHOUT_IT,
            dlerror(), getuid());
    g_autofree char *entry = g_strconcat("SCOREP_MetricPlugin_", name, "_get_info", NULL);
    struct roomy_plugin (*get_info)(void) = (struct roomy_plugin(*)(void))dlsym(library, entry);
    if (!get_info)
        return fail(error,
                    "%s has no function %s.\nCheck that it is a metric plugin, under its original name.",
                    file, entry);
    *plugin = get_info().plugin;
    if (plugin->version > SCOREP_VERSION)
        return fail(error, "it has version %u of the interface, and we know up to %d.\n" WITHOUT_IT,
                    plugin->version, SCOREP_VERSION);
    if (plugin->version == 0)
        plugin->synchronize = NULL;
    if (plugin->scope != SCOREP_PER_HOST && plugin->scope != SCOREP_ONCE)
        return fail(error,
                    "it measures the thread or process that it runs in, and we load nothing into the "
                    "program.\n" WITHOUT_IT "%s",
                    HINT(" Count instead with ", "-E"));
    return (plugin->initialize && plugin->get_event_info && plugin->add_counter && has_getter(plugin)) ||
           fail(error, "it lacks a function that its kind of plugin must have.\n" WITHOUT_IT);
}

static const char *remedy(void)
{
    return getuid() && hint_applies("--plugins-as-root")
               ? "See the plugin's manual; if it needs root, add --plugins-as-root."
               : "See the plugin's manual.";
}

static void announce(const struct scorep_metric *metric, enum scorep_timing timing)
{
    struct plugin_message message = {
        .kind = PLUGIN_METRIC,
        .metric = {.timing = timing,
                   .mode = metric->mode,
                   .type = metric->type,
                   .base = metric->base,
                   .exponent = metric->exponent},
    };
    g_strlcpy(message.metric.name, metric->name, PLUGIN_TEXT_BYTES);
    g_strlcpy(message.metric.description, metric->description ? metric->description : "", PLUGIN_TEXT_BYTES);
    g_strlcpy(message.metric.unit, metric->unit ? metric->unit : "", PLUGIN_TEXT_BYTES);
    send_message(&message, sizeof message.metric);
}

/* The plugin may keep or change the event's text, and its own texts stay its own: many are static. */
static bool look_up(const struct plugin_host *host, char *event, GArray *metrics)
{
    struct scorep_metric *found = host->plugin.get_event_info(event);
    guint count = 0;
    while (found && found[count].name)
        count++;
    g_array_append_vals(metrics, found, count);
    free(found);
    return count > 0;
}

/* Plugins expect every event to be looked up before the first is added. */
static bool add_events(struct plugin_host *host, char **events, GError **error)
{
    g_autoptr(GArray) metrics = g_array_new(FALSE, FALSE, sizeof(struct scorep_metric));
    for (char **event = events; *event; event++) {
        g_autofree char *trimmed = g_strchomp(g_strdup(*event));
        bool has_space = !g_str_equal(trimmed, *event);
        if (!look_up(host, *event, metrics) && !(has_space && look_up(host, g_strdup(trimmed), metrics)))
            return fail(error, "it has no metric '%s'.\nSee the plugin's manual.", trimmed);
    }
    for (guint i = 0; i < metrics->len; i++) {
        const struct scorep_metric *metric = &g_array_index(metrics, struct scorep_metric, i);
        announce(metric, host->plugin.timing);
        int32_t id = host->plugin.add_counter(metric->name);
        if (id < 0)
            return fail(error, "it cannot measure '%s'.\n%s", metric->name, remedy());
        g_array_append_val(host->ids, id);
    }
    return true;
}

static bool prepare(struct plugin_host *host, char **arguments, GError **error)
{
    pid_t recorder = getppid();
    if (!give_up_privileges(arguments[HOST_USER], error))
        return false;
    /* Only now, because a change of user clears it. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != recorder)
        _exit(EXIT_FAILED);
    if (!load(arguments[HOST_PLUGIN], arguments[HOST_PATH], &host->plugin, error))
        return false;
    if (host->plugin.set_clock_function)
        host->plugin.set_clock_function(clock_now);
    g_assert(host->plugin.initialize && host->plugin.get_event_info && host->plugin.add_counter);
    int32_t failure = host->plugin.initialize();
    if (failure)
        return fail(error, "it failed to initialize (%d), as user %u.\n%s", failure, getuid(), remedy());
    return add_events(host, arguments + HOST_EVENTS, error);
}

static int compare_times(const void *one, const void *other, G_GNUC_UNUSED void *context)
{
    const struct scorep_value *first = one;
    const struct scorep_value *second = other;
    return (first->time > second->time) - (first->time < second->time);
}

static void send_values(uint32_t number, const struct scorep_value *values, uint64_t count)
{
    struct plugin_message message = {.kind = PLUGIN_VALUES, .number = number};
    for (uint64_t sent = 0; sent < count; sent += PLUGIN_VALUES_PER_MESSAGE) {
        size_t bytes = MIN(count - sent, PLUGIN_VALUES_PER_MESSAGE) * sizeof *values;
        memcpy(message.values, values + sent, bytes);
        send_message(&message, bytes);
    }
}

static void poll_metric(const struct scorep_plugin *plugin, uint32_t number, int32_t id)
{
    if (plugin->timing >= SCOREP_ASYNC_EVENT) {
        struct scorep_value *values = NULL;
        uint64_t count = plugin->get_all_values(id, &values);
        if (!values || count == 0)
            return;
        count = MIN(count, G_MAXINT);
        g_qsort_with_data(values, (int)count, sizeof *values, compare_times, NULL);
        send_values(number, values, count);
        free(values);
        return;
    }
    struct scorep_value value = {0};
    if (plugin->timing == SCOREP_STRICTLY_SYNC)
        value.bits = plugin->get_current_value(id);
    else if (!plugin->get_optional_value(id, &value.bits))
        return;
    value.time = clock_now();
    send_values(number, &value, 1);
}

static bool is_due(const struct plugin_host *host, enum plugin_order order)
{
    if (host->plugin.timing == SCOREP_ASYNC)
        return order == PLUGIN_END;
    return order != PLUGIN_POLL || host->plugin.timing == SCOREP_STRICTLY_SYNC ||
           clock_now() - host->polled_at >= host->plugin.least_interval;
}

static void obey(struct plugin_host *host, enum plugin_order order)
{
    const struct scorep_plugin *plugin = &host->plugin;
    bool samples_itself = plugin->timing >= SCOREP_ASYNC_EVENT;
    if (plugin->synchronize && (order == PLUGIN_BEGIN || (order == PLUGIN_END && samples_itself)))
        plugin->synchronize(true, order == PLUGIN_BEGIN ? SCOREP_BEGIN : SCOREP_END);
    if (is_due(host, order)) {
        host->polled_at = clock_now();
        for (guint i = 0; i < host->ids->len; i++)
            poll_metric(plugin, i, g_array_index(host->ids, int32_t, i));
    }
    if (plugin->synchronize && order == PLUGIN_END && !samples_itself)
        plugin->synchronize(true, SCOREP_END);
}

static void serve(struct plugin_host *host)
{
    for (uint8_t order = PLUGIN_BEGIN;;) {
        send_message(&(struct plugin_message){.kind = PLUGIN_DONE}, 0);
        if (order == PLUGIN_END ||
            TEMP_FAILURE_RETRY(recv(PLUGIN_CHANNEL, &order, sizeof order, 0)) != sizeof order)
            break;
        obey(host, order);
    }
    if (host->plugin.finalize)
        host->plugin.finalize();
}

int plugin_host_run(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    if (argc <= HOST_EVENTS || fcntl(PLUGIN_CHANNEL, F_SETFD, FD_CLOEXEC) != 0) {
        fail(&error,
             PLUGIN_HOST_WORD " is for the recorder's own use.\nName plugins in SCOREP_METRIC_PLUGINS.");
        message_error(error);
        return EXIT_USAGE;
    }
    close_range(PLUGIN_CHANNEL + 1, ~0U, 0);
    prctl(PR_SET_NAME, "metric-plugin");
    /* The recorder's raised priority is for its rings. */
    setpriority(PRIO_PROCESS, 0, MAX(getpriority(PRIO_PROCESS, 0), 0));
    setvbuf(stdout, NULL, _IOLBF, 0);
    outlive_signals();
    catch_crashes();
    unblock_signals();
    /* This is still the recorder's user. */
    if (geteuid() != 0)
        hints_note_lack_of_bpf();

    g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(int32_t));
    struct plugin_host host = {.ids = ids};
    if (prepare(&host, argv, &error)) {
        serve(&host);
        return EXIT_SUCCESS;
    }
    struct plugin_message message = {.kind = PLUGIN_FAILED};
    g_strlcpy(message.text, error->message, sizeof message.text);
    send_message(&message, sizeof message.text);
    return EXIT_FAILED;
}
