#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/privileges.h"
#include "cli/command.h"
#include "cli/doctor.h"
#include "cli/record.h"
#include "cli/top.h"
#include "features/metrics/plugin_host.h"

/* Otherwise a file that we open could become standard error. A launched command still finds them closed. */
static void occupy_closed_standard_descriptors(void)
{
    int descriptor;
    do
        descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (descriptor >= 0 && descriptor <= STDERR_FILENO);
    if (descriptor >= 0)
        close(descriptor);
}

static const struct command *find_subcommand(const char *word)
{
    for (const struct command *const *command = commands; *command; command++)
        if (g_strcmp0((*command)->name, word) == 0)
            return *command;
    return NULL;
}

/* For what needs none of them, and reads or loads whatever its user points it at. */
static void drop_capabilities_of_file(void)
{
    if (!privileges_come_from_file() || getuid() == 0 || privileges_drop())
        return;
    g_autoptr(GError) error = NULL;
    fail(&error, "cannot give up the capabilities of the program's file: %s.\nRun a copy that has none.",
         g_strerror(errno));
    exit(command_failed(error, EXIT_FAILED));
}

/* A sandbox's worker never gets here: see sandbox/inside.c. */
int main(int argc, char **argv)
{
    occupy_closed_standard_descriptors();
    hints_set_parser(record_note_options);
    const char *word = argc > 1 ? argv[1] : "";
    if (strcmp(word, PLUGIN_HOST_WORD) == 0) {
        drop_capabilities_of_file();
        return plugin_host_run(argc - 2, argv + 2);
    }
    const struct command *subcommand = find_subcommand(word);
    if (subcommand) {
        if (subcommand != &top_command && subcommand != &doctor_command)
            drop_capabilities_of_file();
        return subcommand->run(argc - 1, argv + 1);
    }
    /* Recording needs no word, but perf's users type one. */
    if (strcmp(word, "record") == 0) {
        argv[1] = argv[0];
        return record_command.run(argc - 1, argv + 1);
    }
    return record_command.run(argc, argv);
}
