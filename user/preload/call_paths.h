/*
 * The exact call path of a wrapped call. It is unwound once, and remembered with the place of each return
 * address on the stack. A later call from the same frame only compares those places.
 */
#pragma once

#include "preload/ring.h"

struct call_paths;

/* NULL without memory. */
struct call_paths *call_paths_new(void);
void call_paths_free(struct call_paths *paths);

/* `frame` is an address in the wrapper's frame. 0 for a path that is not known. */
uint16_t call_paths_find(struct call_paths *paths, const void *frame, const void *return_address);

/* Unwinds the present path, and tells the recorder of it. 0 on failure. */
uint16_t call_paths_add(struct call_paths *paths, const void *frame, const void *return_address,
                        struct ring_writer *ring, uint64_t time);

bool call_paths_are_full(const struct call_paths *paths);
void call_paths_forget(struct call_paths *paths);
