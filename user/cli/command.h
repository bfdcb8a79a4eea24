/* A subcommand and its options, as one table from which the parser and --help are both made. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/option_spec.h"

struct command {
    const char *name;  /* NULL for recording, which needs no word */
    const char *usage; /* what follows the name; one form a line */
    const char *summary;
    const struct option_spec *(*options)(void);
    bool options_end_at_operand;       /* the operands are another program's command line */
    int (*run)(int argc, char **argv); /* argv[0] is the subcommand; returns the exit status */
};

/* Every command, recording first. Ends with NULL. */
extern const struct command *const commands[];

typedef bool (*option_handler)(void *config, int id, const char *value, GError **error);

/*
 * Hands each option to `handler` and returns the operands, which end with NULL.
 * Exits after --help, and with EXIT_USAGE after a bad option or value.
 */
char **command_parse(const struct command *command, int argc, char **argv, option_handler handler,
                     void *config);

/* Hands each known option of an earlier command line to `take`, and passes over what is wrong with it. */
void command_scan(const struct command *command, char **argv, void (*take)(int id, const char *value));

/* Tells base/hints.h that the option is given, as command_parse() does. */
void command_note_option(const struct command *command, int id, const char *value);

/* Prints the error and returns `status`. */
int command_failed(const GError *error, int status);
