/* Mounted Lustre file systems, from the client's llite statistics. */
#include <string.h>

#include "base/kernel_files.h"
#include "features/sysstat/tables.h"

static const struct series_member members[] = {
    [LUSTRE_READS] = {STAT_COUNTER("lustre::reads", "#", "reads by programs")},
    [LUSTRE_READ_BYTES] = {STAT_COUNTER("lustre::read_bytes", "B", "read by programs")},
    [LUSTRE_READ_TIME] = {STAT_COUNTER("lustre::read_time", "s", "over all reads"), .exponent = -6},
    [LUSTRE_WRITES] = {STAT_COUNTER("lustre::writes", "#", "writes by programs")},
    [LUSTRE_WRITE_BYTES] = {STAT_COUNTER("lustre::write_bytes", "B", "written by programs")},
    [LUSTRE_WRITE_TIME] = {STAT_COUNTER("lustre::write_time", "s", "over all writes"), .exponent = -6},
    [LUSTRE_OPENS] = {STAT_COUNTER("lustre::opens", "#", "files opened")},
    [LUSTRE_CLOSES] = {STAT_COUNTER("lustre::closes", "#", "files closed")},
    [LUSTRE_GETATTRS] = {STAT_COUNTER("lustre::getattrs", "#", "readings of attributes")},
    [LUSTRE_SETATTRS] = {STAT_COUNTER("lustre::setattrs", "#", "changes of attributes")},
    [LUSTRE_SEEKS] = {STAT_COUNTER("lustre::seeks", "#", "seeks")},
    [LUSTRE_FSYNCS] = {STAT_COUNTER("lustre::fsyncs", "#", "calls of fsync")},
    [LUSTRE_CREATES] = {STAT_COUNTER("lustre::creates", "#", "files and folders created")},
    [LUSTRE_UNLINKS] = {STAT_COUNTER("lustre::unlinks", "#", "files and folders removed")},
    [LUSTRE_READ_AHEAD_HITS] = {STAT_COUNTER("lustre::read_ahead_hits", "#", "pages that were read ahead")},
    [LUSTRE_READ_AHEAD_MISSES] = {STAT_COUNTER("lustre::read_ahead_misses", "#", "pages that were not")},
};

/* "NAME COUNT samples [UNIT]", and for some "MIN MAX SUM". */
static const struct stat_field call_fields[] = {
    {"read_bytes", 0, LUSTRE_READS, 1},
    {"read_bytes", 3, LUSTRE_READ_BYTES, 1},
    {"read", 3, LUSTRE_READ_TIME, 1},
    {"write_bytes", 0, LUSTRE_WRITES, 1},
    {"write_bytes", 3, LUSTRE_WRITE_BYTES, 1},
    {"write", 3, LUSTRE_WRITE_TIME, 1},
    {"open", 0, LUSTRE_OPENS, 1},
    {"close", 0, LUSTRE_CLOSES, 1},
    {"getattr", 0, LUSTRE_GETATTRS, 1},
    {"setattr", 0, LUSTRE_SETATTRS, 1},
    {"seek", 0, LUSTRE_SEEKS, 1},
    {"fsync", 0, LUSTRE_FSYNCS, 1},
    {"create", 0, LUSTRE_CREATES, 1},
    {"mknod", 0, LUSTRE_CREATES, 1},
    {"mkdir", 0, LUSTRE_CREATES, 1},
    {"unlink", 0, LUSTRE_UNLINKS, 1},
    {"rmdir", 0, LUSTRE_UNLINKS, 1},
    {0},
};

static const struct stat_field read_ahead_fields[] = {
    {"hits", 0, LUSTRE_READ_AHEAD_HITS, 1}, {"misses", 0, LUSTRE_READ_AHEAD_MISSES, 1}, {0}};

/* Newer clients have the files in the first, and may leave empty folders in the second. */
static const char *const homes[] = {"/sys/kernel/debug/lustre/llite", "/proc/fs/lustre/llite"};

static bool read_mount(struct stat_reading *reading, const char *home, const char *name)
{
    const char *text = stat_file(reading, "%s/%s/stats", home, name);
    if (!text)
        return false;
    /* A line is left out until it has counted something. */
    struct stat_item item = {.name = name, .present = STAT_BIT(LUSTRE_MEMBERS) - 1};
    /* A client that times its reads and writes gives every operation in microseconds. */
    if (!strstr(text, "[usec"))
        item.present &= ~(STAT_BIT(LUSTRE_READ_TIME) | STAT_BIT(LUSTRE_WRITE_TIME));
    stat_take_lines(&item, text, call_fields);
    stat_take_lines(&item, stat_file(reading, "%s/%s/read_ahead_stats", home, name), read_ahead_fields);
    stat_emit(reading, &item);
    return true;
}

static void read_mounts(struct stat_reading *reading)
{
    bool found = false;
    for (size_t i = 0; i < G_N_ELEMENTS(homes) && !found; i++) {
        g_auto(GStrv) names = kernel_folder_list("%s%s", reading->root, homes[i]);
        for (char **name = names; *name; name++)
            found |= read_mount(reading, homes[i], *name);
    }
}

const struct stat_table lustre_table = {SYSSTAT_LUSTRE,
                                        SERIES_OF_DEVICE,
                                        STAT_MEMBERS(members),
                                        .read = read_mounts,
                                        .absence = "no Lustre file system is mounted, or debugfs is not",
                                        .starts_at_zero = true};
