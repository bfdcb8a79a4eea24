#pragma once

#include "cli/command.h"

extern const struct command recover_command;
