#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "convert/ancestry.h"

enum {
    MOVES = 5000
};

/* Mostly below one of the last `reach` contexts, so a small reach makes a deep tree. */
static uint32_t choose(GRand *random, const struct catalog *catalog, int reach)
{
    int count = (int)catalog->contexts->len;
    if (count == 0 || g_rand_int_range(random, 0, 200) == 0)
        return NO_REFERENCE;
    return (uint32_t)g_rand_int_range(random, MAX(count - reach, 0), count);
}

static void compare_with_walks(GRand *random, uint32_t count, int reach)
{
    struct catalog catalog;
    catalog_init(&catalog);
    for (uint32_t site = 0; site < count; site++)
        catalog_context(&catalog, choose(random, &catalog, reach), site);
    struct ancestry ancestry;
    ancestry_init(&ancestry, &catalog);
    struct ancestry_place place = {0};
    struct context_trail trail = {0};
    for (int move = 0; move < MOVES; move++) {
        uint32_t context = choose(random, &catalog, move < MOVES / 2 ? INT32_MAX : 100);
        assert_int_equal(ancestry_move(&ancestry, &place, context), catalog_move(&catalog, &trail, context));
    }
    g_free(trail.contexts);
    ancestry_clear(&ancestry);
    catalog_clear(&catalog);
}

static void test_distances_are_those_of_a_walk_up_the_tree(G_GNUC_UNUSED void **state)
{
    static const uint32_t counts[] = {0, 1, 31, 32, 33, 64, 127, 128, 1000, 4096};
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++)
        for (int reach = 1; reach <= 4096; reach *= 8)
            compare_with_walks(random, counts[i], reach);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_distances_are_those_of_a_walk_up_the_tree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
