/* The options for block I/O, interrupts and idle states. */
#include "cli/option_groups.h"

enum {
    OPTION_BLOCK_IO = KERNEL_OPTIONS,
    OPTION_IRQ,
    OPTION_IDLE,
};

static const struct option_spec options[] = {
    {.help = "Devices and CPUs, of the whole machine"},
    {OPTION_BLOCK_IO, "block-io", NULL, "each block request, with its operation, size, latency and issuer"},
    {OPTION_IRQ, "irq", NULL, "hard and soft interrupts by name"},
    {OPTION_IDLE, "idle", NULL,
     "each CPU's idle states and frequency; takes no samples unless -e, -F, -c or -A asks for them"},
    {0},
};

static bool take(struct record_config *config, int id, G_GNUC_UNUSED const char *value,
                 G_GNUC_UNUSED GError **error)
{
    config->kernel.block_io |= id == OPTION_BLOCK_IO;
    config->kernel.interrupts |= id == OPTION_IRQ;
    config->kernel.idle |= id == OPTION_IDLE;
    return true;
}

static bool complete(struct record_config *config, G_GNUC_UNUSED GError **error)
{
    if (config->kernel.idle && !config->sampling.asked_for)
        config->sampling.enabled = false;
    return true;
}

const struct option_group kernel_options = {.options = options, .take = take, .complete = complete};
