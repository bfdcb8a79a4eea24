/* The binaries of mk/fixtures.mk, and what binutils says of them. */
#pragma once

#include <glib.h>

#include "symbols/elf/symbols.h"

#define FIXTURES BUILD_DIR "/fixtures/names/"

/* The standard output of a shell command, which must succeed. */
char *shell_output(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* According to nm, which must know the name. */
uint64_t nm_address(const char *path, const char *name);

/* A symbol_sink whose context is a symbol table. */
void add_to_table(void *table, const struct symbol *symbol);

struct symbol_table *table_of_file(const char *path);

/* "none" when the table has no answer. */
const char *name_at(struct symbol_table *table, uint64_t address);

/* cmocka's setup and teardown for a test whose state is the path of an empty directory. */
int scratch_create(void **state);
int scratch_remove(void **state);
