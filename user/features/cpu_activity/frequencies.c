#include "features/cpu_activity/frequencies.h"

#include <fcntl.h>
#include <glib.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/io.h"
#include "format/cpu_activity.h"

enum {
    NUMBER_BYTES = 32,
    CHUNK_BYTES = 4096,
    KILOHERTZ_PER_MEGAHERTZ = 1000,
};

/* The files stay open: closing one starts a grace period, and that wakes CPUs. */
struct cpu_frequency {
    int file; /* -1 without a cpufreq driver */
    uint32_t polled;
    uint32_t announced;
    uint64_t announced_at;
};

struct frequencies {
    int cpuinfo; /* -1 unless some CPU has no driver */
    unsigned count;
    GMutex announcing;
    struct cpu_frequency cpus[];
};

struct frequencies *frequencies_new(unsigned cpu_count)
{
    struct frequencies *frequencies =
        g_malloc0(sizeof *frequencies + cpu_count * sizeof(struct cpu_frequency));
    frequencies->count = cpu_count;
    frequencies->cpuinfo = -1;
    g_mutex_init(&frequencies->announcing);
    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        g_autofree char *path =
            g_strdup_printf("/sys/devices/system/cpu/cpu%u/cpufreq/scaling_cur_freq", cpu);
        frequencies->cpus[cpu].file = open(path, O_RDONLY | O_CLOEXEC);
        if (frequencies->cpus[cpu].file < 0 && frequencies->cpuinfo < 0)
            frequencies->cpuinfo = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
    }
    return frequencies;
}

void frequencies_free(struct frequencies *frequencies)
{
    for (unsigned cpu = 0; cpu < frequencies->count; cpu++)
        io_close(&frequencies->cpus[cpu].file);
    io_close(&frequencies->cpuinfo);
    g_mutex_clear(&frequencies->announcing);
    g_free(frequencies);
}

static void append(struct journal_stream *stream, uint64_t time, uint32_t cpu, uint32_t kilohertz)
{
    journal_append(stream, &(struct journal_entry){
                               .kind = ENTRY_FREQUENCY,
                               .time = time,
                               ENTRY_FIELDS([FREQUENCY_CPU] = cpu, [FREQUENCY_KILOHERTZ] = kilohertz),
                           });
}

static void note_polled(struct frequencies *frequencies, struct journal_stream *stream, uint64_t time,
                        unsigned cpu, uint32_t kilohertz)
{
    struct cpu_frequency *own = &frequencies->cpus[cpu];
    if (!kilohertz || own->announced || kilohertz == own->polled)
        return;
    own->polled = kilohertz;
    append(stream, time, cpu, kilohertz);
}

static void poll_cpuinfo(struct frequencies *frequencies, struct journal_stream *stream, uint64_t time)
{
    g_autoptr(GString) text = g_string_new(NULL);
    char chunk[CHUNK_BYTES];
    for (ssize_t size; (size = pread(frequencies->cpuinfo, chunk, sizeof chunk, (off_t)text->len)) > 0;)
        g_string_append_len(text, chunk, size);
    unsigned long cpu = ULONG_MAX;
    char *rest = text->str;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *colon = strchr(line, ':');
        if (colon && g_str_has_prefix(line, "processor"))
            cpu = strtoul(colon + 1, NULL, 10);
        else if (colon && g_str_has_prefix(line, "cpu MHz") && cpu < frequencies->count &&
                 frequencies->cpus[cpu].file < 0)
            note_polled(frequencies, stream, time, (unsigned)cpu,
                        (uint32_t)(g_ascii_strtod(colon + 1, NULL) * KILOHERTZ_PER_MEGAHERTZ + 0.5));
    }
}

void frequencies_poll(struct frequencies *frequencies, struct journal_stream *stream, uint64_t now)
{
    for (unsigned cpu = 0; cpu < frequencies->count; cpu++) {
        const struct cpu_frequency *own = &frequencies->cpus[cpu];
        char text[NUMBER_BYTES] = "";
        if (own->file >= 0 && !own->announced && pread(own->file, text, sizeof text - 1, 0) > 0)
            note_polled(frequencies, stream, now, cpu, (uint32_t)strtoul(text, NULL, 10));
    }
    if (frequencies->cpuinfo >= 0)
        poll_cpuinfo(frequencies, stream, now);
}

void frequencies_append_first(struct frequencies *frequencies, struct journal_stream *stream)
{
    for (unsigned cpu = 0; cpu < frequencies->count; cpu++) {
        frequencies->cpus[cpu].polled = 0;
        if (frequencies->cpus[cpu].announced)
            append(stream, 0, cpu, frequencies->cpus[cpu].announced);
    }
    frequencies_poll(frequencies, stream, 0);
}

void frequencies_announce(struct frequencies *frequencies, struct journal_stream *stream, uint64_t time,
                          uint32_t cpu, uint32_t kilohertz)
{
    /* Any CPU may set another's frequency, and their rings are read in no order. */
    g_mutex_lock(&frequencies->announcing);
    if (cpu < frequencies->count && time >= frequencies->cpus[cpu].announced_at) {
        frequencies->cpus[cpu].announced = kilohertz;
        frequencies->cpus[cpu].announced_at = time;
    }
    g_mutex_unlock(&frequencies->announcing);
    append(stream, time, cpu, kilohertz);
}
