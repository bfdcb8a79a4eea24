/* Polled values. A slot has one reading of each series, so totals stay exact. */
#include <otf2/otf2.h>

#include "format/series.h"
#include "journal/thinning/reducer.h"

/* A class or a series: both are numbered within their stream. */
struct thin_series {
    uint8_t modes[SERIES_MEMBERS_MAX];
    uint8_t types[SERIES_MEMBERS_MAX];
    struct journal_entry *definition; /* until it has been written */
    uint64_t class;
    uint64_t pid;
    struct journal_entry *before_window; /* its last reading there */
    struct journal_entry *baseline;
    uint64_t read_at; /* 0 until its first reading in the window */
    uint64_t slot_began;
};

static void free_polled(void *pointer)
{
    struct thin_series *polled = pointer;
    g_free(polled->definition);
    g_free(polled->before_window);
    g_free(polled->baseline);
    g_free(polled);
}

static struct thin_series *find(struct thinning *thinning, const struct journal_entry *entry, uint64_t number,
                                bool is_class)
{
    if (!thinning->pass.series)
        thinning->pass.series = g_hash_table_new_full(NULL, NULL, NULL, free_polled);
    void *key = GSIZE_TO_POINTER((2 * number + is_class) << STREAM_CPU_BITS | entry->cpu);
    struct thin_series *polled = g_hash_table_lookup(thinning->pass.series, key);
    if (!polled)
        g_hash_table_insert(thinning->pass.series, key, polled = g_new0(struct thin_series, 1));
    return polled;
}

static struct journal_entry timeless(const struct journal_entry *entry)
{
    struct journal_entry definition = *entry;
    definition.time = 0;
    return definition;
}

static void thin_series_member(struct thinning *thinning, const struct journal_entry *entry)
{
    struct thin_series *class = find(thinning, entry, entry_field(entry, SERIES_MEMBER_CLASS), true);
    uint64_t index = entry_field(entry, SERIES_MEMBER_INDEX) % SERIES_MEMBERS_MAX;
    class->modes[index] = (uint8_t)entry_field(entry, SERIES_MEMBER_MODE);
    class->types[index] = (uint8_t)entry_field(entry, SERIES_MEMBER_TYPE);
    struct journal_entry definition = timeless(entry);
    pass_emit_once(thinning, &definition);
}

static void thin_series(struct thinning *thinning, const struct journal_entry *entry)
{
    struct journal_entry definition = timeless(entry);
    struct thin_series *series = find(thinning, entry, entry_field(entry, SERIES_ID), false);
    if (!pass_is_first(thinning, &definition) || series->definition)
        return;
    series->definition = entry_copy(&definition);
    series->class = entry_field(entry, SERIES_CLASS);
    series->pid =
        entry_field(entry, SERIES_SCOPE) == SERIES_OF_PROCESS ? entry_field(entry, SERIES_SCOPE_NUMBER) : 0;
}

/* Its process is no longer in the journal. */
static bool is_orphan(const struct thinning *thinning, const struct thin_series *series)
{
    const struct thin_process *process =
        series->pid ? g_hash_table_lookup(thinning->pass.processes, GUINT_TO_POINTER((uint32_t)series->pid))
                    : NULL;
    return process && ((thinning->is_cut && process->end <= thinning->start) ||
                       threads_is_process_folded(thinning, process));
}

/* Before its first reading. A later thinning must know that it did not start from zero in the window. */
static void introduce(struct thinning *thinning, struct thin_series *series)
{
    if (series->definition)
        pass_emit(thinning, series->definition);
    g_clear_pointer(&series->definition, g_free);
    if (series->before_window && !thinning->is_last)
        pass_emit(thinning, series->before_window);
}

static double to_real(uint8_t type, uint64_t bits)
{
    OTF2_MetricValue value = {.unsigned_int = bits};
    return type == OTF2_TYPE_DOUBLE  ? value.floating_point
           : type == OTF2_TYPE_INT64 ? (double)value.signed_int
                                     : (double)bits;
}

static uint64_t to_bits(uint8_t type, double real)
{
    if (type == OTF2_TYPE_DOUBLE)
        return (OTF2_MetricValue){.floating_point = real}.unsigned_int;
    return (uint64_t)(int64_t)CLAMP(real + (real < 0 ? -0.5 : 0.5), -0x1p62, 0x1p62);
}

static uint64_t add_bits(uint8_t type, uint64_t one, uint64_t other, int sign)
{
    return type == OTF2_TYPE_DOUBLE ? to_bits(type, to_real(type, one) + sign * to_real(type, other))
                                    : one + (uint64_t)sign * other;
}

static void add_to_slot(struct thinning *thinning, struct thin_series *series,
                        const struct thin_series *class, const struct journal_entry *reading)
{
    struct sum *sum =
        pass_sum(thinning, (struct sum_key){.numbers = {(uintptr_t)series, reading->field_count}}, reading);
    if (sum->additions == 1)
        series->slot_began = series->read_at;
    double share =
        reading->time > series->slot_began && reading->time >= series->read_at
            ? (double)(reading->time - series->read_at) / (double)(reading->time - series->slot_began)
            : 1;
    sum->fields[SERIES_VALUES_ID] = reading->fields[SERIES_VALUES_ID];
    for (uint32_t i = 0; i + SERIES_VALUES_FIRST < reading->field_count; i++) {
        uint64_t *kept = &sum->fields[SERIES_VALUES_FIRST + i];
        uint64_t value = reading->fields[SERIES_VALUES_FIRST + i];
        uint8_t type = class->types[i];
        if (class->modes[i] == OTF2_METRIC_ACCUMULATED_LAST ||
            class->modes[i] == OTF2_METRIC_ACCUMULATED_NEXT)
            *kept = add_bits(type, *kept, value, 1);
        else if (class->modes[i] == OTF2_METRIC_ABSOLUTE_LAST || class->modes[i] == OTF2_METRIC_RELATIVE_LAST)
            *kept = to_bits(type, (1 - share) * to_real(type, *kept) + share * to_real(type, value));
        else
            *kept = value;
    }
}

static void keep_reading(struct thinning *thinning, struct thin_series *series,
                         const struct thin_series *class, const struct journal_entry *entry)
{
    if (!series->read_at)
        introduce(thinning, series);
    if (!series->read_at && series->before_window && thinning->is_last)
        series->baseline = entry_copy(entry);
    struct journal_entry reading = *entry;
    reading.field_count = MIN(entry->field_count, SERIES_VALUES_FIRST + SERIES_MEMBERS_MAX);
    reading.fields = memcpy(thinning->fields, entry->fields, reading.field_count * sizeof *entry->fields);
    for (uint32_t i = SERIES_VALUES_FIRST; series->baseline && i < reading.field_count; i++)
        if (class->modes[i - SERIES_VALUES_FIRST] == OTF2_METRIC_ACCUMULATED_START)
            thinning->fields[i] = add_bits(class->types[i - SERIES_VALUES_FIRST], entry->fields[i],
                                           entry_field(series->baseline, i), -1);
    if (series->read_at && thinning->levels[DETAIL_SERIES])
        add_to_slot(thinning, series, class, &reading);
    else
        pass_emit(thinning, &reading);
    series->read_at = MAX(entry->time, 1);
}

static void thin_series_values(struct thinning *thinning, const struct journal_entry *entry)
{
    if (!thinning->pass.out || entry->field_count == 0)
        return;
    struct thin_series *series = find(thinning, entry, entry->fields[SERIES_VALUES_ID], false);
    if (is_orphan(thinning, series)) {
        g_clear_pointer(&series->definition, g_free);
        g_clear_pointer(&series->before_window, g_free);
    } else if (thinning->is_cut && entry->time <= thinning->start) {
        g_free(series->before_window);
        series->before_window = entry_copy(entry);
    } else {
        keep_reading(thinning, series, find(thinning, entry, series->class, true), entry);
    }
}

static void series_finish(struct thinning *thinning)
{
    GHashTable *all = thinning->pass.series;
    if (!all)
        return;
    g_autoptr(GList) list = g_hash_table_get_values(all);
    for (const GList *link = list; link; link = link->next) {
        struct thin_series *series = link->data;
        if (series->read_at || is_orphan(thinning, series))
            continue;
        if (!thinning->is_last) {
            introduce(thinning, series);
        } else if (series->before_window) {
            /* It has not changed since. */
            series->before_window->time = thinning->end;
            keep_reading(thinning, series, find(thinning, series->before_window, series->class, true),
                         series->before_window);
        }
    }
    g_clear_pointer(&thinning->pass.series, g_hash_table_unref);
}

static const struct reduce_rule rules[] = {
    {ENTRY_SERIES, thin_series, DETAIL_SERIES, 20, 0},
    {ENTRY_SERIES_MEMBER, thin_series_member, DETAIL_SERIES, 20, 0},
    {ENTRY_SERIES_VALUES, thin_series_values, DETAIL_SERIES, 30, 5},
    {0},
};

const struct reducer metrics_reducer = {.rules = rules, .finish = series_finish};
