/* What DWARF says of a set of addresses. Each unit that covers any is walked once. Call this in isolation. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

struct debug_frame {
    const char *name;       /* the linkage name, or else one qualified by its scopes; NULL when unknown */
    const char *short_name; /* as declared; NULL when unknown */
    uint64_t copy_address;  /* in a copy of the function that was not inlined; 0 when none is known */
    const char *file;       /* as in struct place */
    uint32_t line;
};

struct debug_info;

/* The addresses are sorted. They and `dwarf` must outlive the result. */
struct debug_info *debug_info_read(Dwarf *dwarf, const uint64_t *addresses, size_t count);
void debug_info_free(struct debug_info *info);

/*
 * The function at addresses[position], then those inlined into it. Returns how many, at most `capacity`.
 * The strings last as long as `info`.
 */
size_t debug_info_frames(struct debug_info *info, size_t position, struct debug_frame *frames,
                         size_t capacity);
