/* Mounted SMB shares, from /proc/fs/cifs/Stats: what cifsiostat shows. */
#include <string.h>

#include "features/sysstat/tables.h"

#define CIFS_COUNT(name, text) STAT_COUNTER("cifs::" name, "#", text), STAT_32_BITS

static const struct series_member members[] = {
    [CIFS_READ_BYTES] = {STAT_COUNTER("cifs::read_bytes", "B", "read from the server")},
    [CIFS_WRITE_BYTES] = {STAT_COUNTER("cifs::write_bytes", "B", "written to the server")},
    [CIFS_READS] = {CIFS_COUNT("reads", "read requests")},
    [CIFS_WRITES] = {CIFS_COUNT("writes", "write requests")},
    [CIFS_OPENS] = {CIFS_COUNT("opens", "requests to open a file")},
    [CIFS_CLOSES] = {CIFS_COUNT("closes", "requests to close a file")},
    [CIFS_DELETES] = {CIFS_COUNT("deletes", "requests to delete a file")},
    [CIFS_REQUESTS] = {CIFS_COUNT("requests", "requests of all kinds")},
};

static const struct stat_field smb1_fields[] = {
    {"SMBs", 0, CIFS_REQUESTS, 1},      {"Reads", 0, CIFS_READS, 1},
    {"Reads", 1, CIFS_READ_BYTES, 1},   {"Writes", 0, CIFS_WRITES, 1},
    {"Writes", 1, CIFS_WRITE_BYTES, 1}, {"Opens", 0, CIFS_OPENS, 1},
    {"Opens", 1, CIFS_CLOSES, 1},       {"Opens", 2, CIFS_DELETES, 1},
    {"Posix", 0, CIFS_OPENS, 1},        {0},
};

static const struct stat_field smb2_fields[] = {
    {"Bytes", 0, CIFS_READ_BYTES, 1},
    {"Bytes", 1, CIFS_WRITE_BYTES, 1},
    {"Reads", 0, CIFS_READS, 1},
    {"Writes", 0, CIFS_WRITES, 1},
    {"Creates", 0, CIFS_OPENS, 1},
    {"Closes", 0, CIFS_CLOSES, 1},
    {0},
};

static void free_share(void *share)
{
    g_free((char *)((struct stat_item *)share)->name);
    g_free(share);
}

/* A share has a connection for each user, each with a line "1) \\server\share". NULL for other lines. */
static struct stat_item *begin_connection(GPtrArray *shares, const char *line)
{
    const char *start = line + strspn(line, "0123456789");
    if (start == line || !g_str_has_prefix(start, ") "))
        return NULL;
    start += strlen(") ");
    g_autofree char *name = g_strndup(start, strcspn(start, "\t\n"));
    struct stat_item *share = NULL;
    for (guint i = 0; i < shares->len && !share; i++)
        if (strcmp(((struct stat_item *)shares->pdata[i])->name, name) == 0)
            share = shares->pdata[i];
    if (!share) {
        share = g_new0(struct stat_item, 1);
        share->name = g_steal_pointer(&name);
        g_ptr_array_add(shares, share);
    }
    return share;
}

static void read_shares(struct stat_reading *reading)
{
    g_autoptr(GPtrArray) shares = g_ptr_array_new_with_free_func(free_share);
    struct stat_item *share = NULL;
    const struct stat_field *fields = smb1_fields;
    for (const char *line = stat_file(reading, "/proc/fs/cifs/Stats"); line; line = stat_next_line(line)) {
        struct stat_item *next = begin_connection(shares, line);
        if (next) {
            share = next;
            fields = smb1_fields;
        } else if (share) {
            /* It follows the one line that both dialects have. */
            fields = g_str_has_prefix(line, "Bytes read:") ? smb2_fields : fields;
            stat_take_line(share, line, fields);
        }
    }
    for (guint i = 0; i < shares->len; i++)
        stat_emit(reading, shares->pdata[i]);
}

const struct stat_table cifs_table = {SYSSTAT_CIFS,
                                      SERIES_OF_DEVICE,
                                      STAT_MEMBERS(members),
                                      .read = read_shares,
                                      .absence = "no CIFS share is mounted",
                                      .starts_at_zero = true};
