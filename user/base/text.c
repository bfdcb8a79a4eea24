#include "base/text.h"

#include <glib.h>
#include <string.h>

enum {
    LONGEST_COMPARED = 128,
    MOST_SUGGESTIONS = 3
};

char *text_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_sized_new(strlen(valid));
    for (const char *at = valid; *at; at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        GUnicodeType type = g_unichar_type(character);
        if (type == G_UNICODE_CONTROL)
            g_string_append_printf(result, "\\x%02x", character);
        else if (type == G_UNICODE_FORMAT)
            g_string_append_printf(result, "\\u%04x", character);
        else
            g_string_append_unichar(result, character);
    }
    return g_string_free(result, FALSE);
}

static size_t edit_distance(const char *from, const char *to)
{
    size_t from_length = strnlen(from, LONGEST_COMPARED);
    size_t to_length = strnlen(to, LONGEST_COMPARED);
    size_t row[LONGEST_COMPARED + 1];
    for (size_t j = 0; j <= to_length; j++)
        row[j] = j;
    for (size_t i = 1; i <= from_length; i++) {
        size_t diagonal = row[0];
        row[0] = i;
        for (size_t j = 1; j <= to_length; j++) {
            size_t replaced = diagonal + (g_ascii_tolower(from[i - 1]) != g_ascii_tolower(to[j - 1]));
            diagonal = row[j];
            row[j] = MIN(replaced, MIN(row[j], row[j - 1]) + 1);
        }
    }
    return row[to_length];
}

char *text_nearest(const char *word, const char *const *names, size_t count)
{
    size_t best = MAX(2, strlen(word) / 3);
    size_t found = 0;
    GString *nearest = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        size_t distance = edit_distance(word, names[i]);
        if (distance < best) {
            best = distance;
            found = 0;
            g_string_truncate(nearest, 0);
        }
        if (distance == best && found < MOST_SUGGESTIONS)
            g_string_append_printf(nearest, "%s%s", found++ ? ", " : "", names[i]);
    }
    return g_string_free(nearest, found == 0);
}

char *text_shell_word(const char *text)
{
    size_t plain = strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_./=:,+@%");
    return text[0] && !text[plain] ? g_strdup(text) : g_shell_quote(text);
}

bool text_has_ending(const char *text, const char *ending)
{
    size_t length = strlen(text);
    return length >= strlen(ending) && g_ascii_strcasecmp(text + length - strlen(ending), ending) == 0;
}
