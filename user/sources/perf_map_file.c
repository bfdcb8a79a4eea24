#include "sources/perf_map_file.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "stacks/identity.h"

#define CHUNK_BYTES (256 * KIB)
#define READ_MAX_BYTES (256 * MIB)
#define FILE_TIME_LAG (10 * NS_PER_MS)

struct perf_map_file {
    int folder;
    char *name;
    uint64_t wall_ns;
    uint64_t inode;
    uint64_t offset;
    uint64_t total_read;
};

struct perf_map_file *perf_map_file_new(int folder, uint32_t own_pid, uint64_t wall_ns)
{
    struct perf_map_file *map = g_new0(struct perf_map_file, 1);
    map->folder = folder;
    map->name = g_strdup_printf("perf-%u.map", own_pid);
    map->wall_ns = wall_ns;
    return map;
}

void perf_map_file_free(struct perf_map_file *map)
{
    close(map->folder);
    g_free(map->name);
    g_free(map);
}

void perf_map_file_read(struct perf_map_file *map, symbol_sink sink, void *context)
{
    /* Anyone can plant a link in /tmp. */
    AUTO_CLOSE int file =
        file_reopen_regular(openat(map->folder, map->name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || status.st_nlink > 1 ||
        file_time_ns(status.st_mtim) + FILE_TIME_LAG < map->wall_ns)
        return;
    /* The JVM writes its map anew each time. */
    if (status.st_ino != map->inode || (uint64_t)status.st_size < map->offset)
        map->offset = 0;
    map->inode = status.st_ino;

    char *text = g_malloc(CHUNK_BYTES);
    while (map->total_read < READ_MAX_BYTES) {
        ssize_t length = pread(file, text, CHUNK_BYTES, (off_t)map->offset);
        size_t used = length > 0 ? perf_map_parse(text, (size_t)length, sink, context) : 0;
        if (used == 0 && length != CHUNK_BYTES)
            break;
        used = used ? used : CHUNK_BYTES;
        map->offset += used;
        map->total_read += used;
    }
    g_free(text);
}
