#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "record/probes/instruction.h"
#include "record/probes/pattern.h"
#include "record/probes/symbol_list.h"

#define CODE(bytes) decode_one((const uint8_t *)(bytes), sizeof(bytes) - 1)
#define START 0x1000
#define WORD_OF(name) (offsetof(struct pt_regs, name) / WORD_BYTES)

/* The last instruction, which must end where the bytes do. */
static struct instruction decode_one(const uint8_t *bytes, size_t size)
{
    g_autoptr(GArray) instructions = instructions_decode(bytes, size, START);
    assert_int_not_equal(instructions->len, 0);
    struct instruction last = g_array_index(instructions, struct instruction, instructions->len - 1);
    assert_int_equal(last.address + last.length, START + size);
    return last;
}

static void vector_instructions_have_lengths_and_take_no_probes(G_GNUC_UNUSED void **state)
{
    const struct instruction vectors[] = {
        CODE("\xc5\xf8\x77"),                                 /* vzeroupper */
        CODE("\xc5\xfa\x7f\x44\x24\xf0"),                     /* vmovdqu %xmm0, -16(%rsp) */
        CODE("\x62\xe2\x7d\x28\x7a\xc6"),                     /* vpbroadcastb %esi, %ymm16 */
        CODE("\x62\xf3\x7d\x48\x25\x05\x10\x00\x00\x00\xff"), /* vpternlogd $0xff, 16(%rip), ... */
        CODE("\xc5\xfb\x93\xc0"),                             /* kmovd %k0, %eax */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(vectors); i++) {
        assert_int_equal(vectors[i].address, START);
        assert_false(vectors[i].takes_probe);
    }
    assert_int_equal(vectors[3].reference, START + 11 + 16);
}

static void jumps_are_told_apart(G_GNUC_UNUSED void **state)
{
    assert_int_equal(CODE("\xeb\x10").target, START + 0x12);
    assert_int_equal(CODE("\xeb\x10").condition, 0);
    assert_int_equal(CODE("\x78\x10").condition, CODE("\x0f\x88\x10\x00\x00\x00").condition);
    assert_true(CODE("\x48\x01\xd0\xff\xe0").uses_table);  /* add %rdx, %rax; jmp *%rax */
    assert_false(CODE("\x48\x8b\x07\xff\xe0").uses_table); /* mov (%rdi), %rax; jmp *%rax */
    assert_int_equal(CODE("\xf3\xc3").flow, FLOW_RETURN);
}

static void a_switch_of_stacks_is_no_ordinary_frame(G_GNUC_UNUSED void **state)
{
    assert_true(CODE("\x48\x89\xfc").replaces_stack);      /* mov %rdi, %rsp */
    assert_true(CODE("\x48\x8b\x27").replaces_stack);      /* mov (%rdi), %rsp */
    assert_false(CODE("\x48\x89\xec").replaces_stack);     /* mov %rbp, %rsp */
    assert_false(CODE("\x48\x83\xec\x08").replaces_stack); /* sub $8, %rsp */
}

static void any_bytes_decode_within_their_bounds(G_GNUC_UNUSED void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int round = 0; round < 20000; round++) {
        size_t size = (size_t)g_rand_int_range(random, 1, 24);
        g_autofree uint8_t *bytes = g_malloc(size);
        for (size_t i = 0; i < size; i++)
            bytes[i] = (uint8_t)g_rand_int(random);
        g_autoptr(GArray) instructions = instructions_decode(bytes, size, START);
        size_t length = 0;
        for (guint i = 0; i < instructions->len; i++)
            length += g_array_index(instructions, struct instruction, i).length;
        assert_in_range(length, 0, size);
    }
}

static uint64_t find_stock(G_GNUC_UNUSED const void *context, const char *name)
{
    return g_str_equal(name, "stock") ? 0x4000 : 0;
}

static struct marker_operand operand_of(const char *text)
{
    struct marker_operand operand = {0};
    assert_true(operand_parse(text, START, find_stock, NULL, &operand));
    return operand;
}

static void operands_are_parsed(G_GNUC_UNUSED void **state)
{
    assert_int_equal(operand_of("$-5").constant, -5);
    assert_int_equal(operand_of("%r9d").base, WORD_OF(r9));
    assert_int_equal(operand_of("%ah").shift, 8);
    assert_int_equal(operand_of("4+stock(%rip)").constant, 0x4004 - START);
    struct marker_operand indexed = operand_of("-0x10(%rbp,%rax,4)");
    struct marker_operand expected = {
        .constant = -16, .base = WORD_OF(rbp), .index = WORD_OF(rax), .scale = 2, .in_memory = true};
    assert_memory_equal(&indexed, &expected, sizeof expected);
    const char *const unreadable[] = {"",   "%xmm0", "absent(%rip)", "8(%rip)", "(",
                                      "()", "(%rax", "%fs:8",        "-",       "$"};
    for (size_t i = 0; i < G_N_ELEMENTS(unreadable); i++)
        assert_false(operand_parse(unreadable[i], START, find_stock, NULL, &indexed));
}

static bool names(const char *binary, const char *path)
{
    return pattern_names_file(&(struct probe_pattern){.binary = (char *)binary}, path);
}

static void a_name_leaves_out_only_lib_and_the_version(G_GNUC_UNUSED void **state)
{
    assert_true(names("m", "/lib/libm.so.6") && names("libc", "/lib/libc-2.31.so") &&
                names("python3", "/bin/python3.11"));
    assert_false(names("m", "/lib/libmpi.so.40") || names("libc", "/lib/libc-client.so") ||
                 names("/bin/sh", "/usr/bin/sh"));
}

static void parameters_are_cut_from_titles(G_GNUC_UNUSED void **state)
{
    const char *const pairs[][2] = {{"a::f(int (*)(int)) const", "a::f"},
                                    {"a::operator()(int)", "a::operator()"},
                                    {"name[abi:cxx11](int)", "name"},
                                    {"main.(*T).Run", "main.(*T).Run"}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autofree char *cut = title_without_parameters(pairs[i][0]);
        assert_string_equal(cut, pairs[i][1]);
    }
}

static void titles_are_reduced_to_what_the_source_says(G_GNUC_UNUSED void **state)
{
    const char *const pairs[][2] = {{"a::Grid<std::pair<int, int> >::sum<3>", "a::Grid::sum"},
                                    {"a::(anonymous namespace)::f", "a::f"},
                                    {"name[abi:cxx11]<int>", "name"},
                                    {"operator<< <char>", "operator<<"},
                                    {"Ptr<int>::operator->", "Ptr::operator->"},
                                    {"main.(*T).Run", "main.(*T).Run"}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        g_autofree char *written = title_as_written(pairs[i][0]);
        assert_string_equal(written, pairs[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_instructions_have_lengths_and_take_no_probes),
        cmocka_unit_test(jumps_are_told_apart),
        cmocka_unit_test(a_switch_of_stacks_is_no_ordinary_frame),
        cmocka_unit_test(any_bytes_decode_within_their_bounds),
        cmocka_unit_test(operands_are_parsed),
        cmocka_unit_test(a_name_leaves_out_only_lib_and_the_version),
        cmocka_unit_test(parameters_are_cut_from_titles),
        cmocka_unit_test(titles_are_reduced_to_what_the_source_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
