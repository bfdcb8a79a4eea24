/* What --sysstat writes as devices and threads come and go, and how the views divide it among intervals. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "features/sysstat/process_totals.h"
#include "features/sysstat/table_series.h"
#include "journal/reader.h"
#include "report/interval_sums.h"

struct recording {
    int file;
    struct journal *journal;
    struct series_log *log;
    size_t member;
    GString *story;
};

static struct recording begin(void)
{
    struct recording recording = {.file = memfd_create("journal", 0), .log = series_log_new(0)};
    recording.journal = journal_new(dup(recording.file));
    series_log_set_journal(recording.log, recording.journal);
    return recording;
}

static bool tell(void *context, const struct journal_entry *entry)
{
    const struct recording *recording = context;
    if (entry->kind == ENTRY_SERIES_VALUES)
        g_string_append_printf(recording->story, "%lu%c@%lu ",
                               entry_field(entry, SERIES_VALUES_FIRST + recording->member),
                               (char)('a' + entry_field(entry, SERIES_VALUES_ID)), entry->time / NS_PER_S);
    return true;
}

/* Each reading as one member's value, a letter for its series, and its second. */
static void assert_story(struct recording *recording, size_t member, const char *expected)
{
    series_log_set_journal(recording->log, NULL);
    series_log_free(recording->log);
    journal_free(recording->journal);
    g_autoptr(GString) story = recording->story = g_string_new(NULL);
    recording->member = member;
    struct journal_reader *reader = journal_reader_new(recording->file, NULL);
    journal_reader_merge(reader, STREAMS_OF(STREAM_POLLED), tell, recording);
    journal_reader_free(reader);
    close(recording->file);
    assert_string_equal(story->str, expected);
}

enum {
    GONE = -1,
    UNREADABLE = -2,
    REPLACED = 1 << 30, /* added to a reading of another device under that name */
};

static int next_reading;

static void read_device(struct stat_reading *reading)
{
    reading->failed = next_reading == UNREADABLE;
    if (next_reading >= 0)
        stat_emit(reading, &(struct stat_item){.name = "device",
                                               .identity = next_reading / REPLACED,
                                               .present = 1,
                                               .values = {next_reading % REPLACED}});
}

/* A reading each second, from the first on. */
static void assert_follows(bool starts_at_zero, const char *expected, const int *readings, size_t count)
{
    static const struct series_member members[] = {{STAT_COUNTER("count", "#", "")}};
    const struct stat_table table = {SYSSTAT_DISK,          SERIES_OF_DEVICE,
                                     STAT_MEMBERS(members), .read = read_device,
                                     .hides_unused = true,  .starts_at_zero = starts_at_zero};
    struct recording recording = begin();
    struct table_series *instances = table_series_new(&table, recording.log);
    struct stat_reading reading = {0};
    for (size_t i = 0; i < count; i++) {
        next_reading = readings[i];
        table_series_read(instances, &reading, (i + 1) * NS_PER_S);
    }
    table_series_free(instances);
    assert_story(&recording, 0, expected);
}

#define FOLLOWS(starts_at_zero, expected, ...) \
    assert_follows(starts_at_zero, expected, (int[]){__VA_ARGS__}, G_N_ELEMENTS(((int[]){__VA_ARGS__})))

static void a_new_device_counts_from_zero_only_where_that_is_certain(G_GNUC_UNUSED void **state)
{
    FOLLOWS(true, "0a@1 5a@2 ", 900, 905);
    FOLLOWS(true, "0a@1 7a@2 ", GONE, 7);
    FOLLOWS(false, "0a@2 5a@3 ", GONE, 900, 905);
    FOLLOWS(true, "0a@2 5a@3 ", UNREADABLE, 900, 905);
    FOLLOWS(false, "0a@3 7a@4 ", 0, 0, 0, 7);
    FOLLOWS(true, "", 0, 0);
}

static void a_device_that_returns_makes_no_spike(G_GNUC_UNUSED void **state)
{
    FOLLOWS(true, "0a@1 5a@3 ", 900, GONE, 905);
    FOLLOWS(true, "0a@1 0b@2 7b@3 ", 900, GONE, 7);
    FOLLOWS(false, "0a@1 0b@2 5b@3 ", 10, REPLACED + 900, REPLACED + 905);
    FOLLOWS(true, "0a@1 0b@5 5b@6 ", 900, UNREADABLE, UNREADABLE, UNREADABLE, 905, 910);
}

static struct usage_record thread(uint32_t pid, uint64_t address, uint64_t born_s, uint64_t cpu_time)
{
    return (struct usage_record){
        .address = address, .pid = pid, .start_time = born_s * NS_PER_S, .cpu_time = cpu_time};
}

#define POLL(totals, second, ...)                                                        \
    process_totals_poll(totals, (second)*NS_PER_S, (struct usage_record[]){__VA_ARGS__}, \
                        G_N_ELEMENTS(((struct usage_record[]){__VA_ARGS__})), false)

static void end(struct process_totals *totals, uint64_t second, struct usage_record record, bool is_last)
{
    record.header =
        (struct record_header){.time = second * NS_PER_S, .kind = USAGE_EXITING, .detail = is_last};
    process_totals_note_exit(totals, &record);
    record.header.kind = USAGE_ENDED;
    process_totals_note_exit(totals, &record);
}

static void an_idle_process_is_written_only_around_its_activity(G_GNUC_UNUSED void **state)
{
    struct recording recording = begin();
    struct process_totals *totals = process_totals_new(recording.log, true);
    for (uint64_t second = 10; second <= 50; second += 10)
        POLL(totals, second, thread(7, 1, 0, second < 40 ? 500 : 503));
    process_totals_free(totals);
    assert_story(&recording, USAGE_USER_TIME, "0a@10 0a@30 3a@40 ");
}

static void threads_and_processes_between_two_polls_are_counted(G_GNUC_UNUSED void **state)
{
    struct recording recording = begin();
    struct process_totals *totals = process_totals_new(recording.log, true);
    POLL(totals, 10, thread(7, 1, 0, 500));
    end(totals, 12, thread(7, 2, 11, 20), false);
    end(totals, 14, thread(8, 2, 13, 9), true);
    POLL(totals, 20, thread(7, 1, 0, 501), thread(7, 2, 15, 100));
    end(totals, 21, thread(7, 1, 0, 502), true);
    end(totals, 22, thread(7, 2, 15, 101), true);
    process_totals_poll(totals, 30 * NS_PER_S, NULL, 0, false);
    process_totals_free(totals);
    assert_story(&recording, USAGE_USER_TIME, "0a@10 9b@14 121a@20 123a@22 ");
}

static void what_was_used_out_of_scope_is_not_counted(G_GNUC_UNUSED void **state)
{
    struct recording recording = begin();
    struct process_totals *totals = process_totals_new(recording.log, true);
    for (uint64_t second = 10; second <= 30; second += 10)
        process_totals_poll(totals, second * NS_PER_S, NULL, 0, false);
    POLL(totals, 40, thread(7, 1, 11, 900));
    POLL(totals, 50, thread(7, 1, 11, 904));
    for (uint64_t second = 60; second <= 80; second += 10)
        process_totals_poll(totals, second * NS_PER_S, NULL, 0, false);
    process_totals_free(totals);
    assert_story(&recording, USAGE_USER_TIME, "0a@40 4a@50 4a@60 4a@60 ");
}

static void intervals_share_an_amount_by_time(G_GNUC_UNUSED void **state)
{
    struct interval_sums sums;
    interval_sums_init(&sums, &(struct trace){.length_ns = 4050},
                       &(struct view_options){.range = {1000, UINT64_MAX}, .interval_ns = 1000}, 1);
    assert_int_equal(sums.interval_count, 3);
    assert_int_equal(interval_sums_range(&sums, 2).to, 4050);
    interval_sums_add_amount(&sums, 5, 0, (struct time_range){500, 2500}, 40);
    assert_float_equal(interval_sums_find(&sums, 5, 0)->members[0].total, 20, 1e-6);
    assert_float_equal(interval_sums_find(&sums, 5, 1)->members[0].total, 10, 1e-6);
    assert_null(interval_sums_find(&sums, 5, 2));
    interval_sums_clear(&sums);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_device_counts_from_zero_only_where_that_is_certain),
        cmocka_unit_test(a_device_that_returns_makes_no_spike),
        cmocka_unit_test(an_idle_process_is_written_only_around_its_activity),
        cmocka_unit_test(threads_and_processes_between_two_polls_are_counted),
        cmocka_unit_test(what_was_used_out_of_scope_is_not_counted),
        cmocka_unit_test(intervals_share_an_amount_by_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
