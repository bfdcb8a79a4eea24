/* Which calls of a loop are dropped, on sequences whose iterations the test knows. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "features/calls/repeats.h"

enum {
    ITERATIONS = 3000,
    GAP_NS = 50000,
    LONGEST = 1024,
};

struct run {
    struct repeats *repeats;
    GArray *dropped; /* a bool for each call */
    GRand *random;
    uint64_t time;
};

static void drop(void *run, uint64_t number)
{
    g_array_index(((struct run *)run)->dropped, bool, number) = true;
}

static void begin(struct run *run, uint32_t longest, uint32_t seed)
{
    *run = (struct run){repeats_new(longest, drop, run), g_array_new(FALSE, TRUE, sizeof(bool)),
                        g_rand_new_with_seed(seed), 0};
}

static void end(struct run *run)
{
    repeats_free(run->repeats);
    g_array_unref(run->dropped);
    g_rand_free(run->random);
}

/* Each letter is a call, whose duration depends on it and varies by a tenth. A capital one must be kept. */
static void play(struct run *run, const char *calls, uint32_t slowdown)
{
    for (const char *call = calls; *call; call++) {
        uint32_t usual = 2000 * (uint32_t)(g_ascii_tolower(*call) - 'a' + 1);
        uint32_t duration = slowdown * usual + g_rand_int_range(run->random, 0, (int)usual / 10);
        uint64_t number = g_array_set_size(run->dropped, run->dropped->len + 1)->len - 1;
        repeats_add(run->repeats,
                    &(struct repeated_call){(uint64_t)g_ascii_tolower(*call), run->time,
                                            g_ascii_isupper(*call) ? NOT_DROPPABLE : number, duration});
        run->time += duration + GAP_NS;
    }
}

static void repeat(struct run *run, const char *calls, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        play(run, calls, 1);
}

static unsigned kept(const struct run *run, unsigned from, unsigned to)
{
    unsigned count = 0;
    for (unsigned i = from; i < to; i++)
        count += !g_array_index(run->dropped, bool, i);
    return count;
}

static void a_loop_keeps_its_start_its_end_and_some_between(G_GNUC_UNUSED void **state)
{
    struct run run;
    begin(&run, LONGEST, 1);
    repeat(&run, "abbbbbbbbbbbcab", ITERATIONS);
    unsigned count = run.dropped->len;
    assert_int_equal(kept(&run, 0, 256), 256);
    assert_int_equal(kept(&run, count - 15, count), 15);
    assert_in_range(kept(&run, count / 2, count - 45), 15, 30);
    assert_in_range(kept(&run, 0, count), 256, count / 100);
    end(&run);
}

static void an_iteration_that_differs_is_kept_whole(G_GNUC_UNUSED void **state)
{
    for (int difference = 0; difference < 4; difference++) {
        struct run run;
        begin(&run, LONGEST, 2);
        repeat(&run, "abcde", ITERATIONS);
        unsigned first = run.dropped->len;
        play(&run, "abcd", 1);
        run.time += difference == 0 ? 10 * GAP_NS : 0;
        play(&run, difference == 2 ? "ze" : difference == 3 ? "" : "e", difference == 1 ? 3 : 1);
        unsigned after = run.dropped->len;
        repeat(&run, "abcde", ITERATIONS);
        assert_int_equal(kept(&run, first, after), after - first);
        assert_in_range(kept(&run, 0, run.dropped->len), 256, 500);
        end(&run);
    }
}

static void blocks_repeat_where_iterations_do_not(G_GNUC_UNUSED void **state)
{
    struct run run;
    begin(&run, 8, 3);
    for (unsigned i = 0; i < 50; i++) {
        play(&run, "x", 1);
        repeat(&run, "ab", 200 + i);
        assert_int_equal(kept(&run, run.dropped->len - 2, run.dropped->len), 2);
    }
    assert_in_range(kept(&run, 0, run.dropped->len), 50 * 7, run.dropped->len / 10);
    end(&run);
}

static void any_loop_is_found_and_what_must_stay_does(G_GNUC_UNUSED void **state)
{
    for (uint32_t seed = 0; seed < 40; seed++) {
        struct run run;
        begin(&run, LONGEST, seed);
        char body[200] = "Z";
        unsigned length = (unsigned)g_rand_int_range(run.random, 2, sizeof body);
        for (unsigned i = 1; i < length; i++)
            body[i] = (char)g_rand_int_range(run.random, 'a', 'h');
        repeat(&run, body, 1000);
        for (unsigned i = 0; i < run.dropped->len; i += length)
            assert_int_equal(kept(&run, i, i + 1), 1);
        assert_in_range(kept(&run, 0, run.dropped->len), 1000, 1000 + 256 + 20 * length);
        end(&run);
    }
}

static void calls_in_no_order_are_kept(G_GNUC_UNUSED void **state)
{
    struct run run;
    begin(&run, LONGEST, 4);
    for (unsigned i = 0; i < 20000; i++)
        play(&run, (char[]){(char)g_rand_int_range(run.random, 'a', 'z'), 0}, 1);
    assert_int_equal(kept(&run, 0, run.dropped->len), run.dropped->len);
    end(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_keeps_its_start_its_end_and_some_between),
        cmocka_unit_test(an_iteration_that_differs_is_kept_whole),
        cmocka_unit_test(blocks_repeat_where_iterations_do_not),
        cmocka_unit_test(any_loop_is_found_and_what_must_stay_does),
        cmocka_unit_test(calls_in_no_order_are_kept),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
