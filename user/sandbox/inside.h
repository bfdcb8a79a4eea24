/* The sandbox's own side. */
#pragma once

#include "sandbox/sandbox.h"

/* For a forked child: confines it, sends what the job returns to `caller`, and exits. */
G_GNUC_NORETURN void sandbox_serve_once(int caller, GBytes *(*job)(void *context), void *context,
                                        const struct sandbox_access *access,
                                        const struct sandbox_limits *limits);
