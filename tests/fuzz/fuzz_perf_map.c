#include <glib.h>
#include <string.h>

#include "fuzzer.h"
#include "symbols/elf/symbols.h"

static void add_and_find(void *table, const struct symbol *symbol)
{
    g_assert(symbol->name[0] && strlen(symbol->name) <= SYMBOL_NAME_MAX);
    symbol_table_add(table, symbol);
    const struct symbol *found = symbol_table_find(table, symbol->start + symbol->size - 1);
    g_assert(!found || strcmp(found->name, symbol->name) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct symbol_table *table = symbol_table_new();
    size_t used = perf_map_parse((const char *)data, size, add_and_find, table);
    g_assert(used <= size && !memchr(data + used, '\n', size - used));
    symbol_table_free(table);
    return 0;
}
