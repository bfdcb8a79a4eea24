#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "tools/top/functions.h"

/* The binary has no symbols, so each address is a function. */
static void time_adds_up_among_many_functions(void **state G_GNUC_UNUSED)
{
    enum {
        COUNT = 20000,
        ROUNDS = 3
    };
    struct functions *functions = functions_new();
    functions_read(functions, &(struct journal_entry){.kind = ENTRY_BINARY,
                                                      ENTRY_FIELDS([BINARY_ID] = BINARY_ID_FIRST),
                                                      .texts = {"/bin/large", ""}});
    for (uint64_t round = 0; round < ROUNDS; round++) {
        for (uint64_t address = 1; address <= COUNT; address++) {
            struct top_function *function =
                functions_find(functions, (struct frame){.address = address, .binary = BINARY_ID_FIRST});
            assert_int_equal(function->self_ever, round * address);
            function->self_ever += address;
        }
        functions_end_interval(functions);
        g_autoptr(GList) listed = functions_list(functions);
        assert_in_range(g_list_length(listed), 1, COUNT / 2);
    }
    functions_free(functions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_adds_up_among_many_functions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
