/* --instrument, the choice that `auto` makes, and the command's environment. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/account.h"
#include "base/file_access.h"
#include "base/io.h"
#include "base/message.h"
#include "features/mpi/config.h"
#include "features/mpi/libraries.h"
#include "features/preload/config.h"
#include "format/preload.h"
#include "record/preflight.h"

static const struct option_spec options[] = {
    {GROUP_OPTION_FIRST, "instrument", "auto|preload|uprobes",
     "how MPI calls are caught (default: auto, which preloads a library into a command where it can)"},
    {0},
};

static bool take(struct record_config *config, G_GNUC_UNUSED int id, const char *value, GError **error)
{
    int choice = 0;
    bool is_known =
        units_parse_choice(value, (const char *const[]){"auto", "preload", "uprobes", NULL}, &choice, error);
    preload_config(config)->instrument = choice;
    return is_known;
}

/* Beside the program in a build, and in ../lib once installed. */
static char *find_library(GError **error)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(program ? program : "/");
    g_autofree char *beside = g_build_filename(folder, PRELOAD_LIBRARY, NULL);
    g_autofree char *installed = g_canonicalize_filename("../lib/" PROGRAM_NAME "/" PRELOAD_LIBRARY, folder);
    const char *path = access(beside, R_OK) == 0 ? beside : installed;
    if (access(path, R_OK) != 0)
        fail(error, "cannot find the preload library for --mpi.\nPut it beside the program, or at %s.", path);
    else if (strpbrk(path, " :$"))
        fail(error,
             "cannot preload %s: LD_PRELOAD takes no path with a space, a colon or a dollar sign.\n"
             "Install the program in another folder.",
             path);
    else
        return g_strdup(path);
    return NULL;
}

/* Calls of the two kinds would not nest: BPF reports a short one only after all that is inside it. */
static bool check_preloadable(const struct record_config *config, GError **error)
{
    if (!config->command || config->pids->len || config_scope(config) != SCOPE_TREE)
        return fail(error, "--instrument preload reaches only a command that the recorder starts.\nGive a "
                           "command as the only target, or leave out --instrument.");
    return !config->needs.user_probes ||
           fail(error, "--instrument preload does not go with --openmp, --uprobe or --usdt.\nLeave out "
                       "--instrument, and MPI's calls are probed too.");
}

static bool complete(struct record_config *config, GError **error)
{
    struct preload_config *preload = preload_config(config);
    bool insists = preload->instrument == INSTRUMENT_PRELOAD;
    if (!mpi_config(config)->enabled && !insists)
        return true;
    if (preload->instrument != INSTRUMENT_UPROBES && check_preloadable(config, insists ? error : NULL) &&
        mpi_config(config)->enabled) {
        g_autoptr(GError) obstacle = NULL;
        preload->library = find_library(&obstacle);
        if (obstacle && (insists || !preflight_permits_bpf()))
            return fail(error, "%s", obstacle->message);
        if (obstacle)
            message_warning("%s Until then, slower uprobes are used.", obstacle->message);
    }
    config->needs.preloaded_calls = preload->library;
    if (mpi_config(config)->enabled && !preload->library)
        mpi_config_use_probes(config);
    return !*error;
}

/* These give their command another environment, or another view of the files. */
static bool sheds_preloads(const char *word)
{
    static const char *const runtimes[] = {"apptainer", "singularity", "ch-run", "enroot", "shifter", NULL};
    g_autofree char *name = g_path_get_basename(word);
    g_autofree char *program = g_find_program_in_path(word);
    struct stat status;
    return program && (g_strv_contains(runtimes, name) ||
                       (stat(program, &status) == 0 && (status.st_mode & (S_ISUID | S_ISGID))));
}

static bool is_closed_to_command(const struct record_config *config, const char *library)
{
    struct account user = {0};
    bool changes_user = config->user ? account_from_name(config->user, &user, NULL)
                                     : config->drop_root && account_from_sudo(&user);
    AUTO_CLOSE int file = changes_user ? file_open_as(user.uid, library) : -1;
    account_clear(&user);
    return changes_user && file < 0;
}

/* NULL when nothing is seen to keep the library out. */
static const char *find_obstacle(const struct record_config *config)
{
    for (char **word = config->command; *word; word++)
        if (sheds_preloads(*word))
            return "the command runs a container or a set-user-ID program";
    if (is_closed_to_command(config, preload_config(config)->library))
        return "the command's user may not read the preload library";
    return mpi_libraries_are_static(config) ? "MPI is linked statically" : NULL;
}

static void settle(struct record_config *config)
{
    const char *obstacle = config->needs.preloaded_calls &&
                                   preload_config(config)->instrument == INSTRUMENT_AUTO &&
                                   preflight_permits_bpf()
                               ? find_obstacle(config)
                               : NULL;
    if (!obstacle)
        return;
    message_notice("%s, so its calls are caught by uprobes, which cost more.", obstacle);
    config->needs.preloaded_calls = false;
    mpi_config_use_probes(config);
}

char *preload_socket_name(const struct record_config *config)
{
    return g_strconcat(PROGRAM_NAME "/calls/", config->recorder_name, NULL);
}

static unsigned choose_flags(const struct record_config *config)
{
    const struct limit_config *limits = &config->limits;
    unsigned flags = mpi_config(config)->profile                        ? PRELOAD_ONLY_TOTALS
                     : limits->filters & (FILTER_SHORT | FILTER_STEADY) ? 0
                                                                        : PRELOAD_KEEPS_ALL;
    if (!limits->no_call_stacks && config->sampling.call_graph != CALL_GRAPH_NONE)
        flags |= PRELOAD_CALL_PATHS;
    return config_has_calls(config) ? flags | PRELOAD_MARKS_BEGINNINGS : flags;
}

/* The user's own libraries stay first. */
static void prepare_command(const struct record_config *config, uid_t recorder)
{
    const char *library = preload_config(config)->library;
    const char *others = g_getenv("LD_PRELOAD");
    /* The dynamic linker would complain of it in every process. */
    if (!library || access(library, R_OK) != 0)
        return;
    g_autofree char *list = others && *others ? g_strconcat(others, ":", library, NULL) : g_strdup(library);
    if (!others || !strstr(others, PRELOAD_LIBRARY))
        g_setenv("LD_PRELOAD", list, TRUE);
    g_autofree char *name = preload_socket_name(config);
    g_autofree char *settings = g_strdup_printf("%u,%u,%u,%" PRIu64 ",%s", PRELOAD_VERSION, recorder,
                                                choose_flags(config), config->limits.min_duration_ns, name);
    g_setenv(PRELOAD_VARIABLE, settings, TRUE);
}

static void clear(struct record_config *config)
{
    g_free(preload_config(config)->library);
}

const struct option_group preload_options = {.options = options,
                                             .config_bytes = sizeof(struct preload_config),
                                             .take = take,
                                             .complete = complete,
                                             .clear = clear,
                                             .settle = settle,
                                             .prepare_command = prepare_command};
