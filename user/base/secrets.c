#include "base/secrets.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

#define SPACES " \t\r\n"
#define OPERATORS ";&|<>()"
#define SHOWN_NEWLINE "\\x0a"
#define SHOWN_TAB "\\x09"
#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_."

enum {
    DEEPEST_NESTING = 8,
    LONGEST_NAME = 128,
};

/* These three match a name in lower case, with a single - before each of its parts. */
#define SECRET_NAME                                                                                      \
    "(password|passwd|passphrase|secret|sshpass|mysql-pwd|-(api|auth|access)?token|-authorization|"      \
    "-(api|access|secret|private|auth|license|master|account|encryption|signing)-?key|-secret-key-base|" \
    "-(db|database|mysql|pg|smtp|ftp|ldap|proxy|admin|root|user)-?pass)[-0-9]*$"
#define SWITCH_NAME "^-(no|ask|prompt|skip|use|with|without|show|require|enable|disable|allow)-"
/* A language model's tokens, and sums of them. */
#define HARMLESS_NAME "-(bos|eos|eot|pad|unk|sep|cls|mask|stop|start|end|first|next|per|max|min|num)-token"

/* What becomes of each byte of a text. */
enum fate {
    KEPT,
    MASKED,  /* the first of a secret */
    DROPPED, /* the others */
};

/* A word as the shell would pass it on. */
struct word {
    GString *text;
    GArray *places; /* size_t: where in the line each byte stands */
    size_t start;
    size_t end;
};

/* g_str_has_prefix() would measure the rest of a long line each time. */
static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_secret_name(const char *name, size_t length, bool may_be_switch)
{
    static GRegex *patterns[3];
    static gsize is_compiled;
    if (length == 0 || length > LONGEST_NAME)
        return false;
    if (g_once_init_enter(&is_compiled)) {
        const char *texts[] = {SECRET_NAME, HARMLESS_NAME, SWITCH_NAME};
        for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
            patterns[i] = g_regex_new(texts[i], G_REGEX_RAW, 0, NULL);
        g_once_init_leave(&is_compiled, 1);
    }
    g_autoptr(GString) parts = g_string_new("-");
    for (size_t i = 0; i < length; i++) {
        bool begins_part = i > 0 && g_ascii_isupper(name[i]) && g_ascii_islower(name[i - 1]);
        if ((begins_part || !g_ascii_isalnum(name[i])) && parts->str[parts->len - 1] != '-')
            g_string_append_c(parts, '-');
        if (g_ascii_isalnum(name[i]))
            g_string_append_c(parts, g_ascii_tolower(name[i]));
    }
    return g_regex_match(patterns[0], parts->str, 0, NULL) &&
           !g_regex_match(patterns[1], parts->str, 0, NULL) &&
           !(may_be_switch && g_regex_match(patterns[2], parts->str, 0, NULL));
}

static void hide(char *fates, size_t from, size_t to)
{
    if (from >= to)
        return;
    memset(fates + from, DROPPED, to - from);
    fates[from] = MASKED;
}

/* `authority` follows a "://". Returns where the password ends, or else `authority`. */
static size_t hide_in_url(const char *text, size_t authority, char *fates)
{
    size_t colon = authority + strcspn(text + authority, ":/" SPACES);
    if (text[colon] != ':')
        return authority;
    const char *rest = text + colon + 1;
    size_t digits = strspn(rest, G_CSET_DIGITS);
    bool is_port = digits && (rest[digits] == '?' || rest[digits] == '#' || rest[digits] == ',');
    const char *at_sign = is_port ? NULL : memrchr(rest, '@', strcspn(rest, "/" SPACES));
    if (!at_sign)
        return authority;
    hide(fates, colon + 1, (size_t)(at_sign - text));
    return (size_t)(at_sign - text);
}

/* NAME=VALUE, "NAME: VALUE" as in a header, "NAME":"VALUE" as in JSON, and URLs, anywhere in a word. */
static void hide_in_word(const char *text, size_t length, char *fates)
{
    for (size_t at = 0; at < length; at++) {
        size_t name = at;
        at += strspn(text + at, NAME_CHARACTERS);
        bool is_field = starts_with(text + at, "\":");
        bool is_header = (name == 0 || text[name - 1] == '=') && starts_with(text + at, ": ");
        size_t value = at + 1 + is_field;
        if (starts_with(text + at, "://")) {
            at = hide_in_url(text, at + strlen("://"), fates) - 1;
        } else if ((is_field || text[at] == '=' || is_header) &&
                   is_secret_name(text + name, at - name, false)) {
            bool is_query = name > 0 && (text[name - 1] == '?' || text[name - 1] == '&');
            value += text[at] == '=' ? 0 : strspn(text + value, is_field ? " \"" : " ");
            at = value + strcspn(text + value, is_field ? "\"" : is_query ? "&#" : "");
            hide(fates, value, at);
            at--;
        }
    }
}

/* Of what parts two words; 0 for anything else. An archive has a newline or a tab as text_printable() shows
 * it. */
static size_t separator_length(const char *at)
{
    if (starts_with(at, SHOWN_NEWLINE) || starts_with(at, SHOWN_TAB))
        return strlen(SHOWN_NEWLINE);
    return strchr(SPACES OPERATORS, at[0]) != NULL;
}

/* A quote that is never closed reaches to the end, as in a line that was cut. */
static struct word read_word(const char *line, size_t start)
{
    struct word word = {g_string_new(NULL), g_array_new(FALSE, FALSE, sizeof(size_t)), start, start};
    for (char quote = 0; line[word.end] && (quote || !separator_length(line + word.end)); word.end++) {
        char byte = line[word.end];
        if (quote ? byte == quote : byte == '\'' || byte == '"') {
            quote = (char)(quote ? 0 : byte);
            continue;
        }
        g_array_append_val(word.places, word.end);
        char next = line[word.end + 1];
        if (byte == '\\' && next && (!quote || (quote == '"' && strchr("\"\\$`", next))))
            byte = line[++word.end];
        g_string_append_c(word.text, byte);
    }
    return word;
}

/* $NAME or $(COMMAND), which only tells where a secret is. */
static bool is_reference(const char *line, const struct word *word, const char *fates)
{
    const char *first = memchr(fates, MASKED, word->text->len);
    if (!first || memchr(line + word->start, '\'', word->end - word->start))
        return false;
    const char *value = word->text->str + (first - fates);
    return line[g_array_index(word->places, size_t, first - fates)] == '$' &&
           (value[1] == '(' || !value[1 + strspn(value + 1, NAME_CHARACTERS "{}")]);
}

/* Quotes stay, so that the line still has the same words. */
static void copy_fates(const char *line, const struct word *word, const char *own, char *fates)
{
    for (size_t i = 0; i < word->text->len; i++) {
        size_t place = g_array_index(word->places, size_t, i);
        size_t next = i + 1 < word->text->len ? g_array_index(word->places, size_t, i + 1) : word->end;
        if (own[i] == KEPT)
            continue;
        fates[place] = own[i];
        if (line[place] == '\\' && place + 1 < next && line[place + 1] == word->text->str[i])
            fates[place + 1] = DROPPED;
    }
}

static bool is_option(const char *text)
{
    return text[0] == '-' && !text[strspn(text, NAME_CHARACTERS)];
}

/* As in sh -c, bash -lc and sbatch --wrap. */
static bool takes_script(const char *option)
{
    return (option[1] != '-' && g_str_has_suffix(option, "c")) || g_str_equal(option, "--wrap");
}

/* As in git -c http.extraHeader=VALUE. No variable of a shell has a dot in its name. */
static bool is_setting(const char *text)
{
    size_t length = strspn(text, NAME_CHARACTERS);
    return text[length] == '=' && memchr(text, '.', length);
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by DEEPEST_NESTING
static void hide_in_line(const char *line, char *fates, int depth)
{
    g_autofree char *option = NULL; /* the word before, if it is one */
    for (size_t at = 0; line[at];) {
        if (separator_length(line + at)) {
            if (strchr(OPERATORS "\n", line[at]) || starts_with(line + at, SHOWN_NEWLINE))
                g_clear_pointer(&option, g_free);
            at += separator_length(line + at);
            continue;
        }
        struct word word = read_word(line, at);
        const char *text = word.text->str;
        size_t length = word.text->len;
        char *own = g_malloc0(length + 1);
        bool is_line =
            (strpbrk(text, SPACES OPERATORS) || strstr(text, SHOWN_NEWLINE)) && depth < DEEPEST_NESTING;
        bool is_script = is_line && option && takes_script(option) && !is_setting(text);
        /* psql's --password takes no value. */
        bool is_next_option = g_str_has_prefix(text, "--") || (is_option(text) && length <= 2);
        if (option && !is_next_option && is_secret_name(option, strlen(option), true)) {
            hide(own, 0, length);
        } else {
            if (is_line)
                hide_in_line(text, own, depth + 1);
            /* Here a value may hold spaces, so more is hidden than a shell would take for it. */
            if (!is_script)
                hide_in_word(text, length, own);
        }
        if (is_script || !is_reference(line, &word, own))
            copy_fates(line, &word, own, fates);
        g_free(own);
        g_free(option);
        option = is_option(text) ? g_strdup(text) : NULL;
        at = word.end;
        g_string_free(word.text, TRUE);
        g_array_unref(word.places);
    }
}

char *secrets_mask(const char *command_line)
{
    size_t length = strlen(command_line);
    char *fates = g_malloc0(length + 1);
    hide_in_line(command_line, fates, 0);
    GString *masked = g_string_sized_new(length);
    for (size_t i = 0; i < length; i++)
        if (fates[i] == KEPT)
            g_string_append_c(masked, command_line[i]);
        else if (fates[i] == MASKED)
            g_string_append(masked, "***");
    g_free(fates);
    return g_string_free(masked, FALSE);
}
