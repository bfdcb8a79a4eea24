#include "trace/reader_selection.h"

#include <string.h>

#include "base/message.h"

enum {
    COMM_LENGTH = 15
};

/* Either the numbers from `first` to `last`, or the names that match. */
struct selection_entry {
    int64_t first;
    int64_t last;
    char *pattern;
    char *typed;
    bool was_tried;
    bool has_matched;
};

static void clear_entry(void *entry)
{
    g_free(((struct selection_entry *)entry)->pattern);
    g_free(((struct selection_entry *)entry)->typed);
}

static bool parse_number(char *text, int64_t *number)
{
    return g_ascii_string_to_signed(g_strstrip(text), 10, 0, INT64_MAX, number, NULL);
}

static bool parse_range(const char *text, struct selection_entry *entry)
{
    g_auto(GStrv) ends = g_strsplit(text, "-", 2);
    return parse_number(ends[0], &entry->first) && parse_number(ends[1] ? ends[1] : ends[0], &entry->last);
}

static char *fold_case(const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(valid, -1);
}

static bool add_entry(GArray *list, enum select_by by, const char *text, GError **error)
{
    struct selection_entry entry = {0};
    if (!*text)
        return fail(error, "the list has an empty entry.\nSeparate its entries with single commas.");
    if (by != SELECT_HOST && parse_range(text, &entry)) {
        if (entry.first > entry.last)
            return fail(error, "the range '%s' runs backwards.\nPut the lower number first.", text);
    } else if (by == SELECT_RANK) {
        return fail(error, "'%s' is not a rank.\nGive numbers and ranges, such as 0,4-7.", text);
    } else {
        entry.pattern = fold_case(text);
    }
    entry.typed = g_strdup(text);
    g_array_append_val(list, entry);
    return true;
}

bool trace_selection_add(struct trace_selection *selection, enum select_by by, const char *list,
                         GError **error)
{
    if (!*list)
        return fail(error, "it is empty.\nGive a list with commas.");
    if (!selection->lists[by]) {
        selection->lists[by] = g_array_new(FALSE, FALSE, sizeof(struct selection_entry));
        g_array_set_clear_func(selection->lists[by], clear_entry);
    }
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    for (char **word = words; *word; word++)
        if (!add_entry(selection->lists[by], by, g_strstrip(*word), error))
            return false;
    return true;
}

void trace_selection_clear(struct trace_selection *selection)
{
    for (int by = 0; by < SELECT_BY_COUNT; by++)
        g_clear_pointer(&selection->lists[by], g_array_unref);
}

static bool name_matches(const char *pattern, enum select_by by, const char *name)
{
    g_autofree char *folded = fold_case(name);
    if (g_pattern_match_simple(pattern, folded))
        return true;
    /* The kernel cuts a task's name. */
    if (by != SELECT_HOST && strlen(name) == COMM_LENGTH && g_str_has_prefix(pattern, folded))
        return true;
    /* A host also goes by its name without the domain. */
    folded[strcspn(folded, ".")] = '\0';
    return by == SELECT_HOST && g_pattern_match_simple(pattern, folded);
}

bool trace_selection_matches(const struct trace_selection *selection, enum select_by by, int64_t number,
                             const char *name)
{
    const GArray *list = selection ? selection->lists[by] : NULL;
    bool any = !list;
    for (guint i = 0; list && i < list->len; i++) {
        struct selection_entry *entry = &g_array_index(list, struct selection_entry, i);
        if (any && entry->has_matched)
            continue;
        bool matches = entry->pattern ? name && name_matches(entry->pattern, by, name)
                                      : number >= entry->first && number <= entry->last;
        entry->was_tried = true;
        entry->has_matched |= matches;
        any |= matches;
    }
    return any;
}

const char *trace_selection_find_unmatched(const struct trace_selection *selection, enum select_by by)
{
    const GArray *list = selection ? selection->lists[by] : NULL;
    for (guint i = 0; list && i < list->len; i++) {
        const struct selection_entry *entry = &g_array_index(list, struct selection_entry, i);
        if (entry->was_tried && !entry->has_matched)
            return entry->typed;
    }
    return NULL;
}

bool trace_selection_picks_threads(const struct trace_selection *selection)
{
    return selection && (selection->lists[SELECT_PROCESS] || selection->lists[SELECT_THREAD] ||
                         selection->lists[SELECT_RANK]);
}
