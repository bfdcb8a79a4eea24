#include "preload/call_paths.h"

#include <stdlib.h>
#include <string.h>
#include <unwind.h>

enum {
    BUCKET_BITS = 12,
    SLOTS_MAX = PRELOAD_PATH_FRAMES_MAX,
    SLOTS_PER_PATH_MAX = 2 * PRELOAD_DEPTH_MAX,
    SEARCHED_WORDS_MAX = 1 << 17,
};

/* Leaves out the signature of a return address. */
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1)

struct return_slot {
    const uintptr_t *place;
    uintptr_t value;
};

struct known_path {
    const void *frame;
    const void *return_address;
    uint32_t first_slot;
    uint16_t slot_count;
    uint16_t next; /* in its bucket */
};

struct call_paths {
    uint16_t buckets[1 << BUCKET_BITS];
    uint32_t count;
    uint32_t slots_used;
    uint32_t frames_sent;
    struct known_path paths[PRELOAD_PATHS_MAX];
    struct return_slot slots[SLOTS_MAX];
    struct preload_path record;
};

struct unwinding {
    struct call_paths *paths;
    struct known_path *path;
    const uintptr_t *inner_frame; /* where the last frame ended */
    bool is_complete;
    bool is_cacheable;
};

struct call_paths *call_paths_new(void)
{
    return calloc(1, sizeof(struct call_paths));
}

void call_paths_free(struct call_paths *paths)
{
    free(paths);
}

static uint16_t *bucket_of(struct call_paths *paths, const void *frame, const void *return_address)
{
    uint64_t hash = ((uintptr_t)frame * 31 + (uintptr_t)return_address) * UINT64_C(0x9e3779b97f4a7c15);
    return &paths->buckets[hash >> (64 - BUCKET_BITS)];
}

/* From the inside out, so each place is read only once the frames below have shown that it is on the stack.
 */
static bool is_on_stack(const struct call_paths *paths, const struct known_path *path)
{
    const struct return_slot *slot = &paths->slots[path->first_slot];
    for (const struct return_slot *end = slot + path->slot_count; slot < end; slot++)
        if (*slot->place != slot->value)
            return false;
    return true;
}

uint16_t call_paths_find(struct call_paths *paths, const void *frame, const void *return_address)
{
    uint16_t *first = bucket_of(paths, frame, return_address);
    for (uint16_t *link = first; *link; link = &paths->paths[*link].next) {
        uint16_t number = *link;
        struct known_path *path = &paths->paths[number];
        if (path->frame != frame || path->return_address != return_address || !is_on_stack(paths, path))
            continue;
        if (link != first) {
            *link = path->next;
            path->next = *first;
            *first = number;
        }
        return number;
    }
    return 0;
}

static void add_slot(struct unwinding *unwinding, const uintptr_t *place)
{
    struct known_path *path = unwinding->path;
    if (path->slot_count < SLOTS_PER_PATH_MAX)
        unwinding->paths->slots[path->first_slot + path->slot_count++] = (struct return_slot){place, *place};
    else
        unwinding->is_cacheable = false;
}

/* x86 has it at the frame's end. arm64 may have it anywhere in the frame, so every copy is taken. */
static void find_slots(struct unwinding *unwinding, const uintptr_t *end, uintptr_t address)
{
    const uintptr_t *start = unwinding->inner_frame;
    unsigned before = unwinding->path->slot_count;
    if (end > start && end - start <= SEARCHED_WORDS_MAX) {
        if (end[-1] == address)
            start = end - 1;
        for (const uintptr_t *place = start; place < end; place++)
            if ((*place & ADDRESS_MASK) == address)
                add_slot(unwinding, place);
    }
#ifdef __x86_64__
    /* Fortran's automatic arrays make frames of any size. */
    else if (end > start && end[-1] == address)
        add_slot(unwinding, end - 1);
#endif
    unwinding->is_cacheable &= unwinding->path->slot_count > before;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *state)
{
    struct unwinding *unwinding = state;
    struct preload_path *record = &unwinding->paths->record;
    int is_interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_interrupted);
    const uintptr_t *inner_end =
        (const uintptr_t *)_Unwind_GetCFA(context); // NOLINT(performance-no-int-to-ptr)
    if (!address) {
        unwinding->is_complete = true;
        return _URC_END_OF_STACK;
    }
    if (record->depth == PRELOAD_DEPTH_MAX)
        return _URC_END_OF_STACK;
    /* The frames before the wrapper's caller are our own. */
    if (record->depth)
        find_slots(unwinding, inner_end, address);
    if (record->depth || address == (uintptr_t)unwinding->path->return_address)
        record->return_addresses[record->depth++] = address + (is_interrupted != 0);
    unwinding->inner_frame = inner_end;
    return _URC_NO_REASON;
}

RARE uint16_t call_paths_add(struct call_paths *paths, const void *frame, const void *return_address,
                             struct ring_writer *ring, uint64_t time)
{
    uint16_t number = (uint16_t)(paths->count + 1);
    struct known_path *path = &paths->paths[number];
    *path = (struct known_path){frame, return_address, paths->slots_used, 0, 0};
    struct preload_path *record = &paths->record;
    struct unwinding unwinding = {paths, path, .is_cacheable = true};
    record->depth = 0;
    _Unwind_Backtrace(take_frame, &unwinding);
    if (!record->depth)
        record->return_addresses[record->depth++] = (uintptr_t)return_address;
    record->is_truncated = !unwinding.is_complete;

    size_t bytes = offsetof(struct preload_path, return_addresses) + record->depth * sizeof(uint64_t);
    struct preload_path *sent =
        ring_reserve(ring, (struct preload_header){time, PRELOAD_PATH, (uint16_t)bytes, 0, number});
    if (!sent)
        return 0;
    record->header = sent->header;
    memcpy(sent, record, bytes);
    ring_publish(ring);
    paths->count++;
    paths->frames_sent += (uint32_t)record->depth;
    if (unwinding.is_cacheable) {
        uint16_t *first = bucket_of(paths, frame, return_address);
        paths->slots_used += path->slot_count;
        path->next = *first;
        *first = number;
    }
    return number;
}

bool call_paths_are_full(const struct call_paths *paths)
{
    return paths->count + 1 == PRELOAD_PATHS_MAX || paths->slots_used + SLOTS_PER_PATH_MAX > SLOTS_MAX ||
           paths->frames_sent + PRELOAD_DEPTH_MAX > PRELOAD_PATH_FRAMES_MAX;
}

RARE void call_paths_forget(struct call_paths *paths)
{
    memset(paths->buckets, 0, sizeof paths->buckets);
    paths->count = paths->slots_used = paths->frames_sent = 0;
}
