/* Block devices: what iostat -x shows. */
#include <string.h>

#include "features/sysstat/tables.h"

enum {
    SECTOR_BYTES = 512,
    MINOR_BITS = 32,
};

#define DISK_TIME(name, text) STAT_COUNTER("disk::" name, "s", text), .exponent = -3, STAT_32_BITS

static const struct series_member members[] = {
    [DISK_READS] = {STAT_COUNTER("disk::reads", "#", "completed reads")},
    [DISK_READS_MERGED] = {STAT_COUNTER("disk::reads_merged", "#", "reads that joined another")},
    [DISK_READ_BYTES] = {STAT_COUNTER("disk::read_bytes", "B", "read")},
    [DISK_READ_TIME] = {DISK_TIME("read_time", "from queueing to completion, over all reads")},
    [DISK_WRITES] = {STAT_COUNTER("disk::writes", "#", "completed writes")},
    [DISK_WRITES_MERGED] = {STAT_COUNTER("disk::writes_merged", "#", "writes that joined another")},
    [DISK_WRITE_BYTES] = {STAT_COUNTER("disk::write_bytes", "B", "written")},
    [DISK_WRITE_TIME] = {DISK_TIME("write_time", "from queueing to completion, over all writes")},
    [DISK_IN_FLIGHT] = {STAT_LEVEL("disk::in_flight", "#", "requests under way")},
    [DISK_BUSY_TIME] = {DISK_TIME("busy_time", "with a request under way")},
    [DISK_QUEUE_TIME] = {DISK_TIME("request_time", "from queueing to completion, over all requests")},
    [DISK_DISCARDS] = {STAT_COUNTER("disk::discards", "#", "completed discards")},
    [DISK_DISCARDS_MERGED] = {STAT_COUNTER("disk::discards_merged", "#", "discards that joined another")},
    [DISK_DISCARD_BYTES] = {STAT_COUNTER("disk::discard_bytes", "B", "discarded")},
    [DISK_DISCARD_TIME] = {DISK_TIME("discard_time", "from queueing to completion, over all discards")},
    [DISK_FLUSHES] = {STAT_COUNTER("disk::flushes", "#", "completed flushes")},
    [DISK_FLUSH_TIME] = {DISK_TIME("flush_time", "from queueing to completion, over all flushes")},
};

static void read_line(struct stat_reading *reading, const char *line)
{
    uint64_t device[2];
    const char *start = line + strspn(line, " 0123456789");
    size_t length = strcspn(start, " \n");
    struct stat_item item = {0};
    size_t count = stat_numbers(start + length, item.values, G_N_ELEMENTS(members));
    if (stat_numbers(line, device, 2) < 2 || count <= DISK_QUEUE_TIME)
        return;
    /* Its disk has counted the same requests. */
    bool is_used = item.values[DISK_READS] || item.values[DISK_WRITES] || item.values[DISK_DISCARDS];
    if (is_used && stat_file_number(reading, NULL, NULL, "/sys/dev/block/%u:%u/partition",
                                    (unsigned)device[0], (unsigned)device[1]))
        return;
    g_autofree char *name = g_strndup(start, length);
    item.name = name;
    item.identity = device[0] << MINOR_BITS | device[1];
    item.present = STAT_BIT(count) - 1;
    item.values[DISK_READ_BYTES] *= SECTOR_BYTES;
    item.values[DISK_WRITE_BYTES] *= SECTOR_BYTES;
    item.values[DISK_DISCARD_BYTES] *= SECTOR_BYTES;
    stat_emit(reading, &item);
}

static void read_disks(struct stat_reading *reading)
{
    for (const char *line = stat_file(reading, "/proc/diskstats"); line; line = stat_next_line(line))
        read_line(reading, line);
}

const struct stat_table disk_table = {SYSSTAT_DISK,
                                      SERIES_OF_DEVICE,
                                      STAT_MEMBERS(members),
                                      .read = read_disks,
                                      .absence = "/proc/diskstats lists no device",
                                      .hides_unused = true,
                                      .starts_at_zero = true};
