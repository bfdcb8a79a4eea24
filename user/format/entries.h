/*
 * What a journal says. An entry is a kind, a time, numbers and up to two texts. Journals outlive the program
 * that wrote them: append kinds and fields, and never change one. A reader takes missing fields as 0 and
 * skips new kinds. Each kind needs a fixture; see docs/testing.md.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "records.h"

enum {
    ENTRY_FIELDS_MAX = 16384,
    ENTRY_TEXTS_MAX = 2
};

enum entry_kind {
    ENTRY_SESSION = 0,      /* at the start; texts: host, command line */
    ENTRY_CLOCK = 1,        /* text: its name */
    ENTRY_CPU = 2,          /* where it sits */
    ENTRY_SAMPLING = 3,     /* text: the event's name */
    ENTRY_PROGRESS = 4,     /* everything before this time has been written */
    ENTRY_FINISHED = 5,     /* at the end of a recording that lost no part of its journal */
    ENTRY_GAP = 6,          /* at its start */
    ENTRY_BINARY = 7,       /* text: path */
    ENTRY_SYMBOL = 8,       /* texts: name; module, or in an ELF file the qualifier */
    ENTRY_SYMBOLS_VOID = 9, /* of a binary that changed while they were read */
    ENTRY_THREAD = 10,      /* text: comm */
    ENTRY_STATE = 11,       /* of a thread that was already there */
    ENTRY_RENAME = 12,      /* text: comm */
    ENTRY_EXEC = 13,        /* texts: comm, file */
    ENTRY_THREAD_END = 14,  /* it exited, or left the scope */
    ENTRY_SWITCH = 15,
    ENTRY_WAKE = 16,
    ENTRY_SAMPLE = 17,
    ENTRY_CONTAINER = 18, /* that a thread's process is in; text: its id */
    ENTRY_CPU_OFFLINE = 19,
    ENTRY_NOTICE = 20, /* a limit of this recording that its readers must know; text: a sentence */
    /* format/calls.h */
    ENTRY_CALL_SETTINGS = 21,
    ENTRY_FUNCTION = 22,
    ENTRY_CALL_BEGIN = 23,
    ENTRY_CALL_END = 24,
    ENTRY_CALL_TALLY = 25,
    ENTRY_DETACHED = 26,
    ENTRY_HANDLE = 27,
    ENTRY_WAIT_STACK = 28,
    /* format/block_io.h */
    ENTRY_BLOCK_DEVICE = 29,
    ENTRY_BLOCK_ISSUE = 30,
    ENTRY_BLOCK_COMPLETE = 31,
    /* format/cpu_activity.h */
    ENTRY_IRQ_NAME = 32,
    ENTRY_IRQ = 33,
    ENTRY_IDLE_STATE = 34,
    ENTRY_IDLE = 35,
    ENTRY_FREQUENCY = 36,
    /* format/counters.h */
    ENTRY_COUNTER = 37,
    ENTRY_COUNTS = 38,
    /* format/tracepoints.h */
    ENTRY_TRACEPOINT = 39,
    ENTRY_TRACEPOINT_FIELD = 40,
    ENTRY_TRACEPOINT_HIT = 41,
    /* format/series.h */
    ENTRY_SERIES = 42,
    ENTRY_SERIES_MEMBER = 43,
    ENTRY_SERIES_VALUES = 44,
    /* format/overhead.h */
    ENTRY_OVERHEAD = 45,
    ENTRY_SLOWED = 46, /* sampling; text: why */
    /* format/thinned.h */
    ENTRY_BUDGET = 47,
    ENTRY_THINNED = 48,
    ENTRY_WAIT_TALLY = 49,
    ENTRY_ACTIVITY_TALLY = 50,
    ENTRY_PROPERTY = 51, /* of the archive; texts: its name without our prefix, and its value */
    /* format/mpi.h */
    ENTRY_MPI = 52,
    ENTRY_MPI_PROCESS = 53,
    ENTRY_MPI_EVENT = 54,
    ENTRY_CPU_TIME = 55,   /* of a thread that outlives the journal, just before its end */
    ENTRY_TALLY_SITE = 56, /* format/calls.h */
    ENTRY_KINDS,
};

enum session_field {
    SESSION_REALTIME_OFFSET,
    SESSION_CPU_TIMELINES,
    SESSION_SCHEDULING,
    SESSION_DWARF_MODE
};
enum clock_field {
    CLOCK_FIELD_OFFSET
};
enum cpu_field {
    CPU_NUMBER,
    CPU_PACKAGE,
    CPU_CORE
};
enum sampling_field {
    SAMPLING_COUNTS_TIME,
    SAMPLING_PERIOD,
    SAMPLING_SEES_ALL, /* the event fires in user code and in the kernel alike */
};
enum finished_field {
    FINISHED_IS_DUMP,     /* of a recording that went on, so later entries do not belong to it */
    FINISHED_IS_CONTINUED /* by the next journal of a rotation */
};
enum slowed_field {
    SLOWED_HALVINGS /* of the first rate, in all */
};
enum gap_field {
    GAP_DURATION,
    GAP_CAUSE,
    GAP_COUNT
};
enum binary_field {
    BINARY_ID,
    BINARY_KIND,
    BINARY_INODE,
    BINARY_SIZE,
    BINARY_MODIFIED,
    BINARY_BUILD_ID_SIZE,
    BINARY_BUILD_ID
};
enum symbol_field {
    SYMBOL_BINARY,
    SYMBOL_START, /* zigzag; in the kernel, a substitute from symbols/elf/kernel_addresses.h */
    SYMBOL_SIZE,
    SYMBOL_ORIGIN, /* zigzag; what offsets in the kernel count from. If missing: its module's first symbol */
};
enum thread_field {
    THREAD_TID,
    THREAD_PID,
    THREAD_VISIBLE_TID,
    THREAD_VISIBLE_PID,
    THREAD_PARENT_PID,
    THREAD_FLAGS,
    THREAD_IS_NEW,
    THREAD_CREATOR
};
enum state_field {
    STATE_TID,
    STATE_VALUE,
    STATE_CPU
};
enum rename_field {
    RENAME_TID
};
enum container_field {
    CONTAINER_TID
};
enum end_field {
    END_TID,
    END_EXITED,
    END_WAIT_STATUS,
    END_CPU_TIME, /* within this journal; 0 when unknown */
};
enum cpu_time_field {
    CPU_TIME_TID,
    CPU_TIME_NS, /* like END_CPU_TIME */
};
enum offline_field {
    OFFLINE_CPU,
    OFFLINE_LAST_TID
};
enum sched_field {
    SCHED_FROM,
    SCHED_TO,
    SCHED_STATE,
    SCHED_WAS_MISSED, /* the kernel did not report this switch; its time is from the scheduler's books */
};
/* The stack takes all further fields: see journal/stack.h. */
enum sample_field {
    SAMPLE_TID,
    SAMPLE_PERIOD, /* 0 for the session's */
    SAMPLE_OUTCOME,
    SAMPLE_STACK
};

enum gap_cause {
    GAP_SCHED_RING = 0,
    GAP_SAMPLE_RING = 1,
    GAP_TASK_RING = 2,
    GAP_MAPPING_RING = 3,
    GAP_RECURSION = 4, /* the kernel skipped a program that was already running */
    GAP_THROTTLED = 5, /* counts pauses, not records */
    GAP_NEW_CPU = 6,   /* until its events were opened; counts nothing */
    GAP_CALL_RING = 7,
    GAP_CALL_UNPAIRED = 8, /* calls that BPF had no room to follow */
    GAP_BLOCK_RING = 9,
    GAP_IRQ_RING = 10,
    GAP_IDLE_RING = 11,
    GAP_COUNTER_RING = 12,
    GAP_TRACEPOINT_RING = 13,
    GAP_PROCESS_RING = 14,
    GAP_PRELOAD_RING = 15,
    GAP_CAUSES,
};

/* What the summary says after "lost N"; NULL for a cause that loses no records. */
static const char *const gap_losses[GAP_CAUSES] = {
    [GAP_SCHED_RING] = "scheduling records: a ring was full.",
    [GAP_SAMPLE_RING] = "samples: a ring was full.",
    [GAP_TASK_RING] =
        "records of threads starting and ending: the recorder was stopped or starved for seconds.",
    [GAP_MAPPING_RING] = "reports of mappings and threads, which other jobs also cause: a ring was full.",
    [GAP_RECURSION] = "records: the kernel skipped a BPF program that had interrupted itself.",
    [GAP_CALL_RING] = "records of calls: a ring was full.",
    [GAP_CALL_UNPAIRED] =
        "calls: their totals found a ring full, there were too many threads, or a probe interrupted another.",
    [GAP_BLOCK_RING] = "records of block I/O: a ring was full.",
    [GAP_IRQ_RING] = "records of interrupts: a ring was full.",
    [GAP_IDLE_RING] = "records of idle states: a ring was full.",
    [GAP_COUNTER_RING] = "readings of counters: a ring was full.",
    [GAP_TRACEPOINT_RING] = "hits of tracepoints: a ring was full.",
    [GAP_PROCESS_RING] = "statistics of processes: a ring was full.",
    [GAP_PRELOAD_RING] =
        "records of MPI calls: a rank's ring stayed full, could not be made, or was overwritten.",
};

/* What --max-size thins together. Each has a level, and is whole at level 0. */
enum detail {
    DETAIL_SAMPLES = 0, /* a sample weighs 2^level periods */
    DETAIL_FILES = 1,   /* those that moved less than 2^level bytes count as one */
    DETAIL_THREADS = 2, /* those that ran for less than 2^level ns are folded into aggregate threads */
    /* The rest is summed over slots of 2^level ns. Of the first three, what lasts that long stays. */
    DETAIL_WAITS = 3,
    DETAIL_CALLS = 4,
    DETAIL_NAMES = 5,
    DETAIL_COUNTERS = 6,
    DETAIL_TRACEPOINTS = 7,
    DETAIL_SERIES = 8,
    DETAIL_BLOCK = 9,
    DETAIL_CPUS = 10,
    DETAIL_GAPS = 11,
    DETAILS,
};

/* What the notice says of a detail that was thinned. */
static const struct {
    const char *name;
    const char *before; /* the level's amount */
    const char *after;
} detail_phrases[DETAILS] = {
    [DETAIL_SAMPLES] = {"samples", "each stands for ", " at the first rate"},
    [DETAIL_FILES] = {"files", "those that moved less than ", " count as [other files]"},
    [DETAIL_THREADS] = {"threads", "those that ran for less than ",
                        " count as [short ...], without --sysstat figures"},
    [DETAIL_WAITS] = {"waits", "those under ", " are only totals, and CPUs show no tasks"},
    [DETAIL_CALLS] = {"calls", "those under ", " are only totals"},
    [DETAIL_NAMES] = {"names of threads", "those held for less than ", " are left out"},
    [DETAIL_COUNTERS] = {"counters", "one value per ", ""},
    [DETAIL_TRACEPOINTS] = {"tracepoints", "one hit per ", " has its fields, and counts for the others"},
    [DETAIL_SERIES] = {"polled metrics", "one reading per ", ""},
    [DETAIL_BLOCK] = {"block requests", "only totals per ", ", in --view metrics"},
    [DETAIL_CPUS] = {"interrupts and idle states", "only totals per ", ", in --view metrics"},
    [DETAIL_GAPS] = {"gaps", "those within ", " are joined"},
};

/* Entries of one stream are in time order, or nearly. A stream is a class and a CPU. */
enum stream_class {
    STREAM_SESSION = 0,
    STREAM_SYMBOLS = 1,
    STREAM_TASKS = 2,
    STREAM_SCHED = 3,
    STREAM_SAMPLES = 4,
    STREAM_CALLS = 5,
    STREAM_BLOCK = 6,
    STREAM_IRQ = 7,
    STREAM_IDLE = 8,
    STREAM_COUNTERS = 9,
    STREAM_TRACEPOINTS = 10,
    STREAM_PROCESSES = 11,
    STREAM_POLLED = 12, /* numbered by their writers, not by CPU */
    STREAM_CLASSES,
};

enum {
    STREAM_CPU_BITS = 16
};

struct journal_entry {
    uint32_t kind;
    uint32_t field_count;
    uint64_t time;
    const uint64_t *fields;
    const char *texts[ENTRY_TEXTS_MAX]; /* the writer takes NULL; the reader gives "" */
    uint64_t offset;                    /* of its block; set by the reader */
    uint32_t cpu;                       /* of its stream; set by the reader */
    enum stream_class stream;           /* likewise */
};

/* For initialising an entry: ENTRY_FIELDS([SCHED_FROM] = 1, [SCHED_TO] = 2). */
#define ENTRY_FIELDS(...)                      \
    .fields = (const uint64_t[]){__VA_ARGS__}, \
    .field_count = sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)

static inline uint64_t entry_field(const struct journal_entry *entry, size_t index)
{
    return index < entry->field_count ? entry->fields[index] : 0;
}
