/* Telling a journal the functions that its calls refer to. */
#pragma once

#include "format/calls.h"
#include "journal/writer.h"

/* Into the session's stream. Probed functions are numbered from FIRST_PROBED_FUNCTION to 65,535. */
static inline void journal_append_function(struct journal_stream *session, uint32_t number,
                                           enum function_kind kind, const char *name, const char *group)
{
    journal_append(session,
                   &(struct journal_entry){.kind = ENTRY_FUNCTION,
                                           ENTRY_FIELDS([FUNCTION_NUMBER] = number, [FUNCTION_KIND] = kind),
                                           .texts = {name, group}});
}
