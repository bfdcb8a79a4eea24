#include "format/archive_writer.h"

#include <glib.h>

#include "base/message.h"
#include "base/varint.h"
#include "format/folder_files.h"

enum {
    RECORD_OVERHEAD_BYTES = 65536
};

static _Thread_local bool is_flushing;

bool archive_writer_is_flushing(void)
{
    return is_flushing;
}

static OTF2_FlushType begin_flush(G_GNUC_UNUSED void *context, G_GNUC_UNUSED OTF2_FileType type,
                                  G_GNUC_UNUSED OTF2_LocationRef location, G_GNUC_UNUSED void *caller,
                                  G_GNUC_UNUSED bool final)
{
    is_flushing = true;
    return OTF2_FLUSH;
}

/* Refusing a second chunk makes OTF2 write the first; left to itself it would buffer 128 MiB. */
static void *allocate_one_chunk(G_GNUC_UNUSED void *context, G_GNUC_UNUSED OTF2_FileType type,
                                G_GNUC_UNUSED OTF2_LocationRef location, void **chunk, uint64_t size)
{
    if (*chunk)
        return NULL;
    *chunk = g_malloc(size);
    return *chunk;
}

/* Every flush ends here. */
static void free_chunk(G_GNUC_UNUSED void *context, G_GNUC_UNUSED OTF2_FileType type,
                       G_GNUC_UNUSED OTF2_LocationRef location, void **chunk, G_GNUC_UNUSED bool final)
{
    is_flushing = false;
    g_clear_pointer(chunk, g_free);
}

OTF2_Archive *archive_writer_open(const char *folder, uint64_t largest_group)
{
    static const OTF2_FlushCallbacks flush = {.otf2_pre_flush = begin_flush};
    static const OTF2_MemoryCallbacks memory = {allocate_one_chunk, free_chunk};
    /* A group must fit one chunk, and readers take a chunk for each location. */
    uint64_t definition_chunk =
        CLAMP(largest_group * VARINT_MAX + RECORD_OVERHEAD_BYTES, OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_MAX);
    OTF2_Archive *archive =
        OTF2_Archive_Open(folder, ARCHIVE_EVENTS, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN, definition_chunk,
                          OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(archive, &flush, NULL);
    OTF2_Archive_SetMemoryCallbacks(archive, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive);
    OTF2_Archive_SetCreator(archive, PROGRAM_NAME " " VERSION);
    return archive;
}

uint64_t archive_writer_close_location(OTF2_Archive *archive, OTF2_EvtWriter *writer)
{
    uint64_t count = 0;
    OTF2_LocationRef location = 0;
    OTF2_EvtWriter_GetNumberOfEvents(writer, &count);
    OTF2_EvtWriter_GetLocationID(writer, &location);
    OTF2_Archive_CloseEvtWriter(archive, writer);
    /* Readers expect the file, though all our definitions are global. */
    OTF2_Archive_CloseDefWriter(archive, OTF2_Archive_GetDefWriter(archive, location));
    return count;
}
