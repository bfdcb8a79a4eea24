#include "record/perf_feed/rings.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/io.h"
#include "base/message.h"
#include "base/units.h"
#include "record/cpus.h"
#include "record/perf_feed/stacks.h"
#include "record/sample_events.h"

/* Of a CPU's ring of samples. With the other two, 256 KiB fit the default of kernel.perf_event_mlock_kb. */
#define RING_MOST_BYTES (4 * MIB)
#define RING_USUAL_BYTES (256 * KIB)
#define RING_SPARE_BYTES (128 * KIB)
#define RING_LEAST_BYTES (64 * KIB)
#define ALL_RINGS_BYTES (128 * MIB)

enum {
    WAKES_PER_RING = 4
};

static bool is_recorded(const struct record_config *config, enum perf_feed_class kind)
{
    return kind == PERF_RING_TASKS ||
           (kind == PERF_RING_SWITCHES ? config->scheduling : config->sampling.enabled);
}

static struct perf_event_attr bare_event(void)
{
    return (struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .exclude_kernel = true,
                                    .exclude_hv = true,
                                    .disabled = true,
                                    .use_clockid = true,
                                    .clockid = CLOCK_MONOTONIC};
}

/* Clusters run old kernels. The two features that are asked for here came with 5.12 and 6.0. */
static bool kernel_takes(struct perf_event_attr attr)
{
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.exclude_kernel = attr.disabled = true;
    AUTO_CLOSE int event = event_open(&attr, 0, -1);
    return event >= 0;
}

static struct perf_event_attr describe_event(const struct record_config *config, enum perf_feed_class kind,
                                             size_t ring_bytes)
{
    struct perf_event_attr attr = bare_event();
    if (kind == PERF_RING_SAMPLES) {
        attr = config->sampling.event.attr;
        attr.sample_period = sample_events_period(&config->sampling);
        attr.freq = attr.sample_period == 0;
        attr.sample_period = attr.freq ? config->sampling.frequency : attr.sample_period;
        attr.use_clockid = true;
        attr.clockid = CLOCK_MONOTONIC;
        perf_feed_stacks_request(&config->sampling, ring_bytes, &attr);
    }
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = kind != PERF_RING_SAMPLES;
    attr.inherit = attr.disabled = true;
    attr.context_switch = kind == PERF_RING_SWITCHES;
    attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = kind == PERF_RING_TASKS;
    if (kind == PERF_RING_TASKS)
        attr.build_id = kernel_takes((struct perf_event_attr){.build_id = true});
    else if (kernel_takes((struct perf_event_attr){.read_format = PERF_FORMAT_LOST}))
        attr.read_format = PERF_FORMAT_LOST;
    return attr;
}

static size_t class_bytes(enum perf_feed_class kind, size_t sample_bytes)
{
    size_t bytes = kind == PERF_RING_SAMPLES    ? sample_bytes
                   : kind == PERF_RING_SWITCHES ? sample_bytes / 2
                                                : MIN(sample_bytes / 4, MIB / 2);
    return MAX(bytes, (size_t)getpagesize());
}

static void close_rings(struct perf_feed_rings *rings)
{
    for (struct perf_feed_cpu *cpu = rings->cpus; cpu < rings->cpus + rings->cpu_count; cpu++)
        for (int kind = 0; kind < PERF_RING_CLASSES; kind++)
            side_band_close(&cpu->rings[kind].band);
}

/* A ring belongs to an event of our own that never runs, and so outlives any thread. False with errno. */
static bool open_rings(struct perf_feed_rings *rings, size_t sample_bytes)
{
    for (struct perf_feed_cpu *cpu = rings->cpus; cpu < rings->cpus + rings->cpu_count; cpu++) {
        for (int kind = 0; kind < PERF_RING_CLASSES; kind++) {
            size_t bytes = class_bytes(kind, MIN(sample_bytes, cpu->is_spare ? RING_SPARE_BYTES : SIZE_MAX));
            struct perf_event_attr owner = bare_event();
            owner.watermark = true;
            owner.wakeup_watermark = (uint32_t)(bytes / WAKES_PER_RING);
            if (is_recorded(rings->config, kind) &&
                !side_band_open_event(&cpu->rings[kind].band, &owner, 0, cpu->number, bytes))
                return false;
        }
    }
    return true;
}

static bool explain_no_rings(int error_number, GError **error)
{
    if (error_number == EPERM || error_number == ENOMEM)
        return fail(error,
                    "cannot make the perf rings: this user may lock no more memory.\nRaise ulimit -l or the "
                    "sysctl kernel.perf_event_mlock_kb, or wait for the user's other recordings to end.");
    return fail(error, "cannot make the perf rings: %s.\n%s", g_strerror(error_number),
                error_number == EMFILE ? "Raise ulimit -n: each CPU takes three descriptors."
                                       : "'" PROGRAM_NAME " doctor' shows what is missing.");
}

/* The allowance is shared with the user's other processes, so only trying tells what is left of it. */
static bool open_largest_rings(struct perf_feed_rings *rings, size_t busy_cpus, GError **error)
{
    uint64_t asked = rings->config->ring_bytes;
    uint64_t wanted = asked ? asked : CLAMP(ALL_RINGS_BYTES / busy_cpus, RING_USUAL_BYTES, RING_MOST_BYTES);
    size_t bytes = RING_LEAST_BYTES;
    while (bytes < wanted)
        bytes *= 2;
    for (; !open_rings(rings, bytes); bytes /= 2) {
        int failure = errno;
        close_rings(rings);
        if ((failure != EPERM && failure != ENOMEM) || bytes == RING_LEAST_BYTES)
            return explain_no_rings(failure, error);
    }
    if (bytes < asked)
        message_warning("the rings take %zu KiB, less than -m asks for. Raise ulimit -l.",
                        bytes / (size_t)KIB);
    message_detail("perf rings on %zu CPUs, with %zu KiB for samples", rings->cpu_count, bytes / (size_t)KIB);
    return true;
}

/* Under a launcher each rank has a recorder, and full rings on all CPUs for each would fill the memory. */
static size_t choose_cpus(struct perf_feed_rings *rings, const GArray *present)
{
    bool launched_only = rings->config->pids->len == 0;
    struct cpu_mask allowed = cpu_mask_of_own_cpuset();
    struct cpu_mask expected = cpu_mask_of_own_affinity();
    size_t busy = 0;
    for (guint i = 0; i < present->len; i++) {
        unsigned number = g_array_index(present, unsigned, i);
        if (launched_only && !cpu_mask_has(&allowed, number))
            continue;
        struct perf_feed_cpu *cpu = &rings->cpus[rings->cpu_count++];
        cpu->number = number;
        cpu->is_spare = launched_only && !rings->config->ring_bytes && !cpu_mask_has(&expected, number);
        busy += !cpu->is_spare;
        for (int kind = 0; kind < PERF_RING_CLASSES; kind++)
            cpu->rings[kind] =
                (struct perf_feed_ring){.band.event = -1, .events = g_array_new(FALSE, FALSE, sizeof(int))};
    }
    return MAX(busy, 1);
}

struct perf_feed_rings *perf_feed_rings_new(const struct record_config *config, int poller, GError **error)
{
    g_autoptr(GArray) present = cpu_list_present();
    struct perf_feed_rings *rings = g_malloc0(sizeof *rings + present->len * sizeof(struct perf_feed_cpu));
    rings->config = config;
    if (!open_largest_rings(rings, choose_cpus(rings, present), error)) {
        perf_feed_rings_free(rings);
        return NULL;
    }
    for (struct perf_feed_cpu *cpu = rings->cpus; cpu < rings->cpus + rings->cpu_count; cpu++) {
        for (int kind = 0; kind < PERF_RING_CLASSES; kind++) {
            struct perf_feed_ring *ring = &cpu->rings[kind];
            if (ring->band.event < 0)
                continue;
            ring->attr = describe_event(config, kind, ring->band.bytes);
            epoll_ctl(poller, EPOLL_CTL_ADD, ring->band.event,
                      &(struct epoll_event){.events = EPOLLIN | EPOLLET});
        }
    }
    return rings;
}

void perf_feed_rings_free(struct perf_feed_rings *rings)
{
    for (struct perf_feed_cpu *cpu = rings->cpus; cpu < rings->cpus + rings->cpu_count; cpu++) {
        for (struct perf_feed_ring *ring = cpu->rings; ring < cpu->rings + PERF_RING_CLASSES; ring++) {
            for (guint i = 0; i < ring->events->len; i++)
                close(g_array_index(ring->events, int, i));
            g_array_unref(ring->events);
        }
    }
    close_rings(rings);
    g_free(rings);
}

static int attach_to_ring(struct perf_feed_ring *ring, uint32_t tid, unsigned cpu)
{
    int event = event_open(&ring->attr, (int)tid, (int)cpu);
    /* An offline CPU has no counters, and on a hybrid machine each kind of core has its own. */
    if (event < 0)
        return (errno == ENODEV || errno == ENOENT) && ring->attr.type != PERF_TYPE_SOFTWARE ? 0 : errno;
    g_array_append_val(ring->events, event);
    bool works = ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->band.event) == 0 &&
                 (!ring->attr.task || ioctl(event, PERF_EVENT_IOC_ENABLE, 0) == 0);
    return works ? 0 : errno;
}

int perf_feed_rings_attach(struct perf_feed_rings *rings, uint32_t tid)
{
    int failure = 0;
    /* Tasks first: a child that inherits anything must be reported. */
    for (int kind = 0; kind < PERF_RING_CLASSES; kind++)
        for (struct perf_feed_cpu *cpu = rings->cpus; !failure && cpu < rings->cpus + rings->cpu_count; cpu++)
            if (cpu->rings[kind].band.event >= 0)
                failure = attach_to_ring(&cpu->rings[kind], tid, cpu->number);
    return failure;
}

void perf_feed_rings_set_enabled(const struct perf_feed_rings *rings, bool enabled)
{
    for (const struct perf_feed_cpu *cpu = rings->cpus; cpu < rings->cpus + rings->cpu_count; cpu++)
        for (const struct perf_feed_ring *ring = &cpu->rings[PERF_RING_SWITCHES];
             ring < cpu->rings + PERF_RING_CLASSES; ring++)
            for (guint i = 0; i < ring->events->len; i++)
                ioctl(g_array_index(ring->events, int, i),
                      enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

uint64_t perf_feed_ring_read_losses(const struct perf_feed_ring *ring)
{
    uint64_t lost = 0;
    for (guint i = 0; i < ring->events->len; i++) {
        struct {
            uint64_t count;
            uint64_t lost;
        } reading;
        if (read(g_array_index(ring->events, int, i), &reading, sizeof reading) == sizeof reading)
            lost += reading.lost;
    }
    return lost;
}
