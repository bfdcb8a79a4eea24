/* Lines of "START SIZE NAME", the numbers in hexadecimal, as JITs write them to /tmp/perf-PID.map. */
#include "symbols/elf/symbols.h"

#include <glib.h>
#include <string.h>

enum {
    LONGEST_AWAITED_LINE = 2 * SYMBOL_NAME_MAX
};

static const char *skip_blanks(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t'))
        at++;
    return at;
}

/* Reads a number and the blanks that must follow it. */
static bool read_field(const char **cursor, const char *end, uint64_t *value)
{
    const char *at = *cursor;
    if (end - at > 2 && at[0] == '0' && g_ascii_tolower(at[1]) == 'x')
        at += 2;
    const char *first_digit = at;
    for (*value = 0; at < end && g_ascii_isxdigit(*at); at++) {
        if (*value > UINT64_MAX / 16)
            return false;
        *value = *value * 16 + (uint64_t)g_ascii_xdigit_value(*at);
    }
    *cursor = skip_blanks(at, end);
    return at > first_digit && *cursor > at;
}

static void parse_line(const char *at, const char *end, symbol_sink sink, void *context)
{
    char name[SYMBOL_NAME_MAX + 1];
    struct symbol symbol = {.name = name, .module = ""};
    at = skip_blanks(at, end);
    if (!read_field(&at, end, &symbol.start) || !read_field(&at, end, &symbol.size))
        return;
    size_t length = MIN((size_t)(end - at), SYMBOL_NAME_MAX);
    memcpy(name, at, length);
    name[length] = '\0';
    g_strchomp(name);
    if (name[0] && symbol.size > 0 && symbol.size <= UINT64_MAX - symbol.start)
        sink(context, &symbol);
}

size_t perf_map_parse(const char *text, size_t length, symbol_sink sink, void *context)
{
    size_t used = 0;
    while (used < length) {
        const char *newline = memchr(text + used, '\n', length - used);
        /* An endless line must not stall a caller that reads in pieces. Its name would be cut anyway. */
        if (!newline && length - used < LONGEST_AWAITED_LINE)
            break;
        const char *end = newline ? newline + 1 : text + length;
        parse_line(text + used, end, sink, context);
        used = (size_t)(end - text);
    }
    return used;
}
