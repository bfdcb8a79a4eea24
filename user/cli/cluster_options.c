/* The options for parallel jobs. */
#include "base/message.h"
#include "cli/option_groups.h"
#include "sources/polled.h"

enum {
    OPTION_ALONE = CLUSTER_OPTIONS,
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

/* NULL when all that is asked for is about the recorded processes alone. */
static const char *find_revealing_option(const struct record_config *config)
{
    if (config->all_cpus)
        return "-a";
    if (config->kernel.block_io || config->kernel.interrupts || config->kernel.idle)
        return "--block-io, --irq or --idle";
    if (polled_is_asked_for(config) || config->sysstat.wanted)
        return "a polled metric or --sysstat";
    /* Interrupts do other jobs' work on our threads' time, and fields hold names and addresses. */
    if (config->counters.tracepoints || config->probes.kernel ||
        config->sampling.event.attr.type == PERF_TYPE_TRACEPOINT)
        return "a tracepoint or --kprobe";
    return NULL;
}

static bool complete(struct record_config *config, GError **error)
{
    if (!config->cluster.for_user)
        return true;
    if (!config->cgroup || config->command)
        return fail(error, "--for-user records a cgroup, and runs no command.\nGive --cgroup PATH alone.");
    const char *revealing = find_revealing_option(config);
    return !revealing ||
           fail(error, "%s would show the work of others, which --for-user hides.\nLeave one of them out.",
                revealing);
}

static void clear(struct record_config *config)
{
    account_clear(&config->cluster.account);
}

const struct option_group cluster_options = {
    .options = options, .take = take, .complete = complete, .clear = clear};
