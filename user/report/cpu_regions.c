#include "report/cpu_regions.h"

#include "format/kernel_names.h"

#define CPU_PREFIX "cpu "

uint8_t *cpu_regions_classify(const struct trace *trace)
{
    static const char *const groups[] = {[CPU_REGION_TASK] = TASKS_GROUP,
                                         [CPU_REGION_IDLE] = IDLE_STATES_GROUP,
                                         [CPU_REGION_HARD] = HARD_INTERRUPTS_GROUP,
                                         [CPU_REGION_SOFT] = SOFT_INTERRUPTS_GROUP};
    uint8_t *kinds = g_malloc0(trace->regions->len + 1);
    for (guint i = 0; i < trace->regions->len; i++)
        for (size_t kind = CPU_REGION_TASK; kind < G_N_ELEMENTS(groups); kind++)
            if (g_str_equal(((const struct trace_region *)trace->regions->pdata[i])->binary, groups[kind]))
                kinds[i] = (uint8_t)kind;
    return kinds;
}

int64_t cpu_of_location(const struct trace_location *location)
{
    guint64 number = 0;
    return g_str_has_prefix(location->name, CPU_PREFIX) &&
                   g_ascii_string_to_unsigned(location->name + strlen(CPU_PREFIX), 10, 0, UINT16_MAX, &number,
                                              NULL)
               ? (int64_t)number
               : TRACE_ABSENT;
}
