#include "perf/vendor_events.h"

#include <perfmon/pfmlib_perf_event.h>
#include <string.h>

bool vendor_event_find(const char *name, struct perf_event_attr *attr)
{
    struct perf_event_attr found = {.size = sizeof(found)};
    pfm_perf_encode_arg_t request = {.attr = &found, .size = sizeof(request)};
    /* libpfm4 would take the first event of a list and ignore the rest. */
    if (strchr(name, ',') || pfm_initialize() != PFM_SUCCESS ||
        pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3 | PFM_PLMH, PFM_OS_PERF_EVENT, &request) !=
            PFM_SUCCESS)
        return false;
    attr->type = found.type;
    attr->config = found.config;
    attr->config1 = found.config1;
    attr->config2 = found.config2;
    attr->exclude_user = found.exclude_user;
    attr->exclude_kernel = found.exclude_kernel;
    attr->exclude_hv = found.exclude_hv;
    return true;
}

static void add_event_names(const pfm_event_info_t *event, const char *prefix, GPtrArray *names)
{
    guint count_before = names->len;
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t attribute = {.size = sizeof(attribute)};
        if (pfm_get_event_attr_info(event->idx, i, PFM_OS_PERF_EVENT, &attribute) == PFM_SUCCESS &&
            attribute.type == PFM_ATTR_UMASK)
            g_ptr_array_add(names, g_strconcat(prefix, event->name, ":", attribute.name, NULL));
    }
    if (names->len == count_before)
        g_ptr_array_add(names, g_strconcat(prefix, event->name, NULL));
}

void vendor_event_add_names(GPtrArray *names)
{
    if (pfm_initialize() != PFM_SUCCESS)
        return;
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};
        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type == PFM_PMU_TYPE_OS_GENERIC)
            continue;
        g_autofree char *prefix = pmu.is_dfl ? g_strdup("") : g_strconcat(pmu.name, "::", NULL);
        for (int index = pmu.first_event; index != -1; index = pfm_get_event_next(index)) {
            pfm_event_info_t event = {.size = sizeof(event)};
            if (pfm_get_event_info(index, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS)
                add_event_names(&event, prefix, names);
        }
    }
}
