#include "features/sysstat/process_totals.h"

#include <string.h>

#include "features/sysstat/tables.h"

#define PROCESS_TIME(name, text) STAT_COUNTER("process::" name, "s", text), .exponent = -9

static const struct series_member members[] = {
    [USAGE_USER_TIME] = {PROCESS_TIME("user_time", "in user code, guests included")},
    [USAGE_SYSTEM_TIME] = {PROCESS_TIME("system_time", "in the kernel")},
    [USAGE_GUEST_TIME] = {PROCESS_TIME("guest_time", "in a virtual machine")},
    [USAGE_WAIT_TIME] = {PROCESS_TIME("wait_time", "waiting for a CPU")},
    [USAGE_IO_DELAY] = {PROCESS_TIME("io_delay", "waiting for block I/O, under kernel.task_delayacct")},
    [USAGE_MINOR_FAULTS] = {STAT_COUNTER("process::minor_faults", "#", "page faults without I/O")},
    [USAGE_MAJOR_FAULTS] = {STAT_COUNTER("process::major_faults", "#", "page faults that needed I/O")},
    [USAGE_SWITCHES] = {STAT_COUNTER("process::voluntary_switches", "#", "times that it waited")},
    [USAGE_FORCED_SWITCHES] = {STAT_COUNTER("process::involuntary_switches", "#",
                                            "times that it was preempted")},
    [USAGE_READ_BYTES] = {STAT_COUNTER("process::read_bytes", "B", "read from storage")},
    [USAGE_WRITE_BYTES] = {STAT_COUNTER("process::write_bytes", "B",
                                        "written, or to be written, to storage")},
    [USAGE_CANCELLED_BYTES] = {STAT_COUNTER("process::cancelled_write_bytes", "B",
                                            "truncated before they were written")},
    [USAGE_READ_CHARACTERS] = {STAT_COUNTER("process::rchar", "B", "returned by reading calls")},
    [USAGE_WRITE_CHARACTERS] = {STAT_COUNTER("process::wchar", "B", "taken by writing calls")},
    [USAGE_RESIDENT] = {STAT_LEVEL("process::rss", "B", "resident memory")},
    [USAGE_VIRTUAL] = {STAT_LEVEL("process::vsz", "B", "address space")},
    [USAGE_PEAK_RESIDENT] = {STAT_LEVEL("process::peak_rss", "B",
                                        "the most resident memory since its start or exec; 0 if unknown")},
};

const struct stat_table process_table = {SYSSTAT_PROCESSES, SERIES_OF_PROCESS, STAT_MEMBERS(members)};

struct process_total {
    uint32_t pid;
    uint32_t threads;
    uint64_t start_time;
    uint64_t end_time;
    uint64_t written_at;
    struct series *series;
    bool is_exiting;
    bool has_changed;
    uint32_t inherited_pages; /* the peak of what ran before the last exec */
    uint64_t values[USAGE_MEMBERS];
};

struct thread_total {
    struct process_total *process;
    uint64_t start_time;
    uint64_t seen_at; /* a poll's time */
    uint64_t counters[USAGE_COUNTERS];
};

struct process_totals {
    struct series_log *log;
    bool has_io_delay;
    struct series_member members[USAGE_MEMBERS];
    /*
     * Times on a location must not decrease. So a process that a poll has seen is written only at polls, its
     * end included; one that lived between two is written when it ends, on a location apart.
     */
    struct series_class polled_class;
    struct series_class brief_class;
    GHashTable *threads;   /* by address */
    GHashTable *processes; /* by pid */
    GPtrArray *ended;      /* since the last poll */
    uint64_t polled_at;    /* 0 before the first poll */
    uint64_t horizon;      /* a thread born after this that we have not met counts from its birth */
};

static void free_process(void *pointer)
{
    struct process_total *process = pointer;
    g_clear_pointer(&process->series, series_free);
    g_free(process);
}

static bool is_measured(const struct process_totals *totals, int member)
{
    return member != USAGE_IO_DELAY || totals->has_io_delay;
}

struct process_totals *process_totals_new(struct series_log *log, bool has_io_delay)
{
    struct process_totals *totals = g_new(struct process_totals, 1);
    *totals = (struct process_totals){
        .log = log,
        .has_io_delay = has_io_delay,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
        .ended = g_ptr_array_new_with_free_func(free_process),
        .horizon = UINT64_MAX,
    };
    size_t count = 0;
    for (int member = 0; member < USAGE_MEMBERS; member++)
        if (is_measured(totals, member))
            totals->members[count++] = members[member];
    totals->polled_class = (struct series_class){"processes", totals->members, count};
    totals->brief_class = (struct series_class){"brief processes", totals->members, count};
    return totals;
}

void process_totals_free(struct process_totals *totals)
{
    g_hash_table_unref(totals->threads);
    g_hash_table_unref(totals->processes);
    g_ptr_array_unref(totals->ended);
    g_free(totals);
}

static void write_process(const struct process_totals *totals, struct process_total *process,
                          const struct series_class *class, uint64_t time)
{
    if (!process->series)
        process->series = series_new(totals->log, class,
                                     (struct series_subject){SERIES_OF_PROCESS, process->pid, NULL, true});
    uint64_t values[USAGE_MEMBERS];
    size_t count = 0;
    for (int member = 0; member < USAGE_MEMBERS; member++)
        if (is_measured(totals, member))
            values[count++] = process->values[member];
    series_put_at(process->series, time, values);
    process->written_at = time;
}

/* An idle process is not written. Before it changes, say how long it stayed as it was. */
static void prepare_change(const struct process_totals *totals, struct process_total *process)
{
    if (process->series && process->written_at < totals->polled_at)
        write_process(totals, process, &totals->polled_class, totals->polled_at);
    process->has_changed = true;
}

static void unlist(struct process_totals *totals, const struct process_total *process)
{
    if (g_hash_table_lookup(totals->processes, GUINT_TO_POINTER(process->pid)) == process)
        g_hash_table_steal(totals->processes, GUINT_TO_POINTER(process->pid));
}

static void end_process(struct process_totals *totals, struct process_total *process, uint64_t time)
{
    unlist(totals, process);
    prepare_change(totals, process);
    process->end_time = MAX(time, totals->polled_at);
    process->values[USAGE_RESIDENT] = process->values[USAGE_VIRTUAL] = 0;
    if (process->series) {
        g_ptr_array_add(totals->ended, process);
    } else {
        write_process(totals, process, &totals->brief_class, time);
        free_process(process);
    }
}

/* The caller removes the thread. */
static void release_thread(struct process_totals *totals, const struct thread_total *thread, uint64_t time)
{
    if (--thread->process->threads == 0 && thread->process->is_exiting)
        end_process(totals, thread->process, time);
}

static struct process_total *join_process(struct process_totals *totals, const struct usage_record *record,
                                          uint64_t time)
{
    struct process_total *process = g_hash_table_lookup(totals->processes, GUINT_TO_POINTER(record->pid));
    /* The pid has been used again, and we missed the end. */
    if (process && process->start_time != record->process_start_time) {
        unlist(totals, process);
        process->is_exiting = true;
        if (process->threads == 0)
            end_process(totals, process, time);
        process = NULL;
    }
    if (!process) {
        process = g_new(struct process_total, 1);
        *process = (struct process_total){
            .pid = record->pid, .start_time = record->process_start_time, .has_changed = true};
        g_hash_table_insert(totals->processes, GUINT_TO_POINTER(record->pid), process);
    }
    process->threads++;
    return process;
}

static uint64_t cpu_time_of(const struct thread_total *thread)
{
    return thread->counters[USAGE_USER_TIME] + thread->counters[USAGE_SYSTEM_TIME];
}

/* As getrusage does: the exact CPU time, split as the ticks fell, and neither part ever shrinks. */
static void split_cpu_time(const struct thread_total *thread, const struct usage_record *record,
                           uint64_t *counters)
{
    uint64_t step = record->cpu_time - MIN(record->cpu_time, cpu_time_of(thread));
    double ticks = (double)record->values[USAGE_USER_TIME] + (double)record->values[USAGE_SYSTEM_TIME];
    double share = ticks > 0 ? (double)record->values[USAGE_SYSTEM_TIME] / ticks : 0;
    uint64_t before = thread->counters[USAGE_SYSTEM_TIME];
    uint64_t system = (uint64_t)(share * (double)record->cpu_time);
    counters[USAGE_SYSTEM_TIME] = CLAMP(system, before, before + step);
    counters[USAGE_USER_TIME] = cpu_time_of(thread) + step - counters[USAGE_SYSTEM_TIME];
}

static void advance_thread(const struct process_totals *totals, struct thread_total *thread,
                           const struct usage_record *record, bool counts)
{
    uint64_t counters[USAGE_COUNTERS];
    memcpy(counters, record->values, sizeof counters);
    split_cpu_time(thread, record, counters);
    for (int i = 0; i < USAGE_COUNTERS; i++) {
        if (counters[i] <= thread->counters[i])
            continue;
        if (counts) {
            prepare_change(totals, thread->process);
            thread->process->values[i] += counters[i] - thread->counters[i];
        }
        thread->counters[i] = counters[i];
    }
}

static void take_memory(const struct process_totals *totals, struct process_total *process,
                        const struct usage_record *record)
{
    const __u64 *given = record->values;
    uint64_t *values = process->values;
    /* An exiting thread may have let go of the memory already. */
    if (given[USAGE_VIRTUAL] &&
        (given[USAGE_RESIDENT] != values[USAGE_RESIDENT] || given[USAGE_VIRTUAL] != values[USAGE_VIRTUAL])) {
        prepare_change(totals, process);
        values[USAGE_RESIDENT] = given[USAGE_RESIDENT];
        values[USAGE_VIRTUAL] = given[USAGE_VIRTUAL];
    }
}

/*
 * Before Linux 6.16, the memory is gone when an exit is reported. All that is left is getrusage's peak, which
 * is this program's only where it exceeds that of the programs before the exec.
 */
static void take_peak(const struct process_totals *totals, struct process_total *process,
                      const struct usage_record *record)
{
    uint64_t peak = process->values[USAGE_PEAK_RESIDENT];
    bool is_ending = record->header.detail;
    if (!is_ending)
        process->inherited_pages = record->maxrss_pages;
    peak = record->header.kind == USAGE_EXECUTED ? 0 : MAX(peak, record->values[USAGE_PEAK_RESIDENT]);
    if (record->maxrss_pages > process->inherited_pages)
        peak = MAX(peak, (uint64_t)record->maxrss_pages * PAGE_BYTES);
    if (peak != process->values[USAGE_PEAK_RESIDENT])
        prepare_change(totals, process);
    process->values[USAGE_PEAK_RESIDENT] = peak;
}

static struct thread_total *take_record(struct process_totals *totals, const struct usage_record *record,
                                        uint64_t time)
{
    void *key = GSIZE_TO_POINTER(record->address);
    struct thread_total *thread = g_hash_table_lookup(totals->threads, key);
    /* Another task in the same memory is younger. An exec may make a thread look older. */
    bool is_known = thread && record->start_time <= thread->start_time;
    if (!is_known) {
        if (thread)
            release_thread(totals, thread, time);
        thread = g_new(struct thread_total, 1);
        *thread = (struct thread_total){.process = join_process(totals, record, time),
                                        .start_time = record->start_time,
                                        .seen_at = totals->polled_at};
        g_hash_table_insert(totals->threads, key, thread);
    }
    advance_thread(totals, thread, record, is_known || record->start_time >= totals->horizon);
    take_memory(totals, thread->process, record);
    take_peak(totals, thread->process, record);
    thread->process->is_exiting |= record->header.detail;
    return thread;
}

void process_totals_note_exit(struct process_totals *totals, const struct usage_record *record)
{
    if (!totals->polled_at)
        return;
    if (record->header.kind != USAGE_ENDED) {
        take_record(totals, record, record->header.time);
        return;
    }
    void *key = GSIZE_TO_POINTER(record->address);
    const struct thread_total *thread = g_hash_table_lookup(totals->threads, key);
    if (!thread)
        return;
    prepare_change(totals, thread->process);
    thread->process->values[USAGE_SYSTEM_TIME] +=
        record->cpu_time - MIN(record->cpu_time, cpu_time_of(thread));
    release_thread(totals, thread, record->header.time);
    g_hash_table_remove(totals->threads, key);
}

/* Its end was lost, or it has left the scope. One poll may miss a thread whose exit is still to be read. */
static gboolean release_if_gone(G_GNUC_UNUSED void *address, void *pointer, void *context)
{
    struct process_totals *totals = context;
    struct thread_total *thread = pointer;
    if (thread->seen_at >= totals->polled_at)
        return FALSE;
    thread->process->is_exiting |= thread->process->threads == 1;
    release_thread(totals, thread, totals->polled_at);
    return TRUE;
}

static void end_those_without_threads(struct process_totals *totals)
{
    g_autoptr(GPtrArray) empty = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, totals->processes);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        if (((struct process_total *)process)->threads == 0)
            g_ptr_array_add(empty, process);
    for (guint i = 0; i < empty->len; i++)
        end_process(totals, empty->pdata[i], totals->polled_at);
}

static int compare_ends(const void *one, const void *other)
{
    uint64_t first = (*(struct process_total *const *)one)->end_time;
    uint64_t second = (*(struct process_total *const *)other)->end_time;
    return (first > second) - (first < second);
}

void process_totals_poll(struct process_totals *totals, uint64_t time, const struct usage_record *records,
                         size_t count, bool everyone)
{
    for (size_t i = 0; i < count; i++)
        take_record(totals, &records[i], time)->seen_at = time;
    g_hash_table_foreach_remove(totals->threads, release_if_gone, totals);
    end_those_without_threads(totals);

    g_ptr_array_sort(totals->ended, compare_ends);
    for (guint i = 0; i < totals->ended->len; i++) {
        struct process_total *process = totals->ended->pdata[i];
        write_process(totals, process, &totals->polled_class, process->end_time);
    }
    g_ptr_array_set_size(totals->ended, 0);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, totals->processes);
    for (void *pointer; g_hash_table_iter_next(&iterator, NULL, &pointer);) {
        struct process_total *process = pointer;
        if (process->has_changed || everyone)
            write_process(totals, process, &totals->polled_class, time);
        process->has_changed = false;
    }
    /* A poll does not see a thread that is still being created. */
    totals->horizon = totals->polled_at ? totals->polled_at : time;
    totals->polled_at = time;
}
