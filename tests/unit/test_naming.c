#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/io.h"
#include "binaries.h"
#include "symbols/dwarf/debug_access.h"
#include "symbols/dwarf/naming.h"

#define PROGRAM_SOURCE SOURCE_DIR "/tests/fixtures/names/program.c"

struct answer {
    int calls;
    char functions[256]; /* outermost first, between semicolons */
    char lines[64];
    char linkage[128]; /* this and the file are those of the innermost place */
    char file[512];
    char binary[512];
    uint64_t offset;
};

static void keep_answer(void *answers, size_t index, const struct named_address *named)
{
    struct answer *answer = (struct answer *)answers + index;
    answer->calls++;
    answer->offset = named->offset;
    g_strlcpy(answer->binary, named->binary, sizeof answer->binary);
    for (size_t i = 0; i < named->place_count; i++) {
        const struct place *place = &named->places[i];
        g_autofree char *function = g_strconcat(i ? ";" : "", place->function, NULL);
        g_autofree char *line = g_strdup_printf("%s%u", i ? ";" : "", place->line);
        g_strlcat(answer->functions, function, sizeof answer->functions);
        g_strlcat(answer->lines, line, sizeof answer->lines);
        g_strlcpy(answer->linkage, place->linkage, sizeof answer->linkage);
        g_strlcpy(answer->file, place->file ? place->file : "", sizeof answer->file);
    }
}

static struct naming_source record(const char *path)
{
    struct naming_source source = {.kind = BINARY_ELF, .path = path, .symbols = table_of_file(path)};
    int file = file_open_regular(AT_FDCWD, path);
    file_identity_read(file, &source.identity);
    close(file);
    return source;
}

/* Frees the source's symbols. */
static struct answer resolve(struct naming_source source, enum dwarf_mode mode, uint64_t address)
{
    struct answer answer = {0};
    naming_resolve(&source, mode, &address, 1, keep_answer, &answer);
    symbol_table_free(source.symbols);
    assert_int_equal(answer.calls, 1);
    return answer;
}

static struct answer resolve_label(const char *path, enum dwarf_mode mode, const char *label)
{
    return resolve(record(path), mode, nm_address(path, label));
}

static void assert_functions(struct answer answer, const char *expected)
{
    assert_string_equal(answer.functions, expected);
}

static void inlined_calls_have_the_lines_of_the_source(void **state G_GNUC_UNUSED)
{
    static const char *const builds[] = {"pie",        "fixed", "static",       "lld",
                                         "gold",       "clang", "dwarf4",       "lto",
                                         "compressed", "split", "shared-dwarf", "anonymous"};
    g_autofree char *lines =
        shell_output("grep -n '/\\* LINE' " PROGRAM_SOURCE " | cut -d: -f1 | tac | paste -sd';'");
    for (size_t i = 0; i < G_N_ELEMENTS(builds); i++) {
        g_autofree char *path = g_strconcat(FIXTURES, builds[i], NULL);
        struct answer answer = resolve_label(path, DWARF_LOCAL, "in_inner");
        assert_string_equal(answer.functions, "outer;middle;inner");
        assert_string_equal(answer.lines, g_strchomp(lines));
        assert_string_equal(answer.file, PROGRAM_SOURCE);
        assert_string_equal(answer.binary, path);
    }
}

static void every_byte_of_a_function_agrees_with_addr2line(void **state G_GNUC_UNUSED)
{
    enum {
        COUNT = 24
    };
    uint64_t start = nm_address(FIXTURES "pie", "outer");
    uint64_t addresses[COUNT];
    struct answer answers[COUNT] = {0};
    for (size_t i = 0; i < COUNT; i++)
        addresses[i] = start + i * 7 % COUNT;
    struct naming_source source = record(FIXTURES "pie");
    naming_resolve(&source, DWARF_LOCAL, addresses, COUNT, keep_answer, answers);
    symbol_table_free(source.symbols);
    for (size_t i = 0; i < COUNT; i++) {
        g_autofree char *lines = shell_output(
            "addr2line -ie " FIXTURES "pie %lx | cut -d: -f2 | tac | paste -sd';'", addresses[i]);
        assert_int_equal(answers[i].calls, 1);
        assert_int_equal(answers[i].offset, addresses[i]);
        assert_string_equal(answers[i].lines, g_strchomp(lines));
    }
}

static void without_dwarf_only_the_symbol_is_known(void **state G_GNUC_UNUSED)
{
    struct answer answer = resolve_label(FIXTURES "pie", DWARF_NONE, "in_inner");
    assert_string_equal(answer.functions, "outer");
    assert_string_equal(answer.lines, "0");
    assert_string_equal(answer.file, "");
}

static void a_piece_has_the_name_of_its_function(void **state G_GNUC_UNUSED)
{
    assert_functions(resolve_label(FIXTURES "pie", DWARF_NONE, "__internal_name.cold"), "public_name");
    assert_functions(resolve_label(FIXTURES "pie", DWARF_LOCAL, "__internal_name.cold"), "public_name");
}

static void cpp_has_one_name_inlined_or_not(void **state G_GNUC_UNUSED)
{
    const char *path = FIXTURES "templates";
    assert_functions(resolve_label(path, DWARF_LOCAL, "in_relax"),
                     "main;physics::Grid<double>::relax(double) const");
    assert_functions(resolve_label(path, DWARF_LOCAL, "in_step"),
                     "main;physics::(anonymous namespace)::Hidden::step");
    struct answer copy = resolve_label(path, DWARF_LOCAL, "_ZN7physicsL4dampEi");
    assert_string_equal(copy.functions, "physics::damp(int)");
    assert_string_equal(copy.linkage, "_ZN7physicsL4dampEi");
    assert_functions(resolve(record(path), DWARF_LOCAL, nm_address(path, "before_damp") + 1),
                     "main;physics::damp(int)");
    assert_functions(resolve_label(FIXTURES "templates-clang", DWARF_LOCAL, "in_step"),
                     "main;physics::(anonymous namespace)::Hidden::step(int)");
}

static void a_fortran_procedure_has_its_module(void **state G_GNUC_UNUSED)
{
    struct answer answer = resolve_label(FIXTURES "solver", DWARF_LOCAL, "__solver_MOD_relax");
    assert_string_equal(answer.functions, "solver::relax");
    assert_true(g_str_has_suffix(answer.file, "/solver.f90"));
}

static void a_stripped_function_is_named_by_its_start(void **state G_GNUC_UNUSED)
{
    uint64_t start = nm_address(FIXTURES "pie", "file_local");
    g_autofree char *expected = g_strdup_printf("pie.stripped+0x%lx", start);
    assert_functions(resolve(record(FIXTURES "pie.stripped"), DWARF_NONE, start + 5), expected);
    assert_functions(resolve(record(FIXTURES "pie.stripped"), DWARF_NONE, 0x123456), "pie.stripped+0x123456");
}

static void a_debug_file_names_what_was_stripped(void **state G_GNUC_UNUSED)
{
    assert_functions(
        resolve(record(FIXTURES "pie.stripped"), DWARF_LOCAL, nm_address(FIXTURES "pie", "in_inner")),
        "outer;middle;inner");
    assert_functions(resolve(record(FIXTURES "assembly.stripped"), DWARF_LOCAL,
                             nm_address(FIXTURES "assembly", "local_frameless")),
                     "local_frameless");
}

static void the_binary_stands_in_for_symbols_that_were_not_saved(void **state G_GNUC_UNUSED)
{
    struct naming_source source = record(FIXTURES "mini");
    symbol_table_free(source.symbols);
    source.symbols = symbol_table_new();
    assert_functions(resolve(source, DWARF_LOCAL, nm_address(FIXTURES "pie", "file_local")), "file_local");
}

static void another_file_at_the_path_lends_nothing(void **state G_GNUC_UNUSED)
{
    static const char *const recorded[] = {FIXTURES "pie", FIXTURES "anonymous"};
    static const char *const successors[] = {FIXTURES "other", FIXTURES "gone"};
    for (size_t i = 0; i < 4; i++) {
        struct naming_source source = record(recorded[i / 2]);
        source.path = successors[i % 2];
        struct answer answer = resolve(source, DWARF_LOCAL, nm_address(recorded[i / 2], "in_inner"));
        assert_string_equal(answer.functions, "outer");
        assert_string_equal(answer.file, "");
    }
}

static struct naming_source source_of(enum binary_kind kind, const char *path)
{
    struct naming_source source = {.kind = kind, .path = path, .symbols = symbol_table_new()};
    symbol_table_add(source.symbols, &(struct symbol){0x1000, 0x100, "first", ""});
    symbol_table_add(source.symbols, &(struct symbol){0x1100, 0x100, "second.isra.0", ""});
    symbol_table_add(source.symbols, &(struct symbol){0x9000, 0x100, "xfs_read", "xfs"});
    return source;
}

static void kernel_offsets_count_from_their_module(void **state G_GNUC_UNUSED)
{
    const struct {
        uint64_t address;
        const char *function, *binary;
        uint64_t offset;
    } cases[] = {{0x1105, "second", "[kernel]", 0x105},
                 {0x9005, "xfs_read", "[xfs]", 5},
                 {0x5000, "[unknown]", "[kernel]", 0}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct answer answer = resolve(source_of(BINARY_KERNEL, "[kernel]"), DWARF_LOCAL, cases[i].address);
        assert_string_equal(answer.functions, cases[i].function);
        assert_string_equal(answer.binary, cases[i].binary);
        assert_int_equal(answer.offset, cases[i].offset);
    }
}

static void jit_names_keep_their_suffixes(void **state G_GNUC_UNUSED)
{
    assert_functions(resolve(source_of(BINARY_JIT, "[jit]"), DWARF_LOCAL, 0x1100), "second.isra.0");
    assert_functions(resolve(source_of(BINARY_JIT, "[jit]"), DWARF_LOCAL, 0x5000), "[unknown]");
}

static char warnings[2048];

static struct answer resolve_with_warnings(struct naming_source source, uint64_t address)
{
    int messages = memfd_create("messages", MFD_CLOEXEC);
    int terminal = dup(STDERR_FILENO);
    dup2(messages, STDERR_FILENO);
    struct answer answer = resolve(source, DWARF_LOCAL, address);
    dup2(terminal, STDERR_FILENO);
    warnings[MAX(pread(messages, warnings, sizeof warnings - 1, 0), 0)] = '\0';
    close(messages);
    close(terminal);
    return answer;
}

static int crashes_left;

/* The sandbox sets its handler, and then unblocks the signal. */
static void doom_child(void)
{
    if (crashes_left < 0)
        return;
    sigset_t bus;
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    sigprocmask(SIG_BLOCK, &bus, NULL);
    raise(SIGBUS);
}

static void count_fork(void)
{
    crashes_left--;
}

static void a_crash_costs_first_the_lines_and_then_the_demangling(void **state G_GNUC_UNUSED)
{
    const char *binary = FIXTURES "templates";
    const char *functions[] = {"physics::damp(int)", "_ZN7physicsL4dampEi"};
    uint64_t address = nm_address(binary, functions[1]);
    pthread_atfork(count_fork, NULL, doom_child);
    for (int crashes = 1; crashes <= 2; crashes++) {
        struct naming_source source = record(binary);
        crashes_left = crashes;
        struct answer answer = resolve_with_warnings(source, address);
        assert_non_null(strstr(warnings, binary));
        assert_non_null(strstr(warnings, "SIGBUS"));
        assert_string_equal(answer.functions, functions[crashes - 1]);
        assert_string_equal(answer.lines, "0");
    }
}

/* Of the copy of a fixture, after `script` has run beside it. `later` runs once it was recorded. */
static struct answer resolve_copy(void **state, const char *fixture, const char *script, const char *later)
{
    if (geteuid() != 0) {
        print_message("only root can make files of other users\n");
        skip();
    }
    const char *folder = *state;
    g_free(shell_output("cd '%s'; rm -rf ./*; chmod 755 .; F=" FIXTURES "; install $F/%s .; %s", folder,
                        fixture, script));
    g_autofree char *binary = g_build_filename(folder, fixture, NULL);
    struct naming_source source = record(binary);
    g_free(shell_output("cd '%s'; %s", folder, later));
    bool is_stripped = g_str_has_suffix(fixture, ".stripped");
    return resolve_with_warnings(source, nm_address(is_stripped ? FIXTURES "pie" : binary, "in_inner"));
}

static void root_reads_for_a_binary_only_what_its_owner_may(void **state)
{
    static const char *const builds[][2] = {{"shared-dwarf", "shared-dwarf.common"},
                                            {"pie.stripped", "pie.debug"}};
    static const struct {
        const char *script; /* for the binary $B and the file $D that it names */
        bool is_read;
    } cases[] = {
        {"chown 4321 $B; chmod 644 $D", true},
        {"chown 4321 $B; chmod 640 $D", false},
        {"chown 4321 $B; chown 4322 $D; chmod 600 $D", false},
        {"chown 4321 $B; mkdir -m 700 closed; chmod 644 $D; mv $D closed; ln -s closed/$D .", false},
        {"chown 4321 $B $D; chmod 700 $B $D .", true},
        {"chmod 700 $B $D .", true},
        {"chmod 777 $B; chmod 600 $D", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(builds) * G_N_ELEMENTS(cases); i++) {
        const char *const *build = builds[i % G_N_ELEMENTS(builds)];
        size_t number = i / G_N_ELEMENTS(builds);
        g_autofree char *script =
            g_strdup_printf("B=%s D=%s; cp $F/$D .; %s", build[0], build[1], cases[number].script);
        struct answer answer = resolve_copy(state, build[0], script, "true");
        assert_int_equal(g_str_equal(answer.functions, "outer;middle;inner"), cases[number].is_read);
        assert_int_equal(strstr(warnings, "was not read") == NULL, cases[number].is_read);
    }
}

static void a_link_in_the_place_of_a_binary_gains_no_rights(void **state)
{
    struct answer answer =
        resolve_copy(state, "pie", "install -m 700 pie roots; chown 4321 pie", "ln -sf roots pie");
    assert_string_equal(answer.functions, "outer");
    assert_non_null(strstr(warnings, "was not read"));
    assert_functions(resolve_copy(state, "pie", "install pie public; chown 4321 pie", "ln -sf public pie"),
                     "outer;middle;inner");
}

static void a_relative_name_counts_from_the_real_file(void **state)
{
    assert_functions(resolve_copy(state, "shared-dwarf",
                                  "mkdir real; cp $F/shared-dwarf.common real; mv shared-dwarf real; "
                                  "ln -s real/shared-dwarf .",
                                  "true"),
                     "outer;middle;inner");
}

static bool is_given(struct debug_access *access, void **state, const char *name)
{
    g_autofree char *path = g_build_filename(*state, name, NULL);
    AUTO_CLOSE int file = debug_access_open(access, path);
    return file >= 0;
}

static void a_sandbox_gets_only_code_and_loses_roots_rights_with_a_users_file(void **state)
{
    resolve_copy(
        state, "pie",
        "install -m 600 pie private; install -o 4321 pie users; seq 100 >text; mkfifo fifo; cp pie core; "
        "printf '\\4' | dd of=core bs=1 seek=16 conv=notrunc status=none",
        "true");
    g_autofree char *binary = g_build_filename(*state, "pie", NULL);
    struct naming_source source = record(binary);
    struct debug_access *access = debug_access_new(binary, &source.identity);
    assert_false(is_given(access, state, "text"));
    assert_false(is_given(access, state, "fifo"));
    assert_false(is_given(access, state, "core"));
    assert_int_equal(debug_access_open(access, "/proc/self/exe"), -1);
    assert_true(is_given(access, state, "private"));
    assert_true(is_given(access, state, "users"));
    assert_false(is_given(access, state, "private"));
    debug_access_free(access);
    symbol_table_free(source.symbols);
}

static void lost_symbols_are_read_from_the_file(void **state G_GNUC_UNUSED)
{
    struct naming_source source = record(FIXTURES "pie");
    symbol_table_free(source.symbols);
    source.symbols = symbol_table_new();
    source.may_lack_symbols = true;
    assert_functions(resolve(source, DWARF_NONE, nm_address(FIXTURES "pie", "in_inner")), "outer");
}

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_create, scratch_remove)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inlined_calls_have_the_lines_of_the_source),
        cmocka_unit_test(every_byte_of_a_function_agrees_with_addr2line),
        cmocka_unit_test(without_dwarf_only_the_symbol_is_known),
        cmocka_unit_test(a_piece_has_the_name_of_its_function),
        cmocka_unit_test(cpp_has_one_name_inlined_or_not),
        cmocka_unit_test(a_fortran_procedure_has_its_module),
        cmocka_unit_test(a_stripped_function_is_named_by_its_start),
        cmocka_unit_test(a_debug_file_names_what_was_stripped),
        cmocka_unit_test(the_binary_stands_in_for_symbols_that_were_not_saved),
        cmocka_unit_test(another_file_at_the_path_lends_nothing),
        cmocka_unit_test(kernel_offsets_count_from_their_module),
        cmocka_unit_test(jit_names_keep_their_suffixes),
        cmocka_unit_test(lost_symbols_are_read_from_the_file),
        SCRATCH_TEST(root_reads_for_a_binary_only_what_its_owner_may),
        SCRATCH_TEST(a_link_in_the_place_of_a_binary_gains_no_rights),
        SCRATCH_TEST(a_relative_name_counts_from_the_real_file),
        SCRATCH_TEST(a_sandbox_gets_only_code_and_loses_roots_rights_with_a_users_file),
        cmocka_unit_test(a_crash_costs_first_the_lines_and_then_the_demangling),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
