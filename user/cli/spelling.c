#include "cli/spelling.h"

#include <getopt.h>
#include <string.h>

#include "base/message.h"
#include "base/units.h"

enum {
    SHORTEST_ABBREVIATION = 5
};

/* "-output" and "-openmp" would be -o with the rest as its value. */
static const char *find_long_name(const struct command *command, const char *word)
{
    size_t length = strcspn(word + 1, "=");
    for (const struct option_spec *spec = command->options(); spec->name || spec->help; spec++)
        if (spec->name && strncmp(spec->name, word + 1, length) == 0 &&
            (length >= SHORTEST_ABBREVIATION || !spec->name[length]))
            return spec->name;
    return NULL;
}

static bool is_option(const struct command *command, const char *word)
{
    if (word[0] != '-' || !word[1])
        return false;
    g_autofree char *name = g_strndup(word + 2, strcspn(word + 2, "="));
    for (const struct option_spec *spec = command->options(); spec->name || spec->help; spec++)
        if (spec->name && (word[1] == '-' ? g_str_equal(name, spec->name) : word[1] == spec->id && !word[2]))
            return true;
    return g_str_equal(word, "--");
}

/* getopt gives an optional value only after "=", but people also write "--call-graph fp". */
static const char *take_spaced_choice(const struct option_spec *spec, char **argv)
{
    if (!spec->value || !argv[optind])
        return NULL;
    g_autofree char *word = g_strndup(argv[optind], strcspn(argv[optind], ","));
    g_auto(GStrv) choices = g_strsplit_set(spec->value, "[=|]", -1);
    for (char **choice = choices; *choice; choice++)
        if (**choice && g_ascii_strcasecmp(*choice, word) == 0)
            return argv[optind++];
    return NULL;
}

static bool names_a_file(const struct option_spec *spec)
{
    static const char *const kinds[] = {"DIR", "FILE", "PATH", NULL};
    return g_strv_contains(kinds, spec->value);
}

/* "read, write" and "read ,write" */
static bool continues_list(const char *value, const char *next)
{
    g_autofree char *bare = g_strchomp(g_strdup(value));
    return next[0] == ',' || (g_str_has_suffix(bare, ",") && next[0] != '-');
}

/* "20 us", unless that word could also be the command or the archive. */
static bool continues_number(const char *value, const char *next)
{
    if (!units_is_bare_number(value) || !units_is_unit(next) || g_file_test(next, G_FILE_TEST_EXISTS))
        return false;
    g_autofree char *program = g_find_program_in_path(next);
    return !program;
}

static const char *join_split_words(const char *value, char **argv)
{
    while (argv[optind] && (continues_list(value, argv[optind]) || continues_number(value, argv[optind]))) {
        g_autofree char *joined = g_strconcat(value, argv[optind++], NULL);
        value = g_intern_string(joined);
    }
    return value;
}

const char *spelling_take_value(const struct command *command, int id, bool is_short, char **argv,
                                GError **error)
{
    const struct option_spec *spec = command->options();
    while (spec->id != id)
        spec++;
    const char *word = argv[optind - 1];
    const char *value = optarg ? optarg : take_spaced_choice(spec, argv);
    if (!value)
        return NULL;
    bool is_attached = optarg && optarg != word;
    const char *meant = is_short && is_attached ? find_long_name(command, word) : NULL;
    if (meant)
        fail(error, "'%s' has one dash, and would be -%c with the value '%s'.\nDid you mean --%s?", word, id,
             value, meant);
    else if (!is_attached && is_option(command, value))
        fail(error, "--%s needs a value, but '%s' follows it.\nPut the value between the two.", spec->name,
             value);
    else if (!is_attached && value[0] == '=')
        fail(error, "--%s would have the value '%s'.\nLeave out the '=', or the spaces around it.",
             spec->name, value);
    value += is_short && is_attached && value[0] == '=';
    return names_a_file(spec) ? value : join_split_words(value, argv);
}
