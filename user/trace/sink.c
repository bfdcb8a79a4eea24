#include "trace/sink.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/message.h"
#include "base/tree.h"
#include "format/archive_writer.h"

static const char *open_folder;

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
    return archive_writer_is_flushing() ? watch_all(data, file, line, function, code, format, arguments)
                                        : code;
}

void sink_open(struct sink *sink, const char *folder, uint64_t largest_group)
{
    open_folder = folder;
    signal(SIGXFSZ, SIG_IGN);
    OTF2_Error_RegisterCallback(watch_all, NULL);
    sink->archive = archive_writer_open(folder, largest_group);
    OTF2_Archive_OpenEvtFiles(sink->archive);
    OTF2_Archive_OpenDefFiles(sink->archive);
    sink->definitions = OTF2_Archive_GetGlobalDefWriter(sink->archive);
}

uint64_t sink_close_location(struct sink *sink, OTF2_EvtWriter *writer)
{
    /* It may be called from within the reader's guard. */
    OTF2_ErrorCallback earlier = OTF2_Error_RegisterCallback(watch_all, NULL);
    uint64_t count = archive_writer_close_location(sink->archive, writer);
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
