/* Each CPU's frequency. Where firmware controls it there is no cpufreq, and x86 still shows it in cpuinfo. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "features/metrics/config.h"
#include "record/polling/polled.h"

enum {
    KILO = 3
};

static const struct series_member member = {.name = "frequency",
                                            .description = "the CPU's clock",
                                            .unit = "Hz",
                                            .kind = SERIES_LEVEL,
                                            .exponent = KILO};
static const struct series_class class = {.location = "frequency", .members = &member, .member_count = 1};

struct polled_frequency {
    struct series *series;
    uint64_t khz; /* 0 when unknown */
};

struct frequency_reader {
    struct series_log *log;
    bool has_cpufreq;
    unsigned cpu_count;
    struct polled_frequency cpus[];
};

static bool read_cpufreq(struct frequency_reader *reader)
{
    bool has_one = false;
    for (unsigned cpu = 0; cpu < reader->cpu_count; cpu++) {
        g_autofree char *text =
            kernel_file_read("/sys/devices/system/cpu/cpu%u/cpufreq/scaling_cur_freq", cpu);
        reader->cpus[cpu].khz = text ? strtoull(text, NULL, 10) : 0;
        has_one |= reader->cpus[cpu].khz != 0;
    }
    return has_one;
}

static bool read_cpuinfo(struct frequency_reader *reader)
{
    for (unsigned cpu = 0; cpu < reader->cpu_count; cpu++)
        reader->cpus[cpu].khz = 0;
    g_autofree char *text = kernel_file_read("/proc/cpuinfo");
    bool has_one = false;
    unsigned long cpu = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        const char *colon = strchr(line, ':');
        if (colon && g_str_has_prefix(line, "processor")) {
            cpu = strtoul(colon + 1, NULL, 10);
        } else if (colon && g_str_has_prefix(line, "cpu MHz") && cpu < reader->cpu_count) {
            reader->cpus[cpu].khz = (uint64_t)llround(g_ascii_strtod(colon + 1, NULL) * 1e3);
            has_one = true;
        }
    }
    return has_one;
}

static void read_frequencies(void *state, G_GNUC_UNUSED enum poll_reason reason)
{
    struct frequency_reader *reader = state;
    if (reader->has_cpufreq)
        read_cpufreq(reader);
    else
        read_cpuinfo(reader);
    for (unsigned number = 0; number < reader->cpu_count; number++) {
        struct polled_frequency *cpu = &reader->cpus[number];
        if (cpu->khz == 0)
            continue;
        if (!cpu->series)
            cpu->series = series_new(reader->log, &class,
                                     (struct series_subject){.scope = SERIES_OF_CPU, .number = number});
        series_put(cpu->series, &cpu->khz);
    }
}

static void *create(struct poller_setup *setup, GError **error)
{
    unsigned cpu_count = setup->source->cpu_count;
    struct frequency_reader *reader = g_malloc0(sizeof *reader + cpu_count * sizeof *reader->cpus);
    reader->log = setup->log;
    reader->cpu_count = cpu_count;
    reader->has_cpufreq = read_cpufreq(reader);
    if (reader->has_cpufreq)
        return reader;
    if (!read_cpuinfo(reader)) {
        fail(error,
             "cannot record the CPU frequency: neither cpufreq nor /proc/cpuinfo shows it (usual in a VM).\n"
             "Load the CPU's cpufreq driver, or leave out --cpu-frequency.");
        g_free(reader);
        return NULL;
    }
    g_autofree char *cpuinfo = kernel_file_read("/proc/cpuinfo");
    if (!cpuinfo || !strstr(cpuinfo, " aperfmperf"))
        series_log_notice(
            setup->log,
            "the CPU frequency is the nominal one: this machine cannot measure it (usual in a VM).");
    return reader;
}

static bool is_wanted(const struct record_config *config)
{
    return metric_config(config)->frequency;
}

const struct poller frequency_poller = {.name = "the CPU frequency",
                                        .is_wanted = is_wanted,
                                        .create = create,
                                        .read = read_frequencies,
                                        .destroy = g_free};
