/* A plugin's process, as the recorder sees it. Whatever happens in there, no call here outlasts its deadline.
 */
#pragma once

#include "features/metrics/config.h"
#include "features/metrics/plugin_messages.h"
#include "record/config.h"

struct plugin_process {
    int channel; /* -1 once it has been ended */
    int pidfd;
};

/* On the main thread, whose end kills the process. */
bool plugin_process_start(struct plugin_process *process, const struct plugin_request *request,
                          const struct record_config *config, GError **error);

void plugin_process_order(const struct plugin_process *process, enum plugin_order order);

/*
 * The next PLUGIN_METRIC, with its texts terminated, PLUGIN_VALUES or PLUGIN_DONE. Otherwise false, and the
 * error says what became of the plugin.
 */
bool plugin_process_receive(const struct plugin_process *process, uint64_t deadline,
                            struct plugin_message *message, size_t *value_count, GError **error);

/* Lets it finalize until the deadline, and then kills it. May be repeated. */
void plugin_process_end(struct plugin_process *process, uint64_t deadline);
