#include "features/sysstat/roster.h"

#include <string.h>

#include "base/units.h"

/* A list in /proc may skip an entry while another is being removed, so one absence proves nothing. */
enum {
    ABSENCES_TO_FORGET = 3
};

/* The members that some item has. */
struct variant {
    uint64_t present;
    struct series_class class;
    struct series_member members[STAT_MEMBERS_MAX];
};

struct entry {
    struct series *series; /* NULL while it is unused */
    uint64_t identity;
    uint64_t present;
    uint64_t count; /* the sum of its counters */
    uint64_t pass;  /* that last showed it */
};

struct roster {
    const struct stat_table *table;
    struct series_log *log;
    GPtrArray *variants;
    GHashTable *entries; /* by name */
    uint64_t pass;
    uint64_t now;
    uint64_t previous; /* the time of the last pass, or 0 unless it read everything */
    bool found;
};

static void free_entry(void *pointer)
{
    struct entry *entry = pointer;
    g_clear_pointer(&entry->series, series_free);
    g_free(entry);
}

struct roster *roster_new(const struct stat_table *table, struct series_log *log)
{
    struct roster *roster = g_new(struct roster, 1);
    *roster = (struct roster){.table = table,
                              .log = log,
                              .variants = g_ptr_array_new_with_free_func(g_free),
                              .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry)};
    return roster;
}

void roster_free(struct roster *roster)
{
    g_hash_table_unref(roster->entries);
    g_ptr_array_unref(roster->variants);
    g_free(roster);
}

static const struct series_class *class_of(struct roster *roster, uint64_t present)
{
    for (guint i = 0; i < roster->variants->len; i++) {
        const struct variant *variant = roster->variants->pdata[i];
        if (variant->present == present)
            return &variant->class;
    }
    const struct stat_table *table = roster->table;
    struct variant *variant = g_new0(struct variant, 1);
    variant->present = present;
    variant->class = (struct series_class){sysstat_group_names[table->group], variant->members, 0};
    for (size_t i = 0; i < table->member_count; i++)
        if (present & STAT_BIT(i))
            variant->members[variant->class.member_count++] = table->members[i];
    g_ptr_array_add(roster->variants, variant);
    return &variant->class;
}

static void put(const struct roster *roster, struct series *series, const struct stat_item *item,
                bool as_it_began)
{
    uint64_t values[STAT_MEMBERS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < roster->table->member_count; i++)
        if (item->present & STAT_BIT(i))
            values[count++] =
                as_it_began && roster->table->members[i].kind == SERIES_COUNTER ? 0 : item->values[i];
    series_put_at(series, as_it_began ? roster->previous : roster->now, values);
}

static uint64_t sum_counters(const struct stat_table *table, const struct stat_item *item)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < table->member_count; i++)
        sum += table->members[i].kind == SERIES_COUNTER ? item->values[i] : 0;
    return sum;
}

/* Whether all that it has counted happened since the last pass. `entry` is NULL for an unknown name. */
static bool began_at_zero(const struct roster *roster, const struct entry *entry,
                          const struct stat_item *item)
{
    if (!roster->previous)
        return false;
    if (entry && !entry->series && entry->pass + 1 == roster->pass)
        return true;
    return roster->table->starts_at_zero && item->age_s <= (roster->now - roster->previous) / NS_PER_S &&
           (!entry || !entry->count || entry->present == item->present);
}

static void take_item(void *context, const struct stat_item *item)
{
    struct roster *roster = context;
    const struct stat_table *table = roster->table;
    char number[sizeof "4294967295"];
    const char *key = item->name;
    if (!key) {
        g_snprintf(number, sizeof number, "%u", item->cpu);
        key = number;
    }
    roster->found = true;
    struct entry *entry = g_hash_table_lookup(roster->entries, key);
    if (entry && entry->pass == roster->pass)
        return;
    uint64_t count = sum_counters(table, item);
    bool continues = entry && entry->series && entry->identity == item->identity &&
                     entry->present == item->present &&
                     (entry->pass + 1 == roster->pass || count >= entry->count);
    bool from_zero = !continues && began_at_zero(roster, entry, item);
    if (!entry) {
        entry = g_new0(struct entry, 1);
        g_hash_table_insert(roster->entries, g_strdup(key), entry);
    }
    if (!continues)
        g_clear_pointer(&entry->series, series_free);
    if (!continues && (count || !table->hides_unused)) {
        entry->series = series_new(roster->log, class_of(roster, item->present),
                                   (struct series_subject){table->scope, item->cpu, item->name, false});
        if (from_zero)
            put(roster, entry->series, item, true);
    }
    if (entry->series)
        put(roster, entry->series, item, false);
    *entry = (struct entry){entry->series, item->identity, item->present, count, roster->pass};
}

static void take_warning(void *context, const char *sentence)
{
    series_log_notice(((struct roster *)context)->log, "%s", sentence);
}

static gboolean is_gone(G_GNUC_UNUSED void *name, void *entry, void *roster)
{
    return ((struct entry *)entry)->pass + ABSENCES_TO_FORGET <= ((struct roster *)roster)->pass;
}

bool roster_read(struct roster *roster, struct stat_reading *reading, uint64_t now)
{
    roster->pass++;
    roster->now = now;
    roster->found = false;
    reading->emit = take_item;
    reading->warn = take_warning;
    reading->context = roster;
    reading->failed = false;
    roster->table->read(reading);
    roster->previous = reading->failed ? 0 : now;
    g_hash_table_foreach_remove(roster->entries, is_gone, roster);
    return roster->found;
}
