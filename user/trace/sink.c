#include "trace/sink.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"
#include "base/varint.h"
#include "format/folder_files.h"

enum {
    RECORD_OVERHEAD_BYTES = 65536
};

static const char *open_folder;
static bool is_flushing;

static _Noreturn void give_up(const char *reason)
{
    g_autoptr(GError) error = NULL;
    fail(&error, "cannot write the archive in '%s': %s.\nFree some space, or give -o another place.",
         open_folder, reason);
    message_error(error);
    tree_remove(open_folder);
    _exit(EXIT_FAILED);
}

static OTF2_ErrorCode watch_all(G_GNUC_UNUSED void *data, G_GNUC_UNUSED const char *file,
                                G_GNUC_UNUSED uint64_t line, G_GNUC_UNUSED const char *function,
                                OTF2_ErrorCode code, G_GNUC_UNUSED const char *format,
                                G_GNUC_UNUSED va_list arguments)
{
    if (code > OTF2_SUCCESS)
        give_up(OTF2_Error_GetDescription(code));
    return code;
}

OTF2_ErrorCode sink_watch_writes(void *data, const char *file, uint64_t line, const char *function,
                                 OTF2_ErrorCode code, const char *format, va_list arguments)
{
    return is_flushing ? watch_all(data, file, line, function, code, format, arguments) : code;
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

void sink_open(struct sink *sink, const char *folder, uint64_t largest_group)
{
    static const OTF2_FlushCallbacks flush = {.otf2_pre_flush = begin_flush};
    static const OTF2_MemoryCallbacks memory = {allocate_one_chunk, free_chunk};
    open_folder = folder;
    signal(SIGXFSZ, SIG_IGN);
    OTF2_Error_RegisterCallback(watch_all, NULL);
    /* A group must fit one chunk, and readers take a chunk for each location. */
    uint64_t definition_chunk =
        CLAMP(largest_group * VARINT_MAX + RECORD_OVERHEAD_BYTES, OTF2_CHUNK_SIZE_MIN, OTF2_CHUNK_SIZE_MAX);
    sink->archive = OTF2_Archive_Open(folder, ARCHIVE_EVENTS, OTF2_FILEMODE_WRITE, OTF2_CHUNK_SIZE_MIN,
                                      definition_chunk, OTF2_SUBSTRATE_POSIX, OTF2_COMPRESSION_NONE);
    OTF2_Archive_SetFlushCallbacks(sink->archive, &flush, NULL);
    OTF2_Archive_SetMemoryCallbacks(sink->archive, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(sink->archive);
    OTF2_Archive_SetCreator(sink->archive, PROGRAM_NAME " " VERSION);
    OTF2_Archive_OpenEvtFiles(sink->archive);
    OTF2_Archive_OpenDefFiles(sink->archive);
    sink->definitions = OTF2_Archive_GetGlobalDefWriter(sink->archive);
}

uint64_t sink_close_location(struct sink *sink, OTF2_EvtWriter *writer)
{
    uint64_t count = 0;
    OTF2_LocationRef location = 0;
    /* It may be called from within the reader's guard. */
    OTF2_ErrorCallback earlier = OTF2_Error_RegisterCallback(watch_all, NULL);
    OTF2_EvtWriter_GetNumberOfEvents(writer, &count);
    OTF2_EvtWriter_GetLocationID(writer, &location);
    OTF2_Archive_CloseEvtWriter(sink->archive, writer);
    /* Readers expect the file, though all our definitions are global. */
    OTF2_Archive_CloseDefWriter(sink->archive, OTF2_Archive_GetDefWriter(sink->archive, location));
    OTF2_Error_RegisterCallback(earlier, NULL);
    return count;
}

uint64_t sink_close(struct sink *sink)
{
    uint64_t size = 0;
    OTF2_Archive_CloseEvtFiles(sink->archive);
    OTF2_Archive_CloseDefFiles(sink->archive);
    /* The anchor comes last: with it, the archive is whole. */
    OTF2_Archive_CloseGlobalDefWriter(sink->archive, sink->definitions);
    OTF2_Archive_Close(sink->archive);
    OTF2_Error_RegisterCallback(NULL, NULL);
    if (!tree_sync(open_folder, &size))
        give_up(g_strerror(errno));
    return size;
}
