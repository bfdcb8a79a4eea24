/*
 * Finding a thread's calls that only repeat the ones before: iterations of a loop, with the same calls from
 * the same places in about the same time. The first iterations, each one whose number is a power of two, any
 * that differs, and its neighbours are left alone.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct repeated_call {
    uint64_t site; /* a hash of the function and its callers */
    uint64_t time;
    uint64_t number;   /* for the listener; NOT_DROPPABLE for one that must be kept */
    uint32_t duration; /* 0 when it is not known */
};

#define NOT_DROPPABLE UINT64_MAX

typedef void (*repeat_listener)(void *context, uint64_t number);

struct repeats;

/* An iteration has at most `longest` calls, which is a power of two. */
struct repeats *repeats_new(uint32_t longest, repeat_listener drop, void *context);
void repeats_free(struct repeats *repeats);

void repeats_add(struct repeats *repeats, const struct repeated_call *call);
