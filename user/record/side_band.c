#include "record/side_band.h"

#include <glib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "perf/events.h"

/* What perf_event_mlock_kb allows by default, without CAP_IPC_LOCK. */
#define LEAST_BYTES (UINT64_C(128) * PAGE_BYTES)
#define RECORD_MAX_BYTES (UINT64_C(2) * PAGE_BYTES)

/* Every record ends with this. */
struct sample_id {
    uint32_t pid;
    uint32_t tid;
    uint64_t time;
};

struct mmap2_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t start;
    uint64_t length;
    uint64_t file_offset;
    union {
        struct {
            uint64_t device;
            uint64_t inode;
        };
        struct {
            uint8_t build_id_size;
            uint8_t reserved[3];
            uint8_t build_id[20];
        };
    };
    uint32_t protection;
    uint32_t flags;
    char path[];
};

struct ksymbol_record {
    struct perf_event_header header;
    uint64_t start;
    uint32_t size;
    uint16_t type;
    uint16_t flags;
    char name[];
};

struct comm_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    char comm[];
};

struct fork_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t creator_pid;
    uint32_t tid;
    uint32_t creator_tid;
};

bool side_band_open_event(struct side_band *band, const struct perf_event_attr *attr, int pid, unsigned cpu,
                          size_t bytes)
{
    *band = (struct side_band){
        .event = event_open(attr, pid, (int)cpu), .bytes = bytes, .last_time = clock_now()};
    if (band->event < 0)
        return false;
    band->page =
        mmap(NULL, (size_t)getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, band->event, 0);
    if (band->page == MAP_FAILED)
        io_close(&band->event);
    return band->event >= 0;
}

bool side_band_open(struct side_band *band, unsigned cpu, size_t wanted_bytes)
{
    const struct perf_event_attr attr = {
        .size = sizeof attr,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .mmap = true,
        .mmap2 = true,
        .build_id = true,
        .comm = true,
        .comm_exec = true,
        .ksymbol = true,
        .watermark = true,
        .wakeup_watermark = LEAST_BYTES / 4,
    };
    return side_band_open_event(band, &attr, -1, cpu, MAX(wanted_bytes, LEAST_BYTES)) ||
           side_band_open_event(band, &attr, -1, cpu, LEAST_BYTES);
}

void side_band_close(struct side_band *band)
{
    if (band->event >= 0)
        munmap(band->page, (size_t)getpagesize() + band->bytes);
    io_close(&band->event);
}

static void report_mapping(const struct mmap2_record *record, uint64_t time,
                           const struct side_band_listener *listener)
{
    bool has_build_id = record->header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID;
    const struct mapping_report report = {
        .start = record->start,
        .end = record->start + record->length,
        .file_offset = record->file_offset,
        .inode = has_build_id ? 0 : record->inode,
        .build_id = record->build_id,
        .build_id_size = has_build_id ? record->build_id_size : 0,
        .path = record->path,
    };
    listener->mapped(listener->context, record->pid, &report, time);
}

static void report_task(const struct side_band *band, const struct perf_event_header *header, uint64_t time)
{
    const struct fork_record *fork = (const void *)header;
    const struct comm_record *comm = (const void *)header;
    const struct mmap2_record *mapping = (const void *)header;
    struct task_report report;
    if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
        report = (struct task_report){header->type == PERF_RECORD_FORK ? TASK_REPORT_BIRTH : TASK_REPORT_END,
                                      time,
                                      fork->pid,
                                      fork->tid,
                                      fork->creator_pid,
                                      fork->creator_tid,
                                      NULL};
    else if (header->type == PERF_RECORD_COMM)
        report = (struct task_report){header->misc & PERF_RECORD_MISC_COMM_EXEC ? TASK_REPORT_EXEC
                                                                                : TASK_REPORT_RENAME,
                                      time, comm->pid, comm->tid, .text = comm->comm};
    else if (header->type == PERF_RECORD_MMAP2)
        report = (struct task_report){TASK_REPORT_MAPPING, time, mapping->pid, mapping->tid,
                                      .text = mapping->path};
    else
        return;
    band->task_sink(band->task_context, &report);
}

void side_band_throttle(struct side_band *band, bool throttled, uint64_t time, struct gap_log *gaps)
{
    if (!throttled && band->throttled_at)
        gap_log_add(gaps, GAP_THROTTLED, band->throttled_at, time, 1);
    band->throttled_at = throttled ? time : 0;
}

static void dispatch(struct side_band *band, const struct perf_event_header *header,
                     const struct side_band_listener *listener)
{
    const struct sample_id *id =
        (const struct sample_id *)(const void *)((const char *)header + header->size) - 1;
    const struct ksymbol_record *ksymbol = (const void *)header;
    switch (header->type) {
    case PERF_RECORD_MMAP2:
        report_mapping((const void *)header, id->time, listener);
        break;
    case PERF_RECORD_COMM:
        if (header->misc & PERF_RECORD_MISC_COMM_EXEC)
            listener->executing(listener->context, id->pid, id->time);
        break;
    case PERF_RECORD_KSYMBOL:
        if (ksymbol->type == PERF_RECORD_KSYMBOL_TYPE_BPF &&
            !(ksymbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
            listener->kernel_symbol(listener->context,
                                    &(struct symbol){ksymbol->start, ksymbol->size, ksymbol->name, "bpf"});
        break;
    case PERF_RECORD_LOST:
        gap_log_add(listener->gaps, GAP_MAPPING_RING, band->last_time, band->last_time,
                    ((const struct lost_record *)(const void *)header)->count);
        break;
    case PERF_RECORD_THROTTLE:
        /* An idle CPU is throttled merely because its tick has stopped. */
        side_band_throttle(band, true, id->tid ? id->time : 0, listener->gaps);
        break;
    case PERF_RECORD_UNTHROTTLE:
        side_band_throttle(band, false, id->time, listener->gaps);
        break;
    default:
        break;
    }
    if (band->task_sink)
        report_task(band, header, id->time);
    band->last_time = id->time;
}

const struct perf_event_header *side_band_record(const struct side_band *band, uint64_t position, void *room)
{
    const uint8_t *data = (const uint8_t *)band->page + getpagesize();
    size_t offset = position % band->bytes;
    const struct perf_event_header *header = (const void *)(data + offset);
    if (offset + header->size <= band->bytes)
        return header;
    memcpy(mempcpy(room, header, band->bytes - offset), data, offset + header->size - band->bytes);
    return room;
}

bool side_band_read(struct side_band *band, const struct side_band_listener *listener)
{
    const uint64_t first = band->page->data_tail;
    const uint64_t head = side_band_head(band);
    if (first == head)
        return true;
    uint64_t whole[RECORD_MAX_BYTES / sizeof(uint64_t)];
    uint64_t had_room_at = band->last_time;
    for (uint64_t tail = first; tail < head;) {
        const struct perf_event_header *header = side_band_record(band, tail, whole);
        tail += header->size;
        dispatch(band, header, listener);
        /* In a ring that is nearly full, a short record may follow a long one that was lost. */
        if (tail - first <= band->bytes - RECORD_MAX_BYTES)
            had_room_at = band->last_time;
    }
    side_band_release(band, head);
    /* The kernel counts a loss only with the next record, which may be long in coming. */
    if (side_band_head(band) - first <= band->bytes - RECORD_MAX_BYTES)
        return true;
    gap_log_add(listener->gaps, GAP_MAPPING_RING, had_room_at, clock_now(), 0);
    listener->interrupted(listener->context, had_room_at);
    return false;
}
