#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "journal/thread_table.h"

#define READ(table, entry_kind, text, ...) \
    thread_table_read(                     \
        table, &(struct journal_entry){.kind = (entry_kind), ENTRY_FIELDS(__VA_ARGS__), .texts = {text}})

/* A thread is its first name, and what happens to it goes into a log. */
static void *begin(void *log, const struct thread_start *start)
{
    g_string_append_printf(log, "+%s ", start->comm);
    return start->is_bystander ? NULL : (void *)start->comm;
}

static void end(void *log, void *thread, const struct thread_end *how)
{
    g_string_append_printf(log, "-%s%s ", (const char *)thread, how->exited ? " exited" : "");
}

static void rename_thread(void *log, void *thread, const struct journal_entry *entry)
{
    g_string_append_printf(log, "%s=%s ", (const char *)thread, entry->texts[0]);
}

static const struct thread_visitor visitor = {.begin = begin, .end = end, .rename = rename_thread};

static void a_tid_that_is_taken_again_ends_its_thread(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) log = g_string_new(NULL);
    struct thread_table table;
    thread_table_init(&table, &visitor, log);
    READ(&table, ENTRY_THREAD, "a", [THREAD_TID] = 7);
    READ(&table, ENTRY_THREAD, "b", [THREAD_TID] = 7);
    READ(&table, ENTRY_EXEC, "c", [RENAME_TID] = 7);
    READ(&table, ENTRY_CONTAINER, "id", [CONTAINER_TID] = 7);
    READ(&table, ENTRY_THREAD, "d", [THREAD_TID] = 7, [THREAD_FLAGS] = TASK_IS_BYSTANDER);
    READ(&table, ENTRY_RENAME, "e", [RENAME_TID] = 7);
    assert_true(READ(&table, ENTRY_THREAD_END, "", [END_TID] = 7));
    assert_false(READ(&table, ENTRY_WAKE, "", [SCHED_TO] = 7));
    assert_string_equal(log->str, "+a -a +b b=c -b +d ");
    thread_table_clear(&table);
}

static void threads_that_share_a_slot_of_the_cache_stay_apart(G_GNUC_UNUSED void **state)
{
    g_autoptr(GString) log = g_string_new(NULL);
    struct thread_table table;
    thread_table_init(&table, &visitor, log);
    for (uint32_t i = 0; i < 3; i++)
        READ(&table, ENTRY_THREAD, &"abc"[i], [THREAD_TID] = (uint64_t)i * RECENT_THREADS);
    READ(&table, ENTRY_THREAD_END, "", [END_TID] = RECENT_THREADS, [END_EXITED] = true);
    assert_null(thread_table_find(&table, RECENT_THREADS));
    assert_string_equal(thread_table_find(&table, 2 * RECENT_THREADS), "c");
    thread_table_end(&table, 2 * RECENT_THREADS, &(struct thread_end){0});
    assert_null(thread_table_find(&table, 2 * RECENT_THREADS));
    assert_string_equal(thread_table_find(&table, 0), "abc");
    assert_string_equal(log->str, "+abc +bc +c -bc exited -c ");
    thread_table_clear(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tid_that_is_taken_again_ends_its_thread),
        cmocka_unit_test(threads_that_share_a_slot_of_the_cache_stay_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
