/* The groups, locations and metrics of a rotation, which are written once its last interval is copied. */
#include "tools/merge/location_copy.h"
#include "tools/merge/unifier.h"

void rotation_begin(struct rotation *rotation, struct unifier *unifier)
{
    rotation->first_location = unifier->counts[OTF2_TYPE_LOCATION];
    unifier->counts[OTF2_TYPE_LOCATION] += rotation->locations->len;
    rotation->deferred = held_definitions_new();
}

static uint64_t name_with_id(struct unifier *unifier, const char *comm, uint32_t id)
{
    g_autofree char *name = g_strdup_printf("%s (%u)", comm, id);
    return unifier_string(unifier, name);
}

static uint64_t group_of(struct reference_mapping *mapping, const struct rotated_process *process,
                         uint64_t node, uint64_t creator)
{
    struct unifier *unifier = mapping->unifier;
    struct rotation *rotation = mapping->interval->rotation;
    struct digest digest = {0};
    digest_add(&digest, rotation->salt);
    digest_add(&digest, process->index);
    bool is_new = false;
    uint64_t id = unifier_claim(unifier, OTF2_TYPE_LOCATION_GROUP, digest, &is_new);
    if (is_new) {
        const uint64_t words[] = {name_with_id(unifier, process->comm, process->pid),
                                  OTF2_LOCATION_GROUP_TYPE_PROCESS, node, creator};
        held_definitions_add(rotation->deferred, DEFINE_LOCATION_GROUP, id, words, G_N_ELEMENTS(words));
    }
    return id;
}

/* For a process that this interval may have put among its short ones. */
static uint64_t own_group(struct reference_mapping *mapping, const struct rotated_process *process)
{
    uint32_t host = g_array_index(mapping->input->hosts, struct input_host, 0).node;
    return group_of(mapping, process, mapping->ids[SPACE_NODE][host], UNDEFINED);
}

static void define_location(struct reference_mapping *mapping, struct rotated_location *location,
                            const uint64_t *words)
{
    if (location->is_defined)
        return;
    location->is_defined = true;
    memcpy(location->words, words, sizeof location->words);
    if (location->own) {
        location->words[WORD_NAME] = name_with_id(mapping->unifier, location->own->comm, location->own->tid);
        location->words[LOCATION_GROUP] = own_group(mapping, location->own->process);
    }
}

static uint64_t map_location(struct reference_mapping *mapping, uint32_t index, const uint64_t *words)
{
    const struct rotated_interval *interval = mapping->interval;
    const GPtrArray *threads = interval->threads->pdata[index];
    for (guint i = 0; i < threads->len; i++)
        if (((struct rotated_thread *)threads->pdata[i])->location)
            define_location(mapping, ((struct rotated_thread *)threads->pdata[i])->location, words);
    struct rotated_location *location = interval->locations->pdata[index];
    define_location(mapping, location, words);
    return interval->rotation->first_location + location->index;
}

static uint64_t salt_of_instance(struct reference_mapping *mapping, const struct input_definition *instance,
                                 uint64_t *words)
{
    const struct rotated_interval *interval = mapping->interval;
    if (words[INSTANCE_SCOPE_KIND] != OTF2_SCOPE_LOCATION_GROUP)
        return 0;
    const struct rotated_process *process = interval->metric_processes->pdata[instance->index];
    if (!process)
        return digest_of_pair(mapping->input->content, instance->index);
    if (process->is_joined)
        words[INSTANCE_SCOPE] = own_group(mapping, process);
    return process->index;
}

uint64_t rotation_map(struct reference_mapping *mapping, const struct input_definition *definition,
                      uint64_t *words, uint64_t *salt)
{
    const struct rotated_interval *interval = mapping->interval;
    switch (definition->kind) {
    case DEFINE_LOCATION:
        return map_location(mapping, definition->index, words);
    case DEFINE_LOCATION_GROUP:
        *salt = interval->rotation->salt;
        return interval->group_processes->pdata[definition->index]
                   ? group_of(mapping, interval->group_processes->pdata[definition->index],
                              words[LOCATION_GROUP_NODE], words[LOCATION_GROUP_CREATOR])
                   : UNDEFINED;
    case DEFINE_METRIC_INSTANCE:
        *salt = salt_of_instance(mapping, definition, words);
        return UNDEFINED;
    default:
        return UNDEFINED;
    }
}

static void list_threads(const struct rotation *rotation, struct unifier *unifier)
{
    if (rotation->thread_groups[0] == UNDEFINED || rotation->thread_groups[1] == UNDEFINED)
        return;
    GArray *locations = unifier->groups->pdata[rotation->thread_groups[0]];
    GArray *ranks = unifier->groups->pdata[rotation->thread_groups[1]];
    for (uint32_t i = 0; i < rotation->thread_location_count; i++) {
        g_array_append_vals(ranks, &(uint64_t){locations->len - GROUP_MEMBERS}, 1);
        g_array_append_vals(locations, &(uint64_t){rotation->first_location + i}, 1);
    }
}

uint64_t rotation_finish(struct rotation *rotation, struct unifier *unifier)
{
    struct sink *sink = unifier->sink;
    uint64_t events = 0;
    held_definitions_write(rotation->deferred, sink, DEFINE_LOCATION_GROUP, DEFINE_LOCATION_GROUP_PROPERTY);
    for (guint i = 0; i < rotation->locations->len; i++) {
        struct rotated_location *location = rotation->locations->pdata[i];
        uint64_t id = rotation->first_location + i;
        struct location_copy *copy = location->copy ? location->copy : location_copy_new(sink, id);
        events += location->words[LOCATION_EVENTS] = location_copy_close(copy);
        location_copy_free(copy);
        definition_write(sink->definitions, DEFINE_LOCATION, id, location->words, LOCATION_WORDS);
    }
    held_definitions_write(rotation->deferred, sink, DEFINE_LOCATION_PROPERTY, DEFINE_HANDLE_STATE);
    g_clear_pointer(&rotation->deferred, g_array_unref);
    list_threads(rotation, unifier);
    return events;
}
