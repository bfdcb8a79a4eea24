/*
 * How libotf2 is set up for every archive that we write. Failures arrive only at the callback that the caller
 * has given to OTF2_Error_RegisterCallback().
 */
#pragma once

#include <otf2/otf2.h>
#include <stdbool.h>

/* `largest_group` counts the members of the largest group that will be defined. */
OTF2_Archive *archive_writer_open(const char *folder, uint64_t largest_group);

/* Writes the rest of the location's files, and gives the number of its events. */
uint64_t archive_writer_close_location(OTF2_Archive *archive, OTF2_EvtWriter *writer);

/* True while this thread writes a chunk out, so that an error callback can tell a write from a read. */
bool archive_writer_is_flushing(void);
