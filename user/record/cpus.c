#include "record/cpus.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "base/kernel_files.h"
#include "base/message.h"

#define CPU_FOLDER "/sys/devices/system/cpu"

enum {
    CPU_NUMBER_LIMIT = 1 << STREAM_CPU_BITS
};

struct cpu {
    unsigned number;
    struct side_band band;
    bool online;
    bool wanted; /* by the sources; the side band is needed everywhere */
    uint32_t hotplug_steps;
    uint64_t sleeps;
    uint64_t checked_at;
};

struct cpus {
    struct tracer *tracer;
    int poller;
    bool needs_perf_events;
    size_t count;
    struct cpu members[];
};

GArray *cpu_list_parse(const char *text)
{
    GArray *numbers = g_array_new(FALSE, FALSE, sizeof(unsigned));
    for (char *at = (char *)text; g_ascii_isdigit(*at); at += *at == ',') {
        unsigned long first = strtoul(at, &at, 10);
        unsigned long last = *at == '-' ? strtoul(at + 1, &at, 10) : first;
        for (unsigned long number = first; number <= last && number < CPU_NUMBER_LIMIT; number++)
            g_array_append_val(numbers, (unsigned){(unsigned)number});
    }
    return numbers;
}

GArray *cpu_list_present(void)
{
    g_autofree char *text = kernel_file_read(CPU_FOLDER "/present");
    if (!text)
        text = g_strdup_printf("0-%d", get_nprocs_conf() - 1);
    return cpu_list_parse(text);
}

/* A thread that asks for every CPU is given those of its cpuset. */
static void *find_own_cpuset(void *allowed)
{
    memset(allowed, 0xff, CPU_ALLOC_SIZE(CPU_NUMBER_LIMIT));
    if (sched_setaffinity(0, CPU_ALLOC_SIZE(CPU_NUMBER_LIMIT), allowed) == 0)
        sched_getaffinity(0, CPU_ALLOC_SIZE(CPU_NUMBER_LIMIT), allowed);
    return NULL;
}

struct cpu_mask cpu_mask_of_own_cpuset(void)
{
    struct cpu_mask mask = {0};
    g_thread_join(g_thread_new("cpuset", find_own_cpuset, mask.sets));
    return mask;
}

struct cpu_mask cpu_mask_of_own_affinity(void)
{
    struct cpu_mask mask = {0};
    sched_getaffinity(0, sizeof mask.sets, mask.sets);
    return mask;
}

bool cpu_mask_has(const struct cpu_mask *mask, unsigned cpu)
{
    return CPU_ISSET_S(cpu, sizeof mask->sets, mask->sets);
}

static bool attach_sources(const struct cpus *cpus, const struct cpu *cpu, GError **error)
{
    FOR_SOURCES_WITH (attach_cpu, active, cpus->tracer)
        if (!active->source->attach_cpu(active->state, cpu->number, cpu->band.event, error))
            return false;
    return true;
}

static void close_cpu(const struct cpus *cpus, struct cpu *cpu)
{
    FOR_SOURCES_WITH (detach_cpu, active, cpus->tracer)
        active->source->detach_cpu(active->state, cpu->number);
    side_band_close(&cpu->band);
    cpu->online = false;
}

static const char *side_band_remedy(int error_number)
{
    if (error_number == EMFILE)
        return "Raise ulimit -n: each CPU takes up to five descriptors.";
    /* kernel.perf_event_mlock_kb covers one recording per user; the next counts as locked memory. */
    if (error_number == EPERM)
        return "Add CAP_IPC_LOCK, or raise ulimit -l: each CPU takes 516 KiB.";
    if (error_number == EACCES)
        return "Where kernel.perf_event_paranoid is above 2, set it to 2 or add CAP_SYS_ADMIN. Scheduling, "
               "and "
               "system calls under --no-call-stacks, need neither.";
    return "'" PROGRAM_NAME " doctor' shows what is missing.";
}

/* Stacks, probes and preloaded calls need the mappings that the side band reports. Guessing ranks may fail.
 */
static bool needs_perf_events(const struct tracer *tracer, const struct record_config *config)
{
    FOR_SOURCES_WITH (create, active, tracer)
        if (active->source->attach_cpu)
            return true;
    return config->needs.probed_calls || config->needs.preloaded_calls || config->needs.wait_stacks ||
           (config_has_calls(config) && !config->limits.no_call_stacks);
}

static bool is_online(unsigned cpu)
{
    g_autofree char *state = kernel_file_read(CPU_FOLDER "/cpu%u/online", cpu);
    return !state || state[0] != '0';
}

/* An offline CPU is no failure. */
static bool open_cpu(const struct cpus *cpus, struct cpu *cpu, GError **error)
{
    cpu->hotplug_steps = tracer_counters(cpus->tracer, cpu->number, 0)->hotplug_steps;
    cpu->online = side_band_open(&cpu->band, cpu->number, cpus->tracer->ring_bytes / 2);
    if (!cpu->online && !cpus->needs_perf_events && (errno == EACCES || errno == EPERM)) {
        cpu->online = is_online(cpu->number);
        return true;
    }
    if (!cpu->online)
        return errno == ENODEV || fail(error, "cannot follow mappings on CPU %u: %s.\n%s", cpu->number,
                                       g_strerror(errno), side_band_remedy(errno));
    epoll_ctl(cpus->poller, EPOLL_CTL_ADD, cpu->band.event,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    return !cpu->wanted || attach_sources(cpus, cpu, error);
}

struct cpus *cpus_new(struct tracer *tracer, const struct record_config *config, const GArray *present,
                      int poller, GError **error)
{
    /* For a command, sources start on the CPUs that a child of ours may use. */
    bool own_cpuset_only = config_scope(config) == SCOPE_TREE && config->pids->len == 0;
    struct cpu_mask allowed = cpu_mask_of_own_cpuset();
    struct cpus *cpus = g_malloc0(sizeof *cpus + present->len * sizeof(struct cpu));
    cpus->tracer = tracer;
    cpus->poller = poller;
    cpus->needs_perf_events = needs_perf_events(tracer, config);
    while (cpus->count < present->len) {
        struct cpu *cpu = &cpus->members[cpus->count];
        cpu->number = g_array_index(present, unsigned, cpus->count++);
        cpu->wanted = !own_cpuset_only || cpu_mask_has(&allowed, cpu->number);
        if (!open_cpu(cpus, cpu, error)) {
            cpus_free(cpus);
            return NULL;
        }
    }
    return cpus;
}

void cpus_free(struct cpus *cpus)
{
    for (size_t i = 0; i < cpus->count; i++)
        close_cpu(cpus, &cpus->members[i]);
    g_free(cpus);
}

/* True when its sources have just begun, after a time in which the target may have run there unseen. */
static bool follow_cpu(const struct cpus *cpus, struct cpu *cpu, const struct side_band_listener *listener)
{
    const volatile struct ring_counters *counters = tracer_counters(cpus->tracer, cpu->number, 0);
    g_autoptr(GError) error = NULL;
    if (counters->hotplug_steps != cpu->hotplug_steps) {
        close_cpu(cpus, cpu);
        open_cpu(cpus, cpu, &error);
        if (cpu->band.event >= 0)
            listener->interrupted(listener->context, cpu->checked_at);
    } else if (!cpu->wanted && counters->visited && cpu->band.event >= 0) {
        cpu->wanted = true;
        attach_sources(cpus, cpu, &error);
    } else {
        return false;
    }
    if (error && cpu->hotplug_steps == counters->hotplug_steps)
        message_warning("CPU %u is not sampled: %s", cpu->number, error->message);
    return cpu->online;
}

static void report_sleeps(const struct cpus *cpus, struct cpu *cpu)
{
    uint64_t sleeps = tracer_counters(cpus->tracer, cpu->number, RING_SCHED)->occurrences;
    FOR_SOURCES_WITH (threads_slept, active, cpus->tracer)
        active->source->threads_slept(active->state, cpu->number, sleeps - cpu->sleeps);
    cpu->sleeps = sleeps;
}

bool cpus_read(struct cpus *cpus, const struct side_band_listener *listener)
{
    bool one_came = false;
    uint64_t now = clock_now();
    for (struct cpu *cpu = cpus->members; cpu < cpus->members + cpus->count; cpu++) {
        if (cpu->band.event >= 0)
            side_band_read(&cpu->band, listener);
        if (follow_cpu(cpus, cpu, listener)) {
            gap_log_add(listener->gaps, GAP_NEW_CPU, cpu->checked_at, clock_now(), 0);
            one_came = true;
        }
        report_sleeps(cpus, cpu);
        cpu->checked_at = now;
    }
    return one_came;
}

static uint64_t topology_id(unsigned cpu, const char *name)
{
    g_autofree char *text = kernel_file_read(CPU_FOLDER "/cpu%u/topology/%s", cpu, name);
    return text ? (uint64_t)MAX(strtol(text, NULL, 10), 0) : 0;
}

void cpu_describe(unsigned cpu, struct journal_stream *session)
{
    journal_append(
        session, &(struct journal_entry){
                     .kind = ENTRY_CPU,
                     ENTRY_FIELDS([CPU_NUMBER] = cpu, [CPU_PACKAGE] = topology_id(cpu, "physical_package_id"),
                                  [CPU_CORE] = topology_id(cpu, "core_id")),
                 });
}

void cpus_describe(const struct cpus *cpus, struct journal_stream *session)
{
    for (const struct cpu *cpu = cpus->members; cpu < cpus->members + cpus->count; cpu++)
        if (cpu->online)
            cpu_describe(cpu->number, session);
}
