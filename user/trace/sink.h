/*
 * A new archive, for those who make one from another. libotf2 cannot go on after a failed write, so such a
 * failure removes the folder and ends the process with a message. There is one sink at a time.
 */
#pragma once

#include <glib.h>
#include <otf2/otf2.h>

struct sink {
    OTF2_Archive *archive;
    OTF2_GlobalDefWriter *definitions;
};

/* The folder exists, and is ours to remove. `largest_group` counts members. */
void sink_open(struct sink *sink, const char *folder, uint64_t largest_group);
/* Gives the archive's size, once it is on the disk. */
uint64_t sink_close(struct sink *sink);

/* Gives the number of its events. */
uint64_t sink_close_location(struct sink *sink, OTF2_EvtWriter *writer);

/* To be registered wherever the reader's guard would silence a failure of writing. */
OTF2_ErrorCode sink_watch_writes(void *data, const char *file, uint64_t line, const char *function,
                                 OTF2_ErrorCode code, const char *format, va_list arguments);
