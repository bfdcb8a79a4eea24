#include "symbols/address_space.h"

void address_space_init(struct address_space *space, struct binaries *binaries)
{
    space->binaries = binaries;
    space->current = g_array_new(FALSE, FALSE, sizeof(struct mapping));
    space->replaced = g_array_new(FALSE, FALSE, sizeof(struct mapping));
}

void address_space_clear(struct address_space *space)
{
    address_space_unmap_all(space, 0);
    address_space_forget_replaced(space);
    g_array_unref(space->current);
    g_array_unref(space->replaced);
}

static guint first_ending_after(const GArray *mappings, uint64_t address)
{
    guint low = 0;
    for (guint high = mappings->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (g_array_index(mappings, struct mapping, middle).end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void retain(const struct mapping *mapping)
{
    binary_retain(mapping->binary);
    moved_text_retain(mapping->moved);
}

static void release(const struct address_space *space, const struct mapping *mapping)
{
    binaries_release(space->binaries, mapping->binary);
    moved_text_release(mapping->moved, space->binaries);
}

static void insert_part(GArray *mappings, guint index, const struct mapping *whole, uint64_t start,
                        uint64_t end)
{
    struct mapping part = *whole;
    part.start = start;
    part.end = end;
    part.file_offset += start - whole->start;
    retain(&part);
    g_array_insert_val(mappings, index, part);
}

static void retire(struct address_space *space, struct mapping mapping, uint64_t time)
{
    mapping.until = time;
    g_array_append_val(space->replaced, mapping);
}

void address_space_map(struct address_space *space, const struct mapping *mapping)
{
    GArray *current = space->current;
    guint index = first_ending_after(current, mapping->start);
    while (index < current->len && g_array_index(current, struct mapping, index).start < mapping->end) {
        struct mapping old = g_array_index(current, struct mapping, index);
        /* JIT compilers make the same pages executable again and again. */
        if (old.binary == mapping->binary && old.moved == mapping->moved && old.start <= mapping->start &&
            old.end >= mapping->end && old.start - old.file_offset == mapping->start - mapping->file_offset) {
            release(space, mapping);
            return;
        }
        g_array_remove_index(current, index);
        if (old.start < mapping->start)
            insert_part(current, index++, &old, old.start, mapping->start);
        if (old.end > mapping->end)
            insert_part(current, index, &old, mapping->end, old.end);
        retire(space, old, mapping->since);
    }
    g_array_insert_vals(current, index, mapping, 1);
}

const struct mapping *address_space_overlaps(const struct address_space *space, uint64_t start, uint64_t end,
                                             size_t *count)
{
    guint first = first_ending_after(space->current, start);
    guint last = first;
    while (last < space->current->len && g_array_index(space->current, struct mapping, last).start < end)
        last++;
    *count = last - first;
    return *count ? &g_array_index(space->current, struct mapping, first) : NULL;
}

void address_space_unmap_all(struct address_space *space, uint64_t time)
{
    for (guint i = 0; i < space->current->len; i++)
        retire(space, g_array_index(space->current, struct mapping, i), time);
    g_array_set_size(space->current, 0);
}

void address_space_inherit(struct address_space *child, const struct address_space *parent, uint64_t time)
{
    address_space_unmap_all(child, time);
    for (guint i = 0; i < parent->current->len; i++) {
        struct mapping copy = g_array_index(parent->current, struct mapping, i);
        copy.since = time;
        retain(&copy);
        g_array_append_val(child->current, copy);
    }
}

void address_space_forget_replaced(struct address_space *space)
{
    for (guint i = 0; i < space->replaced->len; i++)
        release(space, &g_array_index(space->replaced, struct mapping, i));
    g_array_set_size(space->replaced, 0);
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address, uint64_t time)
{
    guint index = first_ending_after(space->current, address);
    if (index < space->current->len) {
        const struct mapping *mapping = &g_array_index(space->current, struct mapping, index);
        if (mapping->start <= address && mapping->since <= time)
            return mapping;
    }
    for (guint i = 0; i < space->replaced->len; i++) {
        const struct mapping *mapping = &g_array_index(space->replaced, struct mapping, i);
        if (mapping->start <= address && address < mapping->end && mapping->since <= time &&
            time < mapping->until)
            return mapping;
    }
    return NULL;
}
