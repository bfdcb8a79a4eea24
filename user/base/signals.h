/* The signals that we take through a descriptor instead of dying of them. */
#pragma once

#include <signal.h>
#include <stdbool.h>

struct signals {
    int descriptor;
    sigset_t inherited_mask;
    sigset_t inherited_ignored;
    struct sigaction inherited_actions[3];
};

/* Every signal that can be caught, and that ends a process unless it is. */
void signals_fill_fatal(sigset_t *set);

/* Blocks those, for our children too. A real fault still ends a process. Call before any thread exists. */
void signals_capture(struct signals *signals);
/* In a child that is to start as we did. */
void signals_restore(const struct signals *signals);

enum signal_meaning {
    MEANS_NOTHING, /* to us; it may to the command */
    MEANS_STOP,    /* SIGINT, SIGTERM and SIGHUP */
    MEANS_FAULT,   /* SIGSEGV and its like, though sent by a process */
    MEANS_LIMIT,   /* SIGXCPU, SIGALRM and the other fatal ones, with which a time limit is announced */
};

struct received_signal {
    int number;
    enum signal_meaning meaning;
    pid_t sender; /* 0 for the kernel, and from outside our PID namespace */
    bool from_terminal;
    bool is_our_own_limit; /* of CPU time; the command has its own */
};

bool signals_are_pending(const struct signals *signals);
/* False when none is pending. */
bool signals_read(const struct signals *signals, struct received_signal *received);

/* Takes the signal's default action. */
void signals_die_of(int number);
