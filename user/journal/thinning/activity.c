/* Block requests, interrupts and idle states become counts and times by name. Frequencies are read per slot.
 */
#include "format/block_io.h"
#include "format/cpu_activity.h"
#include "journal/thinning/pass.h"

void thin_activity_tally(struct thinning *thinning, const struct journal_entry *entry)
{
    if (!thinning->pass.in_window || entry_field(entry, ACTIVITY_KIND) >= ACTIVITY_KINDS)
        return;
    struct journal_entry like = *entry;
    like.time = thinning->pass.now;
    like.field_count = ACTIVITY_FIELDS;
    const char *name = g_string_chunk_insert_const(thinning->texts, entry->texts[0]);
    struct sum *sum = pass_sum(
        thinning, (struct sum_key){.numbers = {(uintptr_t)name, entry_field(entry, ACTIVITY_KIND)}}, &like);
    sum->fields[ACTIVITY_KIND] = entry_field(entry, ACTIVITY_KIND);
    for (int field = ACTIVITY_COUNT; field < ACTIVITY_FIELDS; field++)
        sum->fields[field] += entry_field(entry, field);
}

static void add(struct thinning *thinning, enum activity_kind kind, const char *name, uint64_t count,
                uint64_t since, uint64_t bytes)
{
    uint64_t now = thinning->pass.now;
    thin_activity_tally(thinning, &(struct journal_entry){
                                      .kind = ENTRY_ACTIVITY_TALLY,
                                      ENTRY_FIELDS([ACTIVITY_KIND] = kind, [ACTIVITY_COUNT] = count,
                                                   [ACTIVITY_TIME] = now - CLAMP(since, thinning->start, now),
                                                   [ACTIVITY_BYTES] = bytes),
                                      .texts = {name},
                                      .stream = kind == ACTIVITY_BLOCK ? STREAM_BLOCK : STREAM_IRQ,
                                      .cpu = CPU_OF_TALLIES,
                                  });
}

/* Two things of one kind that go on at once have different numbers. */
static void *key_of(enum entry_kind kind, uint64_t number)
{
    return GSIZE_TO_POINTER(number * ENTRY_KINDS + kind);
}

static void hold(struct thinning *thinning, void *key, const struct journal_entry *entry)
{
    g_hash_table_insert(thinning->pass.held, key, entry_copy(entry));
}

/* False when it is to become statistics. */
static bool passes(struct thinning *thinning, const struct journal_entry *entry)
{
    if (thinning->pass.out && thinning->levels[rules_detail(entry)])
        return false;
    if (thinning->pass.in_window)
        pass_emit(thinning, entry);
    return true;
}

void thin_block_issue(struct thinning *thinning, const struct journal_entry *entry)
{
    void *key = key_of(ENTRY_BLOCK_ISSUE, entry_field(entry, ISSUE_REQUEST));
    if (passes(thinning, entry))
        return;
    /* A request that was only partly done is issued again. */
    struct journal_entry *earlier = g_hash_table_lookup(thinning->pass.held, key);
    if (earlier && earlier->offset == UINT64_MAX)
        earlier->offset = 0;
    else
        hold(thinning, key, entry);
}

void thin_block_complete(struct thinning *thinning, const struct journal_entry *entry)
{
    static const char *const operations[BLOCK_OPERATIONS] = {
        "read", "write", "flush", "discard", "secure-erase", "write-zeroes", "zone", "passthrough"};
    void *key = key_of(ENTRY_BLOCK_ISSUE, entry_field(entry, COMPLETE_REQUEST));
    struct journal_entry *issue = g_hash_table_lookup(thinning->pass.held, key);
    if (passes(thinning, entry) || !issue)
        return;
    bool is_done = entry_field(entry, COMPLETE_OUTCOME) == BLOCK_DONE;
    g_autofree char *name = g_strconcat(
        issue->texts[0], " ", operations[MIN(entry_field(issue, ISSUE_OPERATION), BLOCK_PASSTHROUGH)], NULL);
    add(thinning, ACTIVITY_BLOCK, name, is_done, is_done ? issue->time : thinning->pass.now,
        entry_field(entry, COMPLETE_STATUS) ? 0 : entry_field(entry, COMPLETE_BYTES));
    issue->offset = UINT64_MAX;
    if (is_done)
        g_hash_table_remove(thinning->pass.held, key);
}

void thin_irq(struct thinning *thinning, const struct journal_entry *entry)
{
    if (passes(thinning, entry))
        return;
    uint64_t class = entry_field(entry, IRQ_CLASS) % IRQ_CLASSES;
    uint32_t number = (uint32_t)entry_field(entry, IRQ_NUMBER);
    void *key = key_of(ENTRY_IRQ, ((uint64_t)number * IRQ_CLASSES + class) << STREAM_CPU_BITS | entry->cpu);
    const struct journal_entry *entered = g_hash_table_lookup(thinning->pass.held, key);
    if (entry_field(entry, IRQ_STEP) == IRQ_ENTERED) {
        hold(thinning, key, entry);
    } else if (entry_field(entry, IRQ_STEP) == IRQ_LEFT && entered) {
        const char *name = entered->texts[0][0] ? entered->texts[0]
                                                : session_definition(thinning, ENTRY_IRQ_NAME, class, number);
        g_autofree char *numbered = name ? NULL : g_strdup_printf("irq %u", number);
        add(thinning, ACTIVITY_IRQ, name ? name : numbered, 1, entered->time, 0);
        g_hash_table_remove(thinning->pass.held, key);
    }
}

static uint32_t idle_cpu(const struct journal_entry *entry)
{
    uint64_t found = entry_field(entry, IDLE_FOUND_CPU);
    return found ? (uint16_t)(found - 1) : entry->cpu;
}

static void add_idle_period(struct thinning *thinning, uint32_t cpu, uint64_t state, uint64_t since)
{
    if (state == CPU_AWAKE || state == CPU_OFFLINE)
        return;
    const char *known = session_definition(thinning, ENTRY_IDLE_STATE, cpu, state);
    g_autofree char *name = known ? g_strdup_printf("cpu %u %s", cpu, known)
                                  : g_strdup_printf("cpu %u state%u", cpu, (unsigned)state - 1);
    add(thinning, ACTIVITY_IDLE, name, 1, since, 0);
}

void thin_idle(struct thinning *thinning, const struct journal_entry *entry)
{
    void *key = key_of(ENTRY_IDLE, idle_cpu(entry));
    const struct journal_entry *last = g_hash_table_lookup(thinning->pass.held, key);
    bool is_found = entry_field(entry, IDLE_FOUND_CPU) && entry_field(entry, IDLE_TO) != CPU_OFFLINE;
    if (!passes(thinning, entry) && !is_found)
        add_idle_period(thinning, idle_cpu(entry),
                        last ? entry_field(last, IDLE_TO) : entry_field(entry, IDLE_FROM),
                        last ? last->time : 0);
    if (!last || !is_found)
        hold(thinning, key, entry);
}

void thin_frequency(struct thinning *thinning, const struct journal_entry *entry)
{
    uint16_t cpu = (uint16_t)entry_field(entry, FREQUENCY_CPU);
    if (!thinning->pass.in_window) {
        hold(thinning, key_of(ENTRY_FREQUENCY, cpu), entry);
    } else if (!passes(thinning, entry)) {
        struct journal_entry like = *entry;
        like.field_count = FREQUENCY_KILOHERTZ + 1;
        struct sum *sum = pass_sum(thinning, (struct sum_key){.numbers = {cpu}}, &like);
        sum->fields[FREQUENCY_CPU] = cpu;
        sum->fields[FREQUENCY_KILOHERTZ] = entry_field(entry, FREQUENCY_KILOHERTZ);
    }
}

static void restate(G_GNUC_UNUSED void *key, void *held, void *context)
{
    struct thinning *thinning = context;
    const struct journal_entry *entry = held;
    if (entry->kind == ENTRY_FREQUENCY)
        pass_emit(thinning, entry);
    else if (entry->kind == ENTRY_IDLE && !thinning->levels[DETAIL_CPUS])
        pass_emit(
            thinning,
            &(struct journal_entry){
                .kind = ENTRY_IDLE,
                ENTRY_FIELDS([IDLE_TO] = entry_field(entry, IDLE_TO), [IDLE_FOUND_CPU] = idle_cpu(entry) + 1),
                .stream = entry->stream,
                .cpu = entry->cpu});
}

void activity_enter_window(struct thinning *thinning)
{
    g_hash_table_foreach(thinning->pass.held, restate, thinning);
}

static void release(G_GNUC_UNUSED void *key, void *held, void *context)
{
    struct thinning *thinning = context;
    const struct journal_entry *entry = held;
    if (!thinning->pass.out || !thinning->levels[rules_detail(entry)] || entry->kind == ENTRY_FREQUENCY)
        return;
    if (entry->kind == ENTRY_IDLE && thinning->is_last) {
        add_idle_period(thinning, idle_cpu(entry), entry_field(entry, IDLE_TO), entry->time);
    } else if (entry->kind == ENTRY_IDLE) {
        /* From awake, or the next thinning would count the period before it once more. */
        pass_emit_uncharged(
            thinning, &(struct journal_entry){
                          .kind = ENTRY_IDLE,
                          .time = entry->time,
                          ENTRY_FIELDS([IDLE_FROM] = CPU_AWAKE, [IDLE_TO] = entry_field(entry, IDLE_TO)),
                          .stream = entry->stream,
                          .cpu = idle_cpu(entry)});
    } else if (!thinning->is_last) {
        pass_emit_uncharged(thinning, entry);
    }
}

/* What is still going on is left for the next thinning, which will see its end. */
void activity_finish(struct thinning *thinning)
{
    g_hash_table_foreach(thinning->pass.held, release, thinning);
}
