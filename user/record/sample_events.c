#include "record/sample_events.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "record/sample_timers.h"

/* Leaves the kernel's periods, which are signed, far from their end. */
#define PERIOD_MOST (UINT64_C(1) << 40)

struct cpu_events {
    int descriptors[SAMPLE_TIMERS]; /* all but the first only for a clock, and once they are needed */
    int side_band;                  /* not ours */
    struct sample_timers timers;
    bool stays_regular; /* as more events could not be had */
};

struct sample_events {
    struct event event;
    const struct bpf_program *program;
    GRand *random;
    bool enabled;
    unsigned cpu_count;
    struct cpu_events cpus[];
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
    struct sample_events *events = g_malloc0(sizeof *events + cpu_count * sizeof(struct cpu_events));
    events->event = sampling_event(config);
    if (event_counts_time(&config->event)) {
        events->event.attr.exclude_idle = !on_idle;
        events->event.attr.freq = false;
        events->event.attr.sample_period = sample_events_period(config);
    }
    events->program = program;
    events->random = g_rand_new();
    events->cpu_count = cpu_count;
    for (unsigned cpu = 0; cpu < cpu_count; cpu++)
        for (unsigned timer = 0; timer < SAMPLE_TIMERS; timer++)
            events->cpus[cpu].descriptors[timer] = -1;
    return events;
}

static void close_cpu(struct cpu_events *cpu)
{
    for (unsigned timer = 0; timer < SAMPLE_TIMERS; timer++)
        io_close(&cpu->descriptors[timer]);
}

void sample_events_free(struct sample_events *events)
{
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        close_cpu(&events->cpus[cpu]);
    g_rand_free(events->random);
    g_free(events);
}

static bool is_tracepoint(const struct sample_events *events)
{
    return events->event.attr.type == PERF_TYPE_TRACEPOINT;
}

static bool connect_event(const struct sample_events *events, int event, int side_band)
{
    return ioctl(event, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(events->program)) == 0 &&
           (is_tracepoint(events) || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, side_band) == 0);
}

/* Gives the chosen events their periods anew, or stops them. */
static void set_periods(const struct sample_events *events, const struct cpu_events *cpu, unsigned chosen)
{
    for (unsigned timer = 0; timer < SAMPLE_TIMERS; timer++) {
        int event = cpu->descriptors[timer];
        const uint64_t *period = &cpu->timers.periods[timer];
        if (event < 0 || !(chosen & 1U << timer))
            continue;
        if (*period && !is_tracepoint(events))
            ioctl(event, PERF_EVENT_IOC_PERIOD, period);
        bool runs = events->enabled && (*period || timer == 0);
        ioctl(event, runs ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

static void start_anew(const struct sample_events *events, struct cpu_events *cpu)
{
    sample_timers_init(&cpu->timers, events->event.attr.sample_period, clock_now());
    set_periods(events, cpu, ALL_SAMPLE_TIMERS);
}

bool sample_events_open(struct sample_events *events, unsigned cpu, int side_band, GError **error)
{
    /* A tracepoint's program runs on every CPU, once it is attached on one. */
    struct cpu_events *own = &events->cpus[is_tracepoint(events) ? 0 : cpu];
    int *slot = &own->descriptors[0];
    if (*slot >= 0)
        return true;
    *slot = event_open(&events->event.attr, -1, (int)cpu);
    if (*slot < 0 && is_other_cpus_event(&events->event)) {
        message_notice("CPU %u is not sampled: it has no event '%s'.", cpu, events->event.name);
        return true;
    }
    if (*slot < 0)
        return event_explain_failure(&events->event, errno, error);
    own->side_band = side_band;
    sample_timers_init(&own->timers, events->event.attr.sample_period, clock_now());
    if (!connect_event(events, *slot, side_band) ||
        (events->enabled && ioctl(*slot, PERF_EVENT_IOC_ENABLE, 0) != 0)) {
        io_close(slot);
        return fail(error, "cannot sample '%s' with BPF: %s.\nTry another event; --list-events shows them.",
                    events->event.name, g_strerror(errno));
    }
    return true;
}

void sample_events_close(struct sample_events *events, unsigned cpu)
{
    if (!is_tracepoint(events))
        close_cpu(&events->cpus[cpu]);
}

void sample_events_set_enabled(struct sample_events *events, bool enabled)
{
    events->enabled = enabled;
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        start_anew(events, &events->cpus[cpu]);
}

/* False with errno. */
static bool open_other_timers(struct sample_events *events, unsigned cpu)
{
    struct cpu_events *own = &events->cpus[cpu];
    for (int *slot = &own->descriptors[1]; slot < own->descriptors + SAMPLE_TIMERS; slot++) {
        if (*slot >= 0)
            continue;
        *slot = event_open(&events->event.attr, -1, (int)cpu);
        if (*slot < 0 || !connect_event(events, *slot, own->side_band)) {
            io_close(slot);
            return false;
        }
    }
    return true;
}

void sample_events_follow_sleeps(struct sample_events *events, unsigned cpu, uint64_t sleeps)
{
    struct cpu_events *own = &events->cpus[cpu];
    if (!events->enabled || !event_counts_time(&events->event) || own->descriptors[0] < 0 ||
        own->stays_regular)
        return;
    struct sample_timers timers = own->timers;
    unsigned changed = sample_timers_update(&timers, sleeps, clock_now(), events->random);
    if (changed && !open_other_timers(events, cpu)) {
        /* A CPU that has gone offline is about to be closed. */
        own->stays_regular = errno != ENODEV;
        if (own->stays_regular)
            message_warning("CPU %u keeps one regular timer, which may miss short bursts of work: %s.", cpu,
                            g_strerror(errno));
        return;
    }
    own->timers = timers;
    set_periods(events, own, changed);
}

bool sample_events_slow_down(struct sample_events *events)
{
    struct perf_event_attr *attr = &events->event.attr;
    if (is_tracepoint(events))
        return true;
    if (attr->freq ? attr->sample_freq < 2 : attr->sample_period > PERIOD_MOST)
        return false;
    attr->sample_period = attr->freq ? attr->sample_freq / 2 : 2 * attr->sample_period;
    for (unsigned cpu = 0; cpu < events->cpu_count; cpu++)
        start_anew(events, &events->cpus[cpu]);
    return true;
}
