/* What a sandbox that reads debug information asks of its caller, besides files by their paths. */
#pragma once

#include "symbols/elf/identity.h"

/* These two also work outside a sandbox. */

/* The path without symbolic links; as it was given, when that cannot be told. */
char *debug_request_real_path(const char *path);

/* The debug file of a build, from the servers in DEBUGINFOD_URLS; or -1. */
int debug_request_download(const struct file_identity *identity);

/* The caller's side. */
struct debug_server {
    /* Decides on each path, also where the sandbox asks only for the real one. */
    int (*open)(void *context, const char *path);
    void *context;
    unsigned downloads_left;
};

enum {
    DOWNLOADS_PER_BINARY = 2, /* its debug file, and what dwz moved out of that */
    DOWNLOAD_LIMIT_MS = 600 * 1000,
};

/* The `open` of a struct sandbox_access whose context is a struct debug_server. */
int debug_request_serve(void *context, const char *request);
