/* Reads and writes of files that move so little that their time is all overhead. */
#include <inttypes.h>

#include "base/units.h"
#include "report/filtered.h"
#include "report/rows.h"
#include "tools/advice/scan.h"

enum {
    TINY_BYTES = 1024,
    LEAST_CALLS_PER_FILE = 100, /* a small file is not read in too small pieces */
};

struct small_transfers {
    const char *file;
    bool writes;
    uint64_t calls;
    uint64_t bytes;
    double seconds;
};

struct tiny_io_sums {
    struct advice_scan *scan;
    struct filtered_reader filtered;
    struct rows files;
    struct trace_io begun;
    uint64_t begun_at;
    double waited_s; /* since then, for a CPU or for the other end of a FIFO */
};

static bool is_plain_file(const struct trace_handle *handle)
{
    const char *file = handle->file;
    return handle->is_posix && file[0] == '/' && !g_str_has_prefix(file, "/proc/") &&
           !g_str_has_prefix(file, "/sys/") &&
           (!g_str_has_prefix(file, "/dev/") || g_str_has_prefix(file, "/dev/shm/"));
}

static void add_traffic(struct tiny_io_sums *sums, const struct trace_handle *handle,
                        struct small_transfers part)
{
    if (!is_plain_file(handle))
        return;
    struct small_transfers *sum = rows_find(&sums->files, (uintptr_t)handle->file, part.writes);
    *sum = (struct small_transfers){handle->file, part.writes, sum->calls + part.calls,
                                    sum->bytes + part.bytes, sum->seconds + part.seconds};
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    if (stay->state == THREAD_RUNNABLE || stay->state == THREAD_SLEEPING)
        ((struct tiny_io_sums *)self)->waited_s += stay->seconds;
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct tiny_io_sums *sums = self;
    if (io->kind == TRACE_IO_BEGIN) {
        sums->begun = *io;
        sums->begun_at = walker->time;
        sums->waited_s = 0;
    }
    if (io->kind != TRACE_IO_COMPLETE || io->handle != sums->begun.handle ||
        sums->begun.operation == TRACE_IO_FLUSH || MAX(io->bytes, sums->begun.bytes) >= TINY_BYTES ||
        !time_range_contains(sums->scan->range, walker->time))
        return;
    double seconds = (double)time_range_overlap(sums->scan->range, sums->begun_at, walker->time) / NS_PER_S;
    add_traffic(sums, io->handle,
                (struct small_transfers){NULL, sums->begun.operation == TRACE_IO_WRITE, 1, io->bytes,
                                         MAX(seconds - sums->waited_s, 0)});
}

static void on_metric(void *self, const struct walker *walker, const struct trace_metric *metric,
                      const double *values)
{
    struct tiny_io_sums *sums = self;
    struct filtered_calls calls;
    if (!filtered_read(&sums->filtered, walker->time, metric, values, &calls) || !calls.operation ||
        calls.bytes == 0 || calls.bytes / MAX(calls.count, 1) >= TINY_BYTES)
        return;
    const struct trace_handle *handle = calls.destination ? calls.destination : calls.source;
    if (handle)
        add_traffic(sums, handle,
                    (struct small_transfers){NULL, calls.destination != NULL, calls.count, calls.bytes,
                                             (double)calls.total_ns / NS_PER_S});
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct tiny_io_sums *sums = self;
    const struct small_transfers *worst = NULL;
    double lost_s = 0;
    for (guint i = 0; i < sums->files.all->len; i++) {
        const struct small_transfers *traffic = sums->files.all->pdata[i];
        if (traffic->calls < LEAST_CALLS_PER_FILE)
            continue;
        lost_s += traffic->seconds;
        worst = !worst || traffic->seconds > worst->seconds ? traffic : worst;
    }
    bool has_files = false;
    const GPtrArray *handles = sums->scan->trace->handles;
    for (guint i = 0; i < handles->len; i++)
        has_files |= ((const struct trace_handle *)handles->pdata[i])->is_posix;
    verdict->lacks[CAUSE_TINY_IO] = has_files ? NULL : verdict_lack("--posix-io", NULL);
    if (worst)
        verdict_add(
            verdict,
            (struct finding){CAUSE_TINY_IO,
                             {lost_s, scan_work_s(sums->scan)},
                             worst->file,
                             verdict_text(verdict, "%" PRIu64 " %s of %.0f bytes on average took %.2f s.",
                                          worst->calls, worst->writes ? "writes" : "reads",
                                          (double)worst->bytes / (double)worst->calls, worst->seconds),
                             worst->writes
                                 ? "Collect the data and write 64 KiB or more at a time: use a buffered "
                                   "stream, and do not "
                                   "flush it after each record."
                                 : "Read 64 KiB or more at a time: use a buffered stream, or map the file.",
                             "--view io"});
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct tiny_io_sums *sums = g_new(struct tiny_io_sums, 1);
    *sums = (struct tiny_io_sums){.scan = scan, .files = rows_new(sizeof(struct small_transfers))};
    filtered_reader_init(&sums->filtered, scan->reader, scan->range);
    return sums;
}

static void free_sums(void *self)
{
    rows_clear(&((struct tiny_io_sums *)self)->files);
    g_free(self);
}

static const struct walker_visitor visitor = {.stay = on_stay, .io = on_io, .metric = on_metric};

const struct check tiny_io_check = {begin, &visitor, conclude, free_sums};
