/* Journals that are thinned again and again while they grow, against the totals that went into them. */
#include <otf2/otf2.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/units.h"
#include "format/block_io.h"
#include "format/counters.h"
#include "format/cpu_activity.h"
#include "format/series.h"
#include "format/tracepoints.h"
#include "journal/stack.h"
#include "journal/thinning/thinning.h"

#define START NS_PER_S
#define STEP (10 * NS_PER_US)
#define ROOM (64 * MIB)
#define BUDGET (64 * KIB)

enum {
    TID = 7,
    PERIOD = 1000,
    ROUNDS = 6,
    STEPS_PER_ROUND = 20011, /* so that rounds end in the middle of things */
    SAMPLED_ADDRESS = 0x40,
    SYMBOL_COUNT = 40000,
    NAME_BYTES = 700,
};

struct totals {
    uint64_t activities[ACTIVITY_KINDS][ACTIVITY_FIELDS];
    uint64_t slept;
    uint64_t counted;
    uint64_t hits;
    uint64_t polled;
    uint64_t sampled;
    uint64_t symbols;
    bool has_sampled_symbol;
    uint64_t left_cpu_at;
};

struct recording {
    struct journal *journal;
    uint8_t *halves[2];
    struct journal_stream *streams[STREAM_CLASSES];
    GRand *random;
    uint64_t steps;
    uint64_t now;
    struct totals truth;
};

#define PUT(recording, class, entry_kind, text, ...)                                               \
    journal_append((recording)->streams[class], &(struct journal_entry){.kind = (entry_kind),      \
                                                                        .time = (recording)->now,  \
                                                                        ENTRY_FIELDS(__VA_ARGS__), \
                                                                        .texts = {text}})

static void begin(struct recording *recording, uint64_t window)
{
    *recording = (struct recording){
        .halves = {g_malloc(ROOM), g_malloc(ROOM)}, .random = g_rand_new_with_seed(1), .now = START};
    recording->journal = journal_new_in((struct journal_store){-1, recording->halves[0], ROOM});
    for (int class = 0; class < STREAM_CLASSES; class ++)
        recording->streams[class] = journal_stream_new(recording->journal, class, 0);
    PUT(recording, STREAM_SESSION, ENTRY_SESSION, "host", [SESSION_SCHEDULING] = true);
    PUT(recording, STREAM_SESSION, ENTRY_BUDGET, NULL, BUDGET, window);
    PUT(recording, STREAM_SESSION, ENTRY_SAMPLING, "cpu-clock", true, PERIOD);
    PUT(recording, STREAM_SESSION, ENTRY_TRACEPOINT_FIELD, "field", 0, 0, FIELD_UNSIGNED);
    PUT(recording, STREAM_TASKS, ENTRY_THREAD, "worker", TID, TID, TID, TID);
    PUT(recording, STREAM_POLLED, ENTRY_SERIES_MEMBER, "bytes", 0, 0, OTF2_METRIC_ACCUMULATED_START,
        OTF2_TYPE_UINT64);
    PUT(recording, STREAM_POLLED, ENTRY_SERIES, "place", 0, 0, 1, SERIES_OF_HOST);
}

static void count(struct recording *recording, enum activity_kind kind, uint64_t time, uint64_t bytes)
{
    recording->truth.activities[kind][ACTIVITY_COUNT]++;
    recording->truth.activities[kind][ACTIVITY_TIME] += time;
    recording->truth.activities[kind][ACTIVITY_BYTES] += bytes;
}

/* Everything begins at an even step, and ends at the next. */
static void step(struct recording *recording)
{
    struct totals *truth = &recording->truth;
    uint64_t time = STEP * (uint64_t)g_rand_int_range(recording->random, 1, 4);
    uint64_t amount = (uint64_t)g_rand_int_range(recording->random, 1, 1000);
    recording->now += time;
    if (recording->steps++ % 2 == 0) {
        PUT(recording, STREAM_SCHED, ENTRY_SWITCH, NULL, TID, TID_IDLE, STATE_SLEEPING);
        PUT(recording, STREAM_BLOCK, ENTRY_BLOCK_ISSUE, "sda", 1, BLOCK_WRITE);
        PUT(recording, STREAM_IRQ, ENTRY_IRQ, "disk", IRQ_OF_DEVICE, 9, IRQ_ENTERED);
        PUT(recording, STREAM_IDLE, ENTRY_IDLE, NULL, CPU_AWAKE, 1);
        return;
    }
    PUT(recording, STREAM_SCHED, ENTRY_WAKE, NULL, TID_IDLE, TID);
    PUT(recording, STREAM_SCHED, ENTRY_SWITCH, NULL, TID_IDLE, TID);
    PUT(recording, STREAM_BLOCK, ENTRY_BLOCK_COMPLETE, NULL, 1, BLOCK_DONE, amount);
    PUT(recording, STREAM_IRQ, ENTRY_IRQ, NULL, IRQ_OF_DEVICE, 9, IRQ_LEFT);
    PUT(recording, STREAM_IDLE, ENTRY_IDLE, NULL, 1, CPU_AWAKE);
    PUT(recording, STREAM_COUNTERS, ENTRY_COUNTS, NULL, TID, time, amount);
    PUT(recording, STREAM_TRACEPOINTS, ENTRY_TRACEPOINT_HIT, NULL, TID, 0, amount);
    PUT(recording, STREAM_POLLED, ENTRY_SERIES_VALUES, NULL, 0, truth->polled += amount);
    PUT(recording, STREAM_SAMPLES, ENTRY_SAMPLE, NULL, TID, 0, STACK_COMPLETE, 0, BINARY_ID_FIRST,
        zigzag_encode(SAMPLED_ADDRESS));
    count(recording, ACTIVITY_BLOCK, time, amount);
    count(recording, ACTIVITY_IRQ, time, 0);
    count(recording, ACTIVITY_IDLE, time, 0);
    truth->slept += time;
    truth->counted += amount;
    truth->hits++;
    truth->sampled += PERIOD;
}

static void thin(struct recording *recording, bool is_last)
{
    PUT(recording, STREAM_SESSION, ENTRY_PROGRESS, NULL, 0);
    for (int class = 0; class < STREAM_CLASSES; class ++)
        journal_flush(recording->streams[class]);
    struct journal_store snapshot = journal_snapshot(recording->journal);
    struct journal_reader *reader = journal_reader_new_in(snapshot, NULL);
    struct thinning *thinning = thinning_new(reader, is_last, NULL);
    for (bool fits = false; !fits;) {
        struct journal *spare = journal_new_in(
            (struct journal_store){-1, recording->halves[snapshot.memory == recording->halves[0]], ROOM});
        struct thinning_result result = thinning_write(thinning, spare);
        fits = result.estimate <= BUDGET;
        assert_true(fits ? result.event_bytes <= BUDGET &&
                               journal_replace_start(recording->journal, snapshot.size, spare) == 0
                         : thinning_tighten(thinning, BUDGET));
        journal_free(spare);
    }
    thinning_free(thinning);
    journal_reader_free(reader);
}

static bool add_up(void *context, const struct journal_entry *entry)
{
    struct totals *totals = context;
    for (int field = ACTIVITY_COUNT; entry->kind == ENTRY_ACTIVITY_TALLY && field < ACTIVITY_FIELDS; field++)
        totals->activities[entry->fields[ACTIVITY_KIND]][field] += entry->fields[field];
    if (entry->kind == ENTRY_WAIT_TALLY)
        totals->slept += entry->fields[WAITS_IN_STATE + STATE_SLEEPING];
    else if (entry->kind == ENTRY_SWITCH && entry->fields[SCHED_FROM] == TID)
        totals->left_cpu_at = entry->time;
    else if (entry->kind == ENTRY_WAKE)
        totals->slept += entry->time - totals->left_cpu_at;
    else if (entry->kind == ENTRY_COUNTS)
        totals->counted += entry->fields[COUNTS_WORDS];
    else if (entry->kind == ENTRY_TRACEPOINT_HIT)
        totals->hits += 1 + entry_field(entry, HIT_VALUES + 1);
    else if (entry->kind == ENTRY_SERIES_VALUES)
        totals->polled = entry->fields[SERIES_VALUES_FIRST];
    else if (entry->kind == ENTRY_SAMPLE)
        totals->sampled += entry->fields[SAMPLE_PERIOD];
    totals->symbols += entry->kind == ENTRY_SYMBOL;
    totals->has_sampled_symbol |=
        entry->kind == ENTRY_SYMBOL && zigzag_decode(entry->fields[SYMBOL_START]) == SAMPLED_ADDRESS;
    return true;
}

static struct totals end(struct recording *recording)
{
    thin(recording, true);
    struct totals found = {0};
    struct journal_reader *reader = journal_reader_new_in(journal_snapshot(recording->journal), NULL);
    journal_reader_merge(reader, STREAMS_OF(STREAM_CLASSES) - 1, add_up, &found);
    assert_int_equal(journal_reader_damaged_bytes(reader), 0);
    journal_reader_free(reader);
    for (int class = 0; class < STREAM_CLASSES; class ++)
        journal_stream_free(recording->streams[class]);
    journal_free(recording->journal);
    g_free(recording->halves[0]);
    g_free(recording->halves[1]);
    g_rand_free(recording->random);
    return found;
}

static void run_rounds(struct recording *recording)
{
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < STEPS_PER_ROUND; i++)
            step(recording);
        thin(recording, false);
    }
}

static void totals_survive_every_thinning(G_GNUC_UNUSED void **state)
{
    struct recording recording;
    begin(&recording, 0);
    run_rounds(&recording);
    struct totals found = end(&recording);
    const struct totals *truth = &recording.truth;
    assert_memory_equal(found.activities, truth->activities, sizeof found.activities);
    assert_int_equal(found.slept, truth->slept);
    assert_int_equal(found.counted, truth->counted);
    assert_int_equal(found.hits, truth->hits);
    assert_int_equal(found.polled, truth->polled);
    assert_in_range(found.sampled, truth->sampled * 99 / 100, truth->sampled * 101 / 100);
}

static void a_window_counts_from_its_own_start(G_GNUC_UNUSED void **state)
{
    const uint64_t window = 600 * NS_PER_MS;
    struct recording recording;
    begin(&recording, window);
    run_rounds(&recording);
    struct totals found = end(&recording);
    const uint64_t pairs[][2] = {{found.slept, recording.truth.slept},
                                 {found.counted, recording.truth.counted},
                                 {found.hits, recording.truth.hits},
                                 {found.polled, recording.truth.polled},
                                 {found.sampled, recording.truth.sampled}};
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        uint64_t share = pairs[i][1] * window / (recording.now - START);
        assert_in_range(pairs[i][0], share * 90 / 100, share * 110 / 100);
    }
}

static void past_their_allowance_only_needed_symbols_stay(G_GNUC_UNUSED void **state)
{
    struct recording recording;
    begin(&recording, 0);
    char name[NAME_BYTES + 1] = "";
    for (uint64_t i = 0; i < SYMBOL_COUNT; i++) {
        for (int at = 0; at < NAME_BYTES; at++)
            name[at] = (char)g_rand_int_range(recording.random, 1, UINT8_MAX);
        PUT(&recording, STREAM_SYMBOLS, ENTRY_SYMBOL, name, BINARY_ID_FIRST, zigzag_encode(i * 16), 16);
    }
    step(&recording);
    step(&recording);
    thin(&recording, false);
    struct totals found = end(&recording);
    assert_true(found.has_sampled_symbol);
    assert_int_equal(found.symbols, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(totals_survive_every_thinning),
        cmocka_unit_test(a_window_counts_from_its_own_start),
        cmocka_unit_test(past_their_allowance_only_needed_symbols_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
