#include "record/containers.h"

#include <string.h>

#include "base/message.h"
#include "base/proc.h"
#include "records.h"

#define HEX_DIGITS "0123456789abcdef"

char *container_id_in(const char *cgroup_name)
{
    g_autofree char *name = g_strdup(cgroup_name);
    if (g_str_has_suffix(name, ".scope"))
        name[strlen(name) - strlen(".scope")] = '\0';
    if (strlen(name) < CONTAINER_ID_LENGTH || strstr(name, "conmon-"))
        return NULL;
    const char *id = name + strlen(name) - CONTAINER_ID_LENGTH;
    bool stands_alone = id == name || id[-1] == '-' || id[-1] == ':';
    return stands_alone && strspn(id, HEX_DIGITS) == CONTAINER_ID_LENGTH ? g_strdup(id) : NULL;
}

char *container_id_normalize(const char *text, GError **error)
{
    const char *scheme_end = strstr(text, "://");
    g_autofree char *id = g_strstrip(g_ascii_strdown(scheme_end ? scheme_end + strlen("://") : text, -1));
    if (id[0] && strlen(id) <= CONTAINER_ID_LENGTH && strspn(id, HEX_DIGITS) == strlen(id))
        return g_steal_pointer(&id);
    fail(error,
         "'%s' is not a container's id; only its runtime knows its name.\n"
         "Take the id from 'docker ps', 'podman ps' or 'crictl ps'.",
         text);
    return NULL;
}

/* /proc shows these names even where the cgroup file system is not mounted, or shows only our own part. */
static void collect_matches(uint32_t pid, const char *prefix, GHashTable *names_by_id)
{
    g_autofree char *text = proc_read(pid, "cgroup");
    g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
    for (char **line = lines; *line; line++) {
        if (!g_str_has_prefix(*line, "0::"))
            continue;
        g_auto(GStrv) names = g_strsplit(*line, "/", -1);
        for (char **name = names; *name; name++) {
            g_autofree char *id = container_id_in(*name);
            if (id && g_str_has_prefix(id, prefix))
                g_hash_table_insert(names_by_id, g_steal_pointer(&id), g_strdup(*name));
        }
    }
}

char *container_find_cgroup(const char *prefix, GError **error)
{
    g_autoptr(GHashTable) names_by_id = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_auto(GStrv) entries = proc_list();
    for (char **entry = entries; *entry; entry++)
        if (g_ascii_isdigit(**entry))
            collect_matches((uint32_t)g_ascii_strtoull(*entry, NULL, 10), prefix, names_by_id);
    g_autoptr(GList) names = g_hash_table_get_values(names_by_id);
    if (names && !names->next)
        return g_strdup(names->data);
    if (names)
        fail(error,
             "cannot record the container '%s': the ids of %u running containers start so.\nGive more of the "
             "id.",
             prefix, g_list_length(names));
    else
        fail(error,
             "cannot record the container '%s': no process runs in a cgroup v2 with that id.\n"
             "Check it with 'docker ps', 'podman ps' or 'crictl ps'; on a cgroup v1 host, use -p.",
             prefix);
    return NULL;
}
