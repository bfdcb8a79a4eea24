/* The list of subcommands. */
#include "cli/command.h"
#include "cli/diff.h"
#include "cli/doctor.h"
#include "cli/export.h"
#include "cli/merge.h"
#include "cli/record.h"
#include "cli/recover.h"
#include "cli/report.h"
#include "cli/top.h"

const struct command *const commands[] = {&record_command,  &report_command, &export_command,
                                          &diff_command,    &merge_command,  &top_command,
                                          &recover_command, &doctor_command, NULL};
