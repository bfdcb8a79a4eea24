/* Threads that were blocked while a disk had no idle moment, or while pages came back from swap space. */
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "tools/advice/scan.h"

#define SATURATED_SHARE 0.8 /* of a bin, with a request under way */
#define PRESSED_SHARE 0.05  /* of a bin, with a task stalled for memory */

struct storage_host {
    const char *name;
    struct time_bins blocked; /* unless the stack shows that no disk was awaited */
    double swap_blocked_s;    /* this and the next: by their stacks */
    double swap_running_s;
};

struct disk {
    const char *name;
    const char *host;
    struct time_bins busy;
    double request_s;
    double bytes;
    bool serves_recorded; /* a request may have been for a recorded thread */
    uint64_t under_way;
    uint64_t since;
};

struct storage_sums {
    struct advice_scan *scan;
    struct rows hosts;
    struct rows disks; /* from --block-io */
    struct storage_host *host;
    uint32_t issuer_attribute;
};

static struct storage_host *find_host(struct storage_sums *sums, const char *name)
{
    struct storage_host *host = rows_find(&sums->hosts, (uintptr_t)name, 0);
    host->name = name;
    return host;
}

static void on_location_begin(void *self, const struct walker *walker)
{
    ((struct storage_sums *)self)->host = find_host(self, walker->location->host);
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    struct storage_sums *sums = self;
    if (stay->state != THREAD_BLOCKED)
        return;
    uint8_t traits = stay->context ? scan_traits(sums->scan, stay->context).traits : 0;
    if (!(traits & TRAIT_NEEDS_NO_DISK))
        time_bins_add(&sums->host->blocked, &sums->scan->scale, stay->span, stay->seconds);
    if (traits & TRAIT_SWAPS)
        sums->host->swap_blocked_s += stay->seconds;
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      const struct trace_context *context, const struct trace_generator *generator,
                      double weight)
{
    struct storage_sums *sums = self;
    if (generator->counts_time && (scan_traits(sums->scan, context).traits & TRAIT_SWAPS))
        sums->host->swap_running_s += weight;
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct storage_sums *sums = self;
    bool ends = io->kind == TRACE_IO_COMPLETE || io->kind == TRACE_IO_CANCELLED;
    if (io->handle->is_posix || io->handle->is_mpi || walker->location->holds_threads ||
        (!ends && io->kind != TRACE_IO_BEGIN))
        return;
    struct disk *disk = rows_find(&sums->disks, (uintptr_t)io->handle, 0);
    disk->name = io->handle->name;
    disk->host = sums->host->name;
    if (!ends)
        disk->serves_recorded |=
            g_strcmp0(reader_text(sums->scan->reader, sums->issuer_attribute), "[other]") != 0;
    if (disk->under_way && walker->time > disk->since)
        disk->request_s +=
            (double)disk->under_way * time_bins_add(&disk->busy, &sums->scan->scale,
                                                    (struct time_range){disk->since, walker->time},
                                                    (double)(walker->time - disk->since) / NS_PER_S);
    disk->since = walker->time;
    disk->under_way = ends ? disk->under_way - (disk->under_way > 0) : disk->under_way + 1;
    disk->bytes += ends && time_range_contains(sums->scan->range, walker->time) ? (double)io->bytes : 0;
}

/* Without scheduling events, the kernel's count of stalls stands in. */
static const struct time_bins *stalls(struct storage_sums *sums, const char *host, enum counter_name pressure)
{
    const struct host_counter *counter = counters_find(&sums->scan->counters, host, pressure);
    return sums->scan->trace->lacks_scheduling && counter ? &counter->bins : &find_host(sums, host)->blocked;
}

static void judge_disk(struct storage_sums *sums, const struct disk *disk, struct verdict *verdict,
                       const char *see)
{
    const struct advice_scan *scan = sums->scan;
    const struct time_bins *blocked = stalls(sums, disk->host, COUNTER_IO_PRESSURE);
    double saturated_s = 0;
    double lost_s = 0;
    for (int i = 0; i < BIN_COUNT; i++) {
        if (disk->busy.of[i] >= SATURATED_SHARE * scan->scale.bin_s) {
            saturated_s += scan->scale.bin_s;
            lost_s += blocked->of[i];
        }
    }
    struct loss loss = {lost_s, scan_work_s(scan)};
    if (!loss_matters(loss))
        return;
    double busy_s = time_bins_sum(&disk->busy);
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SATURATED_DISK, loss,
            verdict_text(verdict, "%s%s", disk->name, scan_on_host(scan, verdict, disk->host)),
            verdict_text(verdict,
                         "The disk had hardly an idle moment for %.2f s, in which threads were blocked for "
                         "%.2f s. While busy it had %.1f requests under way and moved %.1f MiB/s.",
                         saturated_s, lost_s, disk->request_s / busy_s, disk->bytes / (double)MIB / busy_s),
            "Move less data, sync less often, or use a faster disk or several. If few requests are under "
            "way, "
            "make them larger or issue them asynchronously.",
            see});
}

/* Only --block-io knows whose the requests were. */
static bool serves_only_others(const struct storage_sums *sums, const char *host, const char *name)
{
    for (guint i = 0; i < sums->disks.all->len; i++) {
        const struct disk *disk = sums->disks.all->pdata[i];
        if (disk->host == host && g_str_equal(disk->name, name))
            return !disk->serves_recorded;
    }
    return false;
}

static void judge_disks(struct storage_sums *sums, struct verdict *verdict)
{
    const struct host_counters *counters = &sums->scan->counters;
    for (guint i = 0; i < sums->disks.all->len; i++) {
        const struct disk *disk = sums->disks.all->pdata[i];
        if (disk->serves_recorded)
            judge_disk(sums, disk, verdict, "--view block --by process");
    }
    for (guint i = 0; i < counters->all->len; i++) {
        const struct host_counter *busy = counters->all->pdata[i];
        if (busy->name != COUNTER_DISK_BUSY || busy->growth == 0 ||
            serves_only_others(sums, busy->host, busy->metric->scope))
            continue;
        struct disk disk = {
            .name = busy->metric->scope,
            .host = busy->host,
            .busy = busy->bins,
            .request_s = counters_sibling(counters, busy, COUNTER_DISK_REQUEST_TIME)->growth,
            .bytes = counters_sibling(counters, busy, COUNTER_DISK_READ_BYTES)->growth +
                     counters_sibling(counters, busy, COUNTER_DISK_WRITE_BYTES)->growth,
        };
        judge_disk(sums, &disk, verdict, "--view disk");
    }
}

static double blocked_while_swapping(struct storage_sums *sums, const struct host_counter *in)
{
    const struct host_counters *counters = &sums->scan->counters;
    const struct host_counter *out = counters_sibling(counters, in, COUNTER_SWAP_OUT);
    const struct host_counter *pressure = counters_find(counters, in->host, COUNTER_MEMORY_PRESSURE);
    const struct time_bins *blocked = stalls(sums, in->host, COUNTER_MEMORY_PRESSURE);
    double seconds = 0;
    for (int i = 0; i < BIN_COUNT; i++) {
        bool swaps = pressure ? in->bins.of[i] + out->bins.of[i] > 0 &&
                                    pressure->bins.of[i] >= PRESSED_SHARE * sums->scan->scale.bin_s
                              : in->bins.of[i] > 0;
        seconds += swaps ? blocked->of[i] : 0;
    }
    return seconds;
}

static void judge_swapping(struct storage_sums *sums, const struct storage_host *host,
                           struct verdict *verdict)
{
    const struct advice_scan *scan = sums->scan;
    const struct host_counter *in = counters_find(&scan->counters, host->name, COUNTER_SWAP_IN);
    double blocked_s = MAX(host->swap_blocked_s, in ? blocked_while_swapping(sums, in) : 0);
    const char *pages =
        in ? verdict_text(verdict, " The host swapped %.0f pages in and %.0f out.", in->growth,
                          counters_sibling(&scan->counters, in, COUNTER_SWAP_OUT)->growth)
           : "";
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SWAPPING,
            {blocked_s + host->swap_running_s, scan_work_s(scan)},
            host->name,
            verdict_text(verdict, "Threads were blocked for %.2f s and ran for %.2f s to swap pages.%s",
                         blocked_s, host->swap_running_s, pages),
            "Use less memory or get more: fewer ranks per node, a higher memory.max or --mem, or less other "
            "work on the host.",
            in ? "--view memory --by swap" : "--view tree"});
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct storage_sums *sums = self;
    const struct advice_scan *scan = sums->scan;
    judge_disks(sums, verdict);
    for (guint i = 0; i < sums->hosts.all->len; i++)
        judge_swapping(sums, sums->hosts.all->pdata[i], verdict);
    /* Both show as blocked threads. */
    if (!scan->trace->lacks_scheduling &&
        !loss_matters((struct loss){scan->state_s[THREAD_BLOCKED], scan_work_s(scan)}))
        return true;
    if (sums->disks.all->len == 0 && !counters_find(&scan->counters, NULL, COUNTER_DISK_BUSY))
        verdict->lacks[CAUSE_SATURATED_DISK] =
            verdict_lack("--sysstat", verdict_lack("--sysstat=disk", "no disk was recorded"));
    if (!counters_find(&scan->counters, NULL, COUNTER_SWAP_IN))
        verdict->lacks[CAUSE_SWAPPING] =
            verdict_lack("--sysstat", verdict_lack("--sysstat=swap", "no swap was recorded"));
    return true;
}

static void *begin(struct advice_scan *scan)
{
    struct storage_sums *sums = g_new(struct storage_sums, 1);
    *sums = (struct storage_sums){.scan = scan,
                                  .hosts = rows_new(sizeof(struct storage_host)),
                                  .disks = rows_new(sizeof(struct disk)),
                                  .issuer_attribute = reader_attribute(scan->reader, ISSUER_ATTRIBUTE)};
    return sums;
}

static void free_sums(void *self)
{
    struct storage_sums *sums = self;
    rows_clear(&sums->hosts);
    rows_clear(&sums->disks);
    g_free(sums);
}

static const struct walker_visitor visitor = {
    .location_begin = on_location_begin, .stay = on_stay, .sample = on_sample, .io = on_io};

const struct check storage_check = {begin, &visitor, conclude, free_sums};
