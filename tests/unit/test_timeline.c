#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "drafts.h"

enum {
    FIRST = 10,
    SECOND = 11,
    END = 9000
};

struct telling {
    const struct catalog *catalog;
    const struct stack_tree *stacks;
    GString *text;
};

static void tell_event(void *context, const struct track_event *event)
{
    const struct telling *telling = context;
    const struct catalog *catalog = telling->catalog;
    g_string_append_printf(telling->text, "%s%lu ", telling->text->len ? ", " : "", event->time);
    if (event->kind > TRACK_LEAVE) {
        g_string_append_printf(telling->text, "%s %u", event->kind == TRACK_CPU ? "cpu" : "creates",
                               event->subject);
        return;
    }
    uint32_t node = event->kind == TRACK_SAMPLE ? telling->stacks->contexts[event->subject] : event->subject;
    uint32_t region = catalog_site_at(catalog, catalog_context_at(catalog, node)->site)->region;
    g_string_append_printf(telling->text, "%c%s", "*+-"[event->kind],
                           (char *)catalog -> strings -> pdata[catalog_region_at(catalog, region)->name]);
    if (event->detail)
        g_string_append_printf(telling->text, " by %lu", event->detail);
}

static void tell_events(void *context, const struct track_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tell_event(context, &events[i]);
}

/* In `expected`, * is a sample, + an enter and - a leave. */
static void assert_track(struct conversion *conversion, const struct track *track, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    track_replay(conversion->store, track, tell_events,
                 &(struct telling){&conversion->catalog, &conversion->timeline.stacks, text});
    assert_string_equal(text->str, expected);
}

static const struct timeline_thread *thread_at(const struct conversion *conversion, guint index)
{
    assert_true(index < conversion->timeline.threads->len);
    return conversion->timeline.threads->pdata[index];
}

/* Two threads that were already there. */
static void begin(struct draft *draft, bool cpu_timelines)
{
    draft_begin(draft, cpu_timelines);
    draft_thread(draft, 0, FIRST, FIRST, 0);
    draft_thread(draft, 0, SECOND, FIRST, 0);
}

static void assert_first_thread(struct draft *draft, const char *expected)
{
    struct conversion conversion;
    draft_convert(draft, END, &conversion);
    assert_track(&conversion, &thread_at(&conversion, 0)->track, expected);
    conversion_clear(&conversion);
}

static void a_wait_ends_with_its_waker_and_a_wait_for_the_cpu(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_BLOCKED);
    draft_wake(&draft, 3000, SECOND, FIRST);
    draft_switch(&draft, 4000, 1, TID_OTHER, FIRST, STATE_RUNNABLE);
    assert_first_thread(
        &draft,
        "1000 cpu 0, 2000 +[blocked], 3000 -[blocked] by 11, 3000 +[runnable], 4000 -[runnable], 4000 cpu 1");
}

static void a_wake_up_that_overtakes_the_switch_means_no_sleep(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    draft_sample(&draft, 1500, 0, FIRST, 0);
    draft_wake(&draft, 1900, SECOND, FIRST);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_SLEEPING);
    draft_switch(&draft, 3000, 0, TID_OTHER, FIRST, STATE_RUNNABLE);
    assert_first_thread(&draft, "1000 cpu 0, 1500 *solve, 2000 +[runnable], 3000 -[runnable]");
}

static void a_sleep_whose_wake_up_was_skipped_is_still_a_sleep(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_SLEEPING);
    draft_switch(&draft, 3000, 0, TID_OTHER, FIRST, STATE_RUNNABLE);
    assert_first_thread(&draft, "1000 cpu 0, 2000 +[sleeping], 3000 -[sleeping]");
}

static void a_sample_inside_the_switch_comes_before_the_wait(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_SLEEPING);
    draft_sample(&draft, 2001, 0, FIRST, 0);
    assert_first_thread(&draft, "1000 cpu 0, 2001 *solve, 2001 +[sleeping], 9000 -[sleeping]");
}

static void add_missed_switch(struct draft *draft, uint64_t time)
{
    DRAFT_ADD(draft, STREAM_SCHED, 0, .kind = ENTRY_SWITCH, .time = time,
              ENTRY_FIELDS([SCHED_FROM] = TID_OTHER, [SCHED_TO] = FIRST, [SCHED_WAS_MISSED] = true));
}

static void a_missed_switch_ends_a_short_wait_when_the_scheduler_says(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    add_missed_switch(&draft, DRAFT_START / 2);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_RUNNABLE);
    draft_sample(&draft, 5000, 0, FIRST, 0);
    add_missed_switch(&draft, 4000);
    assert_first_thread(&draft, "1000 cpu 0, 2000 +[runnable], 4000 -[runnable], 5000 *solve");
}

static void an_exit_adds_to_the_cpu_time_that_was_just_reported(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    begin(&draft, false);
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_CPU_TIME, .time = 8000,
              ENTRY_FIELDS([CPU_TIME_TID] = FIRST, [CPU_TIME_NS] = 6000));
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_THREAD_END, .time = 8100,
              ENTRY_FIELDS([END_TID] = FIRST, [END_EXITED] = true, [END_CPU_TIME] = 100));
    draft_convert(&draft, END, &conversion);
    assert_int_equal(thread_at(&conversion, 0)->cpu_time, 6100);
    conversion_clear(&conversion);
}

static void a_sample_ends_a_wait_whose_end_was_lost(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_RUNNABLE);
    draft_sample(&draft, 5000, 1, FIRST, 0);
    assert_first_thread(&draft, "1000 cpu 0, 2000 +[runnable], 5000 -[runnable], 5000 cpu 1, 5000 *solve");
}

static void a_late_sample_on_the_same_cpu_ends_the_wait_too(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    begin(&draft, false);
    draft_switch(&draft, 2000, 0, FIRST, TID_OTHER, STATE_RUNNABLE);
    draft_sample(&draft, 12000000, 0, FIRST, 0);
    draft_convert(&draft, 13000000, &conversion);
    assert_track(&conversion, &thread_at(&conversion, 0)->track,
                 "1000 cpu 0, 2000 +[runnable], 12000000 -[runnable], 12000000 *solve");
    conversion_clear(&conversion);
}

static void a_thread_that_never_acts_keeps_the_state_that_it_was_found_in(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft, false);
    DRAFT_ADD(&draft, STREAM_TASKS, 0, .kind = ENTRY_STATE, .time = 1100, ENTRY_FIELDS(FIRST, STATE_BLOCKED));
    assert_first_thread(&draft, "1000 +[blocked], 9000 -[blocked]");
}

static void a_reused_id_ends_the_thread_whose_end_was_lost(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    begin(&draft, false);
    draft_thread(&draft, 2000, 20, 20, FIRST);
    draft_thread(&draft, 3000, 20, 20, FIRST);
    draft_exit(&draft, 4000, 20, 7);
    draft_convert(&draft, END, &conversion);
    assert_int_equal(thread_at(&conversion, 2)->end, 3000);
    assert_int_equal(thread_at(&conversion, 2)->exit_status, -1);
    assert_int_equal(thread_at(&conversion, 3)->exit_status, 7);
    assert_ptr_not_equal(thread_at(&conversion, 2)->process, thread_at(&conversion, 3)->process);
    assert_track(&conversion, &thread_at(&conversion, 0)->track, "2000 creates 2, 3000 creates 3");
    conversion_clear(&conversion);
}

static void a_cpu_shows_its_occupants_although_a_switch_is_missing(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    begin(&draft, true);
    draft_switch(&draft, 2000, 0, FIRST, TID_IDLE, STATE_SLEEPING);
    draft_sample(&draft, 3000, 0, SECOND, 0);
    draft_switch(&draft, 4000, 0, SECOND, TID_OTHER, STATE_SLEEPING);
    draft_convert(&draft, END, &conversion);
    assert_track(
        &conversion, &((struct timeline_cpu *)conversion.timeline.cpus->pdata[0])->track,
        "1000 +job (10), 2000 -job (10), 3000 +job (11), 4000 -job (11), 4000 +[other], 9000 -[other]");
    conversion_clear(&conversion);
}

struct balance {
    uint64_t time;
    uint32_t entered;
    uint64_t samples;
};

static void check_event(struct balance *balance, const struct track_event *event)
{
    assert_true(event->time >= balance->time);
    balance->time = event->time;
    balance->samples += event->kind == TRACK_SAMPLE;
    if (event->kind > TRACK_LEAVE)
        return;
    assert_int_equal(balance->entered, event->kind == TRACK_LEAVE ? event->subject : NO_REFERENCE);
    balance->entered = event->kind == TRACK_ENTER ? event->subject : NO_REFERENCE;
}

static void check_balance(void *balance, const struct track_event *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        check_event(balance, &events[i]);
}

static uint64_t assert_balanced(struct conversion *conversion, const struct track *track, uint64_t from,
                                uint64_t to)
{
    struct balance balance = {from, NO_REFERENCE, 0};
    track_replay(conversion->store, track, check_balance, &balance);
    assert_int_equal(balance.entered, NO_REFERENCE);
    assert_true(balance.time <= to);
    return balance.samples;
}

/* Returns whether it was a sample. */
static bool add_random_record(struct draft *draft, GRand *chance, uint64_t time)
{
    uint32_t one = g_rand_int_range(chance, FIRST, FIRST + 4);
    uint32_t other = g_rand_boolean(chance) ? TID_IDLE : (uint32_t)g_rand_int_range(chance, FIRST, FIRST + 4);
    uint32_t cpu = g_rand_int_range(chance, 0, DRAFT_CPUS);
    int choice = g_rand_int_range(chance, 0, 13);
    if (choice == 0)
        draft_thread(draft, time, one, FIRST, other);
    else if (choice == 1)
        draft_exit(draft, time, one, 0);
    else if (choice == 2)
        DRAFT_ADD(draft, STREAM_TASKS, 0, .kind = ENTRY_RENAME, .time = time, ENTRY_FIELDS(one),
                  .texts = {"new"});
    else if (choice < 5)
        draft_wake(draft, time, other, one);
    else if (choice < 10)
        draft_switch(draft, time, cpu, choice % 2 ? one : other, choice % 2 ? other : one,
                     g_rand_int_range(chance, 0, STATE_EXITED + 1));
    else
        draft_sample(draft, time, cpu, one, 0);
    return choice >= 10;
}

static void any_order_of_records_gives_balanced_tracks(G_GNUC_UNUSED void **state)
{
    for (guint seed = 0; seed < 100; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        struct draft draft;
        struct conversion conversion;
        begin(&draft, true);
        uint64_t samples = 0;
        for (uint64_t time = DRAFT_START; time < END; time += 20)
            samples += add_random_record(&draft, chance, time + g_rand_int_range(chance, 0, 60));
        draft_convert(&draft, seed % 2 ? END : 0, &conversion);
        uint64_t found = 0;
        for (guint i = 0; i < conversion.timeline.threads->len; i++) {
            const struct timeline_thread *thread = thread_at(&conversion, i);
            found += assert_balanced(&conversion, &thread->track, thread->begin, thread->end);
        }
        for (guint i = 0; i < DRAFT_CPUS; i++)
            assert_balanced(&conversion, &((struct timeline_cpu *)conversion.timeline.cpus->pdata[i])->track,
                            DRAFT_START, conversion.session.end);
        assert_int_equal(found + conversion.session.orphans, samples);
        conversion_clear(&conversion);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wait_ends_with_its_waker_and_a_wait_for_the_cpu),
        cmocka_unit_test(a_wake_up_that_overtakes_the_switch_means_no_sleep),
        cmocka_unit_test(a_sleep_whose_wake_up_was_skipped_is_still_a_sleep),
        cmocka_unit_test(a_sample_inside_the_switch_comes_before_the_wait),
        cmocka_unit_test(a_missed_switch_ends_a_short_wait_when_the_scheduler_says),
        cmocka_unit_test(an_exit_adds_to_the_cpu_time_that_was_just_reported),
        cmocka_unit_test(a_sample_ends_a_wait_whose_end_was_lost),
        cmocka_unit_test(a_late_sample_on_the_same_cpu_ends_the_wait_too),
        cmocka_unit_test(a_thread_that_never_acts_keeps_the_state_that_it_was_found_in),
        cmocka_unit_test(a_reused_id_ends_the_thread_whose_end_was_lost),
        cmocka_unit_test(a_cpu_shows_its_occupants_although_a_switch_is_missing),
        cmocka_unit_test(any_order_of_records_gives_balanced_tracks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
