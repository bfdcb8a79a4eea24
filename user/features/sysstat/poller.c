/* Polls the groups of --sysstat that come from files. */
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/message.h"
#include "base/proc.h"
#include "features/sysstat/config.h"
#include "features/sysstat/table_series.h"
#include "record/polling/polled.h"

#define ABSENT_INTERVAL NS_PER_S
#define LINK_SPEED_INTERVAL (10 * NS_PER_S)

const char *const sysstat_group_names[] = {
    [SYSSTAT_CPU] = "cpu",       [SYSSTAT_LOAD] = "load",     [SYSSTAT_PRESSURE] = "pressure",
    [SYSSTAT_MEMORY] = "memory", [SYSSTAT_PAGING] = "paging", [SYSSTAT_SWAP] = "swap",
    [SYSSTAT_DISK] = "disk",     [SYSSTAT_NET] = "net",       [SYSSTAT_PROCESSES] = "processes",
    [SYSSTAT_CGROUP] = "cgroup", [SYSSTAT_NFS] = "nfs",       [SYSSTAT_CIFS] = "cifs",
    [SYSSTAT_IB] = "ib",         [SYSSTAT_LUSTRE] = "lustre", NULL,
};

/* Those that share a file are neighbours, and those that may be slow come last. */
static const struct stat_table *const tables[] = {
    &cpu_table, &load_table,     &memory_table, &swap_table, &paging_table, &pressure_table, &disk_table,
    &net_table, &protocol_table, &cgroup_table, &nfs_table,  &cifs_table,   &lustre_table,   &ib_table};

struct sysstat {
    struct stat_reading reading;
    char *cgroup_folder;
    uint64_t link_speeds_due;
    struct {
        struct table_series *instances; /* NULL unless it is wanted */
        uint64_t due;
    } tables[G_N_ELEMENTS(tables)];
};

static bool is_wanted(const struct record_config *config)
{
    return sysstat_config(config)->wanted & ~(1U << SYSSTAT_PROCESSES);
}

char *sysstat_target_cgroup(const struct record_config *config)
{
    if (!sysstat_config(config)->cgroup_mount || config_scope(config) == SCOPE_CGROUP)
        return g_strdup(sysstat_config(config)->cgroup_folder);
    if (!config->pids->len && !config->command)
        return NULL;
    /* A command starts in ours. */
    uint32_t pid = config->pids->len ? g_array_index(config->pids, uint32_t, 0) : (uint32_t)getpid();
    g_autofree char *text = proc_read(pid, "cgroup");
    for (const char *line = text; line; line = stat_next_line(line)) {
        if (!g_str_has_prefix(line, "0::/") || g_str_has_prefix(line, "0::/.."))
            continue;
        const char *path = line + strlen("0::/");
        g_autofree char *below_mount = g_strndup(path, strcspn(path, "\n"));
        return g_build_filename(sysstat_config(config)->cgroup_mount, below_mount, NULL);
    }
    return NULL;
}

static void note_item(void *found, G_GNUC_UNUSED const struct stat_item *item)
{
    *(bool *)found = true;
}

static void ignore_warning(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const char *sentence)
{
}

static bool exists(struct stat_reading *reading, enum sysstat_group group, const char **absence)
{
    bool found = false;
    reading->emit = note_item;
    reading->warn = ignore_warning;
    reading->context = &found;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        if (tables[i]->group == group) {
            tables[i]->read(reading);
            *absence = tables[i]->absence;
        }
    }
    reading->context = NULL;
    return found;
}

static bool check_groups(struct stat_reading *reading, const struct sysstat_config *config, GError **error)
{
    g_autoptr(GString) absent = g_string_new(NULL);
    for (int group = 0; group < SYSSTAT_GROUPS; group++) {
        const char *absence = NULL;
        if (group == SYSSTAT_PROCESSES || !sysstat_wants(config, group) || exists(reading, group, &absence))
            continue;
        if (config->named >> group & 1)
            return fail(error,
                        "cannot record --sysstat=%s: %s.\nLeave it out. A plain --sysstat records whatever "
                        "exists or appears later.",
                        sysstat_group_names[group], absence);
        g_string_append_printf(absent, "%s%s", absent->len ? ", " : "", sysstat_group_names[group]);
    }
    if (absent->len)
        message_notice("--sysstat finds nothing yet for: %s.", absent->str);
    return true;
}

static void destroy(void *state)
{
    struct sysstat *sysstat = state;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        g_clear_pointer(&sysstat->tables[i].instances, table_series_free);
    stat_reading_clear(&sysstat->reading);
    g_free(sysstat->cgroup_folder);
    g_free(sysstat);
}

static void *create(struct poller_setup *setup, GError **error)
{
    const struct sysstat_config *config = sysstat_config(setup->config);
    struct sysstat *sysstat = g_new0(struct sysstat, 1);
    stat_reading_init(&sysstat->reading, "");
    sysstat->reading.cgroup_mount = config->cgroup_mount;
    sysstat->reading.cgroup_folder = sysstat->cgroup_folder = sysstat_target_cgroup(setup->config);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        if (sysstat_wants(config, tables[i]->group))
            sysstat->tables[i].instances = table_series_new(tables[i], setup->log);
    if (!check_groups(&sysstat->reading, config, error))
        g_clear_pointer(&sysstat, destroy);
    return sysstat;
}

static void read_tables(void *state, enum poll_reason reason)
{
    struct sysstat *sysstat = state;
    stat_reading_renew(&sysstat->reading);
    if (clock_now() >= sysstat->link_speeds_due) {
        g_hash_table_remove_all(sysstat->reading.link_speeds);
        sysstat->link_speeds_due = clock_now() + LINK_SPEED_INTERVAL;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        uint64_t now = clock_now();
        if (!sysstat->tables[i].instances || (reason == POLL_INTERVAL && now < sysstat->tables[i].due))
            continue;
        bool found = table_series_read(sysstat->tables[i].instances, &sysstat->reading, now);
        sysstat->tables[i].due = found ? 0 : now + ABSENT_INTERVAL;
    }
}

const struct poller sysstat_poller = {
    .name = "system statistics",
    .is_wanted = is_wanted,
    .create = create,
    .read = read_tables,
    .destroy = destroy,
};
