/*
 * One archive to merge, record by record. Unlike trace/reader.h it interprets nothing and drops nothing.
 * In the words of a definition, a reference has been checked and replaced by an index into its space.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/pair_map.h"
#include "tools/merge/definition.h"

#define PROPERTY(name) "BPFTRACE_OTF2::" name

struct input_definition {
    uint8_t kind;
    uint8_t space; /* SPACE_PLAIN for a property */
    uint32_t index;
    uint32_t first_word;
    uint32_t word_count;
    uint64_t id;
    uint64_t salt; /* what tells it from one with the same words: a region's binary, a context's offset */
};

struct merge_source {
    OTF2_Reader *otf2;
    char *stem;
    GHashTable *properties;
    char *description;
    uint64_t ticks_per_second;
    uint64_t first_tick;
    uint64_t length_ticks;
    uint64_t date_ns; /* 0 when unknown */

    GArray *definitions;
    GArray *words;
    GByteArray *word_spaces;
    GArray *spaces[SPACE_COUNT]; /* positions in `definitions` */
    GHashTable *sparse_ids[SPACE_COUNT];
    GPtrArray *strings;
    GStringChunk *text;
    uint64_t foreign_definitions; /* of kinds that we do not copy */
    const char *fault;
    bool files_are_open;
};

struct merge_source *source_open(const char *folder, GError **error);
void source_close(struct merge_source *source);

/* NULL, or what is wrong with the file of definitions. */
const char *source_load_definitions(struct merge_source *source, uint64_t file_size);

static inline uint32_t source_count(const struct merge_source *source, uint8_t space)
{
    return source->spaces[space]->len;
}

static inline struct input_definition *source_at(const struct merge_source *source, uint8_t space,
                                                 uint64_t index)
{
    return &g_array_index(source->definitions, struct input_definition,
                          g_array_index(source->spaces[space], uint32_t, index));
}

static inline uint64_t *source_words(const struct merge_source *source,
                                     const struct input_definition *definition)
{
    return &g_array_index(source->words, uint64_t, definition->first_word);
}

static inline uint64_t source_word(const struct merge_source *source, uint8_t space, uint64_t index,
                                   uint32_t word)
{
    return index == UNDEFINED ? UNDEFINED : source_words(source, source_at(source, space, index))[word];
}

static inline const char *source_string(const struct merge_source *source, uint64_t index)
{
    return index == UNDEFINED ? "" : source->strings->pdata[index];
}

/* UNDEFINED for an id that the archive does not define. */
static inline uint64_t source_find(const struct merge_source *source, uint8_t space, uint64_t id)
{
    if (!source->sparse_ids[space])
        return id < source_count(source, space) ? id : UNDEFINED;
    return (uint64_t)GPOINTER_TO_SIZE(g_hash_table_lookup(source->sparse_ids[space], GSIZE_TO_POINTER(id))) -
           1;
}

static inline bool id_is_undefined(uint8_t space, uint64_t id)
{
    return id == (space == OTF2_TYPE_LOCATION  ? UINT64_MAX
                  : space == SPACE_IO_PARADIGM ? UINT8_MAX
                                               : UINT32_MAX);
}

/* The first of that name, or UNDEFINED. */
uint64_t source_find_named(const struct merge_source *source, uint8_t space, const char *name);

/* The id of the attribute of that name, or UNDEFINED. */
uint64_t source_attribute_id(const struct merge_source *source, const char *name);

/* A number or a reference from an event's attributes; UNDEFINED when the event lacks it. */
uint64_t source_attribute(const OTF2_AttributeList *list, uint64_t id);

/* An attribute's value without the bits that its type does not use. */
uint64_t source_value_bits(OTF2_Type type, OTF2_AttributeValue value);

static inline const char *source_name(const struct merge_source *source, uint8_t space, uint64_t index)
{
    return source_string(source, source_word(source, space, index, WORD_NAME));
}

/* Whether this program wrote it, so that it must keep to docs/archive.md. */
static inline bool source_is_ours(const struct merge_source *source)
{
    return g_hash_table_contains(source->properties, PROPERTY("FORMAT"));
}

static inline uint64_t source_last_tick(const struct merge_source *source)
{
    return source->first_tick + source->length_ticks;
}

/* Nanoseconds since the archive's start. */
uint64_t source_elapsed(const struct merge_source *source, uint64_t tick);

/* What every OTF2 event callback starts with. */
#define EVENT_PARAMETERS                                                        \
    OTF2_LocationRef location G_GNUC_UNUSED, OTF2_TimeStamp tick G_GNUC_UNUSED, \
        uint64_t position G_GNUC_UNUSED, void *data, OTF2_AttributeList *list G_GNUC_UNUSED

/* False when the location is cut or damaged, or a callback interrupted. `on_error` may be NULL. */
bool source_read_events(struct merge_source *source, uint32_t location,
                        const OTF2_EvtReaderCallbacks *callbacks, void *data, OTF2_ErrorCallback on_error);
