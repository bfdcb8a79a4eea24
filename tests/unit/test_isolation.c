#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/units.h"
#include "stacks/isolation.h"

static const struct isolation_limits generous = {.milliseconds = 30000, .memory_bytes = 64 * MIB};

static GBytes *pass_on(void *bytes)
{
    return bytes;
}

static GBytes *crash(void *context)
{
    raise(SIGSEGV);
    return context;
}

static GBytes *hang(void *context)
{
    pause();
    return context;
}

static GBytes *map_memory(void *size)
{
    void *memory = mmap(NULL, GPOINTER_TO_SIZE(size), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const char *outcome = memory == MAP_FAILED ? "refused" : "granted";
    return g_bytes_new_static(outcome, strlen(outcome) + 1);
}

static void a_result_larger_than_a_pipe_arrives_whole(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) sent = g_bytes_new_take(g_strnfill(MIB, 'x'), MIB);
    g_autoptr(GBytes) received = isolation_run(pass_on, sent, &generous, NULL);
    assert_true(g_bytes_equal(sent, received));
}

static void a_crash_is_reported(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    assert_null(isolation_run(crash, NULL, &generous, &error));
    assert_non_null(strstr(error->message, "SIGSEGV"));
}

static void a_hang_is_ended(void **state G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    assert_null(isolation_run(hang, NULL, &(struct isolation_limits){50, 64 * MIB}, &error));
    assert_string_equal(error->message, "it took more than 0.05 s");
}

static void memory_is_limited(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) small = isolation_run(map_memory, GSIZE_TO_POINTER(32 * MIB), &generous, NULL);
    g_autoptr(GBytes) large = isolation_run(map_memory, GSIZE_TO_POINTER(128 * MIB), &generous, NULL);
    assert_string_equal(g_bytes_get_data(small, NULL), "granted");
    assert_string_equal(g_bytes_get_data(large, NULL), "refused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_result_larger_than_a_pipe_arrives_whole),
        cmocka_unit_test(a_crash_is_reported),
        cmocka_unit_test(a_hang_is_ended),
        cmocka_unit_test(memory_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
