#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <unistd.h>

#include "symbols/processes.h"

/* No process has these pids, so /proc adds nothing. */
enum {
    PARENT = TID_LIMIT + 1,
    CHILD,
    VISIBLE = 100, /* added to a pid */
    CODE = 0x1000,
};

struct fixture {
    struct binaries *binaries;
    struct processes *processes;
};

static void start(struct processes *processes, uint32_t pid, uint32_t copied_pid, uint64_t time)
{
    processes_add_thread(processes, &(struct process_ids){pid, pid + VISIBLE, pid, copied_pid}, copied_pid,
                         time);
}

static void map(struct processes *processes, uint32_t pid, const char *path, uint64_t time)
{
    processes_map(processes, pid + VISIBLE, &(struct mapping_report){CODE, CODE + 1, .path = path}, time);
}

static const char *path_at(const struct processes *processes, uint32_t pid, uint64_t address, uint64_t time)
{
    const struct mapping *mapping = address_space_find(&processes_find(processes, pid)->space, address, time);
    return mapping ? mapping->binary->path : "nothing";
}

static int create_parent(void **state)
{
    struct fixture *fixture = *state = g_new(struct fixture, 1);
    fixture->binaries = binaries_new(&(struct binary_observer){0}, 4);
    fixture->processes = processes_new(fixture->binaries);
    start(fixture->processes, PARENT, 0, 1);
    map(fixture->processes, PARENT, "/absent/shell", 2);
    return 0;
}

static int free_all(void **state)
{
    struct fixture *fixture = *state;
    processes_free(fixture->processes);
    binaries_free(fixture->binaries);
    g_free(fixture);
    return 0;
}

static void test_a_child_has_its_parents_code_until_it_executes(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    start(processes, CHILD, PARENT, 10);
    processes_begin_exec(processes, CHILD + VISIBLE, 20);
    map(processes, CHILD, "/absent/program (deleted)", 22);
    processes_finish_exec(processes, CHILD, 24);
    assert_string_equal(path_at(processes, CHILD, CODE, 15), "/absent/shell");
    assert_string_equal(path_at(processes, CHILD, CODE, 21), "nothing");
    assert_string_equal(path_at(processes, CHILD, CODE, 30), "/absent/program");
    assert_string_equal(path_at(processes, PARENT, CODE, 30), "/absent/shell");
}

static void test_an_exec_that_perf_missed_still_ends_the_old_program(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    processes_finish_exec(processes, PARENT, 10);
    assert_string_equal(path_at(processes, PARENT, CODE, 11), "nothing");
}

static void test_a_process_lasts_as_long_as_any_thread(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    start(processes, PARENT, PARENT, 10);
    processes_remove_thread(processes, PARENT, 20);
    processes_forget_past(processes);
    processes_remove_thread(processes, PARENT, 30);
    assert_string_equal(path_at(processes, PARENT, CODE, 29), "/absent/shell");
    assert_string_equal(path_at(processes, PARENT, CODE, 30), "nothing");
    processes_forget_past(processes);
    assert_null(processes_find(processes, PARENT));
}

static void test_a_reused_pid_keeps_both_lives_apart_when_the_end_was_lost(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    start(processes, CHILD, PARENT, 10);
    map(processes, CHILD, "/absent/plugin", 11);
    processes_reuse_pid(processes, CHILD);
    start(processes, CHILD, PARENT, 20);
    assert_string_equal(path_at(processes, CHILD, CODE, 15), "/absent/plugin");
    assert_string_equal(path_at(processes, CHILD, CODE, 25), "/absent/shell");
}

static void test_reports_on_other_processes_are_ignored(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    map(processes, CHILD, "/absent/private", 10);
    processes_begin_exec(processes, CHILD + VISIBLE, 11);
    assert_null(processes_find(processes, CHILD));
}

static void test_anonymous_code_is_generated_code(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    map(processes, PARENT, "//anon", 10);
    assert_string_equal(path_at(processes, PARENT, CODE, 10), "[jit]");
}

static void test_a_running_process_is_read_from_proc(void **state)
{
    struct processes *processes = ((struct fixture *)*state)->processes;
    uint32_t pid = (uint32_t)getpid();
    processes_add_thread(processes, &(struct process_ids){pid, pid, pid, 0}, 0, 10);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    assert_string_equal(path_at(processes, pid, (uintptr_t)path_at, 10), program);
    assert_string_equal(path_at(processes, pid, (uintptr_t)&pid, 10), "nothing");
}

int main(void)
{
    if (!proc_init(NULL))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_a_child_has_its_parents_code_until_it_executes, create_parent,
                                        free_all),
        cmocka_unit_test_setup_teardown(test_an_exec_that_perf_missed_still_ends_the_old_program,
                                        create_parent, free_all),
        cmocka_unit_test_setup_teardown(test_a_process_lasts_as_long_as_any_thread, create_parent, free_all),
        cmocka_unit_test_setup_teardown(test_a_reused_pid_keeps_both_lives_apart_when_the_end_was_lost,
                                        create_parent, free_all),
        cmocka_unit_test_setup_teardown(test_reports_on_other_processes_are_ignored, create_parent, free_all),
        cmocka_unit_test_setup_teardown(test_anonymous_code_is_generated_code, create_parent, free_all),
        cmocka_unit_test_setup_teardown(test_a_running_process_is_read_from_proc, create_parent, free_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
