#include "record/loop/confinement.h"

#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/kernel_files.h"
#include "base/proc.h"
#include "base/units.h"
#include "format/entries.h"

#define LOAD_WINDOW NS_PER_S

struct confinement {
    cpu_set_t allowed[(1 << STREAM_CPU_BITS) / CPU_SETSIZE];
    uint64_t window_start;
    uint64_t cpu_time; /* then */
};

/* Later threads and the conversions of --rotate inherit it. */
static void move_threads(const struct confinement *to)
{
    AUTO_CLOSE int process = proc_open_process((uint32_t)getpid());
    g_auto(GStrv) threads = kernel_folder_list("/proc/self/fd/%d/task", process);
    for (char **thread = threads; *thread; thread++)
        sched_setaffinity((pid_t)strtol(*thread, NULL, 10), sizeof to->allowed, to->allowed);
}

struct confinement *confinement_begin(unsigned cpu)
{
    struct confinement *before = g_new0(struct confinement, 1);
    sched_getaffinity(0, sizeof before->allowed, before->allowed);
    struct confinement home = {0};
    CPU_SET_S(cpu, sizeof home.allowed, home.allowed);
    move_threads(&home);
    return before;
}

void confinement_end(struct confinement *confinement)
{
    move_threads(confinement);
    g_free(confinement);
}

bool confinement_is_tight(struct confinement *confinement, uint64_t now)
{
    if (now < confinement->window_start + LOAD_WINDOW)
        return false;
    uint64_t cpu_time = clock_cpu_time();
    bool tight = cpu_time - confinement->cpu_time > (now - confinement->window_start) / 2;
    confinement->window_start = now;
    confinement->cpu_time = cpu_time;
    return tight;
}
