#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <bpf/libbpf.h>
#include <cmocka.h>
#include <glib.h>

#include "base/units.h"
#include "record/windows.h"

#define STACK UINT64_C(0x10000000)
#define COPIED (64 * KIB)
#define FAR (STACK + MIB)

enum {
    TID = 7
};

/* Stands in for the BPF map: what the thread's next sample would include. */
static struct window_list published;
static unsigned updates;

int bpf_map__set_max_entries(G_GNUC_UNUSED struct bpf_map *map, G_GNUC_UNUSED __u32 max_entries)
{
    return 0;
}

int bpf_map__update_elem(G_GNUC_UNUSED const struct bpf_map *map, const void *key,
                         G_GNUC_UNUSED size_t key_sz, const void *value, size_t value_sz,
                         G_GNUC_UNUSED __u64 flags)
{
    assert_int_equal(*(const uint32_t *)key, TID);
    memcpy(&published, value, value_sz);
    updates++;
    return 0;
}

int bpf_map__delete_elem(G_GNUC_UNUSED const struct bpf_map *map, G_GNUC_UNUSED const void *key,
                         G_GNUC_UNUSED size_t key_sz, G_GNUC_UNUSED __u64 flags)
{
    published.count = 0;
    return 0;
}

static int create_windows(void **state)
{
    published.count = updates = 0;
    *state = windows_new(NULL);
    return 0;
}

static int free_windows(void **state)
{
    windows_free(*state);
    return 0;
}

/* A sample whose unwinding reads these addresses. False when it lacked one. */
static bool sample(struct windows *windows, uint64_t first, uint64_t count, uint64_t stride, uint64_t time)
{
    static struct stack_window copies[WINDOWS_MAX];
    struct snapshot snapshot = {STACK, COPIED, .windows = copies, .window_count = (uint32_t)published.count};
    for (size_t i = 0; i < published.count; i++)
        copies[i].address = published.pages[i];
    bool found = true;
    for (uint64_t i = 0, word = 0; found && i < count; i++)
        found = snapshot_read(&snapshot, first + i * stride, &word);
    windows_learn(windows, TID, &snapshot, !found, time);
    return found;
}

static void test_each_large_frame_costs_one_round(void **state)
{
    uint64_t time = 1;
    while (!sample(*state, FAR, 3, MIB, time))
        assert_in_range(time++, 1, 3);
    assert_int_equal(published.count, 6);
}

static void test_a_deep_stack_grows_by_many_pages_at_once(void **state)
{
    assert_false(sample(*state, STACK + COPIED, 8, PAGE_BYTES, 1));
    assert_true(sample(*state, STACK + COPIED, 8, PAGE_BYTES, 2));
}

static void test_samples_that_were_already_in_the_ring_ask_for_nothing_more(void **state)
{
    for (uint64_t time = 1; time < 10; time++)
        windows_learn(*state, TID, &(struct snapshot){STACK, COPIED, .lacked = FAR}, true, time);
    assert_int_equal(updates, 1);
}

static void test_the_page_unused_for_longest_makes_room(void **state)
{
    sample(*state, FAR, 1, 0, 1);
    for (uint64_t i = 1; i < 100; i++) {
        assert_false(sample(*state, FAR + i * MIB, 1, 0, 2 * i));
        assert_true(sample(*state, FAR, 1, 0, 2 * i + 1));
    }
}

static void test_unused_pages_expire(void **state)
{
    sample(*state, FAR, 1, 0, NS_PER_S);
    assert_true(sample(*state, FAR, 1, 0, 4 * NS_PER_S));
    windows_expire(*state, 7 * NS_PER_S);
    assert_int_equal(published.count, 1);
    windows_expire(*state, 10 * NS_PER_S);
    assert_int_equal(published.count, 0);
}

static void test_a_stack_beyond_all_windows_is_left_alone_for_a_while(void **state)
{
    for (uint64_t time = 1; time < 100; time++)
        assert_false(sample(*state, FAR, WINDOWS_MAX + 1, MIB, time));
    assert_int_equal(published.count, 0);
    windows_expire(*state, 2 * NS_PER_S);
    sample(*state, FAR, 1, 0, 2 * NS_PER_S);
    assert_true(sample(*state, FAR, 1, 0, 3 * NS_PER_S));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_each_large_frame_costs_one_round, create_windows, free_windows),
        cmocka_unit_test_setup_teardown(test_a_deep_stack_grows_by_many_pages_at_once, create_windows,
                                        free_windows),
        cmocka_unit_test_setup_teardown(test_samples_that_were_already_in_the_ring_ask_for_nothing_more,
                                        create_windows, free_windows),
        cmocka_unit_test_setup_teardown(test_the_page_unused_for_longest_makes_room, create_windows,
                                        free_windows),
        cmocka_unit_test_setup_teardown(test_unused_pages_expire, create_windows, free_windows),
        cmocka_unit_test_setup_teardown(test_a_stack_beyond_all_windows_is_left_alone_for_a_while,
                                        create_windows, free_windows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
