/* The options that bound a recording's size. */
#include <sys/sysinfo.h>

#include "base/message.h"
#include "base/units.h"
#include "record/option_group.h"

#define IN_MEMORY_DEFAULT (32 * MIB)
/* Folders, fixed definitions and aggregate threads; and a CPU's place in the system tree, with a location. */
#define SIZE_LEAST (48 * KIB)
#define SIZE_LEAST_PER_CPU KIB
#define SIZE_MOST (KIB * KIB * KIB * KIB * KIB)
#define WINDOW_LEAST (10 * NS_PER_MS)

enum {
    OPTION_MAX_SIZE = GROUP_OPTION_FIRST,
    OPTION_IN_MEMORY,
    OPTION_FLIGHT_RECORDER,
};

static const struct option_spec options[] = {
    {.help = "Size"},
    {OPTION_MAX_SIZE, "max-size", "SIZE",
     "keep the archive within this, however long the run: fewer samples, and totals in place of short "
     "events"},
    {OPTION_IN_MEMORY, "in-memory", NULL,
     "record into one fixed buffer, and write nothing until the end; --max-size is 32M unless given"},
    {OPTION_FLIGHT_RECORDER, "flight-recorder", "DURATION",
     "keep only the latest DURATION, and write it on SIGUSR1 and at the end"},
    {0},
};

static bool take_size(struct size_config *size, const char *value, GError **error)
{
    uint64_t least = SIZE_LEAST + (uint64_t)get_nprocs_conf() * SIZE_LEAST_PER_CPU;
    if (!units_parse_size(value, 1, &size->max_bytes, error))
        return false;
    size->max_bytes = MIN(size->max_bytes, SIZE_MOST);
    return size->max_bytes >= least ||
           fail(error,
                "no archive of this machine is sure to fit in '%s'.\nGive at least %" G_GUINT64_FORMAT "K.",
                value, least / KIB);
}

static bool take(struct record_config *config, int id, const char *value, GError **error)
{
    struct size_config *size = &config->size;
    size->in_memory |= id == OPTION_IN_MEMORY;
    if (id == OPTION_MAX_SIZE)
        return take_size(size, value, error);
    if (id == OPTION_FLIGHT_RECORDER)
        return units_parse_time(value, &size->window_ns, error) &&
               (size->window_ns >= WINDOW_LEAST ||
                fail(error, "'%s' is too short.\nGive at least 10ms.", value));
    return true;
}

static bool complete(struct record_config *config, GError **error)
{
    struct size_config *size = &config->size;
    if (config->rotate_ns && size->window_ns)
        return fail(error,
                    "--rotate writes every interval, and --flight-recorder only the latest.\nChoose one.");
    if (config->rotate_ns && size->in_memory)
        return fail(error, "--rotate writes while recording, and --in-memory must not.\nChoose one.");
    if (size->in_memory && !size->max_bytes)
        size->max_bytes = IN_MEMORY_DEFAULT;
    if (size->in_memory && size->max_bytes > (uint64_t)get_phys_pages() * PAGE_BYTES / 4)
        return fail(error,
                    "--in-memory takes four times --max-size, and this machine has less.\nLower --max-size.");
    return true;
}

const struct option_group size_options = {.options = options, .take = take, .complete = complete};
