/*
 * Between the recorder and a plugin's process, one packet each. The process sends its metrics and
 * PLUGIN_DONE; then it answers each plugin_order with values and PLUGIN_DONE. The recorder trusts none of it.
 */
#pragma once

#include <stddef.h>

#include "plugins/scorep_abi.h"

enum {
    PLUGIN_CHANNEL = 3, /* its descriptor in the plugin's process */
    PLUGIN_METRICS_MAX = 512,
    PLUGIN_TEXT_BYTES = 1024,
    PLUGIN_VALUES_PER_MESSAGE = 256,
};

enum plugin_order {
    PLUGIN_BEGIN,
    PLUGIN_POLL,
    PLUGIN_FLUSH, /* polls even before the plugin's least interval has passed */
    PLUGIN_END,
};

enum plugin_message_kind {
    PLUGIN_METRIC,
    PLUGIN_VALUES,
    PLUGIN_DONE,
    PLUGIN_FAILED,  /* `text` says why, and on a second line what to do */
    PLUGIN_CRASHED, /* `number` is the signal */
};

struct plugin_metric {
    char name[PLUGIN_TEXT_BYTES];
    char description[PLUGIN_TEXT_BYTES];
    char unit[PLUGIN_TEXT_BYTES];
    uint32_t timing;
    uint32_t mode;
    uint32_t type;
    uint32_t base;
    int64_t exponent;
};

struct plugin_message {
    uint32_t kind;
    uint32_t number; /* of the metric that the values are of */
    union {
        struct plugin_metric metric;
        struct scorep_value values[PLUGIN_VALUES_PER_MESSAGE]; /* as many as the packet holds */
        char text[PLUGIN_TEXT_BYTES];
    };
};

#define PLUGIN_HEADER_BYTES offsetof(struct plugin_message, values)
