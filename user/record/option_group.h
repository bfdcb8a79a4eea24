/* The options of recording that one feature adds. */
#pragma once

#include "base/option_spec.h"
#include "record/config.h"

/* A group numbers its options without a letter from here, whatever numbers other groups use. */
enum {
    GROUP_OPTION_FIRST = 1000,
    GROUP_OPTIONS_MOST = 100,
};

struct option_group {
    const struct option_spec *options;
    /* Of the group's own part of a configuration, which begins as zeros; see config_of_group(). */
    size_t config_bytes;
    bool (*take)(struct record_config *config, int id, const char *value, GError **error);
    /* Optional. After the last option: fills in defaults and `needs`, and refuses what does not go together.
     */
    bool (*complete)(struct record_config *config, GError **error);
    /* Optional. */
    void (*clear)(struct record_config *config);
    /* Optional. Just before the sources are chosen, when files can be examined: may change `needs`. */
    void (*settle)(struct record_config *config);
    /* Optional. In the command's process, as its user: may change its environment. */
    void (*prepare_command)(const struct record_config *config, uid_t recorder);
    /* A single switch has only `options` and this, which it adds to `needs`; see config_has_switch(). */
    struct recording_needs switch_needs;
};

void *config_of_group(const struct record_config *config, const struct option_group *group);

/* For a group that is a single switch. */
static inline bool config_has_switch(const struct record_config *config, const struct option_group *group)
{
    return *(const bool *)config_of_group(config, group);
}

/* Appends the rows of every feature's group, each with an id of its own. */
void option_groups_list(GArray *options);

/* The group that has the option, or NULL. Changes `id` from the listed one to the group's own. */
const struct option_group *option_groups_find(int *id);

bool option_group_take(const struct option_group *group, struct record_config *config, int id,
                       const char *value, GError **error);

void option_groups_init(struct record_config *config);
bool option_groups_complete(struct record_config *config, GError **error);
void option_groups_settle(struct record_config *config);
void option_groups_prepare_command(const struct record_config *config, uid_t recorder);
void option_groups_clear(struct record_config *config);
