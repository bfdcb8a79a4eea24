#include "report/output/table_order.h"

#include <string.h>

#include "base/message.h"
#include "base/units.h"

/* By its name, or by the heading that people see. */
static bool find_column(const struct table *table, const char *name, int *column, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    for (size_t i = 0; i < table->column_count; i++) {
        g_ptr_array_add(names, (char *)table->columns[i].name);
        if (table_heading(table, i) && g_ascii_strcasecmp(table_heading(table, i), name) == 0) {
            *column = (int)i;
            return true;
        }
    }
    return units_parse_choice(name, (const char *const *)names->pdata, column, error);
}

static bool sort_by(struct table *table, const char *key, GError **error)
{
    static const char *const directions[] = {"asc", "desc", NULL};
    g_auto(GStrv) parts = g_strsplit(key, ":", 2);
    int column = 0;
    if (!find_column(table, parts[0] ? g_strstrip(parts[0]) : "", &column, error))
        return false;
    int usual = !column_is_text(&table->columns[column]), falls = usual;
    if (parts[1] && !units_parse_choice(parts[1], directions, &falls, error))
        return false;
    (falls == usual ? table_sort : table_sort_reversed)(table, (size_t)column);
    return true;
}

bool table_order(struct table *table, const char *keys, GError **error)
{
    g_auto(GStrv) list = g_strsplit(*keys ? keys : " ", ",", -1);
    for (guint i = g_strv_length(list); i-- > 0 && table->column_count;) {
        if (!sort_by(table, list[i], error)) {
            g_prefix_error(error, "--sort: ");
            return false;
        }
    }
    table->depth_column = 0;
    return true;
}
