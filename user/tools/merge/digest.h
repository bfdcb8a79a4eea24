/* 128 bits that stand for a sequence of words, so that tables of definitions need not keep their keys. */
#pragma once

#include <stdint.h>
#include <string.h>

#include "base/pair_map.h"

struct digest {
    uint64_t wide;
    uint64_t other;
};

static inline uint64_t digest_fold(uint64_t value, uint64_t factor)
{
    unsigned __int128 product = (unsigned __int128)value * factor;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline void digest_add(struct digest *digest, uint64_t word)
{
    uint64_t wide =
        digest_fold(digest->wide ^ word ^ UINT64_C(0x243f6a8885a308d3), UINT64_C(0x9e3779b97f4a7c15));
    digest->other =
        digest_fold(digest->other + word + UINT64_C(0x13198a2e03707344), UINT64_C(0xc2b2ae3d27d4eb4f));
    digest->wide = wide + digest->other;
}

static inline void digest_add_text(struct digest *digest, const char *text)
{
    size_t length = strlen(text);
    digest_add(digest, length);
    for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
        uint64_t word = 0;
        memcpy(&word, text + at, length - at < sizeof word ? length - at : sizeof word);
        digest_add(digest, word);
    }
}

static inline uint64_t digest_of_pair(uint64_t first, uint64_t second)
{
    struct digest digest = {0};
    digest_add(&digest, first);
    digest_add(&digest, second);
    return digest.wide;
}

/* As pair_map_claim(). */
static inline uint32_t *digest_claim(struct pair_map *map, struct digest digest)
{
    return pair_map_claim(map, digest.wide, (uint32_t)digest.other);
}
