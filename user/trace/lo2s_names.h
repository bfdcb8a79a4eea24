/* What lo2s says only in names and in its command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Of "comm (tid)", for g_free. The tid is 0 for the idle task, and TRACE_ABSENT where there is none. */
char *lo2s_split_thread_name(const char *name, int64_t *tid);

/* TRACE_ABSENT for a location that is no thread's. All but that of its samples are aside. */
int64_t lo2s_location_tid(const char *name, bool *is_aside);

/* The value of -e, for g_free; NULL for the default, which depends on the machine. */
char *lo2s_sampled_event(const char *command_line);
