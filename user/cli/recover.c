/* Turning a journal into an archive: after every recording, and by hand after one that was cut short. */
#include "cli/recover.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "convert/finish.h"

enum {
    OPTION_DESCRIPTOR = OPTION_LONG_ONLY,
    OPTION_VERBOSITY
};

enum {
    REUSED_BYTES = 8 << 20
};

static const struct option_spec options[] = {
    {.help = "Options"},
    {'q', "quiet", NULL, "print only errors and warnings"},
    /* The recorder passes the folder that it made, whatever its path leads to by now. */
    {OPTION_DESCRIPTOR, "descriptor", "NUMBER", NULL},
    {OPTION_VERBOSITY, "verbosity", "NUMBER", NULL},
    {0},
};

static bool take_option(void *folder, int id, const char *value, GError **error)
{
    uint64_t number = VERBOSITY_QUIET;
    if (value && !units_parse_count(value, &number, error))
        return false;
    if (id == OPTION_DESCRIPTOR)
        *(int *)folder = (int)number;
    else
        message_set_verbosity(MIN(number, VERBOSITY_DEBUG));
    return true;
}

static int run(int argc, char **argv)
{
    AUTO_CLOSE int folder = -1;
    char **operands = command_parse(&recover_command, argc, argv, take_option, &folder);
    g_autoptr(GError) error = NULL;
    if (!operands[0] || operands[1]) {
        fail(&error, "recover takes one folder.\nSee '" PROGRAM_NAME " recover --help'.");
        return command_failed(error, EXIT_USAGE);
    }
    bool for_recorder = folder >= 0;
    if (!for_recorder)
        folder = open(operands[0], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!finish_become_owner(folder, operands[0], &error))
        return command_failed(error, EXIT_FAILED);
    /* A recorder that is killed leaves the journal for the user's own recover. */
    if (for_recorder)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGXFSZ, SIG_IGN);
    /* Each block and each location takes megabytes for a moment. Returned to the kernel, they would fault in
     * anew. */
    mallopt(M_MMAP_THRESHOLD, REUSED_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * REUSED_BYTES);
    return finish_folder(folder, operands[0], &error) ? EXIT_SUCCESS : command_failed(error, EXIT_FAILED);
}

static const struct option_spec *list_options(void)
{
    return options;
}

const struct command recover_command = {
    .name = "recover",
    .usage = "[OPTIONS] DIR",
    .summary = "Make the archive from the journal of a recording that was cut short.",
    .options = list_options,
    .run = run,
};
