/* Integers in as few bytes as they need (LEB128). Inline, because every record goes through them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    VARINT_MAX = 10
};

static inline uint8_t *varint_put(uint8_t *at, uint64_t value)
{
    for (; __builtin_expect(value >= 0x80, 0); value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at++ = (uint8_t)value;
    return at;
}

/* False when the number runs past `end` or past 64 bits. */
static inline bool varint_get(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    /* Which fields are this small is predictable, and then the next need not wait for this one's length. */
    if (*at < end && **at < 0x80) {
        *value = *(*at)++;
        return true;
    }
    /* Other lengths vary at random, and a branch for each byte would be mispredicted. */
    uint32_t word;
    if (end - *at >= (long)sizeof word) {
        memcpy(&word, *at, sizeof word);
        uint32_t stops = ~word & 0x80808080U;
        if (stops) {
            *at += __builtin_ctz(stops) / 8 + 1;
            word &= stops ^ (stops - 1);
            *value = (word & 0x7f) | (word >> 1 & 0x3f80) | (word >> 2 & 0x1fc000) | (word >> 3 & 0xfe00000);
            return true;
        }
    }
    uint64_t result = 0;
    for (unsigned shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        result |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            *value = result;
            return true;
        }
    }
    return false;
}

/* Makes small negative numbers, such as kernel addresses, small. */
static inline uint64_t zigzag_encode(uint64_t value)
{
    return (value << 1) ^ (0 - (value >> 63));
}

static inline uint64_t zigzag_decode(uint64_t value)
{
    return (value >> 1) ^ (0 - (value & 1));
}
