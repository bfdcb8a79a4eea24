/* Requests to a sandbox and its answers, as bytes. Unpacking trusts none of them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    PACKED_TEXT_MAX = 16 * 1024 /* longer ones are cut, as a journal cuts them */
};

void pack_number(GByteArray *packed, uint32_t number);
void pack_text(GByteArray *packed, const char *text);
void pack_texts(GByteArray *packed, const GPtrArray *texts);
void pack_array(GByteArray *packed, GArray *array);

/* What is missing, or exceeds `most`, reads as 0 or as empty, and so does all that follows it. */
struct unpacker {
    const uint8_t *at;
    size_t left;
    bool is_damaged;
};

struct unpacker unpacker_of(GBytes *bytes);
uint32_t unpack_number(struct unpacker *unpacker, uint32_t most);
/* It lasts as long as the bytes. */
const char *unpack_text(struct unpacker *unpacker);
/* Both append copies. */
void unpack_texts(struct unpacker *unpacker, uint32_t most, GPtrArray *texts);
void unpack_array(struct unpacker *unpacker, uint32_t most, GArray *array);

/* Whether all was there, and nothing more. */
bool unpacker_is_done(const struct unpacker *unpacker);
