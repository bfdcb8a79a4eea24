#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "base/varint.h"
#include "features/counters/tracepoint_format.h"

static const char format[] = "name: shapes\nID: 77\nformat:\n"
                             "\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n"
                             "\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n"
                             "\tfield:short small;\toffset:8;\tsize:2;\tsigned:1;\n"
                             "\tfield:char comm[2];\toffset:10;\tsize:2;\tsigned:0;\n"
                             "\tfield:__u8 address[4];\toffset:12;\tsize:4;\tsigned:0;\n"
                             "\tfield:u16 pair[2];\toffset:16;\tsize:4;\tsigned:0;\n"
                             "\tfield:__data_loc char[] path;\toffset:20;\tsize:4;\tsigned:0;\n"
                             "\tfield:__rel_loc char[] near;\toffset:24;\tsize:4;\tsigned:0;\n"
                             "\tfield:__data_loc char[] beyond;\toffset:28;\tsize:4;\tsigned:0;\n"
                             "\tfield:const char * why;\toffset:32;\tsize:8;\tsigned:0;\n\n"
                             "print fmt: \"%d\", ({ beyond any parser\n";

static void every_shape_of_field_is_decoded(void **state G_GNUC_UNUSED)
{
    struct tracepoint *tracepoint = tracepoint_parse("test:shapes", format);
    assert_true(tracepoint->id == 77 && tracepoint->layout.fixed_bytes == 40);
    assert_true(tracepoint->layout.dynamic[1].base == 28 && tracepoint->layout.pointers[0] == 32);
    assert_int_equal(tracepoint->values->len, 10);
    assert_string_equal(g_array_index(tracepoint->values, struct tracepoint_value, 4).name, "pair[1]");

    static const char bytes[] = "--------"
                                "\xfe\xff"
                                "sh"
                                "\x7f\0\0\1"
                                "\1\0\2\0"
                                "\x28\0\3\0"
                                "\x0f\0\2\0"
                                "\x28\0\x40\0"
                                "\x09\0\0\0\0\0\0\0"
                                "/a\0n\0"
                                "idle";
    struct hit_record *hit = g_malloc(sizeof *hit + sizeof bytes);
    *hit = (struct hit_record){.data_bytes = 45, .string_bytes = {5}};
    memcpy(hit->bytes, bytes, sizeof bytes);
    uint64_t numbers[10];
    g_autoptr(GString) texts = g_string_new(NULL);
    tracepoint_decode(tracepoint, hit, numbers, texts);
    const uint64_t expected[] = {zigzag_encode(-2), 3, 9, 1, 2, 3, 2, 0, 9, 5};
    assert_memory_equal(numbers, expected, sizeof expected);
    assert_string_equal(texts->str, "sh7f000001/anidle");
    g_free(hit);
    tracepoint_free(tracepoint);
}

static void only_a_system_calls_paths_are_followed(void **state G_GNUC_UNUSED)
{
    struct tracepoint *tracepoint = tracepoint_parse("syscalls:shapes", format);
    assert_true(!tracepoint->layout.pointers[0] && !tracepoint->layout.dynamic[0].place);
    tracepoint_free(tracepoint);
    assert_null(tracepoint_parse("test:empty", ""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_shape_of_field_is_decoded),
        cmocka_unit_test(only_a_system_calls_paths_are_followed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
