#include "features/metrics/plugin_environment.h"

#include <string.h>

#include "base/message.h"

enum {
    PLUGINS_MAX = 32
};

static const char *setting(const char *name)
{
    g_autofree char *ours = g_strconcat("LO2S_METRIC_", name, NULL);
    g_autofree char *theirs = g_strconcat("SCOREP_METRIC_", name, NULL);
    return g_getenv(ours) ? g_getenv(ours) : g_getenv(theirs);
}

/* Without empty and repeated words. A space at an event's end may mean something to its plugin. */
static GStrv split(const char *text, bool keeps_last_spaces)
{
    const char *separators = setting("PLUGINS_SEP");
    g_auto(GStrv) words = g_strsplit_set(text ? text : "", separators && *separators ? separators : ",", -1);
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (char **word = words; *word; word++) {
        g_strchug(*word);
        size_t length = strlen(*word);
        while (length && strchr(keeps_last_spaces ? "\r\n" : "\r\n\t ", (*word)[length - 1]))
            (*word)[--length] = '\0';
        if (length && g_hash_table_add(seen, *word))
            g_strv_builder_add(builder, *word);
    }
    return g_strv_builder_end(builder);
}

static void clear_request(void *pointer)
{
    struct plugin_request *request = pointer;
    g_free(request->name);
    g_strfreev(request->events);
}

static bool add_request(GArray *plugins, const char *name, GError **error)
{
    if (name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_")])
        return fail(error,
                    "'%s' in SCOREP_METRIC_PLUGINS or LO2S_METRIC_PLUGINS is no plugin's name.\n"
                    "For DIR/libNAME.so, list NAME, with commas between names, and give --plugin-path DIR.",
                    name);
    g_autofree char *variable = g_ascii_strup(name, -1);
    g_autofree char *longer = g_strconcat(variable, "_PLUGIN", NULL);
    const char *events = setting(variable);
    struct plugin_request request = {g_strdup(name),
                                     split(events && *events ? events : setting(longer), true)};
    g_array_append_val(plugins, request);
    return request.events[0] ||
           fail(error,
                "the metric plugin '%s' is given nothing to measure.\nList its events in SCOREP_METRIC_%s.",
                name, variable);
}

bool plugins_from_environment(GArray **plugins, GError **error)
{
    g_auto(GStrv) names = split(setting("PLUGINS"), false);
    if (!names[0])
        return true;
    if (g_strv_length(names) > PLUGINS_MAX)
        return fail(error, "more than %d metric plugins are named.\nName fewer in SCOREP_METRIC_PLUGINS.",
                    PLUGINS_MAX);
    *plugins = g_array_new(FALSE, FALSE, sizeof(struct plugin_request));
    g_array_set_clear_func(*plugins, clear_request);
    for (char **name = names; *name; name++)
        if (!add_request(*plugins, *name, error))
            return false;
    return true;
}
