#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "symbols/elf/qualifiers.h"
#include "symbols/elf/symbol_namesakes.h"

static void assert_qualifiers(const struct namesake *all, size_t count, const char *expected)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++) {
        g_autofree char *qualifier = qualifier_choose(all, count, i);
        g_string_append_printf(text, "%s|", qualifier);
    }
    assert_string_equal(text->str, expected);
}

static void a_qualifier_says_as_little_as_it_can(void **state G_GNUC_UNUSED)
{
    const struct namesake files[] = {{"", "/src/a/io/util.c", 1},
                                     {"", "/src/b/io/util.c", 1},
                                     {"", "/src/myutil.c", 1},
                                     {"", "/util.c", 1}};
    assert_qualifiers(files, G_N_ELEMENTS(files), "a/io/util.c|b/io/util.c|myutil.c|util.c|");
    const struct namesake hosts[] = {{"solve", "/a.f90", 1},
                                     {"solve", "/b.f90", 1},
                                     {"run", "/a.f90", 9},
                                     {"", "/c.c", 7},
                                     {"", "/c.c", 3}};
    assert_qualifiers(hosts, G_N_ELEMENTS(hosts), "in solve, a.f90|in solve, b.f90|in run|c.c #2|c.c #1|");
}

/* Over all short paths of two letters and slashes. */
static void different_files_never_share_a_qualifier(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 20000; round++) {
        char paths[3][8] = {"/", "/", "/"};
        struct namesake all[3];
        for (size_t i = 0; i < 3; i++) {
            for (int at = 1, length = g_rand_int_range(random, 2, 8); at < length; at++)
                paths[i][at] =
                    "ab/"[g_rand_int_range(random, 0, at + 1 < length && paths[i][at - 1] != '/' ? 3 : 2)];
            all[i] = (struct namesake){"", paths[i], i};
        }
        g_autofree char *first = qualifier_choose(all, 3, 0);
        g_autofree char *second = qualifier_choose(all, 3, 1);
        assert_string_not_equal(first, second);
    }
}

static void parameters_are_no_qualifier(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"f",
                                        "",
                                        "f(int)",
                                        "f(void (*)(int))",
                                        "(anonymous namespace)::f()",
                                        "A::operator()(int) const",
                                        "main.(*T).Run"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        assert_int_equal(unqualified_length(names[i]), strlen(names[i]));
        g_autofree char *qualified = qualified_name(names[i], "in A::operator()");
        if (names[i][0])
            assert_int_equal(unqualified_length(qualified), strlen(names[i]));
    }
}

/* Each word is NAME for a global symbol, or NAME:FILE for a local one. */
static void assert_symbols(const char *table, const char *expected)
{
    g_auto(GStrv) words = g_strsplit(table, " ", -1);
    size_t count = g_strv_length(words);
    struct symbol *symbols = g_new(struct symbol, count);
    struct symbol_unit *units = g_new0(struct symbol_unit, count);
    for (size_t i = 0; i < count; i++) {
        char *colon = strchr(words[i], ':');
        if (colon) {
            *colon = '\0';
            units[i] = (struct symbol_unit){g_quark_from_string(colon + 1), colon + 1};
        }
        symbols[i] = (struct symbol){i, 1, words[i], ""};
    }
    g_autoptr(GStringChunk) strings = g_string_chunk_new(64);
    symbol_namesakes_qualify(symbols, units, count, strings);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(text, "%s|", symbols[i].module);
    g_free(units);
    g_free(symbols);
    assert_string_equal(text->str, expected);
}

static void symbols_of_one_function_stay_together(void **state G_GNUC_UNUSED)
{
    assert_symbols("f f.cold:a.c f.part.0:a.c", "|||");
    assert_symbols("f.cold:a.c f.isra.0:a.c f:a.c", "|||");
    assert_symbols("_ZN1A1fEv.isra.0:a.cc _ZN1A1fEv.isra.0:b.cc", "||");
    assert_symbols("f.llvm.123 f.llvm.123.cold:a.c", "||");
    assert_symbols("f.lto_priv.0 f.constprop.0: f.part.0:", "|||");
    assert_symbols("main.init.0:go.go main.init.1:go.go runtime.main:go.go", "|||");
}

static void symbols_of_different_functions_are_told_apart(void **state G_GNUC_UNUSED)
{
    assert_symbols("f f:a.c f.cold:a.c f:b.c f.cold:c.c", "|a.c|a.c|b.c||");
    assert_symbols("f.isra.0:a.c f.constprop.0:b.c", "a.c|b.c|");
    assert_symbols("f.1:a.f90 f.0:a.f90 f.1.isra.0:a.f90", "a.f90 #2|a.f90 #1|a.f90 #2|");
    assert_symbols("f.lto_priv.0 f.lto_priv.1: f.lto_priv.0.cold:", "#1|#2|#1|");
    assert_symbols("_Z1fi _ZL1fi.isra.0:a.cc", "|a.cc|");
    assert_symbols(".omp_outlined.:a.c .omp_outlined.:b.c .omp_outlined..1:b.c", "a.c|b.c||");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_qualifier_says_as_little_as_it_can),
        cmocka_unit_test(different_files_never_share_a_qualifier),
        cmocka_unit_test(parameters_are_no_qualifier),
        cmocka_unit_test(symbols_of_one_function_stay_together),
        cmocka_unit_test(symbols_of_different_functions_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
