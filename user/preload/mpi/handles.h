/* What is known of MPI's objects, by their handles. The caller holds `decoders_lock`. */
#pragma once

#include "preload/mpi/abi.h"

enum handle_kind {
    HANDLE_COMM,
    HANDLE_WINDOW,
    HANDLE_FILE,
    HANDLE_REQUEST,
    HANDLE_MESSAGE,
    HANDLE_COUNTER, /* no handle of MPI's: counts the communicators that were made alike */
};

/* The first member of each object. */
struct handle_entry {
    struct handle_entry *next;
    word handle;
    enum handle_kind kind;
    uint64_t serial;
};

/* The serial number of the latest entry. It needs no lock. */
extern _Atomic uint64_t handles_latest;

/* A handle may be there several times: libraries give one to all requests that are complete at once. */
void handles_add(struct handle_entry *entry, enum handle_kind kind, word handle);

/*
 * The newest entry up to that serial number, or NULL. Once a call has freed a handle, another thread may get
 * it before the call's wrapper has caught up; so the wrapper gives the number from before the call.
 */
void *handles_find(enum handle_kind kind, word handle, uint64_t up_to);

void handles_remove(struct handle_entry *entry);
