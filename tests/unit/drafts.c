#include "drafts.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define DATE_OFFSET UINT64_C(1700000000000000000)

enum {
    FUNCTION_BYTES = 0x100
};

void draft_open(struct draft *draft)
{
    *draft = (struct draft){.file = memfd_create("journal", MFD_CLOEXEC)};
    draft->journal = journal_new(dup(draft->file));
    for (size_t class = 0; class < G_N_ELEMENTS(draft->streams); class ++)
        for (uint32_t cpu = 0; cpu < DRAFT_CPUS; cpu++)
            draft->streams[class][cpu] = journal_stream_new(draft->journal, class, cpu);
}

static void add_function(struct draft *draft, uint64_t start, const char *name)
{
    DRAFT_ADD(draft, STREAM_SYMBOLS, 0, .kind = ENTRY_SYMBOL,
              ENTRY_FIELDS(DRAFT_BINARY, zigzag_encode(start), FUNCTION_BYTES), .texts = {name});
}

void draft_begin(struct draft *draft, bool cpu_timelines)
{
    draft_open(draft);
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_SESSION, .time = DRAFT_START,
              ENTRY_FIELDS(DATE_OFFSET, cpu_timelines, true, DWARF_NONE),
              .texts = {"node", "bpftrace-otf2 -a -- solver"});
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_CLOCK, ENTRY_FIELDS(0), .texts = {"monotonic"});
    for (uint32_t cpu = 0; cpu < DRAFT_CPUS; cpu++)
        DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_CPU, ENTRY_FIELDS(cpu, 0, cpu));
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_SAMPLING, ENTRY_FIELDS(true, 1000),
              .texts = {"cpu-clock"});
    journal_flush_vital(draft->streams[STREAM_SESSION][0]);
    DRAFT_ADD(draft, STREAM_SYMBOLS, 0, .kind = ENTRY_BINARY, ENTRY_FIELDS(DRAFT_BINARY, BINARY_ELF),
              .texts = {"/example/solver"});
    add_function(draft, DRAFT_MAIN, "main");
    add_function(draft, DRAFT_SOLVE, "solve");
}

void draft_flush(struct draft *draft)
{
    for (size_t class = 0; class < G_N_ELEMENTS(draft->streams); class ++)
        for (uint32_t cpu = 0; cpu < DRAFT_CPUS; cpu++)
            journal_flush(draft->streams[class][cpu]);
}

void draft_close(struct draft *draft)
{
    for (uint32_t cpu = 0; cpu < DRAFT_CPUS; cpu++) {
        for (size_t class = 0; class < G_N_ELEMENTS(draft->streams); class ++)
            journal_stream_free(draft->streams[class][cpu]);
        stack_history_clear(&draft->histories[cpu]);
    }
    assert_int_equal(journal_error(draft->journal), 0);
    journal_free(draft->journal);
}

void draft_convert(struct draft *draft, uint64_t end, struct conversion *conversion)
{
    if (end)
        DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_FINISHED, .time = end);
    draft_close(draft);
    assert_true(conversion_read(conversion, draft->file, g_get_tmp_dir(), NULL));
    close(draft->file);
}

void draft_thread(struct draft *draft, uint64_t time, uint32_t tid, uint32_t pid, uint32_t creator)
{
    DRAFT_ADD(draft, STREAM_TASKS, 0, .kind = ENTRY_THREAD, .time = time,
              ENTRY_FIELDS(tid, pid, tid, pid, [THREAD_IS_NEW] = creator != 0, [THREAD_CREATOR] = creator),
              .texts = {"job"});
}

void draft_exit(struct draft *draft, uint64_t time, uint32_t tid, int code)
{
    DRAFT_ADD(draft, STREAM_TASKS, 0, .kind = ENTRY_THREAD_END, .time = time,
              ENTRY_FIELDS(tid, true, W_EXITCODE(code, 0)));
}

void draft_switch(struct draft *draft, uint64_t time, uint32_t cpu, uint32_t from, uint32_t to,
                  enum task_state state)
{
    DRAFT_ADD(draft, STREAM_SCHED, cpu, .kind = ENTRY_SWITCH, .time = time, ENTRY_FIELDS(from, to, state));
}

void draft_wake(struct draft *draft, uint64_t time, uint32_t waker, uint32_t tid)
{
    DRAFT_ADD(draft, STREAM_SCHED, 0, .kind = ENTRY_WAKE, .time = time, ENTRY_FIELDS(waker, tid));
}

void draft_sample(struct draft *draft, uint64_t time, uint32_t cpu, uint32_t tid, uint64_t kernel_address)
{
    static struct stack stack;
    static uint64_t fields[ENTRY_FIELDS_MAX];
    stack.depth = 0;
    if (kernel_address)
        stack_push(&stack, BINARY_ID_KERNEL, kernel_address);
    stack_push(&stack, DRAFT_BINARY, DRAFT_SOLVE + 1);
    stack_push(&stack, DRAFT_BINARY, DRAFT_MAIN + 1);
    fields[SAMPLE_TID] = tid;
    uint32_t count = stack_encode(&draft->histories[cpu], draft->streams[STREAM_SAMPLES][cpu], &stack,
                                  fields + SAMPLE_STACK);
    DRAFT_ADD(draft, STREAM_SAMPLES, cpu, .kind = ENTRY_SAMPLE, .time = time, .fields = fields,
              .field_count = SAMPLE_STACK + count);
}

void draft_gap(struct draft *draft, uint64_t from, uint64_t to, enum gap_cause cause, uint64_t count)
{
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_GAP, .time = from,
              ENTRY_FIELDS(to - from, cause, count));
}

void draft_checkpoint(struct draft *draft, uint64_t time)
{
    draft_flush(draft);
    DRAFT_ADD(draft, STREAM_SESSION, 0, .kind = ENTRY_PROGRESS, .time = time);
    draft_flush(draft);
}

char *entry_line(const struct journal_entry *entry)
{
    GString *line = g_string_new(NULL);
    g_string_printf(line, "%lu cpu %u kind %u", entry->time, entry->cpu, entry->kind);
    for (uint32_t i = 0; i < entry->field_count; i++)
        g_string_append_printf(line, " %lx", entry->fields[i]);
    for (size_t i = 0; i < ENTRY_TEXTS_MAX; i++)
        g_string_append_printf(line, " '%s'", entry->texts[i] ? entry->texts[i] : "");
    return g_string_free(line, FALSE);
}

static bool add_line(void *lines, const struct journal_entry *entry)
{
    g_ptr_array_add(lines, entry_line(entry));
    return true;
}

GPtrArray *entry_lines(struct journal_reader *reader)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    assert_true(journal_reader_merge(reader, ~0U, add_line, lines));
    return lines;
}
