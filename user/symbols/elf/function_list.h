/* From the symbols of an ELF file, with their aliases, labels and missing sizes, to disjoint functions. */
#pragma once

#include <glib.h>

#include "symbols/elf/symbol_namesakes.h"

/* In order of preference among aliases. */
enum function_binding {
    BINDING_GLOBAL,
    BINDING_WEAK,
    BINDING_OLD_VERSION,
    BINDING_INDIRECT_LOCAL,
    BINDING_LOCAL,
};

struct function_candidate {
    uint64_t start;
    uint64_t size;        /* 0 when unknown */
    uint64_t section_end; /* bounds an unknown size */
    const char *name;
    enum function_binding binding;
    bool is_label;           /* has no type, so it may be a place inside a function */
    struct symbol_unit unit; /* its file is from function_list_keep() */
};

struct function_list;

struct function_list *function_list_new(void);
void function_list_free(struct function_list *list);

/* Copies `name_length` bytes of the name. False when the list is full. */
bool function_list_add(struct function_list *list, const struct function_candidate *candidate,
                       size_t name_length);

/* A copy of `length` bytes of the text, which lasts as long as the list. */
const char *function_list_keep(struct function_list *list, const char *text, size_t length);

/* The best name among the candidates that start at the address; NULL when none does. */
const char *function_list_name_at(struct function_list *list, uint64_t address);

/* Emits the functions, and under the name "" whatever else the frame ranges cover. */
void function_list_emit(struct function_list *list, const GArray *frame_ranges, symbol_sink sink,
                        void *context);
