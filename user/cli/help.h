#pragma once

#include "cli/command.h"

/* The text of --help, on standard output. */
void help_print(const struct command *command);
