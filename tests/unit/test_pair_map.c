#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "base/pair_map.h"

static void every_pair_keeps_its_value_while_the_map_grows(G_GNUC_UNUSED void **state)
{
    const uint32_t side = 200;
    struct pair_map map = {0};
    for (uint32_t i = 0; i < side * side; i++) {
        uint32_t *value = pair_map_claim(&map, (uint64_t)(i / side) << 40, i % side);
        assert_int_equal(*value, 0);
        *value = i + 1;
    }
    for (uint32_t i = 0; i < side * side; i++) {
        assert_int_equal(*pair_map_claim(&map, (uint64_t)(i / side) << 40, i % side), i + 1);
    }
    assert_int_equal(map.used, side * side);
    pair_map_clear(&map);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_pair_keeps_its_value_while_the_map_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
