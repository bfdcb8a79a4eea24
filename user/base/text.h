/* Text that comes from users and from traced programs. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A copy that is valid UTF-8 and cannot steer a terminal: control characters become \xNN or \uNNNN. */
char *text_printable(const char *text);

/* Up to three of the names that are spelt much like `word`, joined by commas. NULL when none is. */
char *text_nearest(const char *word, const char *const *names, size_t count);

/* For a command that the user may paste: quoted where a shell would not take it as it is. */
char *text_shell_word(const char *text);

/* In either letter case. */
bool text_has_ending(const char *text, const char *ending);
