/* Model-specific registers, through the kernel's msr driver. Its files are never opened for writing. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/kernel_files.h"
#include "base/message.h"
#include "features/metrics/config.h"
#include "features/metrics/msr_names.h"
#include "record/polling/polled.h"

struct cpu_file {
    int descriptor; /* -1 until the CPU has been online */
    uint32_t package;
};

struct polled_register {
    const struct msr *msr;
    struct series_member member;
    struct series_class class;
    GHashTable *series; /* by CPU or package */
};

struct msr_reader {
    struct series_log *log;
    unsigned cpu_count;
    struct cpu_file *cpus;
    unsigned register_count;
    struct polled_register registers[];
};

/* False with errno. */
static bool open_cpu(struct cpu_file *cpu, unsigned number)
{
    if (cpu->descriptor >= 0)
        return true;
    g_autofree char *path = g_strdup_printf("/dev/cpu/%u/msr", number);
    if ((cpu->descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        return false;
    g_autofree char *package =
        kernel_file_read("/sys/devices/system/cpu/cpu%u/topology/physical_package_id", number);
    cpu->package = package ? (uint32_t)MAX(g_ascii_strtoll(package, NULL, 10), 0) : 0;
    return true;
}

static bool read_on(const struct cpu_file *cpu, const struct msr *msr, uint64_t *value)
{
    return cpu->descriptor >= 0 && io_read_at(cpu->descriptor, value, sizeof *value, msr->address);
}

static void put(const struct msr_reader *reader, struct polled_register *polled, uint32_t number,
                uint64_t value)
{
    struct series *series = g_hash_table_lookup(polled->series, GUINT_TO_POINTER(number));
    if (!series) {
        series = series_new(
            reader->log, &polled->class,
            (struct series_subject){.scope = polled->msr->of_package ? SERIES_OF_PACKAGE : SERIES_OF_CPU,
                                    .number = number});
        g_hash_table_insert(polled->series, GUINT_TO_POINTER(number), series);
    }
    if (polled->member.modulus)
        value %= polled->member.modulus;
    /* Each read is a round trip to another CPU, so the last comes well after the first. */
    series_put_at(series, clock_now(), &value);
}

static void read_registers(void *state, G_GNUC_UNUSED enum poll_reason reason)
{
    struct msr_reader *reader = state;
    /* CPU by CPU, so that one in deep sleep is woken once, and aperf and mperf belong together. */
    g_autoptr(GHashTable) packages_read = g_hash_table_new(NULL, NULL);
    for (unsigned number = 0; number < reader->cpu_count; number++) {
        struct cpu_file *cpu = &reader->cpus[number];
        if (!open_cpu(cpu, number))
            continue;
        for (unsigned i = 0; i < reader->register_count; i++) {
            struct polled_register *polled = &reader->registers[i];
            void *key = GSIZE_TO_POINTER((size_t)cpu->package * MSRS_MAX + i);
            uint64_t value = 0;
            if (g_hash_table_contains(packages_read, key) || !read_on(cpu, polled->msr, &value))
                continue;
            if (polled->msr->of_package)
                g_hash_table_add(packages_read, key);
            put(reader, polled, polled->msr->of_package ? cpu->package : number, value);
        }
    }
}

static void destroy(void *state)
{
    struct msr_reader *reader = state;
    for (unsigned i = 0; i < reader->cpu_count; i++)
        io_close(&reader->cpus[i].descriptor);
    for (unsigned i = 0; i < reader->register_count; i++)
        g_hash_table_unref(reader->registers[i].series);
    g_free(reader->cpus);
    g_free(reader);
}

static bool open_cpus(struct msr_reader *reader, GError **error)
{
    bool has_one = false;
    int failure = 0;
    for (unsigned i = 0; i < reader->cpu_count; i++) {
        reader->cpus[i].descriptor = -1;
        if (open_cpu(&reader->cpus[i], i))
            has_one = true;
        else if (errno != ENOENT && errno != ENXIO)
            failure = errno;
    }
    const char *name = reader->registers[0].msr->name;
    if (failure)
        return fail(error, "cannot read the register '%s' from /dev/cpu/*/msr: %s.\n%s", name,
                    g_strerror(failure),
                    failure == EMFILE ? "Raise ulimit -n." : "That takes root, with CAP_SYS_RAWIO.");
    return has_one || fail(error,
                           "cannot read the register '%s': there is no /dev/cpu/*/msr.\n"
                           "On x86, run 'modprobe msr'; a container also needs those devices.",
                           name);
}

/* The cores of a hybrid CPU may differ, so one that has it is enough. */
static bool check_register(const struct msr_reader *reader, const struct msr *msr, GError **error)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < reader->cpu_count; i++)
        if (read_on(&reader->cpus[i], msr, &value))
            return true;
    return fail(error,
                "cannot read the register '%s' (%#x): this CPU does not have it, or a hypervisor hides it.\n"
                "Check the address in the CPU's manual.",
                msr->name, msr->address);
}

static void describe(struct polled_register *polled, const struct msr *msr)
{
    polled->msr = msr;
    polled->member = (struct series_member){
        .name = msr->name,
        .description = msr->description,
        .unit = "#",
        .kind = msr->counter_bits ? SERIES_COUNTER : SERIES_LEVEL,
        .modulus = msr->counter_bits % 64 ? UINT64_C(1) << msr->counter_bits : 0,
    };
    polled->class =
        (struct series_class){.location = "registers", .members = &polled->member, .member_count = 1};
    polled->series = g_hash_table_new(NULL, NULL);
}

static void *create(struct poller_setup *setup, GError **error)
{
    const GArray *registers = metric_config(setup->config)->registers;
    struct msr_reader *reader = g_malloc0(sizeof *reader + registers->len * sizeof *reader->registers);
    reader->log = setup->log;
    reader->cpu_count = setup->source->cpu_count;
    reader->cpus = g_new0(struct cpu_file, reader->cpu_count);
    reader->register_count = registers->len;
    for (guint i = 0; i < registers->len; i++)
        describe(&reader->registers[i], &g_array_index(registers, struct msr, i));
    bool usable = open_cpus(reader, error);
    for (guint i = 0; usable && i < registers->len; i++)
        usable = check_register(reader, reader->registers[i].msr, error);
    if (!usable)
        g_clear_pointer(&reader, destroy);
    return reader;
}

static bool is_wanted(const struct record_config *config)
{
    return metric_config(config)->registers;
}

const struct poller msr_poller = {.name = "the registers",
                                  .is_wanted = is_wanted,
                                  .create = create,
                                  .read = read_registers,
                                  .destroy = destroy};
