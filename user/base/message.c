#include "base/message.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/text.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define LINE_DOWN "\033D"
#define LINE_UP "\033M"
#define ERASE_TO_END "\033[K"

static enum verbosity verbosity = VERBOSITY_NORMAL;
static bool terminal_shared;
static atomic_bool status_drawn;

void message_set_verbosity(enum verbosity level)
{
    verbosity = level;
}

enum verbosity message_verbosity(void)
{
    return verbosity;
}

bool fail(GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_propagate_error(error,
                      g_error_new_valist(g_quark_from_static_string(PROGRAM_NAME), 0, format, arguments));
    va_end(arguments);
    return false;
}

static void print_lines(const char *prefix, const char *text)
{
    message_status_clear();
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (size_t i = 0; lines[i]; i++) {
        g_autofree char *line = text_printable(lines[i]);
        fprintf(stderr, "%s%s\n", i == 0 ? prefix : "  ", line);
    }
}

static G_GNUC_PRINTF(3, 0) void print_at(enum verbosity level, const char *prefix, const char *format,
                                         va_list arguments)
{
    if (verbosity < level)
        return;
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    print_lines(prefix, text);
}

void message_error(const GError *error)
{
    print_lines(PROGRAM_NAME ": ", error->message);
}

void message_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_at(VERBOSITY_QUIET, PROGRAM_NAME ": warning: ", format, arguments);
    va_end(arguments);
}

void message_notice(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_at(VERBOSITY_NORMAL, PROGRAM_NAME ": ", format, arguments);
    va_end(arguments);
}

void message_detail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_at(VERBOSITY_DETAIL, PROGRAM_NAME ": ", format, arguments);
    va_end(arguments);
}

/* 0 where a status would be in the way: no terminal, a background job, or a full-screen command. */
static int usable_width(void)
{
    struct termios modes;
    struct winsize size;
    if (tcgetattr(STDERR_FILENO, &modes) != 0 || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0)
        return 0;
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if ((foreground > 0 && foreground != getpgrp()) || g_strcmp0(g_getenv("TERM"), "dumb") == 0)
        return 0;
    if (terminal_shared && !(modes.c_lflag & ICANON))
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

/* A command's output ends on the cursor's line, so the one below is free. Going down and up makes sure there
 * is one. */
static void draw_status(int column, const char *text, int length)
{
    fprintf(stderr, "%s" SAVE_CURSOR "%s\033[1G" ERASE_TO_END "\033[%dG%.*s" RESTORE_CURSOR,
            terminal_shared ? LINE_DOWN LINE_UP : "", terminal_shared ? LINE_DOWN : "", column, length, text);
}

void message_status(const char *format, ...)
{
    int width = verbosity == VERBOSITY_QUIET ? 0 : usable_width();
    if (width == 0)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    int length = MIN((int)strlen(text), width - 1);
    int column = terminal_shared ? width - length : 1;
    draw_status(column, text, length);
    status_drawn = true;
}

void message_status_clear(void)
{
    if (status_drawn && usable_width())
        draw_status(1, "", 0);
    status_drawn = false;
}

void message_share_terminal(bool shared)
{
    message_status_clear();
    terminal_shared = shared;
}
