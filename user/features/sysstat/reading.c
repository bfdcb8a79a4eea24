#include "features/sysstat/reading.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/io.h"

enum {
    READ_BYTES = 32 * 1024,
    NUMBER_FILE_BYTES = 64,
    LINE_NUMBERS_MAX = 24,
};

void stat_reading_init(struct stat_reading *reading, const char *root)
{
    *reading = (struct stat_reading){
        .root = root, .text = g_string_new(NULL), .link_speeds = g_hash_table_new(NULL, NULL)};
}

void stat_reading_clear(struct stat_reading *reading)
{
    g_free(reading->path);
    g_string_free(reading->text, TRUE);
    g_hash_table_unref(reading->link_speeds);
}

void stat_reading_renew(struct stat_reading *reading)
{
    g_clear_pointer(&reading->path, g_free);
}

static G_GNUC_PRINTF(3, 0) void format_path(char *path, const char *root, const char *format,
                                            va_list arguments)
{
    size_t length = MIN(g_strlcpy(path, root, PATH_MAX), PATH_MAX - 1);
    g_vsnprintf(path + length, PATH_MAX - length, format, arguments);
}

static bool read_whole(const char *path, GString *text)
{
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    g_string_truncate(text, 0);
    ssize_t count = file < 0 ? -1 : 1;
    while (count > 0) {
        size_t length = text->len;
        g_string_set_size(text, length + READ_BYTES);
        count = read(file, text->str + length, READ_BYTES);
        g_string_truncate(text, length + (size_t)MAX(count, 0));
    }
    return count == 0;
}

const char *stat_file(struct stat_reading *reading, const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    format_path(path, reading->root, path_format, arguments);
    va_end(arguments);
    if (g_strcmp0(path, reading->path) == 0)
        return reading->text->str;
    stat_reading_renew(reading);
    if (!read_whole(path, reading->text)) {
        reading->failed |= errno != ENOENT && errno != ENODEV && errno != ENOTDIR;
        return NULL;
    }
    reading->path = g_strdup(path);
    return reading->text->str;
}

bool stat_file_number(const struct stat_reading *reading, double *approximate, uint64_t *whole,
                      const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    format_path(path, reading->root, path_format, arguments);
    va_end(arguments);
    AUTO_CLOSE int file = open(path, O_RDONLY | O_CLOEXEC);
    char text[NUMBER_FILE_BYTES] = "";
    if (file < 0 || read(file, text, sizeof text - 1) <= 0 || !g_ascii_isdigit(text[0]))
        return false;
    if (approximate)
        *approximate = g_ascii_strtod(text, NULL);
    return !whole || stat_numbers(text, whole, 1);
}

const char *stat_next_line(const char *line)
{
    const char *end = strchr(line, '\n');
    return end && end[1] ? end + 1 : NULL;
}

static bool separates(char character)
{
    return character == ' ' || character == '\t' || character == ':' || character == '=' || character == '/';
}

static const char *word_end(const char *at)
{
    while (*at && *at != '\n' && !separates(*at))
        at++;
    return at;
}

size_t stat_numbers(const char *at, uint64_t *numbers, size_t most)
{
    size_t count = 0;
    while (count < most && *at && *at != '\n') {
        if (separates(*at)) {
            at++;
            continue;
        }
        bool negative = *at == '-';
        if (g_ascii_isdigit(at[negative])) {
            uint64_t number = 0;
            for (at += negative; g_ascii_isdigit(*at); at++)
                number = number * 10 + (uint64_t)(*at - '0');
            numbers[count++] = negative ? (uint32_t)-number : number;
        }
        at = word_end(at);
    }
    return count;
}

void stat_take_columns(struct stat_item *item, const char *at, const struct stat_field *fields)
{
    uint64_t numbers[LINE_NUMBERS_MAX];
    size_t count = stat_numbers(at, numbers, LINE_NUMBERS_MAX);
    for (; fields->factor; fields++)
        if (fields->position < count)
            stat_add(item, fields->member, numbers[fields->position] * fields->factor);
}

void stat_take_line(struct stat_item *item, const char *line, const struct stat_field *fields)
{
    line += strspn(line, " \t");
    size_t length = (size_t)(word_end(line) - line);
    for (; fields->factor; fields++)
        if (fields->key[0] == line[0] && strncmp(fields->key, line, length) == 0 && !fields->key[length])
            stat_take_columns(item, line + length, (const struct stat_field[]){*fields, {0}});
}

void stat_take_lines(struct stat_item *item, const char *text, const struct stat_field *fields)
{
    for (const char *line = text; line; line = stat_next_line(line))
        stat_take_line(item, line, fields);
}
