#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdlib.h>
#include <string.h>

#include "base/tree.h"
#include "base/units.h"
#include "drafts.h"
#include "features/counters/counter_set.h"
#include "features/counters/feature.h"
#include "format/counters.h"
#include "perf/multiplexing.h"
#include "report/view.h"

#define PMUS SOURCE_DIR "/tests/fixtures/hybrid_pmus"

static void a_name_stands_for_each_kind_of_core(void **state G_GNUC_UNUSED)
{
    struct counter *counter = counter_parse(PMUS, "Topdown-Retiring:u", NULL);
    assert_int_equal(counter->parts->len, 2);
    assert_false(counter->is_uncore);
    const struct counter_part *small = counter_part_at(counter, 0), *big = counter_part_at(counter, 1);
    assert_true(small->attr.config == 0xc2 && big->attr.config == 0x80 && big->attr.exclude_kernel);
    for (unsigned cpu = 0; cpu <= 8; cpu++) {
        assert_int_equal(counter_part_covers(small, cpu), cpu >= 4 && cpu <= 7);
        assert_int_equal(counter_part_covers(big, cpu), cpu < 4 || cpu == 8);
    }
    counter_free(counter);

    counter = counter_parse(PMUS, "r1c2", NULL);
    assert_true(counter_part_covers(counter_part_at(counter, 0), 5));
    counter_free(counter);
}

static void a_unit_stands_for_its_boxes(void **state G_GNUC_UNUSED)
{
    const char *const names[] = {"uncore_imc/cas_count_read/", "IMC/cas_count_read/",
                                 "uncore_imc_?/cas_count_read/", "cas_count_read"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        struct counter *counter = counter_parse(PMUS, names[i], NULL);
        assert_int_equal(counter->parts->len, 2);
        assert_int_equal(counter_part_at(counter, 1)->attr.type, 21);
        assert_true(counter->is_uncore && counter->scale == 64.0 / MIB);
        assert_string_equal(counter->unit, "MiB");
        counter_free(counter);
    }
}

static void commas_part_events_but_not_terms(void **state G_GNUC_UNUSED)
{
    struct counter_config config = {0};
    assert_true(
        counter_set_add(&config, PMUS, " cycles, cpu_core/event=1,config1=2/u,CYCLES,dclk,\r\n", NULL));
    assert_int_equal(config.of_threads->len, 2);
    assert_string_equal(((struct counter *)config.of_threads->pdata[1])->name,
                        "cpu_core/event=1,config1=2/u");
    assert_int_equal(config.uncore->len, 1);
    for (unsigned i = 2; i <= COUNTERS_MAX; i++) {
        g_autofree char *raw = g_strdup_printf("r%x", i);
        assert_int_equal(counter_set_add(&config, PMUS, raw, NULL), i < COUNTERS_MAX);
    }
    g_ptr_array_unref(config.of_threads);
    g_ptr_array_unref(config.uncore);
}

static void spaces_part_events_and_patterns_point_to_tracepoints(void **state G_GNUC_UNUSED)
{
    struct counter_config config = {0};
    assert_true(counter_set_add(&config, PMUS, "faults cs\r\ncpu_core/event=1, config1=2/", NULL));
    assert_int_equal(config.of_threads->len, 3);
    g_autoptr(GError) error = NULL;
    assert_false(counter_set_add(&config, PMUS, "sched:*", &error));
    assert_non_null(strstr(error->message, "-t takes patterns"));
    g_ptr_array_unref(config.of_threads);
}

/* The event has the hardware for 4 ms in 12, and the program's rate changes tenfold halfway. */
static void scaling_follows_phases_and_never_falls(void **state G_GNUC_UNUSED)
{
    struct scaled_count count = {0};
    uint64_t truth = 0;
    for (unsigned ms = 0; ms < 6000; ms++) {
        uint64_t events = ms < 3000 ? 1000 : 100;
        uint64_t before = scaled_count_value(&count);
        bool has_turn = ms % 12 >= 8;
        scaled_count_add(&count, has_turn ? events : 0, NS_PER_MS, has_turn ? 0 : NS_PER_MS);
        assert_true(scaled_count_value(&count) >= before);
        truth += events;
    }
    assert_in_range(scaled_count_value(&count), truth * 99 / 100, truth * 101 / 100);
}

static const struct cell *cell_at(const struct table *table, guint row, const char *column)
{
    size_t i = 0;
    while (i + 1 < table->column_count && strcmp(table->columns[i].name, column) != 0)
        i++;
    assert_string_equal(table->columns[i].name, column);
    return (const struct cell *)table->rows->pdata[row] + i;
}

static struct table *view_of(const char *folder, const char *by)
{
    struct reader *reader = reader_open(folder, NULL);
    struct view_options options = {.range = WHOLE_ARCHIVE, .by = by};
    assert_true(view_complete_options(&counters_view, &options, NULL));
    struct table *table = counters_view.compute(reader, &options, NULL);
    reader_close(reader);
    return table;
}

/* Thread 7's instructions are counted for half of its time. Thread 8's never are, and take thread 7's rate.
 */
static void write_multiplexed_archive(const char *folder)
{
    const char *const names[] = {"instructions", "cpu-cycles", "L1-dcache-load-misses:u", "l1d-loads:u",
                                 "RETIRED_SSE_AVX_FLOPS:ANY"};
    const uint64_t ms = NS_PER_MS;
    struct draft draft;
    draft_begin(&draft, false);
    for (uint64_t i = 0; i < 2 * G_N_ELEMENTS(names); i++)
        DRAFT_ADD(&draft, STREAM_SESSION, 0, .kind = ENTRY_COUNTER, ENTRY_FIELDS(i % G_N_ELEMENTS(names)),
                  .texts = {names[i % G_N_ELEMENTS(names)], "#"});
    draft_thread(&draft, DRAFT_START, 7, 7, 0);
    draft_thread(&draft, DRAFT_START, 8, 7, 0);
    DRAFT_ADD(&draft, STREAM_COUNTERS, 0, .kind = ENTRY_COUNTS, .time = 3 * ms,
              ENTRY_FIELDS(7, 2 * ms, 3000, 4000, 5, 100, 6000000, ms));
    draft_sample(&draft, 3 * ms + 1, 0, 7, 0);
    DRAFT_ADD(&draft, STREAM_COUNTERS, 1, .kind = ENTRY_COUNTS, .time = 4 * ms,
              ENTRY_FIELDS(8, 2 * ms, 0, 2000, 5, 100, 0, 2 * ms));
    struct conversion conversion;
    draft_convert(&draft, DRAFT_START + 5 * ms, &conversion);
    assert_true(conversion_write(&conversion, folder, NULL));
    conversion_clear(&conversion);
}

static void multiplexed_counts_are_scaled_marked_and_related(void **state G_GNUC_UNUSED)
{
    g_autofree char *folder = g_dir_make_tmp("counters-XXXXXX", NULL);
    write_multiplexed_archive(folder);

    struct table *table = view_of(folder, "totals");
    assert_non_null(strstr(table->caption, "Multiplexed"));
    assert_float_equal(cell_at(table, 0, "value")->real, 12000, 0);
    assert_float_equal(cell_at(table, 0, "counted_pct")->real, 25, 1e-4);
    assert_float_equal(cell_at(table, 1, "counted_pct")->real, 100, 0);
    assert_string_equal(cell_at(table, 5, "event")->text, "ipc");
    assert_float_equal(cell_at(table, 5, "value")->real, 2, 0);
    assert_string_equal(cell_at(table, 6, "event")->text, "l1_dcache_load_miss_u_pct");
    assert_float_equal(cell_at(table, 6, "value")->real, 5, 0);
    assert_float_equal(cell_at(table, 7, "per_s")->real, 1.2, 1e-4);
    table_free(table);

    table = view_of(folder, "function");
    guint solve = strcmp(cell_at(table, 0, "function")->text, "solve") != 0;
    assert_int_equal(cell_at(table, solve, "instructions")->integer, 6000);
    assert_float_equal(cell_at(table, solve, "ipc")->real, 1.5, 0);
    assert_float_equal(cell_at(table, solve, "gflop_per_s")->real, 3, 1e-4);
    assert_float_equal(cell_at(table, solve, "counted_pct")->real, 50, 1e-4);
    assert_string_equal(cell_at(table, !solve, "function")->text, "[no sample]");
    assert_float_equal(cell_at(table, !solve, "counted_pct")->real, 0, 0);
    table_free(table);
    tree_remove(folder);
}

/* A thread counts 10^9 of every event in a millisecond, but event number `starved` never has a turn. */
static struct table *totals_of(const char *const *names, guint starved)
{
    guint count = g_strv_length((char **)names);
    uint64_t fields[COUNTS_WORDS + 2 * COUNTERS_MAX] = {[COUNTS_TID] = 7, [COUNTS_ELAPSED] = NS_PER_MS};
    struct draft draft;
    draft_begin(&draft, false);
    for (uint64_t i = 0; i < count; i++) {
        DRAFT_ADD(&draft, STREAM_SESSION, 0, .kind = ENTRY_COUNTER, ENTRY_FIELDS(i),
                  .texts = {names[i], "#"});
        fields[COUNTS_WORDS + (i == starved ? count + i : i)] = i == starved ? NS_PER_MS : 1000000000;
    }
    draft_thread(&draft, DRAFT_START, 7, 7, 0);
    DRAFT_ADD(&draft, STREAM_COUNTERS, 0, .kind = ENTRY_COUNTS, .time = 2 * NS_PER_MS, .fields = fields,
              .field_count = COUNTS_WORDS + 2 * count);
    struct conversion conversion;
    draft_convert(&draft, DRAFT_START + 5 * NS_PER_MS, &conversion);
    g_autofree char *folder = g_dir_make_tmp("counters-XXXXXX", NULL);
    assert_true(conversion_write(&conversion, folder, NULL));
    conversion_clear(&conversion);
    struct table *table = view_of(folder, "totals");
    tree_remove(folder);
    return table;
}

static void a_total_of_operations_has_every_part(void **state G_GNUC_UNUSED)
{
    const char *const names[] = {"FP_ARITH:SCALAR",
                                 "FP_ARITH:4_FLOPS",
                                 "FP_ARITH:8_FLOPS",
                                 "FP_ARITH:128B_PACKED_DOUBLE",
                                 "FP_ARITH:512B_PACKED_SINGLE",
                                 NULL};
    struct table *table = totals_of(names, G_MAXUINT);
    assert_string_equal(cell_at(table, 5, "event")->text, "gflop");
    assert_float_equal(cell_at(table, 5, "value")->real, 1 + 4 + 8 + 2 + 16, 0);
    table_free(table);

    table = totals_of(names + 3, G_MAXUINT);
    assert_int_equal(table->rows->len, 2);
    assert_non_null(strstr(table->caption, "without SCALAR_DOUBLE, SCALAR_SINGLE, 128B_PACKED_SINGLE"));
    table_free(table);

    table = totals_of(names, 2);
    assert_false(cell_at(table, 2, "value")->filled);
    assert_false(cell_at(table, 5, "value")->filled);
    table_free(table);
}

int main(void)
{
    setenv("LIBPFM_FORCE_PMU", "skx", 1); /* the same vendor events on every machine */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_stands_for_each_kind_of_core),
        cmocka_unit_test(a_unit_stands_for_its_boxes),
        cmocka_unit_test(commas_part_events_but_not_terms),
        cmocka_unit_test(spaces_part_events_and_patterns_point_to_tracepoints),
        cmocka_unit_test(scaling_follows_phases_and_never_falls),
        cmocka_unit_test(multiplexed_counts_are_scaled_marked_and_related),
        cmocka_unit_test(a_total_of_operations_has_every_part),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
