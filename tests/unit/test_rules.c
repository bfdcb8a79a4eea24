#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glib.h>

#include "base/io.h"
#include "stacks/rules.h"

/* As gcc describes a realigned frame whose epilogue is not at the end. */
extern const char in_epilogue[], after_epilogue[];
__asm__(".pushsection .text\n.cfi_startproc\n"
        ".cfi_escape 0x10, 6, 2, 0x76, 0\n.cfi_def_cfa %rbx, 8\nnop\n"
        ".cfi_remember_state\n.cfi_def_cfa %r10, 8\nin_epilogue: nop\n"
        ".cfi_restore_state\nafter_epilogue: nop\n"
        ".cfi_endproc\n.popsection");

static uint64_t frame_register_at(struct rule_table *table, const char *code)
{
    Dl_info program;
    assert_true(dladdr(code, &program));
    uint64_t offset = (uintptr_t)code - (uintptr_t)program.dli_fbase;
    struct rule rule = rule_table_find(table, rule_table_address(table, offset));
    assert_int_equal(rule.kind, RULE_GENERAL);
    return rule.general->frame_address.operations[0].number;
}

static void test_a_restored_row_is_not_the_row_that_remembered_it(G_GNUC_UNUSED void **state)
{
    AUTO_CLOSE int file = open("/proc/self/exe", O_RDONLY);
    struct rule_table *table = rule_table_load(file);
    assert_int_equal(frame_register_at(table, in_epilogue), 10);
    assert_int_equal(frame_register_at(table, after_epilogue), 3);
    rule_table_free(table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_restored_row_is_not_the_row_that_remembered_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
