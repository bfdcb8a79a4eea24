/* Perf events that belong to no thread, such as a memory controller's, for each package or core. */
#include <errno.h>
#include <unistd.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "features/counters/config.h"
#include "features/counters/counter_set.h"
#include "format/counters.h"
#include "perf/multiplexing.h"
#include "record/polling/polled.h"

/* A series counts in whole numbers, so a scaled event counts millionths of its unit. */
#define SCALED_EXPONENT (-6)
#define SCALED_FACTOR 1e6

enum {
    MEMBER_VALUE,
    MEMBER_TIME,
    MEMBER_MISSED,
    MEMBERS
};

struct uncore_reading {
    uint64_t value;
    uint64_t enabled_ns;
    uint64_t running_ns;
};

struct box {
    int descriptor;
    struct uncore_reading last;
    struct scaled_count count;
};

/* The boxes that one CPU reads for its package or core. Their counts add up. */
struct uncore_domain {
    unsigned cpu;
    GArray *boxes;
    struct series *series;
};

struct uncore {
    const struct counter *counter;
    struct series_log *log;
    char *missed_name;
    struct series_member members[MEMBERS];
    struct series_class class;
    GArray *domains;
};

static bool is_wanted(const struct record_config *config)
{
    return counter_config(config)->uncore;
}

static unsigned count(const struct record_config *config)
{
    return counter_config(config)->uncore->len;
}

static void close_box(void *box)
{
    close(((struct box *)box)->descriptor);
}

static void clear_domain(void *domain)
{
    g_array_unref(((struct uncore_domain *)domain)->boxes);
}

static void destroy(void *state)
{
    struct uncore *uncore = state;
    g_array_unref(uncore->domains);
    g_free(uncore->missed_name);
    g_free(uncore);
}

static bool open_domain(struct uncore *uncore, unsigned cpu, GError **error)
{
    GArray *boxes = NULL;
    for (guint i = 0; i < uncore->counter->parts->len; i++) {
        const struct counter_part *part = counter_part_at(uncore->counter, i);
        if (!counter_part_covers(part, cpu))
            continue;
        struct perf_event_attr attr = part->attr;
        attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
        struct box box = {.descriptor = event_open(&attr, -1, (int)cpu)};
        if (box.descriptor < 0)
            return event_explain_count_failure(uncore->counter->name, &attr, errno, error);
        if (!boxes) {
            boxes = g_array_new(FALSE, FALSE, sizeof box);
            g_array_set_clear_func(boxes, close_box);
            g_array_append_val(uncore->domains, ((struct uncore_domain){.cpu = cpu, .boxes = boxes}));
        }
        g_array_append_val(boxes, box);
    }
    return true;
}

static uint32_t package_of(unsigned cpu)
{
    g_autofree char *text =
        kernel_file_read("/sys/devices/system/cpu/cpu%u/topology/physical_package_id", cpu);
    return text ? (uint32_t)MAX(g_ascii_strtoll(text, NULL, 10), 0) : 0;
}

static void add_series(struct uncore *uncore)
{
    struct uncore_domain *domains = (void *)uncore->domains->data;
    g_autoptr(GHashTable) packages = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < uncore->domains->len; i++)
        g_hash_table_add(packages, GUINT_TO_POINTER(package_of(domains[i].cpu)));
    bool per_package = g_hash_table_size(packages) == uncore->domains->len;
    for (guint i = 0; i < uncore->domains->len; i++)
        domains[i].series = series_new(
            uncore->log, &uncore->class,
            (struct series_subject){.scope = per_package ? SERIES_OF_PACKAGE : SERIES_OF_CPU,
                                    .number = per_package ? package_of(domains[i].cpu) : domains[i].cpu});
}

static void *create(struct poller_setup *setup, GError **error)
{
    const struct counter *counter = counter_config(setup->config)->uncore->pdata[setup->index];
    if (!counter_check(counter, setup->source->cpu_count, error))
        return NULL;
    struct uncore *uncore = g_new(struct uncore, 1);
    char *missed_name = g_strconcat(counter->name, COUNTER_MISSED, NULL);
    *uncore = (struct uncore){
        .counter = counter,
        .log = setup->log,
        .missed_name = missed_name,
        .members =
            {
                [MEMBER_VALUE] = {counter->name, "perf counter", counter->unit, SERIES_COUNTER,
                                  .exponent = counter->scale == 1 ? 0 : SCALED_EXPONENT},
                [MEMBER_TIME] = {COUNTERS_TIME, COUNTERS_TIME_MEANING, "s", SERIES_COUNTER, .exponent = -9},
                [MEMBER_MISSED] = {missed_name, COUNTER_MISSED_MEANING, "s", SERIES_COUNTER, .exponent = -9},
            },
        .class = {.location = counter->name, .members = uncore->members, .member_count = MEMBERS},
        .domains = g_array_new(FALSE, FALSE, sizeof(struct uncore_domain)),
    };
    g_array_set_clear_func(uncore->domains, clear_domain);
    for (unsigned cpu = 0; cpu < setup->source->cpu_count; cpu++) {
        if (!open_domain(uncore, cpu, error)) {
            destroy(uncore);
            return NULL;
        }
    }
    add_series(uncore);
    return uncore;
}

static bool read_box(struct box *box)
{
    struct uncore_reading now;
    if (read(box->descriptor, &now, sizeof now) != sizeof now)
        return false;
    uint64_t enabled_ns = now.enabled_ns - box->last.enabled_ns;
    uint64_t running_ns = MIN(now.running_ns - box->last.running_ns, enabled_ns);
    scaled_count_add(&box->count, now.value - box->last.value, enabled_ns, enabled_ns - running_ns);
    box->last = now;
    return true;
}

static void read_domains(void *state, G_GNUC_UNUSED enum poll_reason reason)
{
    struct uncore *uncore = state;
    const struct counter *counter = uncore->counter;
    for (guint i = 0; i < uncore->domains->len; i++) {
        const struct uncore_domain *domain = &g_array_index(uncore->domains, struct uncore_domain, i);
        uint64_t values[MEMBERS] = {0};
        for (guint j = 0; j < domain->boxes->len; j++) {
            struct box *box = &g_array_index(domain->boxes, struct box, j);
            if (!read_box(box))
                series_log_notice(uncore->log, "some readings of '%s' failed.", counter->name);
            values[MEMBER_VALUE] += scaled_count_value(&box->count);
            values[MEMBER_TIME] += box->last.enabled_ns / domain->boxes->len;
            values[MEMBER_MISSED] += box->count.missed_ns / domain->boxes->len;
        }
        if (counter->scale != 1)
            values[MEMBER_VALUE] =
                (uint64_t)MIN((double)values[MEMBER_VALUE] * counter->scale * SCALED_FACTOR, 0x1p63);
        series_put(domain->series, values);
    }
}

const struct poller uncore_poller = {
    .name = "an uncore event",
    .is_wanted = is_wanted,
    .count = count,
    .create = create,
    .read = read_domains,
    .destroy = destroy,
};
