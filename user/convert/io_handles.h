/* The files and I/O handles of the archive being written. */
#pragma once

#include "convert/catalog.h"

enum io_paradigm {
    IO_POSIX,
    IO_BLOCK,
    IO_MPI,
    IO_PARADIGMS,
};

struct io_handle {
    uint32_t name; /* a string */
    uint32_t file;
    enum io_paradigm paradigm;
    bool pre_created; /* no event creates it; the rest is its state then */
    OTF2_IoAccessMode mode;
    OTF2_IoStatusFlag status;
    uint64_t number; /* the journal's, of a file of MPI-IO */
};

struct io_handles {
    GArray *files; /* their paths, as strings */
    GArray *all;
    struct pair_map file_index;
    struct pair_map comms; /* by the journal's number: an OTF2_CommRef, plus one */
};

void io_handles_init(struct io_handles *handles);
void io_handles_clear(struct io_handles *handles);

/* One file for each path, which is a string. */
uint32_t io_handles_file(struct io_handles *handles, uint32_t path);
uint32_t io_handles_add(struct io_handles *handles, const struct io_handle *handle);
