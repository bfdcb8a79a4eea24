#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>
#include <stdlib.h>

#include "format/calls.h"
#include "report/percentiles.h"

static struct duration_bounds bounds_of_bin(uint64_t bin)
{
    return (struct duration_bounds){duration_bin_start(bin), duration_bin_start(bin + 1) - 1};
}

static void bins_join_and_are_narrow(G_GNUC_UNUSED void **state)
{
    assert_int_equal(duration_bin_start(0), 0);
    for (uint64_t bin = 0; bin < DURATION_BINS; bin++) {
        struct duration_bounds bounds = bounds_of_bin(bin);
        assert_int_equal(duration_bin(bounds.least_ns), bin);
        assert_int_equal(duration_bin(bounds.most_ns), bin);
        assert_true(bounds.most_ns - bounds.least_ns <= bounds.least_ns / 16);
    }
    assert_int_equal(duration_bin(UINT64_MAX), DURATION_BINS - 1);
}

static int compare(const void *one, const void *other)
{
    return (*(const uint64_t *)one > *(const uint64_t *)other) -
           (*(const uint64_t *)one < *(const uint64_t *)other);
}

static void assert_percentile(struct duration_bounds bounds, const uint64_t *sorted, size_t count,
                              size_t percent, bool is_exact)
{
    uint64_t truth = sorted[(count * percent + 99) / 100 - 1];
    assert_in_range(truth, bounds.least_ns, bounds.most_ns);
    assert_true(is_exact ? bounds.least_ns == bounds.most_ns : percentile_is_known(bounds));
}

/* One row has them as they are, and one has most of them as bins. */
static void check_random_durations(GRand *random, size_t count)
{
    struct percentiles *percentiles = percentiles_new();
    struct distribution exact = {0};
    struct distribution mixed = {0};
    g_autofree uint64_t *durations = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        durations[i] = (uint64_t)exp2(g_rand_double_range(random, 0, 45));
        struct duration_bounds itself = {durations[i], durations[i]};
        percentiles_add(percentiles, &exact, itself, 1);
        percentiles_add(percentiles, &mixed, i % 3 ? bounds_of_bin(duration_bin(durations[i])) : itself, 1);
    }
    assert_true(percentiles_finish(percentiles, NULL));
    percentiles_free(percentiles);
    qsort(durations, count, sizeof *durations, compare);
    assert_percentile(exact.median, durations, count, 50, true);
    assert_percentile(exact.p99, durations, count, 99, true);
    assert_percentile(mixed.median, durations, count, 50, false);
    assert_percentile(mixed.p99, durations, count, 99, false);
}

static void percentiles_are_those_of_the_sorted_durations(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(17);
    for (size_t count = 1; count <= 300; count++)
        check_random_durations(random, count);
    /* More than are held in memory. */
    check_random_durations(random, 700000);
}

static void counts_may_exceed_32_bits(G_GNUC_UNUSED void **state)
{
    struct percentiles *percentiles = percentiles_new();
    struct distribution row = {0};
    for (int i = 0; i < 3; i++)
        percentiles_add(percentiles, &row, (struct duration_bounds){5, 5}, UINT32_MAX);
    percentiles_add(percentiles, &row, (struct duration_bounds){9, 9}, UINT64_C(1) << 33);
    assert_true(percentiles_finish(percentiles, NULL));
    percentiles_free(percentiles);
    assert_int_equal(row.median.most_ns, 5);
    assert_int_equal(row.p99.least_ns, 9);
}

static void a_sum_keeps_old_buckets_apart_from_bins(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) sum = tally_sum_new();
    tally_sum_add(
        sum, &(struct journal_entry){ENTRY_FIELDS([TALLY_COUNT] = 7, [TALLY_FIRST_BUCKET] = 11, 3, 0, 4)});
    for (int i = 0; i < 2; i++)
        tally_sum_add(
            sum, &(struct journal_entry){ENTRY_FIELDS([TALLY_COUNT] = 6, [TALLY_FIRST_BUCKET] = TALLY_BUCKETS,
                                                      tally_bin_field(99, 1), tally_bin_field(40, 5))});
    /* As when a thinned journal is read. */
    g_autoptr(GArray) again = tally_sum_new();
    tally_sum_add(again, &(struct journal_entry){.fields = (void *)sum->data, .field_count = sum->len});
    const uint64_t expected[] = {[TALLY_COUNT] = 19,
                                 [TALLY_HISTOGRAM + 11] = 3,
                                 [TALLY_HISTOGRAM + 13] = 4,
                                 [TALLY_HISTOGRAM + TALLY_BUCKETS] = tally_bin_field(40, 10),
                                 tally_bin_field(99, 2)};
    assert_int_equal(again->len, G_N_ELEMENTS(expected));
    assert_memory_equal(again->data, expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bins_join_and_are_narrow),
        cmocka_unit_test(percentiles_are_those_of_the_sorted_durations),
        cmocka_unit_test(counts_may_exceed_32_bits),
        cmocka_unit_test(a_sum_keeps_old_buckets_apart_from_bins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
