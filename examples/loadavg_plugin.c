/*
 * A metric plugin for the load average. In the checkout:
 *
 *   cc -shared -fPIC -Iuser -o libloadavg_plugin.so examples/loadavg_plugin.c
 *   sudo SCOREP_METRIC_PLUGINS=loadavg_plugin SCOREP_METRIC_LOADAVG_PLUGIN='load*' \
 *       bpftrace-otf2 --plugin-path . -- make
 */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "plugins/scorep_abi.h"

enum {
    LOADS = 3
};

static char *const names[LOADS] = {"load1", "load5", "load15"};

static int32_t initialize(void)
{
    double load;
    return getloadavg(&load, 1) == 1 ? 0 : -1;
}

static void finalize(void)
{
}

/* One event may stand for several metrics. */
static struct scorep_metric *get_event_info(char *pattern)
{
    struct scorep_metric *metrics = calloc(LOADS + 1, sizeof *metrics);
    for (int i = 0, count = 0; metrics && i < LOADS; i++)
        if (fnmatch(pattern, names[i], 0) == 0)
            metrics[count++] = (struct scorep_metric){
                .name = strdup(names[i]),
                .description = strdup("tasks that run or wait to, averaged over that many minutes"),
                .mode = SCOREP_ABSOLUTE_POINT,
                .type = SCOREP_DOUBLE,
                .base = SCOREP_DECIMAL,
                .unit = strdup("#"),
            };
    return metrics;
}

static int32_t add_counter(char *name)
{
    for (int32_t id = 0; id < LOADS; id++)
        if (strcmp(name, names[id]) == 0)
            return id;
    return -1;
}

static bool get_optional_value(int32_t id, uint64_t *bits)
{
    double loads[LOADS];
    if (getloadavg(loads, LOADS) != LOADS)
        return false;
    memcpy(bits, &loads[id], sizeof *bits);
    return true;
}

struct scorep_plugin SCOREP_MetricPlugin_loadavg_plugin_get_info(void);

struct scorep_plugin SCOREP_MetricPlugin_loadavg_plugin_get_info(void)
{
    return (struct scorep_plugin){
        .version = SCOREP_VERSION,
        .scope = SCOREP_PER_HOST,
        .timing = SCOREP_SYNC,
        .initialize = initialize,
        .finalize = finalize,
        .get_event_info = get_event_info,
        .add_counter = add_counter,
        .get_optional_value = get_optional_value,
    };
}
