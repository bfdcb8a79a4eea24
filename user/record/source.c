#include "record/source.h"

#include "base/feature.h"

static void add_if_wanted(GPtrArray *wanted, const struct source *source, const struct record_config *config)
{
    if (source->is_wanted(config))
        g_ptr_array_add(wanted, (void *)source);
}

GPtrArray *sources_wanted(const struct record_config *config)
{
    GPtrArray *wanted = g_ptr_array_new();
    add_if_wanted(wanted, &stacks_source, config);
    add_if_wanted(wanted, &sched_source, config);
    add_if_wanted(wanted, &samples_source, config);
    FOR_FEATURE_PARTS (source, source, sources)
        add_if_wanted(wanted, source, config);
    return wanted;
}

bool sources_all_have(const struct record_config *config, enum source_trait trait)
{
    g_autoptr(GPtrArray) wanted = sources_wanted(config);
    for (guint i = 0; i < wanted->len; i++)
        if (!(((const struct source *)wanted->pdata[i])->traits & trait))
            return false;
    return true;
}
