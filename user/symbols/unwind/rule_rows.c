/*
 * The packed form is 64-bit words: a header, the rows, each distinct rule, and each distinct general rule.
 * A row holds until the next, and is its distance from the first row above the number of its rule.
 */
#include "symbols/unwind/rule_rows.h"

#include <string.h>

#include "base/pair_map.h"

enum {
    NUMBER_BITS = 20,
    RULES_MAX = 1 << NUMBER_BITS,
    GENERAL_RULES_MAX = 1 << 16,
    ROWS_MAX = 1 << 25,
    NO_RULE = 0,
    RECENT_RULES = 1024,
    EXPRESSIONS = 1 + REGISTER_COUNT,
    WORDS_PER_OPERATION = 3,
    WORDS_PER_RULE = sizeof(struct rule) / sizeof(uint64_t),
};

#define DISTANCE_MAX (UINT64_MAX >> NUMBER_BITS)

enum header_word {
    HEADER_BASE,
    HEADER_ROWS,
    HEADER_RULES,
    HEADER_GENERAL_RULES,
    HEADER_WORDS,
};

struct rule_packer {
    GArray *words; /* the header and the rows */
    uint64_t base;
    uint64_t end; /* of the last row with a rule */
    uint32_t last_number;
    GArray *rules; /* a general one has its number in place of frame_offset */
    struct pair_map rule_numbers;
    GArray *general_words;
    GHashTable *general_numbers; /* by their words */
    /* A large program has a million rows, with few distinct rules. */
    struct recent_rule {
        uint64_t words[WORDS_PER_RULE];
        uint32_t number;
    } recent[RECENT_RULES];
};

struct rule_rows {
    GBytes *packed;
    uint64_t base;
    const uint64_t *rows;
    size_t row_count;
    struct rule *rules;
    struct general_rule *general_rules;
    Dwarf_Op *operations;
};

static void append_word(GArray *words, uint64_t word)
{
    g_array_append_val(words, word);
}

static struct expression *expression_at(struct general_rule *general, unsigned index)
{
    return index == 0 ? &general->frame_address : &general->registers[index - 1];
}

struct rule_packer *rule_packer_new(void)
{
    struct rule_packer *packer = g_new0(struct rule_packer, 1);
    packer->words = g_array_set_size(g_array_new(FALSE, FALSE, sizeof(uint64_t)), HEADER_WORDS);
    packer->rules = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct rule)), NO_RULE + 1);
    packer->general_words = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    packer->general_numbers =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    return packer;
}

/* GENERAL_RULES_MAX when there is no room for it. */
static uint32_t number_general_rule(struct rule_packer *packer, struct general_rule general)
{
    GArray *words = packer->general_words;
    guint first = words->len;
    append_word(words, general.is_signal_frame);
    for (unsigned i = 0; i < EXPRESSIONS; i++) {
        const struct expression *expression = expression_at(&general, i);
        append_word(words, expression->count);
        for (size_t k = 0; k < expression->count; k++) {
            const Dwarf_Op *operation = &expression->operations[k];
            g_array_append_vals(words, (uint64_t[]){operation->atom, operation->number, operation->number2},
                                WORDS_PER_OPERATION);
        }
    }
    g_autoptr(GBytes) key =
        g_bytes_new(&g_array_index(words, uint64_t, first), (words->len - first) * sizeof(uint64_t));
    void *known = NULL;
    bool is_known = g_hash_table_lookup_extended(packer->general_numbers, key, NULL, &known);
    uint32_t number = is_known ? GPOINTER_TO_UINT(known) : g_hash_table_size(packer->general_numbers);
    if (is_known || number == GENERAL_RULES_MAX)
        g_array_set_size(words, first);
    else
        g_hash_table_insert(packer->general_numbers, g_steal_pointer(&key), GUINT_TO_POINTER(number));
    return number;
}

static uint32_t number_rule(struct rule_packer *packer, struct rule rule)
{
    rule.extent = 0;
    if (rule.kind == RULE_GENERAL) {
        uint32_t general = number_general_rule(packer, *rule.general);
        if (general == GENERAL_RULES_MAX)
            return NO_RULE;
        rule = (struct rule){RULE_GENERAL, .frame_offset = (int32_t)general, .general = NULL};
    }
    if (rule.kind == RULE_NONE || packer->rules->len == RULES_MAX)
        return NO_RULE;
    uint64_t words[WORDS_PER_RULE];
    memcpy(words, &rule, sizeof rule);
    /* The key has fewer bits than a rule, so two rules may meet; the later one then takes the next key. */
    for (uint32_t key = (uint32_t)pair_hash(words[0], 0);; key++) {
        uint32_t *number = pair_map_claim(&packer->rule_numbers, words[1], key);
        if (*number == NO_RULE) {
            *number = packer->rules->len;
            g_array_append_val(packer->rules, rule);
        }
        if (memcmp(&g_array_index(packer->rules, uint64_t, (size_t)*number * WORDS_PER_RULE), words,
                   sizeof words) == 0)
            return *number;
    }
}

static uint32_t number_rule_quickly(struct rule_packer *packer, const struct rule *rule)
{
    if (rule->kind == RULE_GENERAL)
        return number_rule(packer, *rule);
    uint64_t words[WORDS_PER_RULE];
    memcpy(words, rule, sizeof words);
    struct recent_rule *recent =
        &packer->recent[pair_hash(pair_hash(words[0], 0) + words[1], 0) % RECENT_RULES];
    if (memcmp(recent->words, words, sizeof words) != 0) {
        memcpy(recent->words, words, sizeof words);
        recent->number = number_rule(packer, *rule);
    }
    return recent->number;
}

static void begin_row(struct rule_packer *packer, uint64_t start, uint32_t number)
{
    if (number != packer->last_number)
        append_word(packer->words, (start - packer->base) << NUMBER_BITS | number);
    packer->last_number = number;
}

void rule_packer_add(struct rule_packer *packer, uint64_t start, uint64_t end, const struct rule *rule)
{
    if (packer->words->len == HEADER_WORDS)
        packer->base = packer->end = start;
    if (start < packer->end || end <= start || end - packer->base > DISTANCE_MAX ||
        packer->words->len + 3 > ROWS_MAX)
        return;
    if (start > packer->end)
        begin_row(packer, packer->end, NO_RULE);
    begin_row(packer, start, number_rule_quickly(packer, rule));
    packer->end = end;
}

GBytes *rule_packer_finish(struct rule_packer *packer)
{
    begin_row(packer, packer->end, NO_RULE);
    GArray *words = packer->words;
    const uint64_t header[HEADER_WORDS] = {packer->base, words->len - HEADER_WORDS, packer->rules->len,
                                           g_hash_table_size(packer->general_numbers)};
    memcpy(words->data, header, sizeof header);
    g_array_append_vals(words, packer->rules->data, packer->rules->len * WORDS_PER_RULE);
    g_array_append_vals(words, packer->general_words->data, packer->general_words->len);
    g_array_unref(packer->rules);
    pair_map_clear(&packer->rule_numbers);
    g_array_unref(packer->general_words);
    g_hash_table_unref(packer->general_numbers);
    g_free(packer);
    size_t size = words->len * sizeof(uint64_t);
    return g_bytes_new_take(g_array_free(words, FALSE), size);
}

static bool unpack_general_rules(struct rule_rows *rows, uint64_t count, const uint64_t *at,
                                 const uint64_t *end)
{
    rows->general_rules = g_new0(struct general_rule, count);
    Dwarf_Op *operation = rows->operations = g_new(Dwarf_Op, (size_t)(end - at) / WORDS_PER_OPERATION + 1);
    for (uint64_t number = 0; number < count; number++) {
        if (at == end)
            return false;
        rows->general_rules[number].is_signal_frame = *at++ != 0;
        for (unsigned i = 0; i < EXPRESSIONS; i++) {
            if (at == end || *at > OPERATIONS_MAX || *at * WORDS_PER_OPERATION >= (uint64_t)(end - at))
                return false;
            uint64_t length = *at++;
            *expression_at(&rows->general_rules[number], i) = (struct expression){operation, length};
            for (; length > 0; length--, at += WORDS_PER_OPERATION)
                *operation++ = (Dwarf_Op){.atom = (uint8_t)at[0], .number = at[1], .number2 = at[2]};
        }
    }
    return at == end;
}

static bool unpack_rules(struct rule_rows *rows, const uint64_t *header, const uint64_t *words)
{
    rows->rules = g_memdup2(words, header[HEADER_RULES] * sizeof *rows->rules);
    for (struct rule *rule = rows->rules; rule < rows->rules + header[HEADER_RULES]; rule++) {
        if (rule->kind > RULE_FRAME_POINTER || rule->frame_register >= REGISTER_COUNT ||
            (rule->kind == RULE_GENERAL && (uint32_t)rule->frame_offset >= header[HEADER_GENERAL_RULES]))
            return false;
        if (rule->kind == RULE_GENERAL)
            *rule = (struct rule){RULE_GENERAL, .general = &rows->general_rules[rule->frame_offset]};
    }
    return true;
}

static bool rows_are_sound(const struct rule_rows *rows, uint64_t rule_count)
{
    for (size_t i = 0; i < rows->row_count; i++)
        if (rows->rows[i] % RULES_MAX >= rule_count ||
            (i > 0 && rows->rows[i] >> NUMBER_BITS <= rows->rows[i - 1] >> NUMBER_BITS))
            return false;
    return true;
}

struct rule_rows *rule_rows_unpack(GBytes *packed)
{
    size_t size = 0;
    const uint64_t *header = g_bytes_get_data(packed, &size);
    size_t count = size / sizeof *header;
    if (size % sizeof *header || count < HEADER_WORDS || header[HEADER_ROWS] > ROWS_MAX ||
        header[HEADER_RULES] > RULES_MAX || header[HEADER_GENERAL_RULES] > GENERAL_RULES_MAX ||
        HEADER_WORDS + header[HEADER_ROWS] + header[HEADER_RULES] * WORDS_PER_RULE > count)
        return NULL;
    struct rule_rows *rows = g_new0(struct rule_rows, 1);
    *rows = (struct rule_rows){g_bytes_ref(packed), header[HEADER_BASE], header + HEADER_WORDS,
                               .row_count = header[HEADER_ROWS]};
    const uint64_t *rules = rows->rows + rows->row_count;
    if (rows_are_sound(rows, header[HEADER_RULES]) &&
        unpack_general_rules(rows, header[HEADER_GENERAL_RULES],
                             rules + header[HEADER_RULES] * WORDS_PER_RULE, header + count) &&
        unpack_rules(rows, header, rules))
        return rows;
    rule_rows_free(rows);
    return NULL;
}

void rule_rows_free(struct rule_rows *rows)
{
    g_bytes_unref(rows->packed);
    g_free(rows->rules);
    g_free(rows->general_rules);
    g_free(rows->operations);
    g_free(rows);
}

struct rule rule_rows_find(const struct rule_rows *rows, uint64_t address, uint64_t *start)
{
    uint64_t distance = address - rows->base;
    *start = address;
    if (rows->row_count < 2 || distance < rows->rows[0] >> NUMBER_BITS ||
        distance >= rows->rows[rows->row_count - 1] >> NUMBER_BITS)
        return (struct rule){.kind = RULE_NONE};
    const uint64_t *row = rows->rows;
    for (size_t count = rows->row_count; count > 1; count -= count / 2)
        if (row[count / 2] >> NUMBER_BITS <= distance)
            row += count / 2;
    struct rule rule = rows->rules[*row % RULES_MAX];
    rule.extent = (uint16_t)MIN((row[1] >> NUMBER_BITS) - distance - 1, UINT16_MAX);
    *start = rows->base + (*row >> NUMBER_BITS);
    return rule;
}
