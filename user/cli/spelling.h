/* The ways in which people type an option's value that getopt would misread. */
#pragma once

#include "cli/command.h"

/*
 * The value of the option that getopt has just returned, or NULL for none. It takes in the words that a space
 * has split from it, and moves optind past them. Sets `error` where the words could mean something else.
 */
const char *spelling_take_value(const struct command *command, int id, bool is_short, char **argv,
                                GError **error);

/* Whether the word is "--", or all of one of the command's options. */
bool spelling_is_option(const struct command *command, const char *word);
