#include "tools/merge/source.h"

#include <inttypes.h>
#include <malloc.h>

#include "base/message.h"
#include "base/secrets.h"
#include "base/units.h"
#include "format/folder_files.h"
#include "trace/reader_guard.h"
#include "trace/reader_private.h"

enum {
    NEWEST_FORMAT = 1
};

static void read_properties(struct merge_source *source)
{
    uint32_t count = 0;
    g_autofree char **names = NULL;
    OTF2_Reader_GetPropertyNames(source->otf2, &count, &names);
    for (uint32_t i = 0; i < count; i++) {
        char *value = NULL;
        if (OTF2_Reader_GetProperty(source->otf2, names[i], &value) == OTF2_SUCCESS)
            g_hash_table_insert(source->properties, g_ascii_strup(names[i], -1), value);
    }
    g_autofree char *description = NULL;
    OTF2_Reader_GetDescription(source->otf2, &description);
    source->description = description ? secrets_mask(description) : NULL;
}

static bool load(struct merge_source *source, const char *anchor, GError **error)
{
    uint64_t size = 0;
    const char *fault = reader_check_file(anchor, &size);
    if (fault)
        return fail(error, "%s %s.", anchor, fault);
    source->otf2 = OTF2_Reader_Open(anchor);
    if (!source->otf2 || OTF2_Reader_SetSerialCollectiveCallbacks(source->otf2) != OTF2_SUCCESS)
        return fail(error, "%s is damaged.", anchor);
    read_properties(source);
    const char *format = g_hash_table_lookup(source->properties, PROPERTY("FORMAT"));
    if (format && g_ascii_strtoull(format, NULL, 10) > NEWEST_FORMAT)
        return fail(error, "%s has format %s, and needs a newer " PROGRAM_NAME ".", anchor, format);

    g_autofree char *path = g_strconcat(source->stem, ".def", NULL);
    guard_begin(path);
    fault = reader_check_file(path, &size);
    if (!fault)
        fault = source_load_definitions(source, size);
    return !fault || fail(error, "%s %s.", path, fault);
}

struct merge_source *source_open(const char *folder, GError **error)
{
    struct merge_source *source = g_new(struct merge_source, 1);
    *source = (struct merge_source){
        .stem = g_build_filename(folder, ARCHIVE_EVENTS, NULL),
        .properties = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .definitions = g_array_new(FALSE, FALSE, sizeof(struct input_definition)),
        .words = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .word_spaces = g_byte_array_new(),
        .strings = g_ptr_array_new(),
        .text = g_string_chunk_new(1 << 16),
    };
    for (int space = 0; space < SPACE_COUNT; space++)
        source->spaces[space] = g_array_new(FALSE, FALSE, sizeof(uint32_t));
    g_autofree char *anchor = g_build_filename(folder, ARCHIVE_ANCHOR, NULL);
    guard_begin(anchor);
    bool loaded = load(source, anchor, error);
    guard_end();
    if (!loaded)
        g_clear_pointer(&source, source_close);
    return source;
}

void source_close(struct merge_source *source)
{
    if (source->otf2) {
        guard_begin(source->stem);
        OTF2_Reader_Close(source->otf2);
        guard_end();
    }
    for (int space = 0; space < SPACE_COUNT; space++) {
        g_array_unref(source->spaces[space]);
        g_clear_pointer(&source->sparse_ids[space], g_hash_table_unref);
    }
    g_array_unref(source->definitions);
    g_array_unref(source->words);
    g_byte_array_unref(source->word_spaces);
    g_ptr_array_unref(source->strings);
    g_string_chunk_free(source->text);
    g_hash_table_unref(source->properties);
    g_free(source->description);
    g_free(source->stem);
    g_free(source);
}

uint64_t source_find_named(const struct merge_source *source, uint8_t space, const char *name)
{
    for (uint32_t i = 0; i < source_count(source, space); i++)
        if (strcmp(source_string(source, source_word(source, space, i, WORD_NAME)), name) == 0)
            return i;
    return UNDEFINED;
}

uint64_t source_attribute_id(const struct merge_source *source, const char *name)
{
    uint64_t index = source_find_named(source, OTF2_TYPE_ATTRIBUTE, name);
    return index == UNDEFINED ? UNDEFINED : source_at(source, OTF2_TYPE_ATTRIBUTE, index)->id;
}

uint64_t source_attribute(const OTF2_AttributeList *list, uint64_t id)
{
    OTF2_Type type;
    OTF2_AttributeValue value;
    if (id == UNDEFINED || !OTF2_AttributeList_TestAttributeByID(list, id) ||
        OTF2_AttributeList_GetAttributeByID(list, id, &type, &value) != OTF2_SUCCESS)
        return UNDEFINED;
    return source_value_bits(type, value);
}

uint64_t source_elapsed(const struct merge_source *source, uint64_t tick)
{
    uint64_t ticks = MIN(tick - MIN(tick, source->first_tick), source->length_ticks);
    if (source->ticks_per_second == NS_PER_S)
        return ticks;
    return (uint64_t)((unsigned __int128)ticks * NS_PER_S / source->ticks_per_second);
}

static bool open_files(struct merge_source *source)
{
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_LOCATION); i++) {
        if (source_word(source, OTF2_TYPE_LOCATION, i, LOCATION_EVENTS) == 0)
            continue;
        guard_renew();
        OTF2_Reader_SelectLocation(source->otf2, source_at(source, OTF2_TYPE_LOCATION, i)->id);
    }
    source->files_are_open = OTF2_Reader_OpenDefFiles(source->otf2) == OTF2_SUCCESS &&
                             OTF2_Reader_OpenEvtFiles(source->otf2) == OTF2_SUCCESS;
    return source->files_are_open;
}

/* Other tools map a location's ids to global ones there, and libotf2 then applies that. Ours are empty. */
static bool read_local_definitions(struct merge_source *source, uint64_t id)
{
    g_autofree char *path = g_strdup_printf("%s/%" PRIu64 ".def", source->stem, id);
    uint64_t size = 0;
    uint64_t count = 0;
    if (source_is_ours(source) || reader_check_file(path, &size))
        return true;
    OTF2_DefReader *file = OTF2_Reader_GetDefReader(source->otf2, id);
    if (!file)
        return false;
    bool sound = OTF2_Reader_ReadLocalDefinitions(source->otf2, file, size, &count) == OTF2_SUCCESS;
    OTF2_Reader_CloseDefReader(source->otf2, file);
    return sound && count < size;
}

static bool read_file(struct merge_source *source, uint64_t id, uint64_t expected,
                      const OTF2_EvtReaderCallbacks *callbacks, void *data)
{
    /* libotf2 parses its whole buffer even when a cut file did not fill it, so have malloc zero it. */
    mallopt(M_PERTURB, 0xff);
    OTF2_EvtReader *file = OTF2_Reader_GetEvtReader(source->otf2, id);
    mallopt(M_PERTURB, 0);
    if (!file)
        return false;
    OTF2_Reader_RegisterEvtCallbacks(source->otf2, file, callbacks, data);
    bool sound = true;
    for (uint64_t count = 0; sound && expected; expected -= count) {
        uint64_t wanted = MIN(GUARD_BATCH, expected);
        guard_renew();
        sound = OTF2_Reader_ReadLocalEvents(source->otf2, file, wanted, &count) == OTF2_SUCCESS &&
                count == wanted;
    }
    /* One record too many shows that damage has turned some bytes into others. */
    if (sound && source_is_ours(source)) {
        OTF2_EvtReaderCallbacks *none = OTF2_EvtReaderCallbacks_New();
        uint64_t surplus = 0;
        OTF2_Reader_RegisterEvtCallbacks(source->otf2, file, none, NULL);
        sound = OTF2_Reader_ReadLocalEvents(source->otf2, file, 1, &surplus) == OTF2_SUCCESS && !surplus;
        OTF2_EvtReaderCallbacks_Delete(none);
    }
    OTF2_Reader_CloseEvtReader(source->otf2, file);
    return sound;
}

bool source_read_events(struct merge_source *source, uint32_t location,
                        const OTF2_EvtReaderCallbacks *callbacks, void *data, OTF2_ErrorCallback on_error)
{
    uint64_t id = source_at(source, OTF2_TYPE_LOCATION, location)->id;
    uint64_t expected = source_word(source, OTF2_TYPE_LOCATION, location, LOCATION_EVENTS);
    if (expected == 0)
        return true;
    g_autofree char *path = g_strdup_printf("%s/%" PRIu64 ".evt", source->stem, id);
    uint64_t size = 0;
    if (reader_check_file(path, &size))
        return false;
    guard_begin(path);
    if (on_error)
        OTF2_Error_RegisterCallback(on_error, NULL);
    /* At the end of a cut file libotf2 starts over on an earlier chunk, so a count must end the reading. */
    bool sound = (source->files_are_open || open_files(source)) && read_local_definitions(source, id) &&
                 read_file(source, id, MIN(expected, size), callbacks, data) && expected <= size;
    guard_end();
    return sound;
}
