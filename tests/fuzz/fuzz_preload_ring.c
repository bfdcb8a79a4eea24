/*
 * An input is a series of steps: what a hostile thread writes into its shared memory, and what the recorder
 * does meanwhile. Most records get a possible header, or the reader would give up at the first.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "features/preload/ring_reader.h"
#include "fuzzer.h"
#include "journal/reader.h"

enum step {
    STEP_RECORD,
    STEP_SMALL_RECORD, /* each byte of the input is a word of it, so that its numbers meet others */
    STEP_RAW_BYTES,
    STEP_CONTROL_WORD,
    STEP_TOTAL_WORD,
    STEP_OPEN_CALL,
    STEP_DRAIN,
    STEP_ROTATE,
    STEPS,
};

enum {
    GUARD_BYTES = 1 << 16,
    TICK_NS = 100000,
};

struct session {
    const uint8_t *data;
    size_t size;
    uint64_t now;
    uint64_t head;
    int file;
    struct preload_journal journal;
    struct preload_ring ring;
};

/* Zeros after the input's end. */
static void take(struct session *session, void *into, size_t size)
{
    size_t taken = MIN(size, session->size);
    memset(into, 0, size);
    memcpy(into, session->data, taken);
    session->data += taken;
    session->size -= taken;
}

static uint64_t take_number(struct session *session, size_t bytes)
{
    uint64_t number = 0;
    take(session, &number, bytes);
    return number;
}

static void push(struct session *session, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        memcpy(&session->ring.memory->ring[session->head++ % PRELOAD_RING_BYTES], (const char *)bytes + i, 1);
    session->ring.memory->head = session->head;
}

static void push_record(struct session *session, size_t word_bytes)
{
    struct {
        struct preload_header header;
        uint64_t words[(PRELOAD_RECORD_BYTES_MAX - sizeof(struct preload_header)) / sizeof(uint64_t)];
    } record = {.header.time = session->now};
    record.header.kind = take_number(session, 1) % PRELOAD_RECORD_KINDS;
    record.header.function = take_number(session, 2) % MPI_WRAPPED_ROWS;
    record.header.path = take_number(session, 1) % 4;
    record.header.bytes = (take_number(session, 1) + 1) * sizeof record.header;
    for (uint64_t i = 0, count = take_number(session, 1) % 32; i < count; i++)
        record.words[i] = take_number(session, word_bytes);
    push(session, &record, record.header.bytes);
}

static void set_word(struct session *session, void *words, size_t bytes)
{
    size_t index = take_number(session, 1) % (bytes / sizeof(uint64_t));
    take(session, (uint64_t *)words + index, sizeof(uint64_t));
}

static void open_call(struct session *session)
{
    struct preload_open_call *open = &session->ring.memory->open;
    open->begin = session->now;
    open->polls = take_number(session, 1);
    open->until = open->polls ? session->now + take_number(session, 1) * TICK_NS : 0;
    open->function = take_number(session, 1);
    open->event_count = take_number(session, 1) % 4;
    session->ring.memory->total_count = take_number(session, 1) % 4;
}

static void begin_journal(struct session *session)
{
    session->file = memfd_create("journal", 0);
    session->journal.journal = journal_new(dup(session->file));
    session->journal.session = journal_stream_new(session->journal.journal, STREAM_SESSION, 0);
    session->journal.generation++;
    journal_append(session->journal.session, &(struct journal_entry){.kind = ENTRY_SESSION});
}

/* Whatever the thread writes, it speaks only for itself. */
static bool check_entry(G_GNUC_UNUSED void *unused, const struct journal_entry *entry)
{
    if (entry->kind == ENTRY_CALL_BEGIN || entry->kind == ENTRY_CALL_END)
        g_assert(entry->fields[CALL_TID] == 2 && entry->fields[CALL_FUNCTION] >= FIRST_PRELOADED_FUNCTION &&
                 entry->fields[CALL_FUNCTION] <= LAST_PRELOADED_FUNCTION);
    return true;
}

static void end_journal(struct session *session)
{
    preload_ring_end_journal(&session->ring);
    journal_stream_free(session->journal.session);
    journal_free(session->journal.journal);
    struct journal_reader *reader = journal_reader_new(session->file, NULL);
    journal_reader_merge(reader, STREAMS_OF(STREAM_CLASSES) - 1, check_entry, NULL);
    g_assert(journal_reader_damaged_bytes(reader) == 0);
    journal_reader_free(reader);
    close(session->file);
}

static void take_step(struct session *session)
{
    struct preload_memory *memory = session->ring.memory;
    uint8_t bytes[UINT8_MAX];
    uint64_t choice = take_number(session, 1);
    session->now += choice / STEPS * TICK_NS;
    switch (choice % STEPS) {
    case STEP_RECORD:
    case STEP_SMALL_RECORD:
        push_record(session, choice % STEPS == STEP_RECORD ? sizeof(uint64_t) : 1);
        break;
    case STEP_RAW_BYTES:
        choice = take_number(session, 1);
        take(session, bytes, choice);
        push(session, bytes, choice);
        break;
    case STEP_CONTROL_WORD:
        set_word(session, memory, offsetof(struct preload_memory, totals));
        break;
    case STEP_TOTAL_WORD:
        set_word(session, memory->totals, 2 * sizeof *memory->totals);
        break;
    case STEP_OPEN_CALL:
        open_call(session);
        break;
    case STEP_DRAIN:
        preload_ring_drain(&session->ring, session->now);
        break;
    default:
        end_journal(session);
        begin_journal(session);
        preload_ring_begin_journal(&session->ring);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* The ring is the last member, so a read past its end faults. */
    struct preload_memory *memory =
        mmap(NULL, sizeof *memory + GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    g_assert(memory != MAP_FAILED && mprotect(memory, sizeof *memory, PROT_READ | PROT_WRITE) == 0);
    g_autofree struct session *session = g_new0(struct session, 1);
    session->data = data;
    session->size = size;
    session->now = 1;
    struct binaries *binaries = binaries_new(&(struct binary_observer){0}, 1);
    struct processes *processes = processes_new(binaries);
    struct preloaded_process *process = preloaded_process_new(1);
    preload_journal_init(&session->journal, processes, binaries);
    /* Near the ring's end, so that some records cross it. */
    session->head = PRELOAD_RING_BYTES - take_number(session, 1) * 16 * sizeof(struct preload_header);
    memory->head = session->head;
    session->ring = (struct preload_ring){.memory = memory,
                                          .entries = thread_entries_new(&session->journal, process, 2, 0, 0),
                                          .only_counts = size % 8 == 0,
                                          .tail = session->head};
    begin_journal(session);
    while (session->size)
        take_step(session);
    preload_ring_finish(&session->ring, session->now);
    end_journal(session);
    thread_entries_free(session->ring.entries);
    preloaded_process_release(process);
    preload_journal_clear(&session->journal);
    processes_free(processes);
    binaries_free(binaries);
    munmap(memory, sizeof *memory + GUARD_BYTES);
    return 0;
}
