/*
 * A process that looks after the terminal while `top` draws on it. It holds back what else would be printed
 * there, and puts the terminal right if we die.
 */
#pragma once

#include <stdbool.h>
#include <termios.h>

#define SCREEN_ENTER "\033[?1049h\033[?25l"
#define SCREEN_LEAVE "\033[m\033[?25h\033[?1049l"

struct terminal_guard {
    int channel;
    int held_output; /* stands in for the terminal */
};

enum terminal_guard_order {
    TERMINAL_GUARD_SCREEN_ENTERED,
    TERMINAL_GUARD_SCREEN_LEFT,
    TERMINAL_GUARD_RELEASE, /* prints what it has held, and from then on all that comes */
};

/* The terminal is standard output. Before any thread exists. False with errno. */
bool terminal_guard_start(struct terminal_guard *guard, const struct termios *usual,
                          const struct termios *drawing);

/* Returns once it has been done. */
void terminal_guard_order(const struct terminal_guard *guard, enum terminal_guard_order order);
