/* What can be derived from the counters that an archive happens to hold. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct counter_ratio {
    char *name; /* such as ipc or cache_miss_pct, and then what sets its events apart from others */
    bool is_percent;
    guint numerator; /* indices of the names */
    guint denominator;
};

/* Pairs events of the same PMU and modifiers, however they were spelt. Of struct counter_ratio. */
GArray *counter_ratios_find(const char *const *names, guint count);
