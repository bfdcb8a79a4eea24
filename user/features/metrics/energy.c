/* Energy and power of each RAPL domain, through the kernel's powercap files. They serve Intel and AMD alike.
 */
#include <stdlib.h>
#include <string.h>

#include "base/accumulator.h"
#include "base/clock.h"
#include "base/hints.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "base/processor.h"
#include "features/metrics/config.h"
#include "record/polling/polled.h"

#define POWERCAP "/sys/class/powercap"
/* Not intel-rapl-mmio, which shows the same package again. */
#define ZONE_PREFIX "intel-rapl:"
/* At full power a counter wraps within minutes, and two wraps look like one. */
#define LONGEST_INTERVAL (5 * NS_PER_S)
/* The counters move about once a millisecond, so power over less than this is noise. */
#define SHORTEST_POWER_SPAN (10 * NS_PER_MS)

enum {
    MICRO = -6,
    LIKELY_STEP_UJ = 1000 * 1000 * 1000
};

struct energy_domain {
    char *path;
    char *names[2];
    struct series_member members[2];
    struct series_class classes[2];
    struct series *series[2];
    uint64_t modulus;
    struct accumulator energy;
    uint64_t span_start; /* of the next value of power; 0 before the first reading */
    uint64_t span_energy;
    bool has_failed;
};

enum {
    ENERGY,
    POWER
};

struct energy_reader {
    struct series_log *log;
    GPtrArray *domains;
};

static bool read_number(const char *zone, const char *file, uint64_t *number)
{
    g_autofree char *text = kernel_file_read("%s/%s", zone, file);
    return text && g_ascii_string_to_unsigned(text, 10, 0, UINT64_MAX - 1, number, NULL);
}

static void read_domain(struct series_log *log, struct energy_domain *domain)
{
    uint64_t reading = 0;
    bool had_failed = domain->has_failed;
    domain->has_failed = !read_number(domain->path, "energy_uj", &reading);
    if (domain->has_failed) {
        if (had_failed)
            series_log_notice(log, "%s could not be read at times, so it may be too low.",
                              domain->names[ENERGY]);
        return;
    }
    uint64_t now = clock_now();
    uint64_t total = accumulator_add(&domain->energy, reading, domain->modulus);
    series_put_at(domain->series[ENERGY], now, &total);
    if (domain->span_start && now - domain->span_start < SHORTEST_POWER_SPAN)
        return;
    if (domain->span_start) {
        double watts = (double)(total - domain->span_energy) * 1e3 / (double)(now - domain->span_start);
        series_put_at(domain->series[POWER], now, &(uint64_t){series_bits(watts)});
    }
    domain->span_start = now;
    domain->span_energy = total;
}

static void read_domains(void *state, G_GNUC_UNUSED enum poll_reason reason)
{
    const struct energy_reader *reader = state;
    for (guint i = 0; i < reader->domains->len; i++)
        read_domain(reader->log, reader->domains->pdata[i]);
}

/* Zones are named package-0, package-0-die-1 or psys, and those inside a package core, uncore or dram. */
static char *identify(const char *zone, struct series_subject *subject)
{
    const char *inner = strchr(zone + strlen(ZONE_PREFIX), ':');
    g_autofree char *own = kernel_file_read(POWERCAP "/%s/name", zone);
    g_autofree char *outer =
        kernel_file_read(POWERCAP "/%.*s/name", inner ? (int)(inner - zone) : (int)strlen(zone), zone);
    if (!own || !outer || !g_str_has_prefix(outer, "package-"))
        return g_strdup(own ? own : zone);
    char *die = NULL;
    subject->scope = SERIES_OF_PACKAGE;
    subject->number = (uint32_t)strtoul(outer + strlen("package-"), &die, 10);
    return g_strconcat(inner ? own : "package", die, NULL);
}

/* AMD's register counts for a single core, and the kernel shows that of one core as the package's zone. */
static bool covers_one_core(const char *path)
{
    g_autofree char *name = kernel_file_read("%s/name", path);
    return g_strcmp0(name, "core") == 0 && processor_of_this_machine().vendor == VENDOR_AMD;
}

static struct energy_domain *domain_new(struct series_log *log, const char *zone)
{
    struct series_subject subject = {.scope = SERIES_OF_HOST};
    g_autofree char *name = identify(zone, &subject);
    struct energy_domain *domain = g_new0(struct energy_domain, 1);
    domain->path = g_build_filename(POWERCAP, zone, NULL);
    if (read_number(domain->path, "max_energy_range_uj", &domain->modulus))
        domain->modulus++;
    domain->energy.largest_step = LIKELY_STEP_UJ;
    domain->names[ENERGY] = g_strconcat("energy::", name, NULL);
    domain->names[POWER] = g_strconcat("power::", name, NULL);
    domain->members[ENERGY] = (struct series_member){.name = domain->names[ENERGY],
                                                     .description = "RAPL energy",
                                                     .unit = "J",
                                                     .kind = SERIES_COUNTER,
                                                     .exponent = MICRO};
    domain->members[POWER] = (struct series_member){.name = domain->names[POWER],
                                                    .description = "RAPL power",
                                                    .unit = "W",
                                                    .kind = SERIES_MEAN,
                                                    .type = OTF2_TYPE_DOUBLE};
    for (int i = ENERGY; i <= POWER; i++) {
        domain->classes[i] =
            (struct series_class){.location = "energy", .members = &domain->members[i], .member_count = 1};
        domain->series[i] = series_new(log, &domain->classes[i], subject);
    }
    return domain;
}

static void domain_free(void *pointer)
{
    struct energy_domain *domain = pointer;
    g_free(domain->path);
    g_free(domain->names[ENERGY]);
    g_free(domain->names[POWER]);
    g_free(domain);
}

static void destroy(void *state)
{
    g_ptr_array_unref(((struct energy_reader *)state)->domains);
    g_free(state);
}

static void *create(struct poller_setup *setup, GError **error)
{
    struct energy_reader *reader = g_new(struct energy_reader, 1);
    *reader = (struct energy_reader){setup->log, g_ptr_array_new_with_free_func(domain_free)};
    setup->interval_ns = MIN(setup->interval_ns, LONGEST_INTERVAL);
    g_auto(GStrv) zones = kernel_folder_list(POWERCAP);
    g_autoptr(GString) unreadable = g_string_new(NULL);
    for (char **zone = zones; *zone; zone++) {
        g_autofree char *path = g_build_filename(POWERCAP, *zone, NULL);
        if (!g_str_has_prefix(*zone, ZONE_PREFIX) || covers_one_core(path))
            continue;
        if (read_number(path, "energy_uj", &(uint64_t){0}))
            g_ptr_array_add(reader->domains, domain_new(setup->log, *zone));
        else
            g_string_append_printf(unreadable, "%s%s", unreadable->len ? ", " : "", *zone);
    }
    if (reader->domains->len) {
        if (unreadable->len)
            message_notice("-X leaves out what cannot be read in " POWERCAP ": %s.", unreadable->str);
        return reader;
    }
    if (unreadable->len)
        fail(error,
             "cannot record energy (-X): energy_uj cannot be read in " POWERCAP ", which is for root only.%s",
             HINT("\n", "use sudo", "leave out -X"));
    else
        fail(error, "cannot record energy (-X): " POWERCAP " has no RAPL domain (usual in a VM).\n"
                    "Run 'modprobe intel_rapl_msr', which also serves AMD, or leave out -X.");
    destroy(reader);
    return NULL;
}

static bool is_wanted(const struct record_config *config)
{
    return metric_config(config)->energy;
}

const struct poller energy_poller = {.name = "the energy counters",
                                     .is_wanted = is_wanted,
                                     .create = create,
                                     .read = read_domains,
                                     .destroy = destroy};
