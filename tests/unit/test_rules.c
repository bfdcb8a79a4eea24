#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>

#include "base/io.h"
#include "symbols/elf/elf_sections.h"
#include "symbols/unwind/common_rules.h"
#include "symbols/unwind/unwind_table.h"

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
    struct rule rule = rule_table_find(table, (uintptr_t)code - (uintptr_t)program.dli_fbase);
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

static void assert_libdw_agrees(Dwarf_CFI *reference, uint64_t address, const struct rule *rule, uint64_t end)
{
    Dwarf_Frame *frame = NULL;
    Dwarf_Addr row_end = 0;
    Dwarf_Op room[3];
    Dwarf_Op *operations = NULL;
    size_t count = 0;
    assert_int_equal(dwarf_cfi_addrframe(reference, address, &frame), 0);
    dwarf_frame_info(frame, NULL, &row_end, NULL);
    assert_in_range(end, address + 1, row_end);
    assert_int_equal(dwarf_frame_cfa(frame, &operations, &count), 0);
    assert_int_equal(operations->number, rule->frame_register);
    assert_int_equal(operations->number2, rule->frame_offset);
    for (int i = 0; i < SAVED_COUNT; i++) {
        assert_int_equal(dwarf_frame_register(frame, saved_registers[i], room, &operations, &count), 0);
        assert_int_equal(count ? (int64_t)operations[1].number : 0, rule->saved_at[i] * WORD_BYTES);
    }
    free(frame);
}

static bool are_alike(const struct expression *a, const struct expression *b)
{
    for (size_t i = 0; a->count == b->count && i < a->count; i++)
        if (a->operations[i].atom != b->operations[i].atom ||
            a->operations[i].number != b->operations[i].number ||
            a->operations[i].number2 != b->operations[i].number2)
            return false;
    return a->count == b->count;
}

static void assert_same_rule(const struct rule *a, const struct rule *b)
{
    assert_int_equal(a->kind, b->kind);
    if (a->kind != RULE_GENERAL) {
        assert_int_equal(a->frame_register, b->frame_register);
        assert_int_equal(a->frame_offset, b->frame_offset);
        assert_memory_equal(a->saved_at, b->saved_at, sizeof a->saved_at);
        return;
    }
    assert_int_equal(a->general->is_signal_frame, b->general->is_signal_frame);
    assert_true(are_alike(&a->general->frame_address, &b->general->frame_address));
    for (int i = 0; i < REGISTER_COUNT; i++)
        assert_true(are_alike(&a->general->registers[i], &b->general->registers[i]));
}

/* What the sandbox listed, against the file's tables at both ends of every row, and between functions. */
static void compare_all_rows(const char *path)
{
    AUTO_CLOSE int file = open(path, O_RDONLY);
    struct rule_table *table = rule_table_load(file);
    struct unwind_table *listed = unwind_table_new(file, path);
    unwind_table_request_rows(listed, file);
    const struct rule_rows *rows = NULL;
    /* On a busy machine they may be late. */
    for (int i = 0; i < 30000 && !(rows = unwind_table_rows(listed)); i++)
        g_usleep(1000);
    assert_non_null(rows);
    struct elf_sections sections;
    struct elf_section text = {0};
    assert_true(elf_sections_open(&sections, file) && elf_sections_find(&sections, ".text", &text));
    Dwarf_CFI *reference = dwarf_getcfi_elf(sections.elf);
    struct load_segment code = unwind_table_segment(listed, text.header.sh_offset);
    uint64_t simple_bytes = 0;
    for (uint64_t address = code.address, end; address < code.address + code.size; address = end) {
        struct rule expected = rule_table_find(table, address);
        end = address + expected.extent + 1;
        uint64_t start = 0;
        struct rule last = rule_rows_find(rows, end - 1, &start);
        struct rule first = rule_rows_find(rows, address, &start);
        assert_same_rule(&first, &expected);
        assert_same_rule(&last, &expected);
        assert_true(start <= address && first.extent >= expected.extent);
        Dwarf_Frame *frame = NULL;
        bool is_stub = dwarf_cfi_addrframe(reference, address, &frame) != 0;
        free(frame);
        if (first.kind != RULE_SIMPLE || is_stub)
            continue;
        assert_libdw_agrees(reference, address, &first, end);
        assert_libdw_agrees(reference, end - 1, &first, end);
        simple_bytes += end - address;
    }
    assert_in_range(simple_bytes, code.size / 10 * 9, code.size);
    dwarf_cfi_end(reference);
    elf_sections_close(&sections);
    unwind_table_free(listed);
    rule_table_free(table);
}

static void test_listed_rules_are_those_of_libdw(G_GNUC_UNUSED void **state)
{
    compare_all_rows("/lib/x86_64-linux-gnu/libc.so.6");
    compare_all_rows("/lib/x86_64-linux-gnu/libstdc++.so.6");
}

static struct frame_section copy_section(struct elf_sections *sections, const char *name, Elf_Data *data)
{
    struct elf_section section = {0};
    assert_true(elf_sections_find(sections, name, &section));
    *data = *elf_sections_read(sections, &section);
    data->d_buf = g_memdup2(data->d_buf, data->d_size);
    return (struct frame_section){sections->header.e_ident, data, section.header.sh_addr, false};
}

static void damage(GRand *random, Elf_Data *data, size_t first)
{
    for (size_t i = 0; i < data->d_size / 500; i++)
        ((uint8_t *)data->d_buf)[g_rand_int_range(random, (int)first, (int)data->d_size)] =
            (uint8_t)g_rand_int(random);
}

static void test_damaged_tables_give_no_row_or_one_around_the_address(G_GNUC_UNUSED void **state)
{
    AUTO_CLOSE int file = open("/lib/x86_64-linux-gnu/libc.so.6", O_RDONLY);
    struct elf_sections sections;
    struct elf_section text = {0};
    assert_true(elf_sections_open(&sections, file) && elf_sections_find(&sections, ".text", &text));
    Elf_Data frames;
    struct common_rules rules = {.frames = copy_section(&sections, ".eh_frame", &frames)};
    rules.index = frame_index_build(&rules.frames);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    unsigned found = 0;
    for (int round = 0; round < 100; round++) {
        /* All would be lost with the first bytes, so those come late. */
        damage(random, &frames, round < 90 ? 32 : 0);
        /* Most damage cuts an index short, so most rounds keep that of the whole section. */
        if (round >= 80) {
            g_bytes_unref(rules.index);
            rules.index = frame_index_build(&rules.frames);
        }
        for (int i = 0; i < 2000; i++) {
            uint64_t address =
                text.header.sh_addr + (uint64_t)g_rand_int_range(random, 0, (int)text.header.sh_size);
            struct rule rule;
            struct frame_range row;
            if (!common_rules_find(&rules, address, &rule, &row))
                continue;
            assert_in_range(address, row.start, row.end - 1);
            assert_in_range(rule.frame_register, 0, REGISTER_COUNT - 1);
            found++;
        }
    }
    assert_true(found > 1000);
    g_bytes_unref(rules.index);
    g_free(frames.d_buf);
    elf_sections_close(&sections);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_restored_row_is_not_the_row_that_remembered_it),
        cmocka_unit_test(test_listed_rules_are_those_of_libdw),
        cmocka_unit_test(test_damaged_tables_give_no_row_or_one_around_the_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
