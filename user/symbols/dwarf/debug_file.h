/* Finding the file that holds a binary's debug information. Call this in isolation. */
#pragma once

#include <elfutils/libdw.h>
#include <glib.h>

#include "symbols/elf/debug_link.h"

#define DAMAGED_DWARF "the DWARF in %s is damaged, or of an unknown version"

struct debug_search {
    const char *directory; /* holds .build-id/, and a mirror of the binaries' directories */
    bool may_download;     /* from the servers in DEBUGINFOD_URLS */
};

struct debug_file {
    int descriptor;
    char *path;
    Elf *elf;
    bool has_symtab;
    Dwarf *dwarf;                  /* NULL when the file has only symbols */
    struct debug_file *supplement; /* what dwz moved into a shared file */
    GPtrArray *inflated;           /* the GBytes of compressed sections */
    char *problem;                 /* why DWARF that the file has cannot be read; or NULL */
};

/*
 * The binary itself or its separate debug file, whichever has DWARF; failing that, whichever has the most
 * symbols. NULL when there is neither. A file that belongs to another build is never returned.
 */
struct debug_file *debug_file_find(const char *binary, const struct file_identity *identity,
                                   const struct debug_search *search);

/* A .dwo or a .dwp, of which only the sections can be read. NULL when it is missing. */
struct debug_file *debug_file_open_split(const char *path);

void debug_file_free(struct debug_file *file);

/* The bytes of a debug section, after `skipped` others of its name; or NULL. They last as long as the file.
 */
GBytes *debug_file_section(const struct debug_file *file, const char *name, size_t skipped);
