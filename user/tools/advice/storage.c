/* Threads that were blocked while a disk had no idle moment, or while pages came back from swap space. */
#include "base/units.h"
#include "format/kernel_names.h"
#include "report/rows.h"
#include "tools/advice/survey.h"

#define SATURATED_SHARE 0.8 /* of a bin, with a request under way */
#define PRESSED_SHARE 0.05  /* of a bin, with a task stalled for memory */

struct host {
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

struct census {
    struct survey *survey;
    struct rows hosts;
    struct rows disks; /* from --block-io */
    struct host *host;
    uint32_t issuer_attribute;
};

static struct host *find_host(struct census *census, const char *name)
{
    struct host *host = rows_find(&census->hosts, (uintptr_t)name, 0);
    host->name = name;
    return host;
}

static void on_location_begin(void *self, const struct walker *walker)
{
    ((struct census *)self)->host = find_host(self, walker->location->host);
}

static void on_stay(void *self, G_GNUC_UNUSED const struct walker *walker, const struct stay *stay)
{
    struct census *census = self;
    if (stay->state != THREAD_BLOCKED)
        return;
    uint8_t traits = stay->context ? survey_traits(census->survey, stay->context).traits : 0;
    if (!(traits & TRAIT_NEEDS_NO_DISK))
        time_bins_add(&census->host->blocked, &census->survey->scale, stay->span, stay->seconds);
    if (traits & TRAIT_SWAPS)
        census->host->swap_blocked_s += stay->seconds;
}

static void on_sample(void *self, G_GNUC_UNUSED const struct walker *walker,
                      const struct trace_context *context, const struct trace_generator *generator,
                      double weight)
{
    struct census *census = self;
    if (generator->counts_time && (survey_traits(census->survey, context).traits & TRAIT_SWAPS))
        census->host->swap_running_s += weight;
}

static void on_io(void *self, const struct walker *walker, const struct trace_io *io)
{
    struct census *census = self;
    bool ends = io->kind == TRACE_IO_COMPLETE || io->kind == TRACE_IO_CANCELLED;
    if (io->handle->is_posix || walker->location->holds_threads || (!ends && io->kind != TRACE_IO_BEGIN))
        return;
    struct disk *disk = rows_find(&census->disks, (uintptr_t)io->handle, 0);
    disk->name = io->handle->name;
    disk->host = census->host->name;
    if (!ends)
        disk->serves_recorded |=
            g_strcmp0(reader_text(census->survey->reader, census->issuer_attribute), "[other]") != 0;
    if (disk->under_way && walker->time > disk->since)
        disk->request_s +=
            (double)disk->under_way * time_bins_add(&disk->busy, &census->survey->scale,
                                                    (struct time_range){disk->since, walker->time},
                                                    (double)(walker->time - disk->since) / NS_PER_S);
    disk->since = walker->time;
    disk->under_way = ends ? disk->under_way - (disk->under_way > 0) : disk->under_way + 1;
    disk->bytes += ends && time_range_contains(census->survey->range, walker->time) ? (double)io->bytes : 0;
}

/* Without scheduling events, the kernel's count of stalls stands in. */
static const struct time_bins *stalls(struct census *census, const char *host, enum counter_name pressure)
{
    const struct counter *counter = counters_find(&census->survey->counters, host, pressure);
    return census->survey->trace->lacks_scheduling && counter ? &counter->bins
                                                              : &find_host(census, host)->blocked;
}

static void judge_disk(struct census *census, const struct disk *disk, struct verdict *verdict,
                       const char *see)
{
    const struct survey *survey = census->survey;
    const struct time_bins *blocked = stalls(census, disk->host, COUNTER_IO_PRESSURE);
    double saturated_s = 0;
    double lost_s = 0;
    for (int i = 0; i < BIN_COUNT; i++) {
        if (disk->busy.of[i] >= SATURATED_SHARE * survey->scale.bin_s) {
            saturated_s += survey->scale.bin_s;
            lost_s += blocked->of[i];
        }
    }
    struct loss loss = {lost_s, survey_work_s(survey)};
    if (!loss_matters(loss))
        return;
    double busy_s = time_bins_sum(&disk->busy);
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SATURATED_DISK, loss,
            verdict_text(verdict, "%s%s", disk->name, survey_on_host(survey, verdict, disk->host)),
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
static bool serves_only_others(const struct census *census, const char *host, const char *name)
{
    for (guint i = 0; i < census->disks.all->len; i++) {
        const struct disk *disk = census->disks.all->pdata[i];
        if (disk->host == host && g_str_equal(disk->name, name))
            return !disk->serves_recorded;
    }
    return false;
}

static void judge_disks(struct census *census, struct verdict *verdict)
{
    const struct counters *counters = &census->survey->counters;
    for (guint i = 0; i < census->disks.all->len; i++) {
        const struct disk *disk = census->disks.all->pdata[i];
        if (disk->serves_recorded)
            judge_disk(census, disk, verdict, "--view block --by process");
    }
    for (guint i = 0; i < counters->all->len; i++) {
        const struct counter *busy = counters->all->pdata[i];
        if (busy->name != COUNTER_DISK_BUSY || busy->growth == 0 ||
            serves_only_others(census, busy->host, busy->metric->scope))
            continue;
        struct disk disk = {
            .name = busy->metric->scope,
            .host = busy->host,
            .busy = busy->bins,
            .request_s = counters_sibling(counters, busy, COUNTER_DISK_REQUEST_TIME)->growth,
            .bytes = counters_sibling(counters, busy, COUNTER_DISK_READ_BYTES)->growth +
                     counters_sibling(counters, busy, COUNTER_DISK_WRITE_BYTES)->growth,
        };
        judge_disk(census, &disk, verdict, "--view disk");
    }
}

static double blocked_while_swapping(struct census *census, const struct counter *in)
{
    const struct counters *counters = &census->survey->counters;
    const struct counter *out = counters_sibling(counters, in, COUNTER_SWAP_OUT);
    const struct counter *pressure = counters_find(counters, in->host, COUNTER_MEMORY_PRESSURE);
    const struct time_bins *blocked = stalls(census, in->host, COUNTER_MEMORY_PRESSURE);
    double seconds = 0;
    for (int i = 0; i < BIN_COUNT; i++) {
        bool swaps = pressure ? in->bins.of[i] + out->bins.of[i] > 0 &&
                                    pressure->bins.of[i] >= PRESSED_SHARE * census->survey->scale.bin_s
                              : in->bins.of[i] > 0;
        seconds += swaps ? blocked->of[i] : 0;
    }
    return seconds;
}

static void judge_swapping(struct census *census, const struct host *host, struct verdict *verdict)
{
    const struct survey *survey = census->survey;
    const struct counter *in = counters_find(&survey->counters, host->name, COUNTER_SWAP_IN);
    double blocked_s = MAX(host->swap_blocked_s, in ? blocked_while_swapping(census, in) : 0);
    const char *pages =
        in ? verdict_text(verdict, " The host swapped %.0f pages in and %.0f out.", in->growth,
                          counters_sibling(&survey->counters, in, COUNTER_SWAP_OUT)->growth)
           : "";
    verdict_add(
        verdict,
        (struct finding){
            CAUSE_SWAPPING,
            {blocked_s + host->swap_running_s, survey_work_s(survey)},
            host->name,
            verdict_text(verdict, "Threads were blocked for %.2f s and ran for %.2f s to swap pages.%s",
                         blocked_s, host->swap_running_s, pages),
            "Use less memory or get more: fewer ranks per node, a higher memory.max or --mem, or less other "
            "work on the host.",
            in ? "--view memory --by swap" : "--view tree"});
}

static bool conclude(void *self, struct verdict *verdict, G_GNUC_UNUSED GError **error)
{
    struct census *census = self;
    const struct survey *survey = census->survey;
    judge_disks(census, verdict);
    for (guint i = 0; i < census->hosts.all->len; i++)
        judge_swapping(census, census->hosts.all->pdata[i], verdict);
    /* Both show as blocked threads. */
    if (!survey->trace->lacks_scheduling &&
        !loss_matters((struct loss){survey->state_s[THREAD_BLOCKED], survey_work_s(survey)}))
        return true;
    if (census->disks.all->len == 0 && !counters_find(&survey->counters, NULL, COUNTER_DISK_BUSY))
        verdict->lacks[CAUSE_SATURATED_DISK] =
            verdict_lack("--sysstat", verdict_lack("--sysstat=disk", "no disk was recorded"));
    if (!counters_find(&survey->counters, NULL, COUNTER_SWAP_IN))
        verdict->lacks[CAUSE_SWAPPING] =
            verdict_lack("--sysstat", verdict_lack("--sysstat=swap", "no swap was recorded"));
    return true;
}

static void *begin(struct survey *survey)
{
    struct census *census = g_new(struct census, 1);
    *census = (struct census){.survey = survey,
                              .hosts = rows_new(sizeof(struct host)),
                              .disks = rows_new(sizeof(struct disk)),
                              .issuer_attribute = reader_attribute(survey->reader, ISSUER_ATTRIBUTE)};
    return census;
}

static void free_census(void *self)
{
    struct census *census = self;
    rows_clear(&census->hosts);
    rows_clear(&census->disks);
    g_free(census);
}

static const struct walker_visitor visitor = {
    .location_begin = on_location_begin, .stay = on_stay, .sample = on_sample, .io = on_io};

const struct check storage_check = {begin, &visitor, conclude, free_census};
