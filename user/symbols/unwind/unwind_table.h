/* What the recorder knows of one binary's code: its segments and its unwind rules. A sandbox reads both. */
#pragma once

#include "symbols/elf/elf_layout.h"
#include "symbols/unwind/rule_rows.h"

struct unwind_table;

/* Has the segments only. NULL when the file is not ELF. `path` leads to a separate debug file. */
struct unwind_table *unwind_table_new(int file, const char *path);
void unwind_table_free(struct unwind_table *table);

/* Has the rules read in the background. The same file as before, which may then be closed or changed. */
void unwind_table_request_rows(struct unwind_table *table, int file);
/* Whether they are still being read, and worth waiting for. */
bool unwind_table_expects_rows(struct unwind_table *table);
/* An eventfd that counts the requests that have ended. */
int unwind_tables_event(void);
/* NULL until they have been read, and for good if they cannot be. They last as long as the table. */
const struct rule_rows *unwind_table_rows(const struct unwind_table *table);

/* The part of the file around an offset whose addresses run in step with it. Empty outside any code. */
struct load_segment unwind_table_segment(const struct unwind_table *table, uint64_t file_offset);
