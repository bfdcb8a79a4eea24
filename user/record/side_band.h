/* One CPU's perf ring, in which the kernel reports mappings, execs, new BPF programs and throttling. */
#pragma once

#include <linux/perf_event.h>

#include "base/proc.h"
#include "record/gaps.h"
#include "symbols/elf/symbols.h"

enum task_report_kind {
    TASK_REPORT_BIRTH,
    TASK_REPORT_END,
    TASK_REPORT_RENAME,
    TASK_REPORT_EXEC,
    TASK_REPORT_MAPPING,
};

struct task_report {
    enum task_report_kind kind;
    uint64_t time;
    uint32_t pid;
    uint32_t tid;
    uint32_t creator_pid;
    uint32_t creator_tid;
    const char *text; /* the new name, or the mapped path */
};

struct lost_record {
    struct perf_event_header header;
    uint64_t event;
    uint64_t count;
};

struct side_band {
    int event; /* -1 when closed */
    struct perf_event_mmap_page *page;
    size_t bytes;
    uint64_t last_time;
    uint64_t throttled_at;
    /* Set where no BPF tells the lives of tasks. */
    void (*task_sink)(void *context, const struct task_report *report);
    void *task_context;
};

/* Any of these may come from any process on the machine. The pointers last only for the call. */
struct side_band_listener {
    void (*mapped)(void *context, uint32_t pid, const struct mapping_report *report, uint64_t time);
    void (*executing)(void *context, uint32_t pid, uint64_t time);
    void (*kernel_symbol)(void *context, const struct symbol *symbol);
    /* Reports since `time` may be missing. */
    void (*interrupted)(void *context, uint64_t time);
    void *context;
    struct gap_log *gaps;
};

/* False with errno; ENODEV means that the CPU is offline. */
bool side_band_open(struct side_band *band, unsigned cpu, size_t wanted_bytes);
/* The ring of any event. */
bool side_band_open_event(struct side_band *band, const struct perf_event_attr *attr, int pid, unsigned cpu,
                          size_t bytes);
void side_band_close(struct side_band *band);

/* False when reports may be missing. */
bool side_band_read(struct side_band *band, const struct side_band_listener *listener);

/* For reading a ring of other records. */
static inline uint64_t side_band_head(const struct side_band *band)
{
    return __atomic_load_n(&band->page->data_head, __ATOMIC_ACQUIRE);
}

static inline void side_band_release(struct side_band *band, uint64_t until)
{
    __atomic_store_n(&band->page->data_tail, until, __ATOMIC_SEQ_CST);
}

/* One that wraps around is put together in `room`. */
const struct perf_event_header *side_band_record(const struct side_band *band, uint64_t position, void *room);
void side_band_throttle(struct side_band *band, bool throttled, uint64_t time, struct gap_log *gaps);
