/* The input is a Go program. */
#include <glib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"
#include "fuzzer.h"
#include "symbols/elf/symbols.h"
#include "symbols/unwind/go_rules.h"

static void check_rule(struct go_table *table, uint64_t address)
{
    struct rule rule;
    if (go_rules_find(table, address, &rule))
        g_assert(rule.kind == RULE_GENERAL || (rule.kind == RULE_FRAME_POINTER && rule.frame_offset >= 0));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int file = memfd_create("input", MFD_CLOEXEC);
    bool written = io_write_at(file, data, size, 0);
    g_assert(written);
    struct go_table *table = go_table_load(file);
    if (!table)
        return 0;
    g_assert(go_table_count(table) < size);
    for (size_t i = 0; i < go_table_count(table); i++) {
        struct go_function function;
        if (go_table_function(table, i, &function))
            g_assert(function.start < function.end && function.name_length <= SYMBOL_NAME_MAX &&
                     !memchr(function.name, '\0', function.name_length));
        check_rule(table, function.start);
        check_rule(table, function.start + 1);
        check_rule(table, function.end - 1);
    }
    go_table_free(table);
    return 0;
}
