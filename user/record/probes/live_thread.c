#include "record/probes/live_thread.h"

#include <signal.h>
#include <string.h>

#include "base/io.h"
#include "base/kernel_files.h"
#include "base/proc.h"

enum {
    /* Of /proc/PID/stat, counted from the one after the name. */
    FLAGS_FIELD = 6,
    PENDING_SIGNALS_FIELD = 28,

    PF_EXITING = 0x4,
    PF_SIGNALED = 0x400,
};

uint32_t live_thread_of(uint32_t pid)
{
    AUTO_CLOSE int folder = proc_open_process(pid);
    g_autofree char *stat = folder < 0 ? NULL : kernel_file_read("/proc/self/fd/%d/stat", folder);
    const char *name_end = stat ? strrchr(stat, ')') : NULL;
    if (!name_end || !name_end[1])
        return 0;
    g_auto(GStrv) fields = g_strsplit(name_end + 2, " ", -1);
    /* exit() and exec end the other threads by SIGKILL. */
    if (g_strv_length(fields) <= PENDING_SIGNALS_FIELD ||
        (g_ascii_strtoull(fields[FLAGS_FIELD], NULL, 10) & (PF_EXITING | PF_SIGNALED)) ||
        (g_ascii_strtoull(fields[PENDING_SIGNALS_FIELD], NULL, 10) & 1U << (SIGKILL - 1)))
        return 0;
    return (uint32_t)g_ascii_strtoull(stat, NULL, 10);
}
