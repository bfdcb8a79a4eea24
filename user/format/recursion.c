#include "format/recursion.h"

#include <inttypes.h>

#include "base/pair_map.h"

enum {
    /* What one function's recursion may add and stay exact: enough for the deepest plain one. */
    FUNCTION_CONTEXTS_LEAST = 32768,
    FUNCTION_CONTEXTS_PER_STACK = 8,
    SHORTEST_FOLDED = 4,
    LISTED_EXACTLY = 125000, /* functions, in all the lists of one recursion */
};

struct function_state {
    uint64_t met_in;      /* the serial number of the stack or list that had it last */
    uint64_t repeated_in; /* the same, for a stack that had it twice */
    uint64_t contexts;    /* added by the stacks that have it twice */
    uint64_t stacks;
    uint32_t last_level;
    bool is_chosen;
};

/* What is known of one recursion's lists of functions, which differ from stack to stack. */
struct list_budget {
    uint64_t wanted;  /* functions in all the new lists so far, kept or not */
    uint64_t skipped; /* new lists since the last that was kept */
};

struct recursions {
    GArray *functions;
    uint64_t serial;
    GArray *repeated; /* the functions that the stack at hand has twice */

    struct pair_map scanned; /* contexts inside recursion, by the hash of their stack */
    GArray *hashes;
    uint64_t contexts;
    uint64_t stacks;

    GArray *folded;
    GArray *list;
    struct pair_map kept_lists;   /* by the hash of their callers and functions */
    struct pair_map budget_index; /* by the hash of the callers */
    GArray *budgets;
    struct pair_map latest_index; /* by the hash of the callers, and the first function */
    GPtrArray *latest_lists;
};

struct recursions *recursions_new(void)
{
    struct recursions *recursions = g_new(struct recursions, 1);
    *recursions = (struct recursions){
        .functions = g_array_new(FALSE, TRUE, sizeof(struct function_state)),
        .repeated = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .hashes = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .folded = g_array_new(FALSE, FALSE, sizeof(struct folded_frame)),
        .list = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
        .budgets = g_array_new(FALSE, FALSE, sizeof(struct list_budget)),
        .latest_lists = g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref),
    };
    return recursions;
}

void recursions_free(struct recursions *recursions)
{
    recursions_end_scan(recursions);
    pair_map_clear(&recursions->kept_lists);
    pair_map_clear(&recursions->budget_index);
    pair_map_clear(&recursions->latest_index);
    g_array_unref(recursions->functions);
    g_array_unref(recursions->repeated);
    g_array_unref(recursions->hashes);
    g_array_unref(recursions->folded);
    g_array_unref(recursions->list);
    g_array_unref(recursions->budgets);
    g_ptr_array_unref(recursions->latest_lists);
    g_free(recursions);
}

void recursions_reserve(struct recursions *recursions, uint32_t count)
{
    g_array_set_size(recursions->functions, MAX(count, recursions->functions->len));
}

static struct function_state *state_of(const struct recursions *recursions, uint32_t function)
{
    return &g_array_index(recursions->functions, struct function_state, function);
}

bool recursions_is_chosen(const struct recursions *recursions, uint32_t function)
{
    return function != NO_FUNCTION && state_of(recursions, function)->is_chosen;
}

static uint64_t hash_on(uint64_t hash, uint32_t value)
{
    return pair_hash(hash + 1, value);
}

/* Fills `repeated`. Returns the first level whose function is also further out, or the depth. */
static uint32_t find_repeated(struct recursions *recursions, const struct recursion_level *levels,
                              uint32_t depth)
{
    uint64_t serial = ++recursions->serial;
    uint32_t first = depth;
    g_array_set_size(recursions->repeated, 0);
    for (uint32_t level = 0; level < depth; level++) {
        if (levels[level].function == NO_FUNCTION)
            continue;
        struct function_state *state = state_of(recursions, levels[level].function);
        if (state->met_in == serial && state->repeated_in != serial) {
            state->repeated_in = serial;
            g_array_append_vals(recursions->repeated, &levels[level].function, 1);
            first = MIN(first, level);
        }
        state->met_in = serial;
    }
    return first;
}

static struct function_state *repeated_at(const struct recursions *recursions, guint index)
{
    return state_of(recursions, g_array_index(recursions->repeated, uint32_t, index));
}

static void choose_repeated(struct recursions *recursions)
{
    for (guint i = 0; i < recursions->repeated->len; i++)
        repeated_at(recursions, i)->is_chosen = true;
}

/* Those from the level `first` on that no earlier stack had. */
static uint64_t count_new_contexts(struct recursions *recursions, const struct recursion_level *levels,
                                   uint32_t first, uint32_t depth)
{
    uint64_t *hashes = (void *)g_array_set_size(recursions->hashes, depth)->data;
    for (uint32_t level = 0; level < depth; level++)
        hashes[level] = hash_on(level ? hashes[level - 1] : 0, levels[level].frame);
    uint64_t count = 0;
    for (uint32_t level = depth; level-- > first;) {
        uint32_t *known = pair_map_claim(&recursions->scanned, hashes[level], 0);
        if (*known)
            break;
        *known = true;
        count += 1 + levels[level].inlined_count;
    }
    return count;
}

/* Charges the stack's new contexts to its repeated functions. True when that is too many, for one or in all.
 */
static bool overspends(struct recursions *recursions, uint64_t contexts)
{
    recursions->contexts += contexts;
    bool is_over = contexts && recursions->contexts > contexts_allowed(recursions->stacks);
    for (guint i = 0; i < recursions->repeated->len; i++) {
        struct function_state *state = repeated_at(recursions, i);
        state->contexts += contexts;
        is_over |= state->contexts > FUNCTION_CONTEXTS_LEAST + FUNCTION_CONTEXTS_PER_STACK * ++state->stacks;
    }
    return is_over;
}

void recursions_scan(struct recursions *recursions, const struct recursion_level *levels, uint32_t depth)
{
    recursions->stacks++;
    uint32_t first = find_repeated(recursions, levels, depth);
    /* A stack that will be folded is not counted, so any other recursion in it has to be folded too. */
    bool is_folded = false;
    for (guint i = 0; i < recursions->repeated->len; i++)
        is_folded |= repeated_at(recursions, i)->is_chosen;
    if (is_folded ||
        (first < depth && overspends(recursions, count_new_contexts(recursions, levels, first, depth))))
        choose_repeated(recursions);
}

void recursions_end_scan(struct recursions *recursions)
{
    pair_map_clear(&recursions->scanned);
}

/* The last level of the recursion that begins at `first`: past it, none of its functions is called again. */
static uint32_t find_end(const struct recursions *recursions, const struct recursion_level *levels,
                         uint32_t first, uint32_t depth)
{
    uint32_t last = first;
    for (uint32_t level = first; level < depth; level++) {
        if (recursions_is_chosen(recursions, levels[level].function))
            last = MAX(last, state_of(recursions, levels[level].function)->last_level);
        else if (level >= last)
            break;
    }
    return last;
}

static void list_once(struct recursions *recursions, uint32_t function)
{
    if (function == NO_FUNCTION || state_of(recursions, function)->met_in == recursions->serial)
        return;
    state_of(recursions, function)->met_in = recursions->serial;
    g_array_append_val(recursions->list, function);
}

static int compare_functions(const void *one, const void *other)
{
    uint32_t first = *(const uint32_t *)one, second = *(const uint32_t *)other;
    return (first > second) - (first < second);
}

/* Sorted, since n functions could be first met in n! orders. The first level's own function is left out. */
static void list_functions(struct recursions *recursions, const struct recursion_level *levels,
                           uint32_t count)
{
    g_array_set_size(recursions->list, 0);
    state_of(recursions, levels[0].function)->met_in = ++recursions->serial;
    for (const struct recursion_level *level = levels; level < levels + count; level++) {
        list_once(recursions, level->function);
        for (uint32_t i = 0; i < level->inlined_count; i++)
            list_once(recursions, level->inlined[i]);
    }
    g_array_sort(recursions->list, compare_functions);
}

/* Ever fewer new lists are kept, so that their size grows only with the logarithm of the run's length. */
static bool has_room_for_list(struct recursions *recursions, uint64_t callers)
{
    uint32_t *slot = pair_map_claim(&recursions->budget_index, callers, 0);
    if (!*slot)
        *slot = g_array_append_val(recursions->budgets, (struct list_budget){0})->len;
    struct list_budget *budget = &g_array_index(recursions->budgets, struct list_budget, *slot - 1);
    budget->wanted += recursions->list->len;
    if (budget->skipped++ < budget->wanted / LISTED_EXACTLY)
        return false;
    budget->skipped = 0;
    return true;
}

/* The list at hand; or where there is no room for it, the latest new one of the same recursion. */
static const GArray *choose_list(struct recursions *recursions, uint64_t callers, uint32_t first_function)
{
    GArray *list = recursions->list;
    uint64_t hash = hash_on(callers, first_function);
    for (guint i = 0; i < list->len; i++)
        hash = hash_on(hash, g_array_index(list, uint32_t, i));
    if (pair_map_find(&recursions->kept_lists, hash, 0))
        return list;
    bool has_room = has_room_for_list(recursions, callers);
    uint32_t *slot = pair_map_claim(&recursions->latest_index, callers, first_function);
    if (*slot && !has_room)
        return recursions->latest_lists->pdata[*slot - 1];
    if (!*slot) {
        g_ptr_array_add(recursions->latest_lists, g_array_new(FALSE, FALSE, sizeof(uint32_t)));
        *slot = recursions->latest_lists->len;
    }
    g_array_append_vals(g_array_set_size(recursions->latest_lists->pdata[*slot - 1], 0), list->data,
                        list->len);
    *pair_map_claim(&recursions->kept_lists, hash, 0) = true;
    return list;
}

static void add_frame(struct recursions *recursions, struct folded_frame frame)
{
    g_array_append_val(recursions->folded, frame);
}

/* Adds all but the recursion's last frame, and returns the hash of the stack that far. A mark stands between
 * any two functions, so that no reader takes one for the caller of the other. */
static uint64_t fold_recursion(struct recursions *recursions, uint64_t callers,
                               const struct recursion_level *levels, uint32_t count)
{
    list_functions(recursions, levels, count);
    const GArray *list = choose_list(recursions, callers, levels[0].function);
    uint64_t hash = hash_on(callers, levels[0].function);
    add_frame(recursions, (struct folded_frame){FOLDED_FUNCTION, levels[0].function});
    for (guint i = 0; i < list->len; i++) {
        add_frame(recursions, (struct folded_frame){FOLDED_MARK, 0});
        add_frame(recursions, (struct folded_frame){FOLDED_FUNCTION, g_array_index(list, uint32_t, i)});
        hash = hash_on(hash, g_array_index(list, uint32_t, i));
    }
    add_frame(recursions,
              (struct folded_frame){list == recursions->list ? FOLDED_MARK : FOLDED_ESTIMATED, 0});
    return hash;
}

const GArray *recursions_fold(struct recursions *recursions, uint64_t outer,
                              const struct recursion_level *levels, uint32_t depth)
{
    for (uint32_t level = 0; level < depth; level++)
        if (levels[level].function != NO_FUNCTION)
            state_of(recursions, levels[level].function)->last_level = level;
    g_array_set_size(recursions->folded, 0);
    bool is_folded = false;
    uint64_t hash = outer;
    for (uint32_t level = 0; level < depth; level++) {
        uint32_t last = find_end(recursions, levels, level, depth);
        if (last - level + 1 >= SHORTEST_FOLDED) {
            hash = fold_recursion(recursions, hash, levels + level, last - level);
            is_folded = true;
            level = last;
        }
        add_frame(recursions, (struct folded_frame){FOLDED_KEPT, level});
        hash = hash_on(hash, levels[level].frame);
    }
    return is_folded ? recursions->folded : NULL;
}

void folded_counts_describe(const struct folded_counts *counts, GString *notice)
{
    g_string_append_printf(notice, "%" PRIu64 " samples", counts->samples);
    if (counts->calls_and_waits)
        g_string_append_printf(notice, " and %" PRIu64 " calls and waits", counts->calls_and_waits);
    g_string_append(notice,
                    ". " FOLDED_NAME " stands for its repeated frames, and the order and lines of its "
                    "calls are left out. ");
    if (counts->estimated_samples)
        g_string_append_printf(notice,
                               "%" PRIu64
                               " samples have the recursion's functions from another sample, so the "
                               "totals of those are estimates. Self times and other totals are exact.",
                               counts->estimated_samples);
    else
        g_string_append(notice, "Each function's self and total time is exact.");
}
