#include "symbols/locator.h"

#include "symbols/unwind/rule_cache.h"

/* Addresses of a process that differ from those in one binary by one amount. */
struct mapped_stretch {
    uint64_t start;
    uint64_t end;
    uint64_t bias;
    const struct binary *binary;
    const struct rule_rows *rows; /* NULL when it has none, or not yet */
};

struct locator {
    struct binaries *binaries;
    const struct process *process;
    uint64_t time;
    uint32_t generation;
    struct mapped_stretch recent[2]; /* most stacks go back and forth between a program and one library */
    struct rule_cache *rules;
    bool may_wait;
    bool must_wait;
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

void locator_begin_ring(struct locator *locator, bool may_wait)
{
    locator->may_wait = may_wait;
    locator->must_wait = false;
}

bool locator_must_wait(const struct locator *locator)
{
    return locator->must_wait;
}

void locator_select(struct locator *locator, const struct process *process, uint64_t time)
{
    locator->process = process;
    locator->time = time;
    locator->generation = binaries_generation(locator->binaries);
    memset(locator->recent, 0, sizeof locator->recent);
}

/* Each page of such a mapping is either the file's code or the mapping's own. */
static void narrow_to_page(struct mapping *mapping, const struct binary_origin *origin, uint64_t address,
                           uint64_t time)
{
    uint64_t page = MAX(address / PAGE_BYTES * PAGE_BYTES, mapping->start);
    mapping->file_offset += page - mapping->start;
    mapping->start = page;
    mapping->end = MIN(page + PAGE_BYTES, mapping->end);
    if (moved_text_is_at(mapping->moved, origin, address, time)) {
        mapping->binary = moved_text_original(mapping->moved);
        mapping->file_offset = moved_text_file_offset(mapping->moved, page);
    }
}

static bool find_mapping(struct locator *locator, uint64_t address, struct mapping *mapping)
{
    const struct process *process = locator->process;
    const struct mapping *found =
        process ? address_space_find(&process->space, address, locator->time) : NULL;
    if (!found)
        return false;
    *mapping = *found;
    struct binary_origin origin = {process->ids.visible_pid, process->visible_parent_pid, mapping->start,
                                   mapping->end};
    if (mapping->moved)
        narrow_to_page(mapping, &origin, address, locator->time);
    if (mapping->binary->reported_in != locator->generation)
        binaries_prepare(locator->binaries, mapping->binary, &origin);
    return true;
}

static struct mapped_stretch stretch_around(const struct mapping *mapping, uint64_t address)
{
    const struct binary *binary = mapping->binary;
    struct mapped_stretch stretch = {mapping->start, mapping->end, mapping->file_offset - mapping->start,
                                     binary, NULL};
    if (!binary->rules)
        return stretch;
    uint64_t offset = address + stretch.bias;
    struct load_segment segment = unwind_table_segment(binary->rules, offset);
    stretch.start = address - MIN(address - mapping->start, offset - segment.offset);
    stretch.end = address + MIN(mapping->end - address, segment.offset + segment.size - offset);
    stretch.bias = offset - segment.offset + segment.address - address;
    stretch.rows = unwind_table_rows(binary->rules);
    return stretch;
}

static bool contains(const struct mapped_stretch *stretch, uint64_t address)
{
    return stretch->start <= address && address < stretch->end;
}

/* Makes it the first of the recent ones. */
static bool find_stretch(struct locator *locator, uint64_t address)
{
    struct mapped_stretch found = locator->recent[1];
    if (!contains(&found, address)) {
        struct mapping mapping;
        if (!find_mapping(locator, address, &mapping))
            return false;
        /* Asked first, since the rows may come at any moment. */
        if (mapping.binary->rules && unwind_table_expects_rows(mapping.binary->rules))
            locator->must_wait |= locator->may_wait;
        found = stretch_around(&mapping, address);
    }
    locator->recent[1] = locator->recent[0];
    locator->recent[0] = found;
    return true;
}

bool locator_find(struct locator *locator, uint64_t address, struct location *location)
{
    const struct mapped_stretch *stretch = &locator->recent[0];
    if (!contains(stretch, address) && !find_stretch(locator, address)) {
        *location = (struct location){.frame.binary = BINARY_ID_UNKNOWN, .obstacle = STACK_NO_MAPPING};
        return false;
    }
    const struct binary *binary = stretch->binary;
    location->frame = (struct frame){address + stretch->bias, binary->id};
    location->obstacle = binary->rules ? STACK_NO_RULE : STACK_NO_FILE;
    location->is_jit = binary->kind == BINARY_JIT;
    if (stretch->rows)
        location->rule = *rule_cache_find(locator->rules, binary->id, stretch->rows, location->frame.address);
    else
        location->rule = (struct rule){.kind = location->is_jit ? RULE_FRAME_POINTER : RULE_NONE};
    return true;
}
