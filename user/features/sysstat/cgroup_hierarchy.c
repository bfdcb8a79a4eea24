#include "features/sysstat/cgroup_hierarchy.h"

#include <string.h>

enum {
    /* Of a line of mountinfo, before its " - ", and after. */
    MOUNT_ROOT = 3,
    MOUNT_POINT = 4,
    MOUNT_TYPE = 0,
    MOUNT_OPTIONS = 2,
};

static bool list_has(const char *list, const char *word)
{
    g_auto(GStrv) words = g_strsplit(list, ",", -1);
    return g_strv_contains((const char *const *)words, word);
}

/* A controller that v1 has is not in v2. Of several mounts, the one that shows most is best. */
static void consider_mount(struct cgroup_hierarchy *best, const char *line)
{
    const char *separator = strstr(line, " - cgroup");
    if (!separator)
        return;
    g_auto(GStrv) place = g_strsplit(line, " ", -1);
    g_auto(GStrv) kind = g_strsplit(separator + strlen(" - "), " ", -1);
    if (g_strv_length(place) <= MOUNT_POINT || g_strv_length(kind) <= MOUNT_OPTIONS)
        return;
    bool is_v1 = !g_str_equal(kind[MOUNT_TYPE], "cgroup2");
    g_autofree char *root = g_strcompress(g_str_equal(place[MOUNT_ROOT], "/") ? "" : place[MOUNT_ROOT]);
    if ((is_v1 && !list_has(kind[MOUNT_OPTIONS], best->controller)) ||
        (best->mount && (is_v1 == best->is_v1 ? strlen(root) >= strlen(best->root) : !is_v1)))
        return;
    cgroup_hierarchy_clear(best);
    best->is_v1 = is_v1;
    best->mount = g_strcompress(place[MOUNT_POINT]);
    best->root = g_steal_pointer(&root);
}

struct cgroup_hierarchy cgroup_hierarchy_find(const char *mountinfo, const char *controller)
{
    struct cgroup_hierarchy best = {.controller = controller};
    g_auto(GStrv) lines = g_strsplit(mountinfo ? mountinfo : "", "\n", -1);
    for (char **line = lines; *line; line++)
        consider_mount(&best, *line);
    return best;
}

void cgroup_hierarchy_clear(struct cgroup_hierarchy *hierarchy)
{
    g_clear_pointer(&hierarchy->mount, g_free);
    g_clear_pointer(&hierarchy->root, g_free);
}

/* A cgroup outside our cgroup namespace has a path that begins with "/..". */
static char *below_root(const char *path, const char *root)
{
    if (!cgroup_path_is_within(path, root) || cgroup_path_is_within(path + strlen(root), "/.."))
        return NULL;
    return g_strdup(g_str_equal(path, "/") ? "" : path + strlen(root));
}

char *cgroup_hierarchy_path(const struct cgroup_hierarchy *hierarchy, const char *memberships)
{
    g_auto(GStrv) lines = g_strsplit(memberships, "\n", -1);
    for (char **line = lines; hierarchy->mount && *line; line++) {
        g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
        if (g_strv_length(fields) < 3)
            continue;
        bool is_v1 = !g_str_equal(fields[0], "0");
        /* The lines of v1 come first. Its controller may be mounted only in another mount namespace. */
        if (!is_v1 || list_has(fields[1], hierarchy->controller))
            return is_v1 == hierarchy->is_v1 ? below_root(fields[2], hierarchy->root) : NULL;
    }
    return NULL;
}

bool cgroup_path_ascend(char *path)
{
    char *last_slash = strrchr(path, '/');
    if (last_slash)
        *last_slash = '\0';
    return last_slash;
}

bool cgroup_path_is_within(const char *path, const char *ancestor)
{
    size_t length = g_str_equal(ancestor, "/") ? 0 : strlen(ancestor);
    return strncmp(path, ancestor, length) == 0 && (path[length] == '\0' || path[length] == '/');
}
