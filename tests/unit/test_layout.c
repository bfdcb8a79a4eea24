#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "convert/layout.h"
#include "drafts.h"

enum {
    MAIN = 10,
    STEP = 10
};

struct expectation {
    guint locations;
    guint groups;
    const char *last_group;
    const char *last_location;
};

/* Beside a main thread, `count` tasks come `at_once` at a time. */
static void assert_layout(guint count, guint at_once, bool processes, struct expectation expected)
{
    struct draft draft;
    draft_begin(&draft, false);
    draft_thread(&draft, 0, MAIN, MAIN, 0);
    uint64_t time = DRAFT_START;
    for (guint first = MAIN + 1; first <= MAIN + count; first += at_once, time += STEP) {
        for (guint tid = first; tid < first + at_once; tid++)
            draft_thread(&draft, time, tid, processes ? tid : MAIN, MAIN);
        for (guint tid = first; tid < first + at_once; tid++)
            draft_exit(&draft, time + STEP - 1, tid, 0);
    }
    struct conversion conversion;
    struct layout layout;
    draft_convert(&draft, time, &conversion);
    layout_init(&layout, &conversion.timeline);

    guint placed = 0;
    const struct layout_location *locations = (const void *)layout.locations->data;
    for (guint i = 0; i < layout.locations->len; i++) {
        struct timeline_thread **threads = (void *)locations[i].threads->pdata;
        for (guint next = 1; next < locations[i].threads->len; next++)
            assert_true(threads[next - 1]->end <= threads[next]->begin);
        placed += locations[i].threads->len;
    }
    assert_int_equal(placed, count + 1);
    assert_int_equal(layout.locations->len, expected.locations);
    assert_int_equal(layout.groups->len, expected.groups);
    void **strings = conversion.catalog.strings->pdata;
    assert_string_equal(strings[g_array_index(layout.groups, struct layout_group, expected.groups - 1).name],
                        expected.last_group);
    assert_string_equal(strings[locations[expected.locations - 1].name], expected.last_location);
    layout_clear(&layout);
    conversion_clear(&conversion);
}

static void up_to_the_limit_each_thread_has_its_own_location(G_GNUC_UNUSED void **state)
{
    assert_layout(999, 1, false, (struct expectation){1000, 1, "job (10)", "job (1009)"});
}

static void past_it_threads_share_as_few_as_can_be(G_GNUC_UNUSED void **state)
{
    assert_layout(1000, 4, false, (struct expectation){5, 1, "job (10)", "job (shared 4)"});
}

static void short_processes_share_a_group(G_GNUC_UNUSED void **state)
{
    assert_layout(3000, 1, true,
                  (struct expectation){901, 901, "[short processes]", "[short processes] (shared 1)"});
}

static void processes_that_live_throughout_never_share(G_GNUC_UNUSED void **state)
{
    assert_layout(1200, 1200, true, (struct expectation){1201, 1201, "job (1210)", "job (1210)"});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(up_to_the_limit_each_thread_has_its_own_location),
        cmocka_unit_test(past_it_threads_share_as_few_as_can_be),
        cmocka_unit_test(short_processes_share_a_group),
        cmocka_unit_test(processes_that_live_throughout_never_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
