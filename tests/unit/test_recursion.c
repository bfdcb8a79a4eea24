/* Folding, on random stacks of a few functions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "format/recursion.h"

enum {
    SEED = 18,
    FUNCTIONS = 24,
    RECURSIVE = 6, /* the first so many */
    DEEP = 1000,
    STACKS = 2000,
    MARK = FUNCTIONS,
};

static const uint32_t inlined = FUNCTIONS - 1;

static struct recursion_level level_of(uint32_t function)
{
    return (struct recursion_level){function, function, function == 1, &inlined};
}

static struct recursions *scan_branching(GRand *random)
{
    struct recursions *recursions = recursions_new();
    recursions_reserve(recursions, FUNCTIONS);
    struct recursion_level levels[DEEP];
    for (int stack = 0; stack < STACKS; stack++) {
        for (int level = 0; level < DEEP; level++)
            levels[level] =
                level_of(stack % 2 ? RECURSIVE : (uint32_t)g_rand_int_range(random, 0, RECURSIVE));
        recursions_scan(recursions, levels, DEEP);
    }
    recursions_end_scan(recursions);
    return recursions;
}

static void only_branching_recursion_is_chosen(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    struct recursions *recursions = scan_branching(random);
    for (uint32_t function = 0; function < FUNCTIONS; function++)
        assert_int_equal(recursions_is_chosen(recursions, function), function < RECURSIVE);
    recursions_free(recursions);
}

static uint32_t bits_of(const struct recursion_level *level)
{
    return 1U << level->function | (level->inlined_count ? 1U << inlined : 0);
}

static void assert_folded(const GArray *folded, const struct recursion_level *levels, uint32_t depth)
{
    uint32_t expected = 0, found = 0;
    bool calls[FUNCTIONS][FUNCTIONS] = {0};
    for (uint32_t level = 0; level < depth; level++) {
        expected |= bits_of(&levels[level]);
        if (level)
            calls[levels[level - 1].function][levels[level].function] = true;
    }
    const struct folded_frame *frames = (const void *)folded->data;
    uint32_t caller = MARK;
    for (const struct folded_frame *frame = frames; frame < frames + folded->len; frame++) {
        assert_int_not_equal(frame->kind, FOLDED_ESTIMATED);
        uint32_t function = frame->kind == FOLDED_KEPT       ? levels[frame->value].function
                            : frame->kind == FOLDED_FUNCTION ? frame->value
                                                             : MARK;
        found |= frame->kind == FOLDED_KEPT ? bits_of(&levels[frame->value]) : 1U << function;
        assert_true(caller == MARK || function == MARK || calls[caller][function]);
        caller = function;
    }
    assert_int_equal(found, expected | 1U << MARK);
    assert_int_equal(frames[folded->len - 1].kind, FOLDED_KEPT);
    assert_int_equal(frames[folded->len - 1].value, depth - 1);
}

static void a_folded_stack_keeps_its_functions_and_leaf_and_gains_no_call(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(SEED);
    struct recursions *recursions = scan_branching(random);
    int folded_count = 0;
    for (int stack = 0; stack < STACKS; stack++) {
        struct recursion_level levels[FUNCTIONS];
        uint32_t depth = (uint32_t)g_rand_int_range(random, 1, FUNCTIONS);
        for (uint32_t level = 0; level < depth; level++)
            levels[level] = level_of((uint32_t)g_rand_int_range(random, 0, FUNCTIONS - 1));
        const GArray *folded = recursions_fold(recursions, 0, levels, depth);
        if (folded)
            assert_folded(folded, levels, depth);
        folded_count += folded != NULL;
    }
    assert_in_range(folded_count, STACKS / 4, STACKS - 1);
    recursions_free(recursions);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_branching_recursion_is_chosen),
        cmocka_unit_test(a_folded_stack_keeps_its_functions_and_leaf_and_gains_no_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
