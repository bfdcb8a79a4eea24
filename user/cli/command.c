#include "cli/command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hints.h"
#include "base/message.h"
#include "base/text.h"
#include "cli/help.h"
#include "cli/spelling.h"

int command_failed(const GError *error, int status)
{
    message_error(error);
    return status;
}

static void build_getopt_tables(const struct command *command, GString *letters, GArray *names)
{
    g_string_append(letters, command->options_end_at_operand ? "+:h" : ":h");
    for (const struct option_spec *spec = command->options(); spec->name || spec->help; spec++) {
        if (!spec->name)
            continue;
        int takes = !spec->value            ? no_argument
                    : spec->value[0] == '[' ? optional_argument
                                            : required_argument;
        g_array_append_val(names, ((struct option){spec->name, takes, NULL, spec->id}));
        if (spec->id < OPTION_LONG_ONLY)
            g_string_append_printf(letters, "%c%s", spec->id, takes == required_argument ? ":" : "");
    }
    g_array_append_val(names, ((struct option){"help", no_argument, NULL, 'h'}));
}

static const char *long_name(const GArray *names, int id)
{
    for (guint i = 0; i < names->len; i++)
        if (g_array_index(names, struct option, i).val == id)
            return g_array_index(names, struct option, i).name;
    return NULL;
}

static void explain_unknown(const char *typed, const GArray *names, const char *see_help, GError **error)
{
    if (optopt && long_name(names, optopt)) {
        fail(error, "--%s takes no value.\n%s", long_name(names, optopt), see_help);
        return;
    }
    if (optopt) {
        fail(error, "unknown option '-%c'.\n%s", optopt, see_help);
        return;
    }
    g_autofree char *word = g_strndup(typed, strcspn(typed, "="));
    g_autoptr(GPtrArray) known = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < names->len; i++)
        g_ptr_array_add(known, g_strconcat("--", g_array_index(names, struct option, i).name, NULL));
    g_autofree char *nearest = text_nearest(word, (const char *const *)known->pdata, known->len);
    if (nearest)
        fail(error, "unknown option '%s'.\nDid you mean %s? %s", word, nearest, see_help);
    else
        fail(error, "unknown option '%s'.\n%s", word, see_help);
}

void command_note_option(const struct command *command, int id, const char *value)
{
    for (const struct option_spec *spec = command->options(); spec->name || spec->help; spec++) {
        if (spec->id != id || !spec->name)
            continue;
        g_autofree char *spelling = g_strconcat("--", spec->name, NULL);
        hints_note_option(spelling, value);
    }
    if (id < OPTION_LONG_ONLY)
        hints_note_option((const char[]){'-', (char)id, '\0'}, value);
}

void command_scan(const struct command *command, char **argv, void (*take)(int id, const char *value))
{
    g_autoptr(GString) letters = g_string_new(NULL);
    g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(struct option));
    build_getopt_tables(command, letters, names);
    int argc = (int)g_strv_length(argv);
    optind = 0;
    for (int id, index = -1;
         (id = getopt_long(argc, argv, letters->str, (struct option *)(void *)names->data, &index)) != -1;
         index = -1) {
        g_autoptr(GError) ignored = NULL;
        if (id != '?' && id != ':' && id != 'h')
            take(id, spelling_take_value(command, id, index < 0, argv, &ignored));
    }
}

char **command_parse(const struct command *command, int argc, char **argv, option_handler handler,
                     void *config)
{
    g_autoptr(GString) letters = g_string_new(NULL);
    g_autoptr(GArray) names = g_array_new(TRUE, FALSE, sizeof(struct option));
    build_getopt_tables(command, letters, names);
    g_autofree char *see_help = g_strdup_printf("See '" PROGRAM_NAME " %s%s--help'.",
                                                command->name ? command->name : "", command->name ? " " : "");

    GError *error = NULL;
    optind = 0;
    while (!error) {
        int index = -1;
        int id = getopt_long(argc, argv, letters->str, (struct option *)(void *)names->data, &index);
        if (id == -1)
            return argv + optind;
        if (id == 'h') {
            help_print(command);
            exit(EXIT_SUCCESS);
        }
        const char *value = NULL;
        if (id == '?')
            explain_unknown(argv[optind - 1], names, see_help, &error);
        else if (id == ':')
            fail(&error, "--%s needs a value.\n%s", long_name(names, optopt), see_help);
        else
            value = spelling_take_value(command, id, index < 0, argv, &error);
        if (error)
            break;
        command_note_option(command, id, value);
        if (!handler(config, id, value, &error))
            g_prefix_error(
                &error,
                "--%s: ", index < 0 ? long_name(names, id) : g_array_index(names, struct option, index).name);
    }
    exit(command_failed(error, EXIT_USAGE));
}
