/*
 * The kernel limits a uprobe to one process by comparing address spaces with that of one of its threads. A
 * thread that has exited has none, so the probes of a process must name a thread that lives.
 */
#pragma once

#include <stdint.h>

/* The main thread, or else the oldest. 0 when that one is about to exit. Ids are those that we see. */
uint32_t live_thread_of(uint32_t pid);
