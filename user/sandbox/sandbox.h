/*
 * Runs code that reads what users wrote, in a process that can do no harm (confine.h says what it lacks).
 * The input may crash, hang or take over that process, so a caller checks every byte of an answer.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SANDBOX_FILES_MAX = 4
};

struct sandbox_limits {
    unsigned milliseconds;
    uint64_t memory_bytes;     /* beyond what the process already has; also bounds the answer */
    unsigned cpu_milliseconds; /* tells a loop from a slow file server sooner; 0 for no such limit */
};

/* What a job may read. It gets copies of the descriptors. */
struct sandbox_access {
    int files[SANDBOX_FILES_MAX];
    unsigned file_count;
    /* Answers sandbox_open() with a descriptor to give away, or -1. The job chose `name`. May be NULL. */
    int (*open)(void *context, const char *name);
    void *context;
};

/* In a job: asks the caller for one more file. -1 when it refuses. */
int sandbox_open(const char *name);
/* Whether this process is a sandbox. */
bool sandbox_is_inside(void);

/* A job that needs nothing of the caller's memory. It closes none of `files`. */
struct sandbox_job {
    GBytes *(*run)(GBytes *request, const int *files);
};

/* Defines the job `name`. A worker is this same program, and so finds the job at the same place in a list. */
#define SANDBOX_JOB(name, function) \
    static const struct sandbox_job name __attribute__((section("sandbox_jobs"), used)) = {function}

struct sandbox_call {
    const struct sandbox_job *job;
    const void *request;
    size_t request_size;
    struct sandbox_access access;
    struct sandbox_limits limits;
    uint64_t author; /* who wrote the input. A worker serves only one, since a job can corrupt the next */
};

/*
 * What the job returns in a worker. On failure NULL, with an error such as "it crashed (SIGSEGV)". Any thread
 * may call this. Workers are kept for later jobs, so a job frees what it takes. Inside a sandbox, this simply
 * runs the job.
 */
GBytes *sandbox_run(const struct sandbox_call *call, GError **error);

/* Gets ready to start workers quickly, with this thread's priority. */
void sandbox_prepare(void);
/* This process's CPU time, and what all its jobs have taken. */
uint64_t sandbox_cpu_time_with_own(void);
/* The jobs that other threads still wait for then fail. */
void sandbox_end_workers(void);

/*
 * As sandbox_run(), in a forked child, for a job that needs the caller's memory. The files keep their
 * numbers, and all others are closed. Not while other threads use GLib, whose locks the child would inherit.
 */
GBytes *sandbox_fork(GBytes *(*job)(void *context), void *context, const struct sandbox_access *access,
                     const struct sandbox_limits *limits, GError **error);
