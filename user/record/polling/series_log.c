#include "record/polling/series_log.h"

#include <string.h>

#include "base/accumulator.h"
#include "base/units.h"
#include "base/varint.h"

#define RESTATE_INTERVAL (10 * NS_PER_S)

/* When a definition was last written to the current journal. */
struct statement {
    unsigned count;
    uint64_t block;
    uint64_t time;
};

struct known_class {
    uint32_t id;
    bool is_relative; /* so each value counts, and must be written exactly once */
    struct statement statement;
};

struct member_state {
    struct accumulator counter;
    uint64_t latest;
    uint64_t written;
    uint64_t base; /* a counter's total where the journal began */
};

struct series {
    uint64_t readings;
    struct series_log *log;
    const struct series_class *class;
    struct known_class *known;
    struct series_subject subject;
    uint32_t id;
    struct statement statement;
    GList link;
    uint64_t time;         /* of `latest`; 0 before the first reading */
    uint64_t written_time; /* likewise */
    struct member_state members[];
};

struct series_log {
    bool skips_repeats;
    unsigned first_readings;
    GMutex lock;
    uint32_t stream_number;
    struct journal_stream *stream;
    uint64_t block;
    _Atomic uint64_t time;
    GHashTable *classes;
    GQueue series;
    uint32_t next_id;

    GMutex notice_lock;
    GPtrArray *notices;
};

struct series_log *series_log_new(uint32_t stream_number)
{
    struct series_log *log = g_new0(struct series_log, 1);
    g_mutex_init(&log->lock);
    g_mutex_init(&log->notice_lock);
    log->stream_number = stream_number;
    log->classes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    log->notices = g_ptr_array_new_with_free_func(g_free);
    return log;
}

static void discard(struct series *series)
{
    g_free((char *)series->subject.name);
    g_free(series);
}

void series_log_free(struct series_log *log)
{
    for (GList *link; (link = g_queue_pop_head_link(&log->series));)
        discard(link->data);
    g_hash_table_unref(log->classes);
    g_ptr_array_unref(log->notices);
    g_mutex_clear(&log->lock);
    g_mutex_clear(&log->notice_lock);
    g_free(log);
}

static void append(struct series_log *log, const struct journal_entry *entry)
{
    journal_append(log->stream, entry);
    log->block += journal_stream_is_fresh(log->stream);
}

/* In the first two blocks that need it, and then now and again. */
static bool claim_statement(const struct series_log *log, struct statement *statement, uint64_t time)
{
    if (statement->count && (statement->block == log->block ||
                             (statement->count > 1 && time < statement->time + RESTATE_INTERVAL)))
        return false;
    *statement = (struct statement){statement->count + 1, log->block, time};
    return true;
}

static OTF2_MetricMode mode_of(const struct series_member *member)
{
    static const OTF2_MetricMode modes[] = {[SERIES_LEVEL] = OTF2_METRIC_ABSOLUTE_POINT,
                                            [SERIES_MEAN] = OTF2_METRIC_ABSOLUTE_LAST,
                                            [SERIES_COUNTER] = OTF2_METRIC_ACCUMULATED_START};
    return member->kind == SERIES_FOREIGN ? member->foreign_mode : modes[member->kind];
}

static void define_members(const struct series *series, uint64_t time)
{
    for (size_t i = 0; i < series->class->member_count; i++) {
        const struct series_member *member = &series->class->members[i];
        g_autofree char *details =
            g_strconcat(member->unit ? member->unit : "", "\n", member->description, NULL);
        append(series->log,
               &(struct journal_entry){
                   .kind = ENTRY_SERIES_MEMBER,
                   .time = time,
                   ENTRY_FIELDS([SERIES_MEMBER_CLASS] = series->known->id, [SERIES_MEMBER_INDEX] = i,
                                [SERIES_MEMBER_MODE] = mode_of(member), [SERIES_MEMBER_TYPE] = member->type,
                                [SERIES_MEMBER_EXPONENT] = zigzag_encode((uint64_t)member->exponent)),
                   .texts = {member->name, details},
               });
    }
}

static void define(struct series *series, uint64_t time)
{
    if (claim_statement(series->log, &series->known->statement, time))
        define_members(series, time);
    if (claim_statement(series->log, &series->statement, time))
        append(series->log, &(struct journal_entry){
                                .kind = ENTRY_SERIES,
                                .time = time,
                                ENTRY_FIELDS([SERIES_ID] = series->id, [SERIES_CLASS] = series->known->id,
                                             [SERIES_MEMBER_COUNT] = series->class->member_count,
                                             [SERIES_SCOPE] = series->subject.scope,
                                             [SERIES_SCOPE_NUMBER] = series->subject.number),
                                .texts = {series->class->location, series->subject.name},
                            });
}

static void write_values(struct series *series, uint64_t time)
{
    size_t count = series->class->member_count;
    uint64_t fields[SERIES_VALUES_FIRST + SERIES_MEMBERS_MAX];
    fields[SERIES_VALUES_ID] = series->id;
    for (size_t i = 0; i < count; i++)
        fields[SERIES_VALUES_FIRST + i] = series->members[i].written - series->members[i].base;
    define(series, time);
    append(series->log, &(struct journal_entry){.kind = ENTRY_SERIES_VALUES,
                                                .time = time,
                                                .fields = fields,
                                                .field_count = (uint32_t)(SERIES_VALUES_FIRST + count)});
}

/* Does nothing unless a reading is held back. */
static void write_latest(struct series *series)
{
    if (!series->log->stream || series->written_time == series->time)
        return;
    for (size_t i = 0; i < series->class->member_count; i++)
        series->members[i].written = series->members[i].latest;
    series->written_time = series->time;
    write_values(series, series->time);
}

static struct known_class *learn_class(struct series_log *log, const struct series_class *class)
{
    struct known_class *known = g_hash_table_lookup(log->classes, class);
    if (known)
        return known;
    g_assert(class->member_count <= SERIES_MEMBERS_MAX);
    known = g_new0(struct known_class, 1);
    known->id = g_hash_table_size(log->classes);
    for (size_t i = 0; i < class->member_count; i++)
        known->is_relative |=
            (mode_of(&class->members[i]) & OTF2_METRIC_VALUE_MASK) == OTF2_METRIC_VALUE_RELATIVE;
    g_hash_table_insert(log->classes, (void *)class, known);
    return known;
}

struct series *series_new(struct series_log *log, const struct series_class *class,
                          struct series_subject subject)
{
    struct series *series = g_malloc0(sizeof *series + class->member_count * sizeof *series->members);
    series->log = log;
    series->class = class;
    series->subject = subject;
    series->subject.name = g_strdup(subject.name);
    series->link.data = series;
    for (size_t i = 0; i < class->member_count; i++)
        series->members[i].counter.started = subject.is_new;
    g_mutex_lock(&log->lock);
    series->known = learn_class(log, class);
    series->id = log->next_id++;
    g_queue_push_tail_link(&log->series, &series->link);
    g_mutex_unlock(&log->lock);
    return series;
}

void series_free(struct series *series)
{
    struct series_log *log = series->log;
    g_mutex_lock(&log->lock);
    write_latest(series);
    g_queue_unlink(&log->series, &series->link);
    g_mutex_unlock(&log->lock);
    discard(series);
}

void series_put_at(struct series *series, uint64_t time, const uint64_t *values)
{
    const struct series_class *class = series->class;
    uint64_t taken[SERIES_MEMBERS_MAX];
    g_mutex_lock(&series->log->lock);
    bool repeats = series->log->skips_repeats && !series->known->is_relative &&
                   ++series->readings > series->log->first_readings;
    for (size_t i = 0; i < class->member_count; i++) {
        taken[i] = class->members[i].kind == SERIES_COUNTER
                       ? accumulator_add(&series->members[i].counter, values[i], class->members[i].modulus)
                       : values[i];
        repeats &= taken[i] == series->members[i].latest;
    }
    if (!repeats)
        write_latest(series);
    for (size_t i = 0; i < class->member_count; i++)
        series->members[i].latest = taken[i];
    series->time = MAX(time, series->time + 1);
    if (!repeats)
        write_latest(series);
    g_mutex_unlock(&series->log->lock);
}

void series_put(struct series *series, const uint64_t *values)
{
    series_put_at(series, series->log->time, values);
}

void series_log_skip_repeats(struct series_log *log, unsigned first_readings)
{
    log->skips_repeats = true;
    log->first_readings = first_readings;
}

void series_log_set_time(struct series_log *log, uint64_t time)
{
    log->time = time;
}

uint64_t series_log_time(struct series_log *log)
{
    return log->time;
}

static void carry_over(struct series *series)
{
    series->statement.count = 0;
    if (!series->written_time || series->known->is_relative)
        return;
    for (size_t i = 0; i < series->class->member_count; i++)
        if (series->class->members[i].kind == SERIES_COUNTER)
            series->members[i].base = series->members[i].written;
    write_values(series, series->written_time);
}

static void forget_statement(G_GNUC_UNUSED void *class, void *known, G_GNUC_UNUSED void *context)
{
    ((struct known_class *)known)->statement.count = 0;
}

void series_log_set_journal(struct series_log *log, struct journal *journal)
{
    g_mutex_lock(&log->lock);
    if (journal) {
        log->stream = journal_stream_new(journal, STREAM_POLLED, log->stream_number);
        g_hash_table_foreach(log->classes, forget_statement, NULL);
        for (const GList *link = log->series.head; link; link = link->next)
            carry_over(link->data);
    }
    for (const GList *link = log->series.head; link; link = link->next)
        write_latest(link->data);
    if (!journal)
        g_clear_pointer(&log->stream, journal_stream_free);
    g_mutex_unlock(&log->lock);
}

void series_log_flush(struct series_log *log)
{
    g_mutex_lock(&log->lock);
    if (log->stream)
        journal_flush(log->stream);
    log->block++;
    g_mutex_unlock(&log->lock);
}

void series_log_notice(struct series_log *log, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_mutex_lock(&log->notice_lock);
    if (g_ptr_array_find_with_equal_func(log->notices, text, g_str_equal, NULL))
        g_free(text);
    else
        g_ptr_array_add(log->notices, text);
    g_mutex_unlock(&log->notice_lock);
}

unsigned series_log_write_notices(struct series_log *log, unsigned count, struct journal_stream *session)
{
    g_mutex_lock(&log->notice_lock);
    for (; count < log->notices->len; count++)
        journal_append(session,
                       &(struct journal_entry){.kind = ENTRY_NOTICE, .texts = {log->notices->pdata[count]}});
    g_mutex_unlock(&log->notice_lock);
    return count;
}
