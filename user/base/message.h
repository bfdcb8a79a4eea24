/* What we say to the user. All of it goes to standard error. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define PROGRAM_NAME "bpftrace-otf2"

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
};

enum verbosity {
    VERBOSITY_QUIET,
    VERBOSITY_NORMAL,
    VERBOSITY_DETAIL,
    VERBOSITY_DEBUG,
};

void message_set_verbosity(enum verbosity level);
enum verbosity message_verbosity(void);

/* Sets *error and returns false. Write "cannot WHAT: WHY.\nWHAT TO DO." */
bool fail(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Lines after the first are indented; control characters are shown as escapes. */
void message_error(const GError *error);
/* The result is incomplete or doubtful: shown even with -q. */
void message_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void message_notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
void message_detail(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* One line that the next status or message replaces. Drawn only on a terminal that we may write to. */
void message_status(const char *format, ...) G_GNUC_PRINTF(1, 2);
void message_status_clear(void);

/* While a command shares the terminal, the status keeps to the right of the line below the cursor. */
void message_share_terminal(bool shared);
