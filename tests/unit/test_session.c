#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "base/io.h"
#include "drafts.h"

enum {
    TID = 10,
    END = 9000
};

static void assert_gaps(const struct session *session, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (guint i = 0; i < session->gaps->len; i++) {
        const struct gap *gap = &g_array_index(session->gaps, struct gap, i);
        g_string_append_printf(text, "%s%lu-%lu", i ? " " : "", gap->from, gap->to);
    }
    assert_string_equal(text->str, expected);
}

static void gaps_are_sorted_joined_and_kept_within_the_recording(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    draft_begin(&draft, false);
    draft_gap(&draft, 8000, 20000, GAP_SCHED_RING, 1);
    draft_gap(&draft, 3000, 5000, GAP_SAMPLE_RING, 20);
    draft_gap(&draft, 3500, 4000, GAP_SAMPLE_RING, 300);
    draft_gap(&draft, 5000, 6000, GAP_THROTTLED, 4000);
    draft_gap(&draft, 0, 1500, GAP_MAPPING_RING, 0);
    draft_convert(&draft, END, &conversion);
    assert_gaps(&conversion.session, "1000-1500 3000-6000 8000-9000");
    assert_int_equal(session_lost_records(&conversion.session), 321);
    assert_true(conversion.session.mappings_lost);
    conversion_clear(&conversion);
}

static void what_follows_the_last_checkpoint_of_a_cut_journal_is_a_gap(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    draft_begin(&draft, false);
    draft_thread(&draft, 0, TID, TID, 0);
    draft_checkpoint(&draft, 2000);
    draft_sample(&draft, 2500, 0, TID, 0);
    draft_convert(&draft, 0, &conversion);
    assert_false(conversion.session.finished);
    assert_int_equal(conversion.session.end, 2500);
    assert_gaps(&conversion.session, "2000-2500");
    conversion_clear(&conversion);
}

static void damage_is_a_gap_between_the_checkpoints_around_it(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    draft_begin(&draft, false);
    draft_thread(&draft, 0, TID, TID, 0);
    for (uint64_t time = 2000; time < END; time += 1000) {
        uint64_t block = journal_size(draft.journal);
        draft_sample(&draft, time - 1, 0, TID, 0);
        draft_checkpoint(&draft, time);
        if (time == 5000)
            assert_true(io_write_at(draft.file, "?", 1, block));
    }
    draft_convert(&draft, END, &conversion);
    assert_gaps(&conversion.session, "4000-5000");
    assert_int_equal(conversion.timeline.outcomes[STACK_COMPLETE], 6);
    conversion_clear(&conversion);
}

static void samples_of_an_unknown_thread_are_lost_and_marked(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    draft_begin(&draft, false);
    draft_sample(&draft, 2000, 0, TID, 0);
    draft_sample(&draft, 3000, 0, TID, 0);
    draft_convert(&draft, END, &conversion);
    assert_int_equal(session_lost_records(&conversion.session), 2);
    assert_gaps(&conversion.session, "2000-3000");
    conversion_clear(&conversion);
}

static void a_thread_whose_introduction_is_damaged_keeps_its_samples(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    struct conversion conversion;
    draft_begin(&draft, false);
    draft_flush(&draft);
    uint64_t block = journal_size(draft.journal);
    draft_thread(&draft, 0, TID, TID, 0);
    draft_checkpoint(&draft, 2000);
    assert_true(io_write_at(draft.file, "?", 1, block));
    draft_sample(&draft, 3000, 0, TID, 0);
    draft_sample(&draft, 4000, 1, TID, 0);
    draft_convert(&draft, END, &conversion);
    assert_int_equal(conversion.timeline.outcomes[STACK_COMPLETE], 2);
    assert_int_equal(conversion.timeline.threads->len, 1);
    conversion_clear(&conversion);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gaps_are_sorted_joined_and_kept_within_the_recording),
        cmocka_unit_test(what_follows_the_last_checkpoint_of_a_cut_journal_is_a_gap),
        cmocka_unit_test(damage_is_a_gap_between_the_checkpoints_around_it),
        cmocka_unit_test(samples_of_an_unknown_thread_are_lost_and_marked),
        cmocka_unit_test(a_thread_whose_introduction_is_damaged_keeps_its_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
