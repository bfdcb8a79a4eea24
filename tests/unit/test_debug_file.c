#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <unistd.h>

#include "binaries.h"
#include "symbols/dwarf/debug_file.h"

#define IN_SCRATCH(state, ...) \
    g_free(shell_output("cd '%s'; F='" FIXTURES "'; " __VA_ARGS__, (char *)*(state)))
#define SET_ID "id=$(readelf -n $F/pie | awk '/Build ID/ { print $3 }'); "
#define SET_ID_PATH \
    SET_ID "path=root/.build-id/$(echo $id | sed 's|..|&/|').debug; mkdir -p $(dirname $path); "

static struct file_identity identity_of(const char *path)
{
    struct file_identity identity;
    int file = file_open_regular(AT_FDCWD, path);
    assert_true(file >= 0);
    file_identity_read(file, &identity);
    close(file);
    return identity;
}

/* For the file "program" in the scratch directory, which was `recorded` if that is not NULL. */
static bool finds_dwarf(void **state, const char *recorded, bool may_download)
{
    g_autofree char *binary = g_build_filename(*state, "program", NULL);
    g_autofree char *root = g_build_filename(*state, "root", NULL);
    struct file_identity identity = identity_of(recorded ? recorded : binary);
    struct debug_file *file = debug_file_find(binary, &identity, &(struct debug_search){root, may_download});
    bool found = file && file->dwarf;
    debug_file_free(file);
    return found;
}

static void a_build_id_finds_it_after_the_binary_is_gone(void **state)
{
    assert_false(finds_dwarf(state, FIXTURES "pie", false));
    IN_SCRATCH(state, SET_ID_PATH "cp $F/pie.debug $path");
    assert_true(finds_dwarf(state, FIXTURES "pie", false));
    IN_SCRATCH(state, SET_ID_PATH "cp $F/other.debug $path");
    assert_false(finds_dwarf(state, FIXTURES "pie", false));
}

static void a_link_is_followed_to_three_places(void **state)
{
    IN_SCRATCH(state, "cp $F/pie.stripped program");
    assert_false(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "cp $F/pie.debug .");
    assert_true(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "mkdir .debug; mv pie.debug .debug; mkfifo pie.debug");
    assert_true(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "mkdir -p root$PWD; mv .debug/pie.debug root$PWD");
    assert_true(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "cp $F/other.debug root$PWD/pie.debug");
    assert_false(finds_dwarf(state, NULL, false));
}

static void without_a_build_id_the_checksum_decides(void **state)
{
    IN_SCRATCH(state, "cp $F/anonymous.stripped program; cp $F/anonymous.debug .");
    assert_true(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "echo >>anonymous.debug");
    assert_false(finds_dwarf(state, NULL, false));
}

static void a_supplement_must_be_the_right_one(void **state)
{
    IN_SCRATCH(state, "cp $F/shared-dwarf program; cp $F/shared-dwarf.common .");
    assert_true(finds_dwarf(state, NULL, false));
    IN_SCRATCH(state, "cp $F/other.debug shared-dwarf.common");
    assert_false(finds_dwarf(state, NULL, false));
}

static void a_server_is_asked_only_with_leave(void **state)
{
    IN_SCRATCH(state, SET_ID "mkdir -p server/buildid/$id; cp $F/pie.debug server/buildid/$id/debuginfo");
    g_autofree char *url = g_strdup_printf("file://%s/server", (char *)*state);
    g_autofree char *cache = g_build_filename(*state, "cache", NULL);
    g_setenv("DEBUGINFOD_URLS", url, TRUE);
    g_setenv("DEBUGINFOD_CACHE_PATH", cache, TRUE);
    assert_false(finds_dwarf(state, FIXTURES "pie", false));
    assert_false(g_file_test(cache, G_FILE_TEST_EXISTS));
    assert_true(finds_dwarf(state, FIXTURES "pie", true));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_build_id_finds_it_after_the_binary_is_gone, scratch_create,
                                        scratch_remove),
        cmocka_unit_test_setup_teardown(a_link_is_followed_to_three_places, scratch_create, scratch_remove),
        cmocka_unit_test_setup_teardown(without_a_build_id_the_checksum_decides, scratch_create,
                                        scratch_remove),
        cmocka_unit_test_setup_teardown(a_supplement_must_be_the_right_one, scratch_create, scratch_remove),
        cmocka_unit_test_setup_teardown(a_server_is_asked_only_with_leave, scratch_create, scratch_remove),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
