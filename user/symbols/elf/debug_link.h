/* Finding a binary's separate debug file on this machine. Reads with pread only, so it needs no isolation. */
#pragma once

#include "symbols/elf/identity.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

struct debug_link_request {
    int binary; /* -1 when it is gone, or to look only by build ID */
    const char *path;
    const struct file_identity *identity;
    const char *directory; /* holds .build-id/, and a mirror of the binaries' directories */
    const char *section;   /* which the file must have; or NULL */
};

/* By build ID, or else by .gnu_debuglink. -1 when no file belongs to this build. Free `*path` either way. */
int debug_link_open(const struct debug_link_request *request, char **path);
