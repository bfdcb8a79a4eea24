#pragma once

#include <glib.h>

enum {
    WORKERS_MAX = 4
};

/* Threads for one step of a conversion: the CPUs that we may use, as far as one thread can feed them. */
static inline unsigned workers_count(void)
{
    return MIN(g_get_num_processors(), WORKERS_MAX);
}
