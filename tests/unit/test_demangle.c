#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <string.h>

#include "binaries.h"
#include "symbol_tables.h"
#include "symbols/elf/demangle.h"

static void assert_shown(struct symbol_table *neighbours, const char *name, const char *expected)
{
    g_autofree char *base = demangle_base_name(name, neighbours);
    g_autofree char *shown = demangle(base, neighbours);
    assert_string_equal(shown, expected);
}

static void cpp_keeps_parameters_but_no_return_type(void **state)
{
    assert_shown(*state, "_ZNK4Grid5relaxEdPKc", "Grid::relax(double, char const*) const");
    assert_shown(*state, "_Z3maxIiET_S0_S0_", "max<int>(int, int)");
    assert_shown(*state, "_Znwm@plt", "operator new(unsigned long)@plt");
}

static void rust_loses_its_hashes(void **state)
{
    assert_shown(*state, "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write");
    assert_shown(*state, "_ZN22_$LT$a..cold..Pool$GT$3get17h0123456789abcdefE", "<a::cold::Pool>::get");
    assert_shown(*state, "_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar");
}

static void fortran_procedures_show_their_module(void **state)
{
    assert_shown(*state, "__heat_solver_MOD_step", "heat_solver::step");
    assert_shown(*state, "__heat_MOD_step._omp_fn.1", "heat::step._omp_fn.1");
    assert_shown(*state, "__BN_MOD_exp", "__BN_MOD_exp");
    assert_shown(*state, "heat_mp_step_", "heat_mp_step_");
    symbol_table_add(*state, &(struct symbol){1, 1, "heat._", ""});
    assert_shown(*state, "heat_mp_step_", "heat::step");
}

static void pieces_and_copies_take_the_name_of_their_function(void **state)
{
    assert_shown(*state, "main.cold", "main");
    assert_shown(*state, "__GI__IO_flush.part.0.isra.0.cold", "_IO_flush");
    assert_shown(*state, "_ZL4dampi.constprop.3", "damp(int)");
    assert_shown(*state, "contained.2", "contained");
    assert_shown(*state, "main._omp_fn.0.cold", "main._omp_fn.0");
    assert_shown(*state, ".omp_outlined..1", ".omp_outlined..1");
}

static void go_names_keep_their_dots(void **state)
{
    symbol_table_add(*state, &(struct symbol){1, 1, "runtime.main", ""});
    assert_shown(*state, "main.cold", "main.cold");
    assert_shown(*state, "os.init.0", "os.init.0");
    assert_shown(*state, "runtime.memmove.abi0", "runtime.memmove");
}

static void other_names_are_unchanged(void **state)
{
    static const char *const names[] = {"",     "i",     "dgemm_", "_Z",      "_Zebra",
                                        "_Run", "__GI_", "@plt",   "__a_MOD_"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        assert_shown(*state, names[i], names[i]);
}

static void a_long_template_name_is_demangled(void **state)
{
    g_autofree char *word = g_strnfill(2000, 'x');
    g_autofree char *name = g_strdup_printf("_Z2000%sv", word);
    g_autofree char *expected = g_strdup_printf("%s()", word);
    assert_shown(*state, name, expected);
}

static void a_name_that_doubles_at_every_step_is_cut(void **state)
{
    g_autoptr(GString) name = g_string_new("_Z1f1AIiiE");
    for (const char *previous = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *previous; previous++)
        g_string_append_printf(name, "S_IS%c_S%c_E", *previous, *previous);
    g_autofree char *shown = demangle(name->str, *state);
    assert_int_equal(strlen(shown), SYMBOL_NAME_MAX);
    assert_true(g_str_has_prefix(shown, "f(A<int, int>, A<A<int, int>, A<int, int> >"));
    assert_true(g_str_has_suffix(shown, "..."));
    g_autofree char *overload = demangle(g_string_append_c(name, 'i')->str, *state);
    assert_string_not_equal(shown, overload);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(cpp_keeps_parameters_but_no_return_type, create_table, free_table),
        cmocka_unit_test_setup_teardown(rust_loses_its_hashes, create_table, free_table),
        cmocka_unit_test_setup_teardown(fortran_procedures_show_their_module, create_table, free_table),
        cmocka_unit_test_setup_teardown(pieces_and_copies_take_the_name_of_their_function, create_table,
                                        free_table),
        cmocka_unit_test_setup_teardown(go_names_keep_their_dots, create_table, free_table),
        cmocka_unit_test_setup_teardown(other_names_are_unchanged, create_table, free_table),
        cmocka_unit_test_setup_teardown(a_long_template_name_is_demangled, create_table, free_table),
        cmocka_unit_test_setup_teardown(a_name_that_doubles_at_every_step_is_cut, create_table, free_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
