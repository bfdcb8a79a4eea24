/* One row of a table of command-line options. */
#pragma once

enum {
    OPTION_LONG_ONLY = 256
}; /* ids below this are the option's letter */

/* A row with only `help` is a heading; a row without `help` is accepted but not shown; a zero row ends. */
struct option_spec {
    int id;
    const char *name;
    const char *value; /* "FILE"; "a|b" for choices; "[=a|b]" when optional; NULL for a switch */
    const char *help;
};
