/* Slurm's way to write many names: "n[01-03,7],rack[1-2]gpu[1-4]". */
#pragma once

#include <glib.h>

enum {
    NODE_LIST_MAX = 1 << 18
};

/* NULL when it is malformed, or stands for more than NODE_LIST_MAX names. */
GStrv node_list_expand(const char *list);
