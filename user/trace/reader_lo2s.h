/*
 * Makes lo2s's archives look like ours. There a thread is a calling context, which is entered while it runs
 * and is the root of its samples; ids are only in names, and the sampled event only in the command line.
 */
#pragma once

#include "trace/reader_events.h"

/* Before the definitions. NULL unless lo2s wrote the archive. */
struct lo2s *lo2s_new(const struct reader *reader);
void lo2s_free(struct lo2s *lo2s);

/* While they are read. The members are ids of regions that exist. */
void lo2s_add_region_group(struct reader *reader, const char *name, OTF2_Paradigm paradigm, uint32_t count,
                           const uint64_t *members);

/* After them, and after the description. */
void lo2s_finish_definitions(struct reader *reader);

void lo2s_begin_visit(struct lo2s *lo2s);
void lo2s_begin_location(struct stream *stream);

/* Each of these follows stream_advance(). */
void lo2s_begin_thread(struct stream *stream);
void lo2s_end_thread(struct stream *stream);
/* False for a context that is no thread or process, and so for the visitor. */
bool lo2s_take_context(struct stream *stream, const struct trace_context *context, bool enters);
