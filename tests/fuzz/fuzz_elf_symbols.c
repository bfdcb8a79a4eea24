#include <glib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzzer.h"
#include "symbols/elf/symbols.h"

static void check_symbol(void *context, const struct symbol *symbol)
{
    uint64_t *previous_end = context;
    g_assert(strlen(symbol->name) <= SYMBOL_NAME_MAX);
    g_assert(symbol->start >= *previous_end);
    *previous_end = symbol->start + symbol->size;
    g_assert(*previous_end > symbol->start);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int file = memfd_create("input", MFD_CLOEXEC);
    ssize_t written = write(file, data, size);
    g_assert(written == (ssize_t)size);
    uint64_t previous_end = 0;
    elf_symbols_read(file, check_symbol, &previous_end);
    close(file);
    return 0;
}
