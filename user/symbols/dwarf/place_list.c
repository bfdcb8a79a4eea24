/*
 * Packed, a list is 32-bit words and then strings. A string is given by its offset, of which 0 is NULL. The
 * first word counts the words, and the second is the problem. Each address has a count of places, then four
 * words for each: three strings and the line.
 */
#include "symbols/dwarf/place_list.h"

#include <string.h>

enum {
    PROBLEM_WORD = 1,
    HEADER_WORDS = 2,
    WORDS_PER_PLACE = 4,
    STRING_MAX = 4 * SYMBOL_NAME_MAX, /* longer ones are cut */
};

struct place_list {
    GArray *words;
    GString *strings;
    GHashTable *offsets; /* by the string's address, which is cheaper to hash than a long C++ name */
};

struct place_unpacker {
    const uint32_t *words;
    size_t word_count;
    size_t next_word;
    const char *strings;
    size_t strings_size;
};

struct place_list *place_list_new(void)
{
    struct place_list *list = g_new(struct place_list, 1);
    list->words = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(uint32_t)), HEADER_WORDS);
    list->strings = g_string_new_len("", 1);
    list->offsets = g_hash_table_new(NULL, NULL);
    return list;
}

static uint32_t string_offset(struct place_list *list, const char *string)
{
    if (!string)
        return 0;
    uint32_t offset = GPOINTER_TO_UINT(g_hash_table_lookup(list->offsets, string));
    if (!offset) {
        offset = (uint32_t)list->strings->len;
        g_string_append_len(list->strings, string, (gssize)strnlen(string, STRING_MAX));
        g_string_append_c(list->strings, '\0');
        g_hash_table_insert(list->offsets, (char *)string, GUINT_TO_POINTER(offset));
    }
    return offset;
}

void place_list_add(struct place_list *list, const struct place *places, size_t count)
{
    uint32_t count_word = (uint32_t)count;
    g_array_append_val(list->words, count_word);
    for (size_t i = 0; i < count; i++) {
        uint32_t words[WORDS_PER_PLACE] = {string_offset(list, places[i].function),
                                           string_offset(list, places[i].linkage),
                                           string_offset(list, places[i].file), places[i].line};
        g_array_append_vals(list->words, words, WORDS_PER_PLACE);
    }
}

void place_list_set_problem(struct place_list *list, const char *problem)
{
    g_array_index(list->words, uint32_t, PROBLEM_WORD) = string_offset(list, problem);
}

GBytes *place_list_pack(struct place_list *list)
{
    g_array_index(list->words, uint32_t, 0) = list->words->len;
    size_t words_size = list->words->len * sizeof(uint32_t);
    size_t size = words_size + list->strings->len;
    char *packed = g_realloc(g_array_free(list->words, FALSE), size);
    memcpy(packed + words_size, list->strings->str, list->strings->len);
    g_string_free(list->strings, TRUE);
    g_hash_table_unref(list->offsets);
    g_free(list);
    return g_bytes_new_take(packed, size);
}

/* No string may begin inside another, or a short list could stand for gigabytes of different names. */
static const char *string_at(const struct place_unpacker *unpacker, uint32_t offset)
{
    bool is_start = offset > 0 && offset < unpacker->strings_size && unpacker->strings[offset - 1] == '\0';
    return is_start ? unpacker->strings + offset : NULL;
}

/* The number of places; 0 when the list is damaged. */
static size_t unpack_address(struct place_unpacker *unpacker, struct place *places)
{
    if (unpacker->next_word >= unpacker->word_count)
        return 0;
    size_t count = unpacker->words[unpacker->next_word++];
    if (count > MOST_PLACES || count * WORDS_PER_PLACE > unpacker->word_count - unpacker->next_word)
        return 0;
    for (size_t i = 0; i < count; i++, unpacker->next_word += WORDS_PER_PLACE) {
        const uint32_t *words = unpacker->words + unpacker->next_word;
        places[i] = (struct place){string_at(unpacker, words[0]), string_at(unpacker, words[1]),
                                   string_at(unpacker, words[2]), words[3]};
        if (!places[i].function || !places[i].linkage)
            return 0;
    }
    return count;
}

static bool begin_unpacking(GBytes *packed, struct place_unpacker *unpacker)
{
    gsize size = 0;
    const void *bytes = g_bytes_get_data(packed, &size);
    if (size <= HEADER_WORDS * sizeof(uint32_t) || ((const char *)bytes)[size - 1] != '\0')
        return false;
    size_t word_count = *(const uint32_t *)bytes;
    size_t words_size = word_count * sizeof(uint32_t);
    if (words_size >= size)
        return false;
    *unpacker = (struct place_unpacker){bytes, word_count, HEADER_WORDS, (const char *)bytes + words_size,
                                        size - words_size};
    return true;
}

const char *place_list_problem(GBytes *packed)
{
    struct place_unpacker unpacker;
    return begin_unpacking(packed, &unpacker) ? string_at(&unpacker, unpacker.words[PROBLEM_WORD]) : NULL;
}

static bool has_overlong_string(const struct place_unpacker *unpacker)
{
    for (size_t at = 0, length; at < unpacker->strings_size; at += length + 1)
        if ((length = strlen(unpacker->strings + at)) > STRING_MAX)
            return true;
    return false;
}

bool place_list_unpack(GBytes *packed, size_t address_count, place_visitor visit, void *context)
{
    struct place_unpacker unpacker;
    if (!begin_unpacking(packed, &unpacker) || has_overlong_string(&unpacker))
        return false;
    struct place places[MOST_PLACES];
    struct place_unpacker trial = unpacker;
    for (size_t i = 0; i < address_count; i++)
        if (unpack_address(&trial, places) == 0)
            return false;
    for (size_t i = 0; i < address_count; i++) {
        size_t count = unpack_address(&unpacker, places);
        visit(context, i, places, count);
    }
    return true;
}
