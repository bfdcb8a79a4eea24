#include "record/option_group.h"

#include "base/feature.h"

#define FOR_ROWS(spec, group) \
    for (const struct option_spec *(spec) = (group)->options; (spec)->name || (spec)->help; (spec)++)

static int listed_id(const struct feature *const *feature, int id)
{
    return id < GROUP_OPTION_FIRST ? id : id + GROUP_OPTIONS_MOST * (int)(feature - features);
}

void *config_of_group(const struct record_config *config, const struct option_group *group)
{
    return g_hash_table_lookup(config->of_groups, group);
}

void option_groups_list(GArray *options)
{
    FOR_FEATURES_WITH (options, feature) {
        FOR_ROWS (spec, (*feature)->options) {
            struct option_spec listed = *spec;
            listed.id = listed_id(feature, spec->id);
            g_array_append_val(options, listed);
        }
    }
}

const struct option_group *option_groups_find(int *id)
{
    FOR_FEATURES_WITH (options, feature) {
        FOR_ROWS (spec, (*feature)->options) {
            if (listed_id(feature, spec->id) != *id)
                continue;
            *id = spec->id;
            return (*feature)->options;
        }
    }
    return NULL;
}

void option_groups_init(struct record_config *config)
{
    config->of_groups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_FEATURES_WITH (options, feature)
        g_hash_table_insert(config->of_groups, (void *)(*feature)->options,
                            g_malloc0((*feature)->options->config_bytes));
}

bool option_groups_complete(struct record_config *config, GError **error)
{
    FOR_FEATURES_WITH (options, feature)
        if ((*feature)->options->complete && !(*feature)->options->complete(config, error))
            return false;
    return true;
}

void option_groups_settle(struct record_config *config)
{
    FOR_FEATURES_WITH (options, feature)
        if ((*feature)->options->settle)
            (*feature)->options->settle(config);
}

void option_groups_prepare_command(const struct record_config *config, uid_t recorder)
{
    FOR_FEATURES_WITH (options, feature)
        if ((*feature)->options->prepare_command)
            (*feature)->options->prepare_command(config, recorder);
}

void option_groups_clear(struct record_config *config)
{
    FOR_FEATURES_WITH (options, feature)
        if ((*feature)->options->clear)
            (*feature)->options->clear(config);
    g_hash_table_unref(config->of_groups);
}
