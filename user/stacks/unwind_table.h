/* What the recorder knows of one binary's code: its segments and its unwind rules. A sandbox reads both. */
#pragma once

#include "stacks/elf_layout.h"
#include "stacks/rule_rows.h"

struct unwind_table;

/*
 * NULL when the file is not ELF. It may then be closed or changed. This waits for the rules only so long that
 * the rings can hold out; late ones are added in the background. `path` leads to a separate debug file.
 */
struct unwind_table *unwind_table_load(int file, const char *path);
struct unwind_table *unwind_table_retain(struct unwind_table *table);
void unwind_table_free(struct unwind_table *table);

/* NULL until they have been read, and for good if they cannot be. They last as long as the table. */
const struct rule_rows *unwind_table_rows(const struct unwind_table *table);

/* The part of the file around an offset whose addresses run in step with it. Empty outside any code. */
struct load_segment unwind_table_segment(const struct unwind_table *table, uint64_t file_offset);
