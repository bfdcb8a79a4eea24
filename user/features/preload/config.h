/* Whether calls are caught by the preload library or by uprobes. */
#pragma once

#include "features/preload/feature.h"
#include "record/option_group.h"

struct preload_config {
    enum {
        INSTRUMENT_AUTO,
        INSTRUMENT_PRELOAD,
        INSTRUMENT_UPROBES,
    } instrument;
    char *library; /* its path; NULL unless the command gets it */
};

static inline struct preload_config *preload_config(const struct record_config *config)
{
    return config_of_group(config, &preload_options);
}

/* Without the zero byte that makes it abstract. */
char *preload_socket_name(const struct record_config *config);
