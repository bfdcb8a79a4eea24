/* What was named to be recorded, and whether it is still there. */
#pragma once

#include "record/tracer.h"

struct targets {
    struct tracer_scope scope;
    GArray *roots;  /* scope.pids */
    int exits;      /* an epoll descriptor, readable when one of the named processes has exited */
    unsigned alive; /* of those */
    int cgroup;     /* its folder, or -1 */
    uint64_t last_seen_at;
};

/* Close them even after a failure. */
bool targets_open(struct targets *targets, const struct record_config *config, GError **error);
void targets_close(struct targets *targets);

/* Every named process has exited, the cgroup has been removed, or the container has not come back. */
bool targets_are_gone(struct targets *targets, unsigned threads_in_scope);
