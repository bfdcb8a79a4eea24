#include "sources/sample_events.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"

/* Leaves the kernel's periods, which are signed, far from their end. */
#define PERIOD_MOST (UINT64_C(1) << 40)

struct sample_events {
    struct event event;
    const struct bpf_program *program;
    bool enabled;
    unsigned cpu_count;
    int descriptors[];
};

uint64_t sample_events_period(const struct sampling_config *config)
{
    if (config->period == 0 && event_counts_time(&config->event))
        return NS_PER_S / config->frequency;
    return config->period;
}

static struct event sampling_event(const struct sampling_config *config)
{
    struct event event = config->event;
    event.attr.size = sizeof event.attr;
    event.attr.disabled = true;
    event.attr.freq = config->period == 0;
    event.attr.sample_period = event.attr.freq ? config->frequency : config->period;
    /* Reports of throttling share the side band's ring, and so its clock and layout. */
    event.attr.use_clockid = true;
    event.attr.clockid = CLOCK_MONOTONIC;
    event.attr.sample_id_all = true;
    event.attr.sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    /* The kernel cannot unwind from a precise event's registers, so it gives BPF perf's own call chain. */
    if (event.attr.precise_ip)
        event.attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
    /* The BPF program counts a tracepoint's hits itself. */
    if (event.attr.type == PERF_TYPE_TRACEPOINT)
        event.attr.sample_period = 0;
    return event;
}

/* After a failure to open it. On a hybrid machine, each kind of core has its own events. */
static bool is_other_cpus_event(const struct event *event)
{
    return errno == ENOENT && event->attr.type != PERF_TYPE_SOFTWARE &&
           event->attr.type != PERF_TYPE_TRACEPOINT;
}

bool sample_events_check(const struct sampling_config *config, GError **error)
{
    struct event event = sampling_event(config);
    int pid = -1;
    AUTO_CLOSE int descriptor = event_open(&event.attr, pid, sched_getcpu());
    /* Then only one's own processes can be sampled, and perhaps only outside the kernel. */
    if (descriptor < 0 && errno == EACCES) {
        descriptor = event_open(&event.attr, pid = 0, sched_getcpu());
        if (descriptor < 0 && errno == EACCES) {
            event.attr.exclude_kernel = event.attr.exclude_hv = true;
            descriptor = event_open(&event.attr, pid, sched_getcpu());
        }
    }
    int failure = errno;
    bool elsewhere = descriptor < 0 && is_other_cpus_event(&event);
    for (int cpu = 0; elsewhere && descriptor < 0 && cpu < get_nprocs_conf(); cpu++)
        descriptor = event_open(&event.attr, pid, cpu);
    return descriptor >= 0 || event_explain_failure(&event, failure, error);
}

struct sample_events *sample_events_new(const struct sampling_config *config,
                                        const struct bpf_program *program, unsigned cpu_count, bool on_idle)
{
    struct sample_events *events = g_malloc0(sizeof *events + cpu_count * sizeof(int));
    events->event = sampling_event(config);
    events->event.attr.exclude_idle = !on_idle && event_counts_time(&config->event);
    events->program = program;
    events->cpu_count = cpu_count;
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        events->descriptors[cpu] = -1;
    return events;
}

void sample_events_free(struct sample_events *events)
{
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        io_close(&events->descriptors[cpu]);
    g_free(events);
}

bool sample_events_open(struct sample_events *events, unsigned cpu, int side_band, GError **error)
{
    /* A tracepoint's program runs on every CPU, once it is attached on one. */
    bool is_tracepoint = events->event.attr.type == PERF_TYPE_TRACEPOINT;
    int *slot = &events->descriptors[is_tracepoint ? 0 : cpu];
    if (*slot >= 0)
        return true;
    *slot = event_open(&events->event.attr, -1, (int)cpu);
    if (*slot < 0 && is_other_cpus_event(&events->event)) {
        message_notice("CPU %u is not sampled: it has no event '%s'.", cpu, events->event.name);
        return true;
    }
    if (*slot < 0)
        return event_explain_failure(&events->event, errno, error);
    if (ioctl(*slot, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(events->program)) != 0 ||
        (!is_tracepoint && ioctl(*slot, PERF_EVENT_IOC_SET_OUTPUT, side_band) != 0) ||
        (events->enabled && ioctl(*slot, PERF_EVENT_IOC_ENABLE, 0) != 0)) {
        io_close(slot);
        return fail(error, "cannot sample '%s' with BPF: %s.\nTry another event; --list-events shows them.",
                    events->event.name, g_strerror(errno));
    }
    return true;
}

void sample_events_close(struct sample_events *events, unsigned cpu)
{
    if (events->event.attr.type != PERF_TYPE_TRACEPOINT)
        io_close(&events->descriptors[cpu]);
}

void sample_events_set_enabled(struct sample_events *events, bool enabled)
{
    events->enabled = enabled;
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        if (events->descriptors[cpu] >= 0)
            ioctl(events->descriptors[cpu], enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

bool sample_events_slow_down(struct sample_events *events)
{
    struct perf_event_attr *attr = &events->event.attr;
    if (attr->type == PERF_TYPE_TRACEPOINT)
        return true;
    /* The kernel has made a period of a clock's frequency, and takes only periods from then on. */
    if (attr->freq && event_counts_time(&events->event)) {
        attr->freq = false;
        attr->sample_period = NS_PER_S / attr->sample_freq;
    }
    if (attr->freq ? attr->sample_freq < 2 : attr->sample_period > PERIOD_MOST)
        return false;
    attr->sample_period = attr->freq ? attr->sample_freq / 2 : 2 * attr->sample_period;
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        if (events->descriptors[cpu] >= 0)
            ioctl(events->descriptors[cpu], PERF_EVENT_IOC_PERIOD, &attr->sample_period);
    return true;
}
