#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "binaries.h"

char *shell_output(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *command = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    char *output = NULL;
    int status = -1;
    g_spawn_sync(NULL, (char *[]){"/bin/sh", "-ec", command, NULL}, NULL, 0, NULL, NULL, &output, NULL,
                 &status, NULL);
    if (status != 0)
        fail_msg("failed: %s", command);
    return output;
}

uint64_t nm_address(const char *path, const char *name)
{
    g_autofree char *address = shell_output("nm '%s' | awk '$3 == \"%s\" { print $1 }' | grep .", path, name);
    return g_ascii_strtoull(address, NULL, 16);
}

void add_to_table(void *table, const struct symbol *symbol)
{
    symbol_table_add(table, symbol);
}

struct symbol_table *table_of_file(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    assert_true(file >= 0);
    struct symbol_table *table = symbol_table_new();
    elf_symbols_read(file, add_to_table, table);
    close(file);
    return table;
}

const char *name_at(struct symbol_table *table, uint64_t address)
{
    const struct symbol *symbol = symbol_table_find(table, address);
    return symbol ? symbol->name : "none";
}

int scratch_create(void **state)
{
    *state = g_dir_make_tmp("bpftrace-otf2-test-XXXXXX", NULL);
    return *state ? 0 : -1;
}

int scratch_remove(void **state)
{
    g_free(shell_output("rm -r '%s'", (char *)*state));
    g_free(*state);
    return 0;
}
