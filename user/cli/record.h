#pragma once

#include "cli/record_options.h"

extern const struct command record_command;

/* Checks how the options go together, and fills in the defaults. */
bool record_arguments_complete(struct record_arguments *arguments, GError **error);
void record_arguments_clear(struct record_arguments *arguments);

/* Tells base/hints.h the options of the command line that an archive holds. */
void record_note_options(const char *command_line);

/* The targets that this user can choose from, as a message's second line. */
const char *record_hint_targets(void);
