/* What a caller and its sandbox send each other over their socket. */
#pragma once

#include <sys/socket.h>

#include "sandbox/sandbox.h"

/*
 * Loading this program's libraries takes longer than a ring lasts, so that is done once, by the spawner. It
 * is this program, started with this argument and a socket as its standard input. For each byte that it is
 * sent with a socket, it forks a worker that serves that socket, and replies with the worker's pid or with
 * -errno. It has no privileges, and reads nothing else.
 */
#define SPAWNER_WORD "--sandbox"

/* The list of SANDBOX_JOB, which the linker makes. */
extern const struct sandbox_job jobs_start[] __asm__("__start_sandbox_jobs") __attribute__((weak));
extern const struct sandbox_job jobs_end[] __asm__("__stop_sandbox_jobs") __attribute__((weak));

/* To a worker, with the job's files. The request follows. */
struct sandbox_order {
    uint64_t job;
    uint64_t request_size;
    struct sandbox_limits limits;
};

enum sandbox_reply_kind {
    REPLY_ANSWER,  /* `number` bytes follow */
    REPLY_OPEN,    /* a name of `number` bytes follows; the caller sends one byte, with or without a file */
    REPLY_CRASHED, /* with the signal `number` */
    REPLY_UNCONFINED, /* with the errno `number`; no job was run */
};

struct sandbox_reply {
    uint64_t kind;
    uint64_t number;
};

union sandbox_files_message {
    struct cmsghdr header;
    char room[CMSG_SPACE(SANDBOX_FILES_MAX * sizeof(int))];
};
