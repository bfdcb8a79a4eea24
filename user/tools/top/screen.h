/* The full-screen form of `top`: drawing, keys, resizing and Ctrl-Z. */
#pragma once

#include "tools/top/page.h"

struct screen;

/* Whether standard output is a terminal that can be drawn on. */
bool screen_is_possible(void);

/* With our signals captured, and before any thread exists. Draws nothing yet. NULL on failure. */
struct screen *screen_new(struct page page, GError **error);
/* Prints the last of the command's output. */
void screen_free(struct screen *screen);

/* While it is on, a process that we start gets stand-ins for those standard streams that are the terminal. */
void screen_shield(struct screen *screen, bool on);

/* Keys and signals wake the epoll descriptor `poller`. */
void screen_enter(struct screen *screen, int poller);
/* For good. What was held back is printed. */
void screen_leave(struct screen *screen);

/* Takes over the picture. */
void screen_show(struct screen *screen, struct picture picture);

/* Handles keys and signals. False once the user has quit, or the terminal is gone. */
bool screen_tend(struct screen *screen);
