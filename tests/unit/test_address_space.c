#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "symbols/address_space.h"

enum {
    PAGES = 32,
    CHANGES = 200
};

struct fixture {
    struct binaries *binaries;
    struct address_space space;
};

static int create_space(void **state)
{
    struct fixture *fixture = *state = g_new(struct fixture, 1);
    fixture->binaries = binaries_new(&(struct binary_observer){0}, 4);
    address_space_init(&fixture->space, fixture->binaries);
    return 0;
}

static int free_space(void **state)
{
    struct fixture *fixture = *state;
    address_space_clear(&fixture->space);
    binaries_free(fixture->binaries);
    g_free(fixture);
    return 0;
}

static struct binary *map(struct address_space *space, const char *path, struct mapping mapping)
{
    mapping.binary = binaries_get_found(space->binaries, &(struct mapping_report){.path = path, .inode = 1},
                                        &(struct binary_origin){0});
    address_space_map(space, &mapping);
    return mapping.binary;
}

/* The truth is a table of every page at every moment. */
static void test_random_overlaps_at_every_moment(void **state)
{
    struct address_space *space = &((struct fixture *)*state)->space;
    static const char *const paths[] = {"/a", "/b", "/c"};
    static struct {
        const char *path;
        uint64_t offset;
    } truth[CHANGES][PAGES];
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (uint64_t time = 1; time < CHANGES; time++) {
        if (time % 50 == 0) {
            address_space_unmap_all(space, time);
            continue;
        }
        memcpy(truth[time], truth[time - 1], sizeof *truth);
        const char *path = paths[g_rand_int(random) % G_N_ELEMENTS(paths)];
        uint64_t start = g_rand_int(random) % PAGES;
        uint64_t end = start + 1 + g_rand_int(random) % (PAGES - start);
        uint64_t offset = g_rand_boolean(random) ? start : 7;
        map(space, path, (struct mapping){start, end, offset, .since = time});
        for (uint64_t page = start; page < end; page++) {
            truth[time][page].path = path;
            truth[time][page].offset = offset + page - start;
        }
    }
    for (uint64_t time = 0; time < CHANGES; time++) {
        for (uint64_t page = 0; page < PAGES; page++) {
            const struct mapping *found = address_space_find(space, page, time);
            assert_int_equal(g_strcmp0(found ? found->binary->path : NULL, truth[time][page].path), 0);
            assert_int_equal(found ? found->file_offset + page - found->start : 0, truth[time][page].offset);
        }
    }
}

static void test_forgetting_the_past_releases_its_binaries(void **state)
{
    struct address_space *space = &((struct fixture *)*state)->space;
    struct binary *old = binary_retain(map(space, "/old", (struct mapping){10, 20, .since = 1}));
    map(space, "/new", (struct mapping){10, 20, .since = 2});
    address_space_forget_replaced(space);
    assert_null(address_space_find(space, 15, 1));
    assert_int_equal(old->references, 1);
    binaries_release(space->binaries, old);
}

static void test_the_same_mapping_again_leaves_no_history(void **state)
{
    struct address_space *space = &((struct fixture *)*state)->space;
    for (uint64_t time = 1; time < 100; time++)
        map(space, "/same", (struct mapping){10, 20, .since = time});
    assert_int_equal(space->current->len + space->replaced->len, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_random_overlaps_at_every_moment, create_space, free_space),
        cmocka_unit_test_setup_teardown(test_forgetting_the_past_releases_its_binaries, create_space,
                                        free_space),
        cmocka_unit_test_setup_teardown(test_the_same_mapping_again_leaves_no_history, create_space,
                                        free_space),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
