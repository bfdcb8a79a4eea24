#include "stacks/locator.h"

#include "stacks/rule_cache.h"

struct locator {
    struct binaries *binaries;
    const struct process *process;
    uint64_t time;
    uint32_t generation;
    const struct mapping *last; /* most frames are in their callee's binary */
    struct rule_cache *rules;
};

struct locator *locator_new(struct binaries *binaries)
{
    struct locator *locator = g_new0(struct locator, 1);
    locator->binaries = binaries;
    locator->rules = rule_cache_new();
    return locator;
}

void locator_free(struct locator *locator)
{
    rule_cache_free(locator->rules);
    g_free(locator);
}

void locator_select(struct locator *locator, const struct process *process, uint64_t time)
{
    locator->process = process;
    locator->time = time;
    locator->generation = binaries_generation(locator->binaries);
    locator->last = NULL;
}

static const struct mapping *find_mapping(struct locator *locator, uint64_t address)
{
    const struct mapping *mapping = locator->last;
    if (mapping && mapping->start <= address && address < mapping->end)
        return mapping;
    const struct process *process = locator->process;
    mapping = process ? address_space_find(&process->space, address, locator->time) : NULL;
    if (mapping && mapping->binary->reported_in != locator->generation) {
        struct binary_origin origin = {process->ids.visible_pid, process->visible_parent_pid, mapping->start,
                                       mapping->end};
        binaries_prepare(locator->binaries, mapping->binary, &origin);
    }
    locator->last = mapping;
    return mapping;
}

bool locator_find(struct locator *locator, uint64_t address, struct location *location)
{
    const struct mapping *mapping = find_mapping(locator, address);
    if (!mapping) {
        *location = (struct location){.frame.binary = BINARY_ID_UNKNOWN, .obstacle = STACK_NO_MAPPING};
        return false;
    }
    const struct binary *binary = mapping->binary;
    *location = (struct location){
        .frame = {address - mapping->start + mapping->file_offset, binary->id},
        .obstacle = binary->rules ? STACK_NO_RULE : STACK_NO_FILE,
        .is_jit = binary->kind == BINARY_JIT,
    };
    if (location->is_jit)
        location->rule.kind = RULE_FRAME_POINTER;
    if (!binary->rules)
        return true;

    location->frame.address = rule_table_address(binary->rules, location->frame.address);
    location->rule = *rule_cache_find(locator->rules, binary->id, binary->rules, location->frame.address);
    return true;
}
