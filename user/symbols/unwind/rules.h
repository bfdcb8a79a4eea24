/* How to find a function's caller at each address of one binary, from .eh_frame, .debug_frame and Go's table.
 */
#pragma once

#include <glib.h>

#include "symbols/elf/go_table.h"
#include "symbols/unwind/expression.h"

enum rule_kind {
    RULE_NONE,
    RULE_SIMPLE,
    RULE_GENERAL,
    RULE_OUTERMOST,
    RULE_AFTER_CLONE,   /* a new thread's bottom, but an ordinary leaf in its creator */
    RULE_FRAME_POINTER, /* Go's code; with frame_register and frame_offset where a table gives the frame's
                           size */
};

enum {
    CLONE_GAP_BYTES = 10 /* of RULE_AFTER_CLONE, before a RULE_OUTERMOST */
};

struct general_rule {
    bool is_signal_frame;
    struct expression frame_address;
    struct expression registers[REGISTER_COUNT]; /* empty: unchanged */
};

struct rule {
    uint8_t kind;
    uint8_t frame_register; /* the frame address is this plus frame_offset */
    uint16_t extent;        /* further bytes of code for which it is known to hold */
    int32_t frame_offset;
    union {
        saved_offset
            saved_at[SAVED_COUNT]; /* words from the frame address, for saved_registers; 0: unchanged */
        const struct general_rule *general;
        uint8_t go_role; /* of a RULE_FRAME_POINTER */
    };
};

/* The file's own tables, which only a sandbox may read. The recorder uses unwind_table.h. */
struct rule_table;

/* Reads all that it needs at once, so the file may then be closed or changed. NULL when it is not ELF. */
struct rule_table *rule_table_load(int file);
/* Adds the .debug_frame of the binary's separate debug file, unless it has its own. Before any look-up. */
void rule_table_add_debug_file(struct rule_table *table, int file, const char *path);
void rule_table_free(struct rule_table *table);

/* Slow. The result lasts as long as the table. */
struct rule rule_table_find(struct rule_table *table, uint64_t address);

/* The executable GElf_Phdr. */
const GArray *rule_table_segments(const struct rule_table *table);
const struct common_rules *rule_table_common(const struct rule_table *table);
/* Where something other than .eh_frame may give rules: a new array of struct frame_range, sorted by start. */
GArray *rule_table_other_ranges(const struct rule_table *table);
