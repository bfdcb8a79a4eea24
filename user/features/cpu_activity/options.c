/* The options for interrupts and idle states. They continue the heading of --block-io. */
#include "features/cpu_activity/config.h"

enum {
    OPTION_IRQ = GROUP_OPTION_FIRST,
    OPTION_IDLE,
};

static const struct option_spec options[] = {
    {OPTION_IRQ, "irq", NULL, "hard and soft interrupts by name"},
    {OPTION_IDLE, "idle", NULL,
     "each CPU's idle states and frequency; takes no samples unless -e, -F, -c or -A asks for them"},
    {0},
};

static bool take(struct record_config *config, int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    cpu_activity_config(config)->interrupts |= id == OPTION_IRQ;
    cpu_activity_config(config)->idle |= id == OPTION_IDLE;
    config->needs.cpu_timelines = true;
    config->needs.quiet_cpus |= id == OPTION_IDLE;
    config_need_bpf(config, id == OPTION_IRQ ? "--irq" : "--idle");
    return true;
}

static bool complete(struct record_config *config, G_GNUC_UNUSED GError **error)
{
    if (cpu_activity_config(config)->idle && !config->sampling.asked_for)
        config->sampling.enabled = false;
    return true;
}

const struct option_group cpu_activity_options = {.options = options,
                                                  .config_bytes = sizeof(struct cpu_activity_config),
                                                  .take = take,
                                                  .complete = complete};
