#include <glib.h>
#include <string.h>

#include "fuzzer.h"
#include "symbols/elf/symbols.h"

static void add_and_find(void *table, const struct symbol *symbol)
{
    g_assert(symbol->name[0] && strlen(symbol->name) <= SYMBOL_NAME_MAX);
    symbol_table_add(table, symbol);
    const struct symbol *found = symbol_table_find(table, symbol->start);
    g_assert(!found || found->start <= symbol->start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    FILE *stream = fmemopen((void *)data, size, "r");
    struct symbol_table *table = symbol_table_new();
    kernel_symbols_read(stream, add_and_find, table);
    symbol_table_free(table);
    fclose(stream);
    return 0;
}
