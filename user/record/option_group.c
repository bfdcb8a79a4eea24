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

static void add_needs(struct record_config *config, const struct recording_needs *more)
{
    struct recording_needs *needs = &config->needs;
    needs->syscalls |= more->syscalls;
    needs->syscall_tracepoints |= more->syscall_tracepoints;
    needs->probed_calls |= more->probed_calls;
    needs->user_probes |= more->user_probes;
    needs->preloaded_calls |= more->preloaded_calls;
    needs->wait_stacks |= more->wait_stacks;
    needs->kernel_frames |= more->kernel_frames;
    needs->cpu_timelines |= more->cpu_timelines;
    needs->quiet_cpus |= more->quiet_cpus;
    config_need_bpf(config, more->bpf_for);
}

bool option_group_take(const struct option_group *group, struct record_config *config, int id,
                       const char *value, GError **error)
{
    if (group->take)
        return group->take(config, id, value, error);
    *(bool *)config_of_group(config, group) = true;
    add_needs(config, &group->switch_needs);
    return true;
}

void option_groups_init(struct record_config *config)
{
    config->of_groups = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    FOR_FEATURES_WITH (options, feature)
        g_hash_table_insert(config->of_groups, (void *)(*feature)->options,
                            g_malloc0(MAX((*feature)->options->config_bytes, sizeof(bool))));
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
