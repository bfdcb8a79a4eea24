/*
 * An entry as bytes. It is varints: kind * 4 + number of texts, number of fields, time less the previous
 * entry's (zigzag), and the fields. Its texts follow, each ending in a zero byte.
 */
#pragma once

#include <glib.h>

#include "base/varint.h"
#include "format/entries.h"

enum {
    TEXT_MAX_BYTES = 16 * 1024,
    TEXT_COUNT_BITS = 2,
    ENTRY_HEAD_VARINTS = 3
};

static inline size_t entry_text_count(const struct journal_entry *entry)
{
    return entry->texts[1] ? 2 : entry->texts[0] != NULL;
}

static inline size_t entry_most_bytes(const struct journal_entry *entry)
{
    return (size_t)(entry->field_count + ENTRY_HEAD_VARINTS) * VARINT_MAX +
           entry_text_count(entry) * (TEXT_MAX_BYTES + 1);
}

/* Overlong texts are cut. Returns the end. */
static inline uint8_t *entry_encode(uint8_t *at, const struct journal_entry *entry, uint64_t previous_time)
{
    size_t text_count = entry_text_count(entry);
    at = varint_put(at, entry->kind << TEXT_COUNT_BITS | text_count);
    at = varint_put(at, entry->field_count);
    at = varint_put(at, zigzag_encode(entry->time - previous_time));
    /* In locals, or each byte that is stored would have them loaded again. */
    const uint64_t *fields = entry->fields;
    for (size_t i = 0, count = entry->field_count; i < count; i++)
        at = varint_put(at, fields[i]);
    for (size_t i = 0; i < text_count; i++) {
        at = mempcpy(at, entry->texts[i], strnlen(entry->texts[i], TEXT_MAX_BYTES));
        *at++ = 0;
    }
    return at;
}

/* A place in a block. An entry is read in two steps, because a merge needs its time long before the rest. */
struct entry_decoder {
    const uint8_t *at;
    const uint8_t *end;
    uint64_t head;
    uint64_t field_count;
    uint64_t time;
};

static inline bool entry_decode_head(struct entry_decoder *decoder)
{
    const uint8_t *at = decoder->at;
    uint64_t step = 0;
    if (!varint_get(&at, decoder->end, &decoder->head) ||
        !varint_get(&at, decoder->end, &decoder->field_count) || !varint_get(&at, decoder->end, &step))
        return false;
    decoder->at = at;
    decoder->time += zigzag_decode(step);
    return true;
}

/* `fields` needs room for ENTRY_FIELDS_MAX, or for one field per byte that is left. */
static inline bool entry_decode_rest(struct entry_decoder *decoder, uint64_t *fields,
                                     struct journal_entry *entry)
{
    uint64_t text_count = decoder->head & ((1U << TEXT_COUNT_BITS) - 1);
    if (decoder->field_count > ENTRY_FIELDS_MAX || text_count > ENTRY_TEXTS_MAX)
        return false;
    *entry = (struct journal_entry){
        .kind = (uint32_t)MIN(decoder->head >> TEXT_COUNT_BITS, ENTRY_KINDS),
        .field_count = (uint32_t)decoder->field_count,
        .time = decoder->time,
        .fields = fields,
        .texts = {"", ""},
    };
    /* In locals, because the compiler must assume that each field overwrites the decoder. */
    const uint8_t *at = decoder->at;
    const uint8_t *end = decoder->end;
    for (const uint64_t *last = fields + decoder->field_count; fields < last; fields++)
        if (!varint_get(&at, end, fields))
            return false;
    for (size_t i = 0; i < text_count; i++) {
        const uint8_t *zero = memchr(at, 0, (size_t)(end - at));
        if (!zero)
            return false;
        entry->texts[i] = (const char *)at;
        at = zero + 1;
    }
    decoder->at = at;
    return true;
}
