#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "convert/catalog.h"

/* Each letter is a frame, outermost first. */
static uint32_t context_of(struct catalog *catalog, const char *path)
{
    uint32_t context = NO_REFERENCE;
    for (; *path; path++)
        context =
            catalog_context(catalog, context, catalog_artificial_site(catalog, (char[]){*path, 0}, "group"));
    return context;
}

static void the_distance_is_one_more_than_the_new_frames(G_GNUC_UNUSED void **state)
{
    static const char *const paths[] = {"", "a", "b", "ab", "aa", "abc", "abd", "bbc", "abcde", "aaaa"};
    struct catalog catalog;
    catalog_init(&catalog);
    for (size_t from = 0; from < G_N_ELEMENTS(paths); from++) {
        for (size_t to = 1; to < G_N_ELEMENTS(paths); to++) {
            size_t common = 0;
            while (paths[to][common] && paths[to][common] == paths[from][common])
                common++;
            struct context_trail trail = {0};
            catalog_move(&catalog, &trail, context_of(&catalog, paths[from]));
            assert_int_equal(catalog_move(&catalog, &trail, context_of(&catalog, paths[to])),
                             strlen(paths[to]) - common + 1);
            g_free(trail.contexts);
        }
    }
    catalog_clear(&catalog);
}

static void equal_things_get_one_reference(G_GNUC_UNUSED void **state)
{
    struct catalog catalog;
    catalog_init(&catalog);
    uint32_t first = context_of(&catalog, "aba");
    assert_int_equal(context_of(&catalog, "aba"), first);
    assert_int_equal(catalog.contexts->len, 3);
    assert_int_equal(catalog.regions->len, 2);
    assert_int_equal(catalog_string(&catalog, ""), 0);
    uint32_t invalid = catalog_string(&catalog, "\xff");
    assert_int_equal(catalog_string(&catalog, "\xff"), invalid);
    assert_true(g_utf8_validate(catalog.strings->pdata[invalid], -1, NULL));
    catalog_clear(&catalog);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_distance_is_one_more_than_the_new_frames),
        cmocka_unit_test(equal_things_get_one_reference),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
