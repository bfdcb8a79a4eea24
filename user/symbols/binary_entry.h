/* Which file an ENTRY_BINARY stands for. */
#pragma once

#include <string.h>

#include "format/entries.h"
#include "symbols/elf/identity.h"

static inline struct file_identity binary_entry_identity(const struct journal_entry *entry)
{
    struct file_identity identity = {
        .build_id_size = (uint8_t)MIN(entry_field(entry, BINARY_BUILD_ID_SIZE), BUILD_ID_MAX),
        .inode = entry_field(entry, BINARY_INODE),
        .size = entry_field(entry, BINARY_SIZE),
        .modified_ns = entry_field(entry, BINARY_MODIFIED),
    };
    const uint64_t words[] = {entry_field(entry, BINARY_BUILD_ID), entry_field(entry, BINARY_BUILD_ID + 1),
                              entry_field(entry, BINARY_BUILD_ID + 2)};
    memcpy(identity.build_id, words, BUILD_ID_MAX);
    return identity;
}
