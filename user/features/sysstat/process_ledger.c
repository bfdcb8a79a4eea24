#include "features/sysstat/process_ledger.h"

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

struct process {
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

struct thread {
    struct process *process;
    uint64_t start_time;
    uint64_t seen_at; /* a poll's time */
    uint64_t counters[USAGE_COUNTERS];
};

struct process_ledger {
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
    struct process *process = pointer;
    g_clear_pointer(&process->series, series_free);
    g_free(process);
}

static bool is_measured(const struct process_ledger *ledger, int member)
{
    return member != USAGE_IO_DELAY || ledger->has_io_delay;
}

struct process_ledger *process_ledger_new(struct series_log *log, bool has_io_delay)
{
    struct process_ledger *ledger = g_new(struct process_ledger, 1);
    *ledger = (struct process_ledger){
        .log = log,
        .has_io_delay = has_io_delay,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
        .ended = g_ptr_array_new_with_free_func(free_process),
        .horizon = UINT64_MAX,
    };
    size_t count = 0;
    for (int member = 0; member < USAGE_MEMBERS; member++)
        if (is_measured(ledger, member))
            ledger->members[count++] = members[member];
    ledger->polled_class = (struct series_class){"processes", ledger->members, count};
    ledger->brief_class = (struct series_class){"brief processes", ledger->members, count};
    return ledger;
}

void process_ledger_free(struct process_ledger *ledger)
{
    g_hash_table_unref(ledger->threads);
    g_hash_table_unref(ledger->processes);
    g_ptr_array_unref(ledger->ended);
    g_free(ledger);
}

static void write_process(const struct process_ledger *ledger, struct process *process,
                          const struct series_class *class, uint64_t time)
{
    if (!process->series)
        process->series = series_new(ledger->log, class,
                                     (struct series_subject){SERIES_OF_PROCESS, process->pid, NULL, true});
    uint64_t values[USAGE_MEMBERS];
    size_t count = 0;
    for (int member = 0; member < USAGE_MEMBERS; member++)
        if (is_measured(ledger, member))
            values[count++] = process->values[member];
    series_put_at(process->series, time, values);
    process->written_at = time;
}

/* An idle process is not written. Before it changes, say how long it stayed as it was. */
static void prepare_change(const struct process_ledger *ledger, struct process *process)
{
    if (process->series && process->written_at < ledger->polled_at)
        write_process(ledger, process, &ledger->polled_class, ledger->polled_at);
    process->has_changed = true;
}

static void unlist(struct process_ledger *ledger, const struct process *process)
{
    if (g_hash_table_lookup(ledger->processes, GUINT_TO_POINTER(process->pid)) == process)
        g_hash_table_steal(ledger->processes, GUINT_TO_POINTER(process->pid));
}

static void end_process(struct process_ledger *ledger, struct process *process, uint64_t time)
{
    unlist(ledger, process);
    prepare_change(ledger, process);
    process->end_time = MAX(time, ledger->polled_at);
    process->values[USAGE_RESIDENT] = process->values[USAGE_VIRTUAL] = 0;
    if (process->series) {
        g_ptr_array_add(ledger->ended, process);
    } else {
        write_process(ledger, process, &ledger->brief_class, time);
        free_process(process);
    }
}

/* The caller removes the thread. */
static void release_thread(struct process_ledger *ledger, const struct thread *thread, uint64_t time)
{
    if (--thread->process->threads == 0 && thread->process->is_exiting)
        end_process(ledger, thread->process, time);
}

static struct process *join_process(struct process_ledger *ledger, const struct usage_record *record,
                                    uint64_t time)
{
    struct process *process = g_hash_table_lookup(ledger->processes, GUINT_TO_POINTER(record->pid));
    /* The pid has been used again, and we missed the end. */
    if (process && process->start_time != record->process_start_time) {
        unlist(ledger, process);
        process->is_exiting = true;
        if (process->threads == 0)
            end_process(ledger, process, time);
        process = NULL;
    }
    if (!process) {
        process = g_new(struct process, 1);
        *process = (struct process){
            .pid = record->pid, .start_time = record->process_start_time, .has_changed = true};
        g_hash_table_insert(ledger->processes, GUINT_TO_POINTER(record->pid), process);
    }
    process->threads++;
    return process;
}

static uint64_t cpu_time_of(const struct thread *thread)
{
    return thread->counters[USAGE_USER_TIME] + thread->counters[USAGE_SYSTEM_TIME];
}

/* As getrusage does: the exact CPU time, split as the ticks fell, and neither part ever shrinks. */
static void split_cpu_time(const struct thread *thread, const struct usage_record *record, uint64_t *counters)
{
    uint64_t step = record->cpu_time - MIN(record->cpu_time, cpu_time_of(thread));
    double ticks = (double)record->values[USAGE_USER_TIME] + (double)record->values[USAGE_SYSTEM_TIME];
    double share = ticks > 0 ? (double)record->values[USAGE_SYSTEM_TIME] / ticks : 0;
    uint64_t before = thread->counters[USAGE_SYSTEM_TIME];
    uint64_t system = (uint64_t)(share * (double)record->cpu_time);
    counters[USAGE_SYSTEM_TIME] = CLAMP(system, before, before + step);
    counters[USAGE_USER_TIME] = cpu_time_of(thread) + step - counters[USAGE_SYSTEM_TIME];
}

static void advance_thread(const struct process_ledger *ledger, struct thread *thread,
                           const struct usage_record *record, bool counts)
{
    uint64_t counters[USAGE_COUNTERS];
    memcpy(counters, record->values, sizeof counters);
    split_cpu_time(thread, record, counters);
    for (int i = 0; i < USAGE_COUNTERS; i++) {
        if (counters[i] <= thread->counters[i])
            continue;
        if (counts) {
            prepare_change(ledger, thread->process);
            thread->process->values[i] += counters[i] - thread->counters[i];
        }
        thread->counters[i] = counters[i];
    }
}

static void take_memory(const struct process_ledger *ledger, struct process *process,
                        const struct usage_record *record)
{
    const __u64 *given = record->values;
    uint64_t *values = process->values;
    /* An exiting thread may have let go of the memory already. */
    if (given[USAGE_VIRTUAL] &&
        (given[USAGE_RESIDENT] != values[USAGE_RESIDENT] || given[USAGE_VIRTUAL] != values[USAGE_VIRTUAL])) {
        prepare_change(ledger, process);
        values[USAGE_RESIDENT] = given[USAGE_RESIDENT];
        values[USAGE_VIRTUAL] = given[USAGE_VIRTUAL];
    }
}

/*
 * Before Linux 6.16, the memory is gone when an exit is reported. All that is left is getrusage's peak, which
 * is this program's only where it exceeds that of the programs before the exec.
 */
static void take_peak(const struct process_ledger *ledger, struct process *process,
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
        prepare_change(ledger, process);
    process->values[USAGE_PEAK_RESIDENT] = peak;
}

static struct thread *take_record(struct process_ledger *ledger, const struct usage_record *record,
                                  uint64_t time)
{
    void *key = GSIZE_TO_POINTER(record->address);
    struct thread *thread = g_hash_table_lookup(ledger->threads, key);
    /* Another task in the same memory is younger. An exec may make a thread look older. */
    bool is_known = thread && record->start_time <= thread->start_time;
    if (!is_known) {
        if (thread)
            release_thread(ledger, thread, time);
        thread = g_new(struct thread, 1);
        *thread = (struct thread){.process = join_process(ledger, record, time),
                                  .start_time = record->start_time,
                                  .seen_at = ledger->polled_at};
        g_hash_table_insert(ledger->threads, key, thread);
    }
    advance_thread(ledger, thread, record, is_known || record->start_time >= ledger->horizon);
    take_memory(ledger, thread->process, record);
    take_peak(ledger, thread->process, record);
    thread->process->is_exiting |= record->header.detail;
    return thread;
}

void process_ledger_note_exit(struct process_ledger *ledger, const struct usage_record *record)
{
    if (!ledger->polled_at)
        return;
    if (record->header.kind != USAGE_ENDED) {
        take_record(ledger, record, record->header.time);
        return;
    }
    void *key = GSIZE_TO_POINTER(record->address);
    const struct thread *thread = g_hash_table_lookup(ledger->threads, key);
    if (!thread)
        return;
    prepare_change(ledger, thread->process);
    thread->process->values[USAGE_SYSTEM_TIME] +=
        record->cpu_time - MIN(record->cpu_time, cpu_time_of(thread));
    release_thread(ledger, thread, record->header.time);
    g_hash_table_remove(ledger->threads, key);
}

/* Its end was lost, or it has left the scope. One poll may miss a thread whose exit is still to be read. */
static gboolean release_if_gone(G_GNUC_UNUSED void *address, void *pointer, void *context)
{
    struct process_ledger *ledger = context;
    struct thread *thread = pointer;
    if (thread->seen_at >= ledger->polled_at)
        return FALSE;
    thread->process->is_exiting |= thread->process->threads == 1;
    release_thread(ledger, thread, ledger->polled_at);
    return TRUE;
}

static void end_those_without_threads(struct process_ledger *ledger)
{
    g_autoptr(GPtrArray) empty = g_ptr_array_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->processes);
    for (void *process; g_hash_table_iter_next(&iterator, NULL, &process);)
        if (((struct process *)process)->threads == 0)
            g_ptr_array_add(empty, process);
    for (guint i = 0; i < empty->len; i++)
        end_process(ledger, empty->pdata[i], ledger->polled_at);
}

static int compare_ends(const void *one, const void *other)
{
    uint64_t first = (*(struct process *const *)one)->end_time;
    uint64_t second = (*(struct process *const *)other)->end_time;
    return (first > second) - (first < second);
}

void process_ledger_poll(struct process_ledger *ledger, uint64_t time, const struct usage_record *records,
                         size_t count, bool everyone)
{
    for (size_t i = 0; i < count; i++)
        take_record(ledger, &records[i], time)->seen_at = time;
    g_hash_table_foreach_remove(ledger->threads, release_if_gone, ledger);
    end_those_without_threads(ledger);

    g_ptr_array_sort(ledger->ended, compare_ends);
    for (guint i = 0; i < ledger->ended->len; i++) {
        struct process *process = ledger->ended->pdata[i];
        write_process(ledger, process, &ledger->polled_class, process->end_time);
    }
    g_ptr_array_set_size(ledger->ended, 0);

    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, ledger->processes);
    for (void *pointer; g_hash_table_iter_next(&iterator, NULL, &pointer);) {
        struct process *process = pointer;
        if (process->has_changed || everyone)
            write_process(ledger, process, &ledger->polled_class, time);
        process->has_changed = false;
    }
    /* A poll does not see a thread that is still being created. */
    ledger->horizon = ledger->polled_at ? ledger->polled_at : time;
    ledger->polled_at = time;
}
