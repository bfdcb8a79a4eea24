/* What the recorder has asked of the library, through the environment. */
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include "format/preload.h"

/* All else is hidden from the program. */
#define EXPORTED __attribute__((visibility("default")))

/* Keeps a function out of the frequent calls, into which all else is inlined. */
#define RARE __attribute__((noinline))

#define ALWAYS_INLINE inline __attribute__((always_inline))

struct preload_settings {
    _Atomic bool is_active; /* until the recorder has gone, and not in a child that was forked since */
    unsigned flags;
    uid_t recorder_uid;
    uint64_t least_ns;
    struct sockaddr_un address;
    socklen_t address_bytes;
};

extern struct preload_settings settings;

/* Once, at the first wrapped call: a program may make that before our constructor would have run. */
void settings_read(void);
