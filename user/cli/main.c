#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/hints.h"
#include "capture/privileges.h"
#include "cli/command.h"
#include "cli/diff.h"
#include "cli/doctor.h"
#include "cli/export.h"
#include "cli/merge.h"
#include "cli/record.h"
#include "cli/recover.h"
#include "cli/report.h"
#include "cli/top.h"
#include "plugins/host.h"
#include "probes/plan.h"

const struct command *const commands[] = {&record_command,  &report_command, &export_command,
                                          &diff_command,    &merge_command,  &top_command,
                                          &recover_command, &doctor_command, NULL};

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

/* The others need none of the file's capabilities, and read whatever their user points them at. */
static bool needs_privileges(const struct command *command)
{
    return command == &top_command || command == &doctor_command;
}

static int run_subcommand(const struct command *command, int argc, char **argv)
{
    if (!needs_privileges(command) && privileges_come_from_file() && getuid() != 0)
        privileges_drop();
    return command->run(argc, argv);
}

int main(int argc, char **argv)
{
    occupy_closed_standard_descriptors();
    hints_set_parser(record_note_options);
    if (argc > 1 && strcmp(argv[1], PLUGIN_HOST_WORD) == 0)
        return plugin_host_run(argc - 2, argv + 2);
    if (argc > 1 && strcmp(argv[1], PLANNER_WORD) == 0)
        return planner_run(argc - 2, argv + 2);
    for (const struct command *const *command = commands; argc > 1 && *command; command++)
        if ((*command)->name && strcmp((*command)->name, argv[1]) == 0)
            return run_subcommand(*command, argc - 1, argv + 1);
    /* Recording needs no word, but perf's users type one. */
    if (argc > 1 && strcmp(argv[1], "record") == 0) {
        argv[1] = argv[0];
        return record_command.run(argc - 1, argv + 1);
    }
    return record_command.run(argc, argv);
}
