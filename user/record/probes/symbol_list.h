/* Every name that a binary has for its code, aliases included. Call this in a sandbox. */
#pragma once

#include "record/probes/image.h"

#define AMBIGUOUS_DATA SIZE_MAX

struct code_symbol {
    uint64_t address;
    uint64_t size;
    const char *name;    /* mangled, and without its version */
    const char *version; /* or NULL */
    bool is_old_version;
    bool is_local;
    bool is_indirect; /* the address is that of a resolver, which picks an implementation */
    bool is_label;    /* it has no type, so it may well be data */
};

struct symbol_list {
    GArray *symbols;  /* by address */
    GHashTable *data; /* addresses by name, or AMBIGUOUS_DATA */
    bool is_go;
    bool is_stripped;
    GStringChunk *strings;
};

/* `path` leads to the separate debug file of a stripped binary. */
void symbol_list_read(struct symbol_list *list, struct image *image, const char *path);
void symbol_list_clear(struct symbol_list *list);

/* The last symbol at or before the address, if its size reaches there. Otherwise NULL. */
const struct code_symbol *symbol_list_find(const struct symbol_list *list, uint64_t address);

/* Whether it is a part of a function that is jumped to and never called. */
bool symbol_is_cold_part(const struct symbol_list *list, const struct code_symbol *symbol);

/* The name in the archive: demangled, without a clone's suffix, and with the version if that is old. */
char *symbol_title(const struct symbol_list *list, const struct code_symbol *symbol);

/* A title without its parameters and ABI tags. */
char *title_without_parameters(const char *title);

/* Without what the source leaves out: template arguments, anonymous namespaces and ABI tags. */
char *title_as_written(const char *title);
