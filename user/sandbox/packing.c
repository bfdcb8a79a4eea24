#include "sandbox/packing.h"

#include <string.h>

void pack_number(GByteArray *packed, uint32_t number)
{
    g_byte_array_append(packed, (const uint8_t *)&number, sizeof number);
}

void pack_text(GByteArray *packed, const char *text)
{
    g_byte_array_append(packed, (const uint8_t *)text, (guint)strnlen(text, PACKED_TEXT_MAX));
    g_byte_array_append(packed, (const uint8_t *)"", 1);
}

void pack_texts(GByteArray *packed, const GPtrArray *texts)
{
    pack_number(packed, texts->len);
    for (guint i = 0; i < texts->len; i++)
        pack_text(packed, texts->pdata[i]);
}

void pack_array(GByteArray *packed, GArray *array)
{
    pack_number(packed, array->len);
    if (array->len)
        g_byte_array_append(packed, (const uint8_t *)array->data,
                            array->len * g_array_get_element_size(array));
}

struct unpacker unpacker_of(GBytes *bytes)
{
    return (struct unpacker){.at = g_bytes_get_data(bytes, NULL), .left = g_bytes_get_size(bytes)};
}

/* `size` is above 0. NULL when fewer bytes are left. */
static const void *take(struct unpacker *unpacker, size_t size)
{
    unpacker->is_damaged |= size > unpacker->left;
    if (unpacker->is_damaged)
        return NULL;
    const uint8_t *start = unpacker->at;
    unpacker->at += size;
    unpacker->left -= size;
    return start;
}

uint32_t unpack_number(struct unpacker *unpacker, uint32_t most)
{
    uint32_t number = 0;
    const void *bytes = take(unpacker, sizeof number);
    if (bytes)
        memcpy(&number, bytes, sizeof number);
    unpacker->is_damaged |= number > most;
    return unpacker->is_damaged ? 0 : number;
}

const char *unpack_text(struct unpacker *unpacker)
{
    size_t length =
        unpacker->left ? strnlen((const char *)unpacker->at, MIN(unpacker->left, PACKED_TEXT_MAX + 1)) : 0;
    unpacker->is_damaged |= length > PACKED_TEXT_MAX;
    const char *text = take(unpacker, length + 1);
    return text ? text : "";
}

void unpack_texts(struct unpacker *unpacker, uint32_t most, GPtrArray *texts)
{
    for (uint32_t count = unpack_number(unpacker, most); count && !unpacker->is_damaged; count--)
        g_ptr_array_add(texts, g_strdup(unpack_text(unpacker)));
}

void unpack_array(struct unpacker *unpacker, uint32_t most, GArray *array)
{
    uint32_t count = unpack_number(unpacker, most);
    const void *elements = count ? take(unpacker, (size_t)count * g_array_get_element_size(array)) : NULL;
    if (elements)
        g_array_append_vals(array, elements, count);
}

bool unpacker_is_done(const struct unpacker *unpacker)
{
    return !unpacker->is_damaged && !unpacker->left;
}
