/*
 * Values that are read every -i milliseconds, and at each journal's start and end. Every poller has a thread
 * of its own. The recording waits only briefly for one, and goes on without a read that does not return.
 */
#pragma once

#include "record/polling/series_log.h"
#include "record/source.h"

struct poller_setup {
    const struct source_setup *source; /* lasts only for the call */
    const struct record_config *config;
    struct series_log *log;
    unsigned index;       /* below `count` */
    uint64_t interval_ns; /* `create` may change these two */
    uint64_t patience_ns; /* for the last read, whose values count as the recording's end if they are late */
};

enum poll_reason {
    POLL_FIRST,
    POLL_INTERVAL,
    POLL_ROTATION,
    POLL_LAST,
};

/* All but `read` run on the recording's main thread. */
struct poller {
    const char *name; /* in messages: "cannot read NAME" */
    bool is_default;  /* it runs without an option */
    bool (*is_wanted)(const struct record_config *config);
    /* Optional: several of its kind, each with its own state and thread, where one might hold up the rest. */
    unsigned (*count)(const struct record_config *config);
    /*
     * Before the command starts, and before BPF is loaded. What was asked for by name and is absent sets the
     * error. Under a group flag it is one message_notice(), and NULL without an error means nothing to read.
     */
    void *(*create)(struct poller_setup *setup, GError **error);
    void (*read)(void *state, enum poll_reason reason);
    /* Not while a read hangs. It need not free its series. */
    void (*destroy)(void *state);
    /* Optional. As a source's, and so perhaps during a read. */
    void (*task_changed)(void *state, const struct task_record *record);
};

extern const struct source polled_source;

/* Whether an option asks for polled values. */
bool polled_is_asked_for(const struct record_config *config);
