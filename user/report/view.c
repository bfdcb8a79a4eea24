#include "report/view.h"

#include "base/feature.h"
#include "base/message.h"
#include "base/units.h"

GPtrArray *view_names(void)
{
    GPtrArray *names = g_ptr_array_new_null_terminated(0, NULL, TRUE);
    FOR_FEATURE_PARTS (view, view, views)
        g_ptr_array_add(names, (char *)view->name);
    return names;
}

const struct view *view_find(const char *name)
{
    FOR_FEATURE_PARTS (view, view, views)
        if (g_str_equal(view->name, name))
            return view;
    return NULL;
}

static bool check_trait(const struct view *view, bool given, enum view_trait trait, const char *option,
                        GError **error)
{
    if (!given || view->traits & trait)
        return true;
    g_autoptr(GString) names = g_string_new(NULL);
    FOR_FEATURE_PARTS (view, other, views)
        if (other->traits & trait)
            g_string_append_printf(names, "%s%s", names->len ? ", " : "", other->name);
    return fail(error, "the view '%s' takes no %s.\nThese do: %s.", view->name, option, names->str);
}

bool view_complete_options(const struct view *view, struct view_options *options, GError **error)
{
    if (options->interval_ns && !view->has_intervals)
        return fail(error, "the view '%s' has no intervals.\nChoose a time with --from and --to.",
                    view->name);
    if (!check_trait(view, options->weight, VIEW_WEIGHS, "--weight", error) ||
        !check_trait(view, options->functions, VIEW_PICKS_FUNCTIONS, "--function", error) ||
        !check_trait(view, options->source_dirs, VIEW_SHOWS_SOURCE, "--source-dir", error) ||
        !check_trait(view, options->unfolds_mpi, VIEW_FOLDS_MPI, "--unfold-mpi", error))
        return false;
    options->grouping = 0;
    if (!view->groupings)
        return !options->by ||
               fail(error, "the view '%s' has only one kind of row.\nLeave out --by.", view->name);
    if (options->by && !units_parse_choice(options->by, view->groupings, &options->grouping, error)) {
        g_prefix_error(error, "--by: ");
        return false;
    }
    options->by = view->groupings[options->grouping];
    return true;
}

static void free_table(void *table)
{
    table_free(table);
}

/* Hosts have CPUs and devices of the same names, which must not be added up. */
static struct table *compute_by_host(const struct view *view, struct reader *reader,
                                     const struct view_options *options, GError **error)
{
    const GPtrArray *all_hosts = reader_trace(reader)->hosts;
    g_autoptr(GPtrArray) hosts = g_ptr_array_new();
    g_autoptr(GPtrArray) tables = g_ptr_array_new_with_free_func(free_table);
    for (guint i = 0; i < all_hosts->len; i++) {
        if (!reader_selects_host(reader, all_hosts->pdata[i]))
            continue;
        reader_keep_to_host(reader, all_hosts->pdata[i]);
        struct table *table = view->compute(reader, options, error);
        reader_keep_to_host(reader, NULL);
        if (!table)
            return NULL;
        g_ptr_array_add(hosts, all_hosts->pdata[i]);
        g_ptr_array_add(tables, table);
    }
    return table_join(tables, "host", hosts);
}

struct table *view_compute(const struct view *view, struct reader *reader, const struct view_options *options,
                           GError **error)
{
    const struct trace_selection *selection = reader_selection(reader);
    if (view->traits & VIEW_IGNORES_THREADS && selection &&
        (selection->lists[SELECT_PROCESS] || selection->lists[SELECT_THREAD]))
        message_warning("the view '%s' is about whole hosts, so --process and --thread do not narrow it.",
                        view->name);
    if (view->traits & VIEW_BY_HOST && reader_trace(reader)->hosts->len > 1)
        return compute_by_host(view, reader, options, error);
    return view->compute(reader, options, error);
}
