/*
 * Where the ranks of one node find their collector: an abstract socket, which leaves no file and goes with
 * its process. Anyone may connect to it or take its name, so each side checks the other's user.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum note_kind {
    NOTE_NONE,    /* yet */
    NOTE_CLOSED,  /* the other side has gone */
    NOTE_JOIN,    /* from a rank: `value` is its held command's pid, or 0 */
    NOTE_GO,      /* to it: the command is in scope */
    NOTE_STARTED, /* from it: `value` is 0 if the command could not be started */
    NOTE_DONE,    /* to it: it need not wait longer, and `value` is the collector's exit status */
};

struct note {
    uint32_t kind;
    uint32_t rank;
    uint32_t value;
};

/* A connection to our own user's collector for `key`, or -1 when something else holds the place. If there
 * was none, `listener` is the new socket for the caller to serve; otherwise it is -1. */
int rendezvous_connect(const char *key, int *listener);

/* The next connection of our own user; -1 when none waits. */
int rendezvous_accept(int listener, pid_t *peer);

/* Neither waits. */
void note_send(int connection, struct note note);
struct note note_receive(int connection);
