#include "features/counters/counter_set.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "counter_records.h"
#include "perf/flop_events.h"
#include "perf/pmu.h"

static void clear_part(void *part)
{
    g_free(((struct counter_part *)part)->cpus);
}

void counter_free(struct counter *counter)
{
    g_free(counter->name);
    g_free(counter->unit);
    g_array_unref(counter->parts);
    g_free(counter);
}

static bool add_part(struct counter *counter, const char *pmu_root, const char *name, GError **error)
{
    struct event event;
    if (!event_parse_below(pmu_root, name, &event, error))
        return false;
    struct pmu_traits traits = pmu_traits(pmu_root, name, event.attr.type);
    event.attr.precise_ip = 0;
    g_array_append_val(counter->parts, ((struct counter_part){event.attr, traits.cpus}));
    g_free(counter->unit);
    counter->unit = traits.unit ? traits.unit : g_strdup(event_counts_time(&event) ? "s" : "#");
    counter->scale = isnormal(traits.scale) && traits.scale > 0 ? traits.scale : 1;
    counter->is_uncore = traits.is_uncore;
    event_clear(&event);
    return true;
}

struct counter *counter_parse(const char *pmu_root, const char *name, GError **error)
{
    struct counter *counter = g_new(struct counter, 1);
    *counter = (struct counter){.name = g_strstrip(g_strdup(name)),
                                .parts = g_array_new(FALSE, FALSE, sizeof(struct counter_part))};
    g_array_set_clear_func(counter->parts, clear_part);
    g_auto(GStrv) names = event_expand(pmu_root, counter->name);
    for (char **part = names; *part; part++) {
        if (!add_part(counter, pmu_root, *part, error)) {
            counter_free(counter);
            return NULL;
        }
    }
    return counter;
}

bool counter_part_covers(const struct counter_part *part, unsigned cpu)
{
    for (char *at = part->cpus; at && g_ascii_isdigit(*at); at += *at == ',') {
        uint64_t first = g_ascii_strtoull(at, &at, 10);
        uint64_t last = *at == '-' ? g_ascii_strtoull(at + 1, &at, 10) : first;
        if (cpu >= first && cpu <= last)
            return true;
    }
    return !part->cpus;
}

/* 0 when it opens. */
static int try_part(const struct counter_part *part, unsigned cpu_count)
{
    struct perf_event_attr attr = part->attr;
    attr.disabled = true;
    int failure = ENOENT;
    /* These two may only mean another kind of core, and an offline one. */
    for (unsigned cpu = 0; cpu < cpu_count && (failure == ENOENT || failure == ENODEV); cpu++) {
        if (!counter_part_covers(part, cpu))
            continue;
        int descriptor = event_open(&attr, -1, (int)cpu);
        failure = descriptor < 0 ? errno : close(descriptor);
    }
    return failure;
}

bool counter_check(const struct counter *counter, unsigned cpu_count, GError **error)
{
    for (guint i = 0; i < counter->parts->len; i++) {
        const struct counter_part *part = counter_part_at(counter, i);
        int failure = try_part(part, cpu_count);
        if (failure)
            return event_explain_count_failure(counter->name, &part->attr, failure, error);
    }
    return true;
}

static gboolean has_same_name(const void *one, const void *other)
{
    return g_ascii_strcasecmp(((const struct counter *)one)->name, ((const struct counter *)other)->name) ==
           0;
}

static gboolean counts_the_same(const void *one, const void *other)
{
    return memcmp(&counter_part_at(one, 0)->attr, &counter_part_at(other, 0)->attr,
                  sizeof(struct perf_event_attr)) == 0;
}

/* Takes it over. False when there is no room. */
static bool add(struct counter_config *config, struct counter *counter, GEqualFunc is_repeat)
{
    GPtrArray **set = counter->is_uncore ? &config->uncore : &config->of_threads;
    if (!*set)
        *set = g_ptr_array_new_with_free_func((GDestroyNotify)counter_free);
    bool repeats = g_ptr_array_find_with_equal_func(*set, counter, is_repeat, NULL);
    if (repeats || (*set)->len == COUNTERS_MAX) {
        counter_free(counter);
        return repeats;
    }
    g_ptr_array_add(*set, counter);
    return true;
}

/* Up to a comma or space. Those within `pmu/a=1,b=2/` separate terms. */
static size_t name_length(const char *names)
{
    size_t length = 0;
    for (bool in_terms = false; names[length] && (in_terms || !strchr(", \t\r\n", names[length])); length++)
        in_terms ^= names[length] == '/';
    return length;
}

/* A clock counts all CPU time, whatever it excludes, so its name must not promise a part. */
static void drop_ignored_modifiers(struct counter *counter)
{
    struct perf_event_attr *attr = &g_array_index(counter->parts, struct counter_part, 0).attr;
    char *modifiers = strchr(counter->name, ':');
    if (!event_counts_time(&(struct event){.attr = *attr}) || !modifiers ||
        !(attr->exclude_user || attr->exclude_kernel))
        return;
    *modifiers = '\0';
    attr->exclude_user = attr->exclude_kernel = attr->exclude_hv = false;
    message_warning("'%s:%s' is recorded as %s: the kernel counts user and kernel time together.",
                    counter->name, modifiers + 1, counter->name);
}

bool counter_set_add(struct counter_config *config, const char *pmu_root, const char *names, GError **error)
{
    if (strpbrk(names, "{}"))
        return fail(error,
                    "events cannot be grouped.\nLeave out the braces: all are read at the same moment.");
    if (strpbrk(names, "*?"))
        return fail(error, "events are counted by name, not by pattern.\n"
                           "For tracepoints, -t takes patterns, and --view counters sums their hits.");
    bool any = false;
    while (*names) {
        size_t length = name_length(names);
        g_autofree char *name = g_strstrip(g_strndup(names, length));
        names += length + (names[length] != '\0');
        if (!*name)
            continue;
        struct counter *counter = counter_parse(pmu_root, name, error);
        if (!counter)
            return false;
        drop_ignored_modifiers(counter);
        if (!add(config, counter, has_same_name))
            return fail(error, "more than %u events are named.\nCount the others in a second run.",
                        COUNTERS_MAX);
        any = true;
    }
    return any || fail(error, "no event is named.\nSee --list-events.");
}

static bool add_if_present(struct counter_config *config, const char *name, GEqualFunc is_repeat)
{
    struct counter *counter = counter_parse(PMU_ROOT, name, NULL);
    if (counter && event_probe(&counter_part_at(counter, 0)->attr) != EVENT_ABSENT)
        return add(config, counter, is_repeat);
    g_clear_pointer(&counter, counter_free);
    return false;
}

void counter_set_add_standard(struct counter_config *config)
{
    static const char *const names[] = {
        "instructions",  "cpu-cycles", "cache-references", "cache-misses",     "branches",
        "branch-misses", "task-clock", "page-faults",      "context-switches", "cpu-migrations"};
    g_autoptr(GString) lacking = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (!add_if_present(config, names[i], counts_the_same))
            g_string_append_printf(lacking, ", %s", names[i]);
    bool has_hardware = event_probe_cycles() != EVENT_ABSENT;
    g_auto(GStrv) flops = has_hardware ? flop_model_events(flop_model_of_this_cpu()) : NULL;
    bool has_flops = flops && flops[0];
    /* The view knows them by name, so the same event under a raw code does not replace one. */
    for (char **name = flops; name && *name; name++)
        has_flops &= add_if_present(config, *name, has_same_name);
    if (!has_flops)
        g_string_append(lacking, ", floating-point operations");
    if (lacking->len)
        message_notice("--standard-metrics leaves out what this machine cannot count%s: %s.",
                       has_hardware ? "" : " (it has no hardware counters)", lacking->str + strlen(", "));
}
