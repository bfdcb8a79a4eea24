#include "features/sysstat/table_series.h"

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

struct series_entry {
    struct series *series; /* NULL while it is unused */
    uint64_t identity;
    uint64_t present;
    uint64_t count; /* the sum of its counters */
    uint64_t pass;  /* that last showed it */
};

struct table_series {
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
    struct series_entry *entry = pointer;
    g_clear_pointer(&entry->series, series_free);
    g_free(entry);
}

struct table_series *table_series_new(const struct stat_table *table, struct series_log *log)
{
    struct table_series *instances = g_new(struct table_series, 1);
    *instances =
        (struct table_series){.table = table,
                              .log = log,
                              .variants = g_ptr_array_new_with_free_func(g_free),
                              .entries = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_entry)};
    return instances;
}

void table_series_free(struct table_series *instances)
{
    g_hash_table_unref(instances->entries);
    g_ptr_array_unref(instances->variants);
    g_free(instances);
}

static const struct series_class *class_of(struct table_series *instances, uint64_t present)
{
    for (guint i = 0; i < instances->variants->len; i++) {
        const struct variant *variant = instances->variants->pdata[i];
        if (variant->present == present)
            return &variant->class;
    }
    const struct stat_table *table = instances->table;
    struct variant *variant = g_new0(struct variant, 1);
    variant->present = present;
    variant->class = (struct series_class){sysstat_group_names[table->group], variant->members, 0};
    for (size_t i = 0; i < table->member_count; i++)
        if (present & STAT_BIT(i))
            variant->members[variant->class.member_count++] = table->members[i];
    g_ptr_array_add(instances->variants, variant);
    return &variant->class;
}

static void put(const struct table_series *instances, struct series *series, const struct stat_item *item,
                bool as_it_began)
{
    uint64_t values[STAT_MEMBERS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < instances->table->member_count; i++)
        if (item->present & STAT_BIT(i))
            values[count++] =
                as_it_began && instances->table->members[i].kind == SERIES_COUNTER ? 0 : item->values[i];
    series_put_at(series, as_it_began ? instances->previous : instances->now, values);
}

static uint64_t sum_counters(const struct stat_table *table, const struct stat_item *item)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < table->member_count; i++)
        sum += table->members[i].kind == SERIES_COUNTER ? item->values[i] : 0;
    return sum;
}

/* Whether all that it has counted happened since the last pass. `entry` is NULL for an unknown name. */
static bool began_at_zero(const struct table_series *instances, const struct series_entry *entry,
                          const struct stat_item *item)
{
    if (!instances->previous)
        return false;
    if (entry && !entry->series && entry->pass + 1 == instances->pass)
        return true;
    return instances->table->starts_at_zero &&
           item->age_s <= (instances->now - instances->previous) / NS_PER_S &&
           (!entry || !entry->count || entry->present == item->present);
}

static void take_item(void *context, const struct stat_item *item)
{
    struct table_series *instances = context;
    const struct stat_table *table = instances->table;
    char number[sizeof "4294967295"];
    const char *key = item->name;
    if (!key) {
        g_snprintf(number, sizeof number, "%u", item->cpu);
        key = number;
    }
    instances->found = true;
    struct series_entry *entry = g_hash_table_lookup(instances->entries, key);
    if (entry && entry->pass == instances->pass)
        return;
    uint64_t count = sum_counters(table, item);
    bool continues = entry && entry->series && entry->identity == item->identity &&
                     entry->present == item->present &&
                     (entry->pass + 1 == instances->pass || count >= entry->count);
    bool from_zero = !continues && began_at_zero(instances, entry, item);
    if (!entry) {
        entry = g_new0(struct series_entry, 1);
        g_hash_table_insert(instances->entries, g_strdup(key), entry);
    }
    if (!continues)
        g_clear_pointer(&entry->series, series_free);
    if (!continues && (count || !table->hides_unused)) {
        entry->series = series_new(instances->log, class_of(instances, item->present),
                                   (struct series_subject){table->scope, item->cpu, item->name, false});
        if (from_zero)
            put(instances, entry->series, item, true);
    }
    if (entry->series)
        put(instances, entry->series, item, false);
    *entry = (struct series_entry){entry->series, item->identity, item->present, count, instances->pass};
}

static void take_warning(void *context, const char *sentence)
{
    series_log_notice(((struct table_series *)context)->log, "%s", sentence);
}

static gboolean is_gone(G_GNUC_UNUSED void *name, void *entry, void *instances)
{
    return ((struct series_entry *)entry)->pass + ABSENCES_TO_FORGET <=
           ((struct table_series *)instances)->pass;
}

bool table_series_read(struct table_series *instances, struct stat_reading *reading, uint64_t now)
{
    instances->pass++;
    instances->now = now;
    instances->found = false;
    reading->emit = take_item;
    reading->warn = take_warning;
    reading->context = instances;
    reading->failed = false;
    instances->table->read(reading);
    instances->previous = reading->failed ? 0 : now;
    g_hash_table_foreach_remove(instances->entries, is_gone, instances);
    return instances->found;
}
