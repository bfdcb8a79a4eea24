#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <math.h>

#include "base/tree.h"
#include "drafts.h"
#include "format/calls.h"
#include "format/thinned.h"
#include "journal/functions.h"
#include "trace/walker.h"

enum {
    FIRST = 10,
    SECOND = 11,
    READ = 0,
    WRITE = 1,
    END = 9000
};

/* Times count from the archive's start, as the walker's do. */
#define AT(time) (DRAFT_START + (time))
#define NOTE(text, ...) g_string_append_printf(text, __VA_ARGS__)

static const char *const state_names[THREAD_STATE_COUNT] = {"running", "runnable", "sleeping", "blocked"};

static void begin(struct draft *draft)
{
    draft_begin(draft, false);
    journal_append_function(draft->streams[STREAM_SESSION][0], READ, FUNCTION_SYSCALL, "read",
                            SYSCALLS_GROUP);
    journal_append_function(draft->streams[STREAM_SESSION][0], WRITE, FUNCTION_SYSCALL, "write",
                            SYSCALLS_GROUP);
    draft_thread(draft, 0, FIRST, FIRST, 0);
    draft_sample(draft, AT(500), 0, FIRST, 0);
}

/* Blocked from 1000, woken at 2000, and on another CPU from 3000. */
static void add_wait(struct draft *draft)
{
    draft_switch(draft, AT(1000), 0, FIRST, TID_OTHER, STATE_BLOCKED);
    draft_wake(draft, AT(2000), TID_OTHER, FIRST);
    draft_switch(draft, AT(3000), 1, TID_OTHER, FIRST, STATE_RUNNABLE);
}

static void add_call(struct draft *draft, enum entry_kind kind, uint64_t time, uint64_t since,
                     uint32_t function, uint32_t level)
{
    DRAFT_ADD(draft, STREAM_CALLS, 0, .kind = kind, .time = AT(time),
              ENTRY_FIELDS([CALL_TID] = FIRST, [CALL_FUNCTION] = function, [CALL_LEVEL] = level,
                           [CALL_AGE] = time - since, [CALL_WORD_COUNT] = 0));
}

/* Both visitors write into one text. `other` may be NULL. */
static void assert_walk(struct draft *draft, struct time_range range, const struct walker_visitor *visitor,
                        const struct walker_visitor *other, const char *expected)
{
    struct conversion conversion;
    g_autofree char *folder = g_dir_make_tmp("walker-XXXXXX", NULL);
    g_autofree char *archive = g_build_filename(folder, "archive", NULL);
    draft_convert(draft, AT(END), &conversion);
    assert_true(conversion_write(&conversion, archive, NULL));
    conversion_clear(&conversion);
    struct reader *reader = reader_open(archive, NULL);
    assert_non_null(reader);
    g_autoptr(GString) text = g_string_new(NULL);
    const struct walker_client clients[] = {{*visitor, text},
                                            {other ? *other : (struct walker_visitor){0}, text}};
    assert_true(walker_run_all(reader, range, clients, G_N_ELEMENTS(clients), NULL));
    reader_close(reader);
    tree_remove(folder);
    assert_string_equal(g_strchomp(text->str), expected);
}

static void note_stay(void *text, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    assert_true((stay->context != NULL) == (stay->state != THREAD_RUNNING && !stay->is_total));
    if (stay->is_total)
        NOTE(text, "%s %+ld; ", state_names[stay->state], lround(stay->seconds * 1e9));
    else
        NOTE(text, "%s %lu-%lu; ", state_names[stay->state], stay->span.from, stay->span.to);
}

/* To tens of nanoseconds, since totals pass through seconds. */
static void note_spent(void *text, const struct walker *walker,
                       G_GNUC_UNUSED const struct trace_thread_end *end)
{
    NOTE(text, "%ld spent", walker->thread.tid);
    for (int state = 0; state < THREAD_STATE_COUNT; state++)
        NOTE(text, " %lu", (walker->spent_ns[state] + 5) / 10 * 10);
    NOTE(text, "; ");
}

static void note_sample(void *text, const struct walker *walker, const struct trace_context *context,
                        G_GNUC_UNUSED const struct trace_generator *generator, G_GNUC_UNUSED double weight)
{
    NOTE(text, "%lu %s in %s on %d; ", walker->time, context->region->name, context->parent->region->name,
         walker->cpu);
}

static const struct walker_visitor stays = {.stay = note_stay, .thread_end = note_spent};
static const struct walker_visitor samples = {.sample = note_sample};

static void stays_fill_a_life_and_clients_share_the_visit(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_wait(&draft);
    draft_sample(&draft, AT(4000), 1, FIRST, 0);
    assert_walk(&draft, WHOLE_ARCHIVE, &stays, &samples,
                "500 solve in main on 0; running 0-1000; blocked 1000-2000; runnable 2000-3000; "
                "4000 solve in main on 1; running 3000-9000; 10 spent 7000 1000 0 1000;");
}

static void the_range_cuts_stays_and_leaves_out_samples(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_wait(&draft);
    draft_sample(&draft, AT(3200), 1, FIRST, 0);
    draft_sample(&draft, AT(3500), 1, FIRST, 0);
    assert_walk(&draft, (struct time_range){1600, 3500}, &stays, &samples,
                "blocked 1600-2000; runnable 2000-3000; 3200 solve in main on 1; running 3000-3500; "
                "10 spent 500 1000 0 400;");
}

static void totals_of_short_waits_come_out_of_the_running_time(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    DRAFT_ADD(&draft, STREAM_SCHED, 0, .kind = ENTRY_WAIT_TALLY, .time = AT(5000),
              ENTRY_FIELDS([WAITS_TID] = FIRST, [WAITS_COUNT] = 7, [WAITS_SPAN] = 4000,
                           [WAITS_IN_STATE + STATE_SLEEPING] = 700));
    assert_walk(&draft, WHOLE_ARCHIVE, &stays, NULL,
                "sleeping +700; running -700; running 0-9000; 10 spent 8300 0 700 0;");
}

static void note_change(void *text, const struct walker *walker, const struct trace_context *wait)
{
    NOTE(text, "%lu %s%s to %s; ", walker->time, walker_has_run(walker) ? "turn " : "",
         state_names[walker->state], state_names[wait_state(wait)]);
}

static void note_cpu(void *text, const struct walker *walker, int32_t cpu)
{
    NOTE(text, "cpu %d to %d; ", walker->cpu, cpu);
}

static void a_wake_up_is_no_turn_on_a_cpu(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_wait(&draft);
    assert_walk(
        &draft, WHOLE_ARCHIVE, &(struct walker_visitor){.state_change = note_change, .cpu_change = note_cpu},
        NULL,
        "cpu -1 to 0; 1000 turn running to blocked; 2000 blocked to running; 2000 running to runnable; "
        "3000 runnable to running; cpu 0 to 1;");
}

static void note_growth(void *text, const struct walker *walker,
                        G_GNUC_UNUSED const struct trace_thread_end *end)
{
    NOTE(text, "%lu %lu", walker_growth_start(walker, 100), walker_growth_start(walker, 900));
}

static void a_counter_grows_with_the_latest_turn_if_little_ran_before(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_wait(&draft);
    assert_walk(&draft, WHOLE_ARCHIVE, &(struct walker_visitor){.thread_end = note_growth}, NULL, "100 3000");
}

static void note_call(void *text, const struct walker *walker, const struct walker_call *call)
{
    assert_ptr_equal(call, walker_innermost_call(walker));
    assert_ptr_equal(walker_outermost_call(walker, TRACE_PARADIGM_OTHER), &walker->calls[0]);
    assert_null(walker_outermost_call(walker, TRACE_PARADIGM_MPI));
    NOTE(text, "%s %lu-%lu at depth %u%s; ", call->context->region->name, call->since, walker->time,
         walker->call_count, call->is_recursive ? ", recursive" : "");
}

static void note_waiting_call(void *text, const struct walker *walker, const struct trace_context *wait)
{
    if (wait_state(wait) == THREAD_BLOCKED)
        NOTE(text, "blocks in %s; ", walker_innermost_call(walker)->context->region->name);
}

static void calls_pending_and_stay_open_during_waits(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_call(&draft, ENTRY_CALL_BEGIN, 600, 600, READ, 0);
    add_call(&draft, ENTRY_CALL_BEGIN, 700, 700, WRITE, 1);
    add_wait(&draft);
    add_call(&draft, ENTRY_CALL_END, 3500, 3400, READ, 2);
    add_call(&draft, ENTRY_CALL_END, 4000, 700, WRITE, 1);
    add_call(&draft, ENTRY_CALL_END, 5000, 600, READ, 0);
    add_call(&draft, ENTRY_CALL_END, 6500, 6000, READ, 0);
    assert_walk(&draft, WHOLE_ARCHIVE,
                &(struct walker_visitor){.call_leave = note_call, .state_change = note_waiting_call}, NULL,
                "blocks in write; read 3400-3500 at depth 3, recursive; write 700-4000 at depth 2; "
                "read 600-5000 at depth 1; read 6000-6500 at depth 1;");
}

static void note_begin(void *text, const struct walker *walker)
{
    NOTE(text, "%ld from %lu on %d; ", walker->thread.tid, walker->thread_since, walker->cpu);
}

static void assert_outside_threads(G_GNUC_UNUSED void *text, const struct walker *walker)
{
    assert_false(walker->in_thread);
}

static void a_later_thread_starts_afresh(G_GNUC_UNUSED void **state)
{
    struct draft draft;
    begin(&draft);
    add_wait(&draft);
    draft_exit(&draft, AT(4000), FIRST, 0);
    draft_thread(&draft, AT(5000), SECOND, SECOND, FIRST);
    draft_switch(&draft, AT(5500), 0, TID_OTHER, SECOND, STATE_RUNNABLE);
    assert_walk(
        &draft, WHOLE_ARCHIVE,
        &(struct walker_visitor){
            .thread_begin = note_begin, .thread_end = note_spent, .location_end = assert_outside_threads},
        NULL, "10 from 0 on -1; 10 spent 2000 1000 0 1000; 11 from 5000 on -1; 11 spent 3500 500 0 0;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stays_fill_a_life_and_clients_share_the_visit),
        cmocka_unit_test(the_range_cuts_stays_and_leaves_out_samples),
        cmocka_unit_test(totals_of_short_waits_come_out_of_the_running_time),
        cmocka_unit_test(a_wake_up_is_no_turn_on_a_cpu),
        cmocka_unit_test(a_counter_grows_with_the_latest_turn_if_little_ran_before),
        cmocka_unit_test(calls_pending_and_stay_open_during_waits),
        cmocka_unit_test(a_later_thread_starts_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
