/* The options for parallel jobs. */
#include "base/message.h"
#include "record/option_group.h"

enum {
    OPTION_ALONE = GROUP_OPTION_FIRST,
    OPTION_FOR_USER,
};

static const struct option_spec options[] = {
    {.help = "Clusters"},
    {OPTION_ALONE, "alone", NULL,
     "under srun or mpirun, write an archive into -o itself, and not one for each node below it"},
    {OPTION_FOR_USER, "for-user", "USER",
     "with --cgroup, record only this user's processes and nothing of the rest of the machine, and give "
     "them the output"},
    {0},
};

static bool take(struct record_config *config, int id, const char *value, GError **error)
{
    struct cluster_config *cluster = &config->cluster;
    cluster->alone = true;
    if (id == OPTION_ALONE)
        return true;
    account_clear(&cluster->account);
    cluster->for_user = true;
    return account_from_name(value, &cluster->account, NULL) ||
           fail(error, "there is no user '%s'.\nGive a name from 'getent passwd', or a number.", value);
}

static void clear(struct record_config *config)
{
    account_clear(&config->cluster.account);
}

const struct option_group cluster_options = {.options = options, .take = take, .clear = clear};
