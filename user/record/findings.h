/* The results of checks on this machine, for `doctor` to list and for recording to turn into an error. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum verdict {
    VERDICT_OK,
    VERDICT_LIMITED, /* recording works, without something */
    VERDICT_UNKNOWN, /* an earlier finding prevents the check */
    VERDICT_BLOCKED,
};

struct machine_finding {
    const char *subject;
    enum verdict verdict;
    char *text; /* a clause, then for a fault its remedy on a second line */
};

/* An array of struct machine_finding. */
GArray *findings_new(void);
void findings_add(GArray *findings, const char *subject, enum verdict verdict, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The first that prevents recording, or NULL. */
const struct machine_finding *findings_blocker(const GArray *findings);
