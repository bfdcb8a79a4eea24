/* From addresses in one binary to functions, inlined functions, files and lines. Needs no privileges. */
#pragma once

#include <glib.h>
#include <stddef.h>
#include <stdint.h>

#include "symbols/elf/identity.h"
#include "symbols/elf/symbols.h"

/* Stored in journals: append only. */
enum dwarf_mode {
    DWARF_NONE,  /* the saved symbols only */
    DWARF_LOCAL, /* also debug information on this machine */
    DWARF_FULL,  /* also debuginfod */
};

/* Stored in journals: append only. */
enum binary_kind {
    BINARY_ELF,
    BINARY_KERNEL,
    BINARY_JIT,
};

struct naming_source {
    enum binary_kind kind;
    const char *path; /* as mapped, or "[vdso]", "[kernel]", "[jit]"; may be gone, or another file */
    struct file_identity identity; /* of the file that was mapped */
    struct symbol_table *symbols;  /* as saved while recording; may be empty */
    bool may_lack_symbols;         /* then those of the file are taken, if it is still there */
};

struct place {
    const char *function; /* demangled, and qualified if it has namesakes; else "binary+0xstart" in an ELF
                             file, else "[unknown]" */
    const char *linkage;  /* the name before demangling; may equal `function` */
    const char *file;     /* NULL when unknown */
    uint32_t line; /* of the address, or of the call that the next place was inlined at; 0 when unknown */
};

struct named_address {
    const char *binary;         /* the path; in the kernel "[kernel]", "[module]" or "[bpf]" */
    uint64_t offset;            /* the address; in the kernel, counted from the first symbol of its module */
    const struct place *places; /* the real function, then those inlined into it, outermost first */
    size_t place_count;         /* at least 1 */
};

/* The strings last only for the call. */
typedef void (*naming_sink)(void *context, size_t index, const struct named_address *named);

/*
 * Calls `sink` exactly once for each address. Callers pass return addresses less one.
 * Files are read and names demangled in a forked sandbox, so a hostile file costs only its own lines and
 * inlined frames, and no other thread may be using GLib.
 */
void naming_resolve(const struct naming_source *source, enum dwarf_mode mode, const uint64_t *addresses,
                    size_t count, naming_sink sink, void *context);

/*
 * What naming_resolve() will put after the name of the function at each address of an ELF file: " (a.c)", or
 * "". The addresses are sorted. Prints nothing. Call this in a sandbox.
 */
GStrv naming_qualifiers(int file, const char *path, enum dwarf_mode mode, const uint64_t *addresses,
                        size_t count);
