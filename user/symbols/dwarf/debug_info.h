/* What DWARF says of a set of addresses. Each unit that covers any is walked once. Call this in isolation. */
#pragma once

#include "symbols/dwarf/definitions.h"

struct debug_frame {
    const char *name;       /* the linkage name, or else one qualified by its scopes; NULL when unknown */
    const char *short_name; /* as declared; NULL when unknown */
    uint64_t copy_address;  /* in a copy of the function that was not inlined; 0 when none is known */
    const char *file;       /* as in struct place */
    uint32_t line;
    const struct definition *definition; /* NULL unless its namesakes were searched for */
};

struct debug_info;

/* The addresses are sorted. They, the file and the binary's path must outlive the result. */
struct debug_info *debug_info_read(const struct debug_file *file, const char *binary,
                                   const uint64_t *addresses, size_t count);
void debug_info_free(struct debug_info *info);

/* Why some of the addresses lack what DWARF should say of them; or NULL. */
char *debug_info_problem(const struct debug_info *info);

/*
 * The definitions of the functions at the addresses, and of all that may share their names. An external
 * function is taken to have no namesakes, unless `is_suspect` holds for an address in its code.
 */
const GPtrArray *debug_info_find_namesakes(struct debug_info *info,
                                           bool (*is_suspect)(void *context, uint64_t address),
                                           void *context);

/*
 * The function at addresses[position], then those inlined into it. Returns how many, at most `capacity`.
 * The strings last as long as `info`.
 */
size_t debug_info_frames(struct debug_info *info, size_t position, struct debug_frame *frames,
                         size_t capacity);
