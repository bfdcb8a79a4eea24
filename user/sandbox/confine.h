/*
 * Turns this process into a sandbox, for good. It then has no capability and cannot gain one. It runs as
 * nobody, if it was allowed to change its user. And a seccomp filter leaves it memory, the clock and the
 * descriptors that it holds or is sent: it can open no file or socket, start nothing and signal nobody.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    NOBODY = 65534 /* a user and a group */
};

/* The first step, which gives up the user and the capabilities. Needs a single thread. False with errno. */
bool confine_privileges(void);
/* The second, which also closes all descriptors but the standard ones and `kept`. Likewise. */
bool confine_system_calls(const int *kept, size_t count);
