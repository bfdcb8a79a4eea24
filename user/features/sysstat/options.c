/* --sysstat. */
#include <stdlib.h>
#include <string.h>

#include "base/kernel_files.h"
#include "base/message.h"
#include "base/units.h"
#include "features/sysstat/config.h"
#include "features/sysstat/tables.h"
#include "record/containers.h"
#include "record/option_group.h"
#include "record/visibility.h"

enum {
    ALL_GROUPS = (1 << SYSSTAT_GROUPS) - 1
};

static const struct option_spec options[] = {
    {.help = "System statistics"},
    {GROUP_OPTION_FIRST, "sysstat",
     "[=cpu|load|pressure|memory|paging|swap|disk|net|processes|cgroup|nfs|cifs|ib|lustre|all]",
     "what sar, iostat and pidstat show, every -i; groups are joined by commas (default: all that exist)"},
    {0},
};

static const struct {
    const char *word;
    enum sysstat_group group;
} synonyms[] = {{"mem", SYSSTAT_MEMORY}, {"psi", SYSSTAT_PRESSURE},      {"network", SYSSTAT_NET},
                {"smb", SYSSTAT_CIFS},   {"process", SYSSTAT_PROCESSES}, {"infiniband", SYSSTAT_IB}};

static bool parse_group(const char *word, int *group, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
        if (g_ascii_strcasecmp(word, synonyms[i].word) == 0)
            word = sysstat_group_names[synonyms[i].group];
    return units_parse_choice(word, sysstat_group_names, group, error);
}

static bool take(struct record_config *config, G_GNUC_UNUSED int id, const char *value, GError **error)
{
    g_auto(GStrv) words = g_strsplit_set(value ? value : "all", ", \t\r\n", -1);
    unsigned wanted = 0;
    for (char **word = words; *word; word++) {
        int group = 0;
        if (!**word)
            continue;
        if (g_ascii_strcasecmp(*word, "all") == 0) {
            wanted = ALL_GROUPS;
            continue;
        }
        if (!parse_group(*word, &group, error))
            return false;
        wanted |= 1U << group;
        sysstat_config(config)->named |= 1U << group;
    }
    sysstat_config(config)->wanted |= wanted;
    return wanted || fail(error, "no group is named.\nLeave out the '=' for all of them.");
}

static char *find_container(const char *mount, const char *id_start)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(paths, g_strdup(mount));
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autofree char *id = container_id_in(strrchr(path, '/') + 1);
        if (id && g_str_has_prefix(id, id_start))
            return g_strdup(path);
        g_auto(GStrv) names = kernel_folder_list("%s", path);
        for (char **name = names; *name; name++)
            g_ptr_array_add(paths, g_build_filename(path, *name, NULL));
    }
    return NULL;
}

/* A folder, or a name as /proc/PID/cgroup gives it. */
static char *find_cgroup(const char *mount, const char *name)
{
    g_autofree char *marker = g_build_filename(name, "cgroup.controllers", NULL);
    g_autofree char *below_mount =
        g_build_filename(mount, g_str_has_prefix(name, "0::") ? name + strlen("0::") : name, NULL);
    return realpath(g_file_test(marker, G_FILE_TEST_EXISTS) ? name : below_mount, NULL);
}

static bool complete(struct record_config *config, G_GNUC_UNUSED GError **error)
{
    struct sysstat_config *sysstat = sysstat_config(config);
    config_need_bpf(config, sysstat->named >> SYSSTAT_PROCESSES & 1 ? "--sysstat=processes" : NULL);
    if (sysstat_wants(sysstat, SYSSTAT_PROCESSES))
        config->needs.lost_without_bpf = "process statistics";
    bool needs_folder = sysstat_wants(sysstat, SYSSTAT_CGROUP) || config->cluster.for_user;
    if (!needs_folder || !(sysstat->cgroup_mount = find_cgroup_mount()))
        return true;
    if (config->cgroup)
        sysstat->cgroup_folder = find_cgroup(sysstat->cgroup_mount, config->cgroup);
    else if (config->container)
        sysstat->cgroup_folder = find_container(sysstat->cgroup_mount, config->container);
    return true;
}

static void clear(struct record_config *config)
{
    g_free(sysstat_config(config)->cgroup_mount);
    g_free(sysstat_config(config)->cgroup_folder);
}

const struct option_group sysstat_options = {options, sizeof(struct sysstat_config), take, complete,
                                             .clear = clear};
