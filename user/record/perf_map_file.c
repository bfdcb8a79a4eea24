#include "record/perf_map_file.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "base/units.h"
#include "symbols/elf/symbol_reader.h"

#define CHUNK_BYTES (256 * KIB)
#define READ_MAX_BYTES (256 * MIB)

enum {
    TAIL_BYTES = 64
};

struct perf_map_file {
    int folder;
    struct jit_process process;
    uint64_t wall_ns;
    uint64_t offset;
    uint64_t total_read;
    char tail[TAIL_BYTES]; /* what stood before `offset` */
};

struct perf_map_file *perf_map_file_new(int folder, const struct jit_process *process, uint64_t wall_ns)
{
    return g_memdup2(&(struct perf_map_file){.folder = folder, .process = *process, .wall_ns = wall_ns},
                     sizeof(struct perf_map_file));
}

void perf_map_file_free(struct perf_map_file *map)
{
    close(map->folder);
    g_free(map);
}

/* Anyone can plant a file or a link in /tmp. */
static int open_map(const struct perf_map_file *map, uint32_t pid, uint64_t not_before)
{
    g_autofree char *name = g_strdup_printf("perf-%u.map", pid);
    int file = file_reopen_regular(openat(map->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat status;
    if (file >= 0 && (fstat(file, &status) != 0 || status.st_nlink > 1 ||
                      (status.st_uid != 0 && status.st_uid != map->process.uid) ||
                      file_time_ns(status.st_mtim) + FILE_TIME_LAG < not_before))
        io_close(&file);
    return file;
}

/* True when it differs from the one that was kept. */
static bool renew_tail(struct perf_map_file *map, int file)
{
    char tail[TAIL_BYTES] = {0};
    size_t length = MIN(map->offset, TAIL_BYTES);
    bool differs =
        !io_read_at(file, tail, length, map->offset - length) || memcmp(tail, map->tail, TAIL_BYTES) != 0;
    memcpy(map->tail, tail, TAIL_BYTES);
    return differs;
}

void perf_map_file_read(struct perf_map_file *map, bool last, symbol_sink sink, void *context)
{
    AUTO_CLOSE int file = open_map(map, map->process.own_pid, map->wall_ns);
    /* A child that compiled nothing itself ran its parent's code. */
    if (file < 0 && last && map->total_read == 0 && map->process.forked_from)
        file = open_map(map, map->process.forked_from, 0);
    if (file < 0)
        return;
    /* The JVM writes its map anew each time. */
    if (renew_tail(map, file))
        map->offset = 0;

    char *text = g_malloc(CHUNK_BYTES + 1);
    while (map->total_read < READ_MAX_BYTES) {
        ssize_t length = pread(file, text, CHUNK_BYTES, (off_t)map->offset);
        if (length <= 0)
            break;
        /* Until then, a last line without its end may be half written. */
        bool ends_line = last && length < (ssize_t)CHUNK_BYTES;
        text[length] = '\n';
        size_t used = 0;
        /* The next checkpoint tries again. */
        if (!symbol_reader_perf_map(file, text, (size_t)length + ends_line, &used, sink, context, NULL))
            break;
        used = MIN(used, (size_t)length);
        if (used == 0 && length != CHUNK_BYTES)
            break;
        used = used ? used : CHUNK_BYTES;
        map->offset += used;
        map->total_read += used;
    }
    g_free(text);
    renew_tail(map, file);
}
