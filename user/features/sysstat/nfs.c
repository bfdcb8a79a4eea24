/* NFS mounts, from /proc/self/mountstats: what nfsiostat shows. */
#include <string.h>

#include "features/sysstat/tables.h"

#define MOUNTED_ON " mounted on "
#define WITH_NFS " with fstype nfs"

#define NFS_TIME(name, text) STAT_COUNTER("nfs::" name, "s", text), .exponent = -3

static const struct series_member members[] = {
    [NFS_READ_BYTES] = {STAT_COUNTER("nfs::read_bytes", "B", "read by programs")},
    [NFS_WRITE_BYTES] = {STAT_COUNTER("nfs::write_bytes", "B", "written by programs")},
    [NFS_SERVER_READ_BYTES] = {STAT_COUNTER("nfs::server_read_bytes", "B", "read from the server")},
    [NFS_SERVER_WRITE_BYTES] = {STAT_COUNTER("nfs::server_write_bytes", "B", "written to the server")},
    [NFS_OPERATIONS] = {STAT_COUNTER("nfs::operations", "#", "requests of all kinds")},
    [NFS_TRANSPORT_SENDS] = {STAT_COUNTER("nfs::transport_sends", "#", "requests sent on its connections")},
    [NFS_TRANSPORT_BACKLOG] = {STAT_COUNTER("nfs::transport_backlog", "#",
                                            "requests without a slot, summed at each send")},
    [NFS_GETATTRS] = {STAT_COUNTER("nfs::getattrs", "#", "GETATTR requests")},
    [NFS_LOOKUPS] = {STAT_COUNTER("nfs::lookups", "#", "LOOKUP requests")},
    [NFS_ACCESSES] = {STAT_COUNTER("nfs::accesses", "#", "ACCESS requests")},
    [NFS_READS] = {STAT_COUNTER("nfs::reads", "#", "READ requests")},
    [NFS_READ_RETRANSMITS] = {STAT_COUNTER("nfs::read_retransmits", "#", "READ requests sent again")},
    [NFS_READ_WIRE_BYTES] = {STAT_COUNTER("nfs::read_wire_bytes", "B", "of READ requests and replies")},
    [NFS_READ_QUEUE_TIME] = {NFS_TIME("read_queue_time", "before sending, over all READ requests")},
    [NFS_READ_RTT] = {NFS_TIME("read_rtt", "from sending to the reply, over all READ requests")},
    [NFS_READ_TIME] = {NFS_TIME("read_time", "from start to end, over all READ requests")},
    [NFS_READ_ERRORS] = {STAT_COUNTER("nfs::read_errors", "#", "READ requests that failed")},
    [NFS_WRITES] = {STAT_COUNTER("nfs::writes", "#", "WRITE requests")},
    [NFS_WRITE_RETRANSMITS] = {STAT_COUNTER("nfs::write_retransmits", "#", "WRITE requests sent again")},
    [NFS_WRITE_WIRE_BYTES] = {STAT_COUNTER("nfs::write_wire_bytes", "B", "of WRITE requests and replies")},
    [NFS_WRITE_QUEUE_TIME] = {NFS_TIME("write_queue_time", "before sending, over all WRITE requests")},
    [NFS_WRITE_RTT] = {NFS_TIME("write_rtt", "from sending to the reply, over all WRITE requests")},
    [NFS_WRITE_TIME] = {NFS_TIME("write_time", "from start to end, over all WRITE requests")},
    [NFS_WRITE_ERRORS] = {STAT_COUNTER("nfs::write_errors", "#", "WRITE requests that failed")},
};

/* An operation has: requests, sends, timeouts, bytes out, bytes in, three times, errors. */
static const struct stat_field operations[] = {
    {"GETATTR", 0, NFS_GETATTRS, 1},        {"LOOKUP", 0, NFS_LOOKUPS, 1},
    {"ACCESS", 0, NFS_ACCESSES, 1},         {"READ", 0, NFS_READS, 1},
    {"READ", 1, NFS_READ_RETRANSMITS, 1},   {"READ", 3, NFS_READ_WIRE_BYTES, 1},
    {"READ", 4, NFS_READ_WIRE_BYTES, 1},    {"READ", 5, NFS_READ_QUEUE_TIME, 1},
    {"READ", 6, NFS_READ_RTT, 1},           {"READ", 7, NFS_READ_TIME, 1},
    {"READ", 8, NFS_READ_ERRORS, 1},        {"WRITE", 0, NFS_WRITES, 1},
    {"WRITE", 1, NFS_WRITE_RETRANSMITS, 1}, {"WRITE", 3, NFS_WRITE_WIRE_BYTES, 1},
    {"WRITE", 4, NFS_WRITE_WIRE_BYTES, 1},  {"WRITE", 5, NFS_WRITE_QUEUE_TIME, 1},
    {"WRITE", 6, NFS_WRITE_RTT, 1},         {"WRITE", 7, NFS_WRITE_TIME, 1},
    {"WRITE", 8, NFS_WRITE_ERRORS, 1},      {0},
};

static void take_operation(struct stat_item *item, const char *line)
{
    static const struct stat_field any[] = {{"", 0, NFS_OPERATIONS, 1}, {0}};
    line += strspn(line, " \t");
    const char *numbers = line + strcspn(line, ":\n");
    stat_take_columns(item, numbers, any);
    /* NFS 4.2 may read with this instead. */
    if (g_str_has_prefix(line, "READ_PLUS:")) {
        g_autofree char *as_read = g_strdup_printf("READ%.*s", (int)strcspn(numbers, "\n"), numbers);
        stat_take_line(item, as_read, operations);
    }
    stat_take_line(item, line, operations);
}

static void take_heading(struct stat_item *item, const char *line)
{
    /* Buffered, direct and from the server: each read, then written. */
    static const struct stat_field bytes[] = {{"bytes", 0, NFS_READ_BYTES, 1},
                                              {"bytes", 1, NFS_WRITE_BYTES, 1},
                                              {"bytes", 2, NFS_READ_BYTES, 1},
                                              {"bytes", 3, NFS_WRITE_BYTES, 1},
                                              {"bytes", 4, NFS_SERVER_READ_BYTES, 1},
                                              {"bytes", 5, NFS_SERVER_WRITE_BYTES, 1},
                                              {0}};
    static const struct stat_field connected[] = {
        {"xprt", 5, NFS_TRANSPORT_SENDS, 1}, {"xprt", 9, NFS_TRANSPORT_BACKLOG, 1}, {0}};
    static const struct stat_field udp[] = {
        {"xprt", 2, NFS_TRANSPORT_SENDS, 1}, {"xprt", 6, NFS_TRANSPORT_BACKLOG, 1}, {0}};
    if (g_str_has_prefix(line, "\tage:"))
        stat_numbers(line, &item->age_s, 1);
    stat_take_line(item, line, bytes);
    stat_take_line(item, line, g_str_has_prefix(line, "\txprt:\tudp") ? udp : connected);
}

static void keep_repeated_sends(struct stat_item *item, unsigned sends, unsigned requests)
{
    item->values[sends] -= MIN(item->values[sends], item->values[requests]);
}

/* `start` is the line "device SERVER:/EXPORT mounted on PATH with fstype nfs4 statvers=1.1". */
static void read_mount(struct stat_reading *reading, const char *start)
{
    g_autofree char *title = g_strndup(start, strcspn(start, "\n"));
    char *place = strstr(title, MOUNTED_ON);
    char *type = place ? strstr(place + strlen(MOUNTED_ON), WITH_NFS) : NULL;
    if (!type || !strstr(type, " statvers="))
        return;
    *type = '\0';
    g_autofree char *name = g_strcompress(place + strlen(MOUNTED_ON));
    struct stat_item item = {.name = name, .identity = g_str_hash(title)};
    bool in_operations = false;
    for (const char *line = stat_next_line(start); line; line = stat_next_line(line)) {
        if (*line != '\t' && *line != '\n')
            break;
        if (in_operations)
            take_operation(&item, line);
        else
            take_heading(&item, line);
        in_operations |= g_str_has_prefix(line, "\tper-op statistics");
    }
    keep_repeated_sends(&item, NFS_READ_RETRANSMITS, NFS_READS);
    keep_repeated_sends(&item, NFS_WRITE_RETRANSMITS, NFS_WRITES);
    stat_emit(reading, &item);
}

static void read_mounts(struct stat_reading *reading)
{
    for (const char *line = stat_file(reading, "/proc/self/mountstats"); line; line = stat_next_line(line))
        if (g_str_has_prefix(line, "device "))
            read_mount(reading, line);
}

const struct stat_table nfs_table = {SYSSTAT_NFS,
                                     SERIES_OF_DEVICE,
                                     STAT_MEMBERS(members),
                                     .read = read_mounts,
                                     .absence = "no NFS file system is mounted",
                                     .starts_at_zero = true};
