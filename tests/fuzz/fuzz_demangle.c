#include <glib.h>
#include <string.h>

#include "fuzzer.h"
#include "symbols/elf/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *name = g_strndup((const char *)data, size);
    struct symbol_table *neighbours = symbol_table_new();
    symbol_table_add(neighbours, &(struct symbol){1, 1, size % 2 ? "runtime.main" : "heat._", ""});
    g_autofree char *base = demangle_base_name(name, neighbours);
    g_autofree char *shown = demangle(base, neighbours);
    g_assert(strlen(base) <= strlen(name));
    g_assert(strlen(shown) <= SYMBOL_NAME_MAX + strlen("@plt"));
    g_assert(shown[0] || !name[0]);
    symbol_table_free(neighbours);
    return 0;
}
