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

bool spelling_is_option(const struct command *command, const char *word)
{
    if (word[0] != '-' || !word[1])
        return false;
    g_autofree char *name = g_strndup(word + 2, strcspn(word + 2, "="));
    for (const struct option_spec *spec = command->options(); spec->name || spec->help; spec++)
        if (spec->name && (word[1] == '-' ? g_str_equal(name, spec->name)
                                          : word[1] == spec->id && (!word[2] || word[2] == '=')))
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

/* A comma in a path or in a function's name separates nothing. */
static bool is_one_word(const struct option_spec *spec)
{
    static const char *const kinds[] = {"DIR", "FILE", "PATH", "NAME", "GLOB", "PATTERN", NULL};
    return g_strv_contains(kinds, spec->value) || g_str_has_prefix(spec->value, "BINARY:");
}

/* "read, write" and "read ,write". A list of pids often ends in a comma, as from `pgrep | tr`. */
static bool continues_list(const struct option_spec *spec, const char *last, const char *next)
{
    g_autofree char *bare = g_strchomp(g_strdup(last));
    bool may_be_entry = g_str_has_prefix(spec->value, "PID") ? g_ascii_isdigit(next[0]) : next[0] != '-';
    return next[0] == ',' || (g_str_has_suffix(bare, ",") && may_be_entry);
}

/* "20 us", unless that word could also be the command or the archive. */
static bool continues_number(const char *value, const char *next)
{
    if (!units_is_bare_number(value) || !units_is_unit(next) || g_file_test(next, G_FILE_TEST_EXISTS))
        return false;
    g_autofree char *program = g_find_program_in_path(next);
    return !program;
}

static const char *join_split_words(const struct option_spec *spec, const char *value, char **argv)
{
    g_autoptr(GString) joined = g_string_new(value);
    for (const char *last = value;
         argv[optind] && (continues_list(spec, last, argv[optind]) ||
                          (last == value && continues_number(value, argv[optind])));) {
        last = argv[optind++];
        g_string_append(joined, last);
    }
    return g_intern_string(joined->str);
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
    else if (!is_attached && spelling_is_option(command, value))
        fail(error, "--%s needs a value, but '%s' follows it.\nPut the value between the two.", spec->name,
             value);
    else if (!is_attached && value[0] == '=')
        fail(error, "--%s would have the value '%s'.\nLeave out the '=', or the spaces around it.",
             spec->name, value);
    value += is_short && is_attached && value[0] == '=';
    return is_one_word(spec) ? value : join_split_words(spec, value, argv);
}
