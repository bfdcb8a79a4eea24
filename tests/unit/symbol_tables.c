#include "symbol_tables.h"

#include "symbols/elf/symbols.h"

int create_table(void **state)
{
    *state = symbol_table_new();
    return 0;
}

int free_table(void **state)
{
    symbol_table_free(*state);
    return 0;
}
