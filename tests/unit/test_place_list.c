#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "symbols/dwarf/place_list.h"

static void print_places(void *text, size_t position, const struct place *places, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_string_append_printf(text, "%zu %s %s %s:%u|", position, places[i].function, places[i].linkage,
                               places[i].file ? places[i].file : "?", places[i].line);
}

static GBytes *pack_two_addresses(void)
{
    const struct place places[] = {{"f()", "_Z1fv", "a.cc", 3}, {"g", "g", NULL, 0}};
    struct place_list *list = place_list_new();
    place_list_add(list, places, 2);
    place_list_add(list, places, 1);
    return place_list_pack(list);
}

static void places_survive_packing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) packed = pack_two_addresses();
    g_autoptr(GString) text = g_string_new(NULL);
    assert_true(place_list_unpack(packed, 2, print_places, text));
    assert_string_equal(text->str, "0 f() _Z1fv a.cc:3|0 g g ?:0|1 f() _Z1fv a.cc:3|");
}

static GBytes *pack_name(const char *name)
{
    struct place_list *list = place_list_new();
    place_list_add(list, &(struct place){name, name, NULL, 0}, 1);
    return place_list_pack(list);
}

static void a_list_cannot_stand_for_more_text_than_it_holds(void **state G_GNUC_UNUSED)
{
    enum {
        FUNCTION_WORD = 3
    };
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *name = g_strnfill(1 << 20, 'x');
    g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(pack_name(name));
    g_autoptr(GBytes) cut = g_bytes_new(bytes->data, bytes->len);
    assert_true(place_list_unpack(cut, 1, print_places, text));
    assert_in_range(text->len, SYMBOL_NAME_MAX, 10 * SYMBOL_NAME_MAX);

    bytes->data[FUNCTION_WORD * sizeof(uint32_t)]++;
    g_autoptr(GBytes) inside_another = g_bytes_new(bytes->data, bytes->len);
    assert_false(place_list_unpack(inside_another, 1, print_places, text));
    bytes->data[FUNCTION_WORD * sizeof(uint32_t)]--;

    g_byte_array_append(g_byte_array_set_size(bytes, bytes->len - 1), (const guint8 *)"x", sizeof "x");
    g_autoptr(GBytes) overlong = g_bytes_new(bytes->data, bytes->len);
    assert_false(place_list_unpack(overlong, 1, print_places, text));
}

static void an_incomplete_list_visits_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(GBytes) packed = pack_two_addresses();
    g_autoptr(GString) text = g_string_new(NULL);
    assert_false(place_list_unpack(packed, 3, print_places, text));
    for (size_t size = 0; size < g_bytes_get_size(packed); size++) {
        g_autoptr(GBytes) cut = g_bytes_new(g_bytes_get_data(packed, NULL), size);
        assert_false(place_list_unpack(cut, 2, print_places, text));
    }
    assert_string_equal(text->str, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_survive_packing),
        cmocka_unit_test(a_list_cannot_stand_for_more_text_than_it_holds),
        cmocka_unit_test(an_incomplete_list_visits_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
