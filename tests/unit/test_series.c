#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <unistd.h>

#include "base/accumulator.h"
#include "base/units.h"
#include "drafts.h"
#include "features/metrics/msr_names.h"
#include "record/polling/series_log.h"

#define BITS_32 (UINT64_C(1) << 32)
#define END (100 * NS_PER_S)

static uint64_t total_of(uint64_t modulus, const uint64_t *readings, size_t count)
{
    struct accumulator accumulator = {0};
    for (size_t i = 0; i < count; i++)
        accumulator_add(&accumulator, readings[i], modulus);
    return accumulator.total;
}

#define TOTAL(modulus, ...) \
    total_of(modulus, (uint64_t[]){__VA_ARGS__}, G_N_ELEMENTS(((uint64_t[]){__VA_ARGS__})))

static void counters_wrap_reset_and_step_back_without_a_spike(G_GNUC_UNUSED void **state)
{
    assert_int_equal(TOTAL(0, 500, 510, 530), 30);
    assert_int_equal(TOTAL(BITS_32, BITS_32 - 5, 7), 12);
    assert_int_equal(TOTAL(0, 9000, 9010, 8, 20), 30);
    assert_int_equal(TOTAL(BITS_32, 3000000000, 3000000010, 8), 18);
    assert_int_equal(TOTAL(0, 9000, 9010, 9009, 9019), 20);
    /* Another device under the same name. */
    assert_int_equal(TOTAL(0, 9000000, 9000010, 4000000, 4000010), 20);
}

static void any_steady_counter_is_followed_through_its_wraps(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 200; round++) {
        uint64_t modulus = (uint64_t)g_rand_int_range(random, 1000, G_MAXINT32);
        uint64_t pace = (uint64_t)g_rand_int_range(random, 2, (int)(modulus / 3));
        struct accumulator accumulator = {0};
        uint64_t truth = 0;
        for (int i = 0; i < 100; i++, truth += pace + g_rand_int(random) % pace)
            assert_int_equal(accumulator_add(&accumulator, truth % modulus, modulus), truth);
    }
}

static const struct series_member bytes = {.name = "bytes", .unit = "B", .kind = SERIES_COUNTER};
static const struct series_class sparse = {.location = "io", .members = &bytes, .member_count = 1};

static void tell(void *text, const struct track_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (events[i].kind == TRACK_OPERAND)
            g_string_append_printf(text, "%lu", events[i].detail);
        else if (events[i].kind == TRACK_METRIC)
            g_string_append_printf(text, "%c@%lu ", 'a' + events[i].subject - 2, events[i].time);
    }
}

/* Each event as its value, a letter for its series, and its time. */
static char *story(struct conversion *conversion)
{
    assert_int_equal(conversion->timeline.places->len, 1);
    const struct timeline_place *place = conversion->timeline.places->pdata[0];
    GString *text = g_string_new(NULL);
    track_replay(conversion->store, &place->track, tell, text);
    return g_string_free(text, FALSE);
}

static struct series_log *begin(struct draft *draft)
{
    draft_begin(draft, false);
    struct series_log *log = series_log_new(DRAFT_CPUS);
    series_log_skip_repeats(log, 1);
    series_log_set_journal(log, draft->journal);
    return log;
}

static void finish(struct draft *draft, struct series_log *log, struct conversion *conversion)
{
    series_log_set_journal(log, NULL);
    series_log_free(log);
    draft_convert(draft, END, conversion);
}

static void a_run_of_repeats_keeps_its_ends_at_their_times(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct series_log *log = begin(&draft);
    struct series *busy =
        series_new(log, &sparse, (struct series_subject){.scope = SERIES_OF_DEVICE, .name = "sda"});
    struct series *idle =
        series_new(log, &sparse, (struct series_subject){.scope = SERIES_OF_CPU, .is_new = true});
    for (uint64_t i = 1; i <= 4; i++) {
        series_log_set_time(log, i * 1000);
        series_put(busy, &i);
        series_put(idle, &(uint64_t){i < 4 ? 7 : 9});
    }
    struct conversion conversion;
    finish(&draft, log, &conversion);
    g_autofree char *text = story(&conversion);
    assert_string_equal(text, "0a@1000 7b@1000 1a@2000 2a@3000 7b@3000 3a@4000 9b@4000 ");
    conversion_clear(&conversion);
}

static void equal_relative_values_are_no_repeats(G_GNUC_UNUSED void **state)
{
    static const struct series_member packets = {
        .name = "packets", .kind = SERIES_FOREIGN, .foreign_mode = OTF2_METRIC_RELATIVE_LAST};
    static const struct series_class class = {.location = "plugin", .members = &packets, .member_count = 1};
    struct draft draft;
    struct series_log *log = begin(&draft);
    struct series *series = series_new(log, &class, (struct series_subject){0});
    for (uint64_t i = 1; i <= 4; i++)
        series_put_at(series, i * 1000, &(uint64_t){5});
    struct conversion conversion;
    finish(&draft, log, &conversion);
    g_autofree char *text = story(&conversion);
    assert_string_equal(text, "5a@1000 5a@2000 5a@3000 5a@4000 ");
    conversion_clear(&conversion);
}

static void thousands_of_processes_share_a_location_and_keep_their_scopes(G_GNUC_UNUSED void **state)
{
    enum {
        PROCESSES = 5000,
        FIRST_PID = 100
    };
    struct draft draft;
    struct series_log *log = begin(&draft);
    for (uint32_t pid = FIRST_PID; pid < FIRST_PID + PROCESSES; pid++) {
        uint64_t time = DRAFT_START + 10 * pid;
        draft_thread(&draft, time, pid, pid, 0);
        draft_exit(&draft, time + 1, pid, 0);
        struct series *series =
            series_new(log, &sparse, (struct series_subject){.scope = SERIES_OF_PROCESS, .number = pid});
        series_put_at(series, time + 2, &time);
        series_free(series);
    }
    struct conversion conversion;
    finish(&draft, log, &conversion);
    const struct metrics *metrics = &conversion.timeline.metrics;
    assert_int_equal(conversion.timeline.places->len, 1);
    assert_int_equal(metrics->all->len, 2 + PROCESSES);
    for (uint32_t i = 0; i < PROCESSES; i++)
        assert_int_equal(metrics_at(metrics, 2 + i)->scope.process->kernel_pid, FIRST_PID + i);
    conversion_clear(&conversion);
}

/* Returns the events that are left when the first blocks are damaged. */
static char *story_after_damage(unsigned damaged_blocks, uint64_t *lost)
{
    struct draft draft;
    struct series_log *log = begin(&draft);
    struct series *series = series_new(log, &sparse, (struct series_subject){0});
    for (uint64_t i = 0; i < 5; i++) {
        series_put_at(series, (i + 1) * 4 * NS_PER_S, &i);
        series_log_flush(log);
        if (i < damaged_blocks)
            assert_int_equal(pwrite(draft.file, "spoilt", 6, (off_t)journal_size(draft.journal) - 8), 6);
    }
    struct conversion conversion;
    finish(&draft, log, &conversion);
    char *text = story(&conversion);
    *lost = conversion.session.orphans;
    conversion_clear(&conversion);
    return text;
}

static void values_return_after_damage_to_their_definitions(G_GNUC_UNUSED void **state)
{
    uint64_t lost = 0;
    g_autofree char *after_one = story_after_damage(1, &lost);
    assert_string_equal(after_one, "1a@8000000000 2a@12000000000 3a@16000000000 4a@20000000000 ");
    assert_int_equal(lost, 0);
    g_autofree char *after_two = story_after_damage(2, &lost);
    assert_string_equal(after_two, "4a@20000000000 ");
    assert_int_equal(lost, 2);
}

static void registers_are_found_however_they_are_written(G_GNUC_UNUSED void **state)
{
    g_autoptr(GArray) registers = g_array_new(FALSE, FALSE, sizeof(struct msr));
    assert_true(
        msr_parse_list(" MSR_IA32_APERF, aperf,0xE8,e8H 232\r\n0x123:Package:counter32", registers, NULL));
    assert_int_equal(registers->len, 2);
    const struct msr *found = (const void *)registers->data;
    assert_string_equal(found[0].name, "MSR_IA32_APERF");
    assert_true(found[0].address == 0xe8 && found[0].counter_bits == 64 && !found[0].of_package);
    assert_true(found[1].address == 0x123 && found[1].counter_bits == 32 && found[1].of_package);
    static const char *const wrong[] = {
        "", ",", ":", "h", "0x", "0x100000000", "-1", "e8", "tsc=1", "tsc:counter65"};
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_false(msr_parse_list(wrong[i], registers, NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_wrap_reset_and_step_back_without_a_spike),
        cmocka_unit_test(any_steady_counter_is_followed_through_its_wraps),
        cmocka_unit_test(a_run_of_repeats_keeps_its_ends_at_their_times),
        cmocka_unit_test(equal_relative_values_are_no_repeats),
        cmocka_unit_test(thousands_of_processes_share_a_location_and_keep_their_scopes),
        cmocka_unit_test(values_return_after_damage_to_their_definitions),
        cmocka_unit_test(registers_are_found_however_they_are_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
