#include "convert/nesting.h"

#include "format/kernel_names.h"

struct caller_node {
    uint32_t parent;
    uint32_t frame;
    uint32_t outermost; /* the frame */
};

struct known_pending {
    struct pending_context pending;
    union {
        uint64_t samples;        /* of a PENDING_SAMPLE, as far as they are counted */
        uint32_t complete_inner; /* of a call that lacks callers: a pending context inside with a complete
                                    stack, or NO_REFERENCE */
    };
    uint8_t outcome;     /* of those samples */
    bool lacks_callers;  /* so it stands for a single call */
    bool awaits_callers; /* it does, or a call that it is in */
};

/* How far out the frames of a context reach. */
enum reach {
    REACH_ENTRY_POINT,
    REACH_TRUNCATED,
    REACH_CALL, /* one that was recorded without its callers */
};

struct caller_frame {
    struct frame frame;
    uint32_t number;
};

/* Contexts with their ancestors, outermost first. */
struct graft {
    struct catalog *catalog;
    struct context_trail entered;
    struct context_trail stack;
    const struct stack_folding *folding; /* or NULL */
    bool is_folded;                      /* either of the two, so their frames need not correspond */
    uint64_t *seen_in;                   /* by region: the serial number of the last graft that had it */
    uint64_t serial;
};

void nesting_init(struct nesting *nesting)
{
    *nesting = (struct nesting){
        .pending_contexts = g_array_new(FALSE, FALSE, sizeof(struct known_pending)),
        .callers = g_array_new(FALSE, FALSE, sizeof(struct caller_node)),
        .frames = g_array_new(FALSE, FALSE, sizeof(struct caller_frame)),
    };
}

static void stop_growing(struct nesting *nesting)
{
    pair_map_clear(&nesting->pending_index);
    pair_map_clear(&nesting->frame_index);
    pair_map_clear(&nesting->caller_index);
}

void nesting_clear(struct nesting *nesting)
{
    stop_growing(nesting);
    g_array_unref(nesting->pending_contexts);
    g_array_unref(nesting->callers);
    g_array_unref(nesting->frames);
    g_free(nesting->contexts);
}

uint32_t nesting_caller(struct nesting *nesting, uint32_t caller, struct frame frame)
{
    uint32_t *frame_slot = pair_map_claim(&nesting->frame_index, frame.address, frame.binary);
    if (!*frame_slot)
        *frame_slot = g_array_append_val(nesting->frames, ((struct caller_frame){frame, 0}))->len;
    uint32_t *slot = pair_map_claim(&nesting->caller_index, caller, *frame_slot);
    if (!*slot) {
        uint32_t outermost = caller < nesting->callers->len
                                 ? g_array_index(nesting->callers, struct caller_node, caller).outermost
                                 : *frame_slot - 1;
        *slot =
            g_array_append_val(nesting->callers, ((struct caller_node){caller, *frame_slot - 1, outermost}))
                ->len;
    }
    return *slot - 1;
}

static struct known_pending *pending_at(const struct nesting *nesting, uint32_t number)
{
    return &g_array_index(nesting->pending_contexts, struct known_pending, number);
}

static bool awaits_callers(const struct nesting *nesting, uint32_t number)
{
    return number < nesting->pending_contexts->len && pending_at(nesting, number)->awaits_callers;
}

static struct frame outermost_frame(const struct nesting *nesting, uint32_t caller)
{
    uint32_t frame = g_array_index(nesting->callers, struct caller_node, caller).outermost;
    return g_array_index(nesting->frames, struct caller_frame, frame).frame;
}

static bool has_complete_stack(const struct nesting *nesting, const struct known_pending *known)
{
    if (known->pending.kind == PENDING_SAMPLE)
        return known->outcome == STACK_COMPLETE;
    if (known->pending.stack == NO_REFERENCE)
        return false;
    uint32_t binary = outermost_frame(nesting, known->pending.stack).binary;
    return binary != BINARY_ID_TRUNCATED && binary != BINARY_ID_KERNEL;
}

static uint32_t append_pending(struct nesting *nesting, struct known_pending known)
{
    uint32_t number = nesting->pending_contexts->len;
    if (awaits_callers(nesting, known.pending.outer) && has_complete_stack(nesting, &known)) {
        for (uint32_t at = known.pending.outer; awaits_callers(nesting, at);
             at = pending_at(nesting, at)->pending.outer) {
            pending_at(nesting, at)->awaits_callers = false;
            pending_at(nesting, at)->complete_inner = number;
        }
    }
    known.awaits_callers = known.lacks_callers || awaits_callers(nesting, known.pending.outer);
    g_array_append_val(nesting->pending_contexts, known);
    return number;
}

static uint32_t intern_pending(struct nesting *nesting, struct pending_context pending,
                               enum stack_outcome outcome)
{
    uint32_t *slot = pair_map_claim(&nesting->pending_index, (uint64_t)pending.outer << 32 | pending.stack,
                                    (uint64_t)outcome << 32 | pending.site);
    if (!*slot)
        *slot = 1 + append_pending(nesting, (struct known_pending){pending, .outcome = (uint8_t)outcome});
    return *slot - 1;
}

uint32_t nesting_add(struct nesting *nesting, struct pending_context pending)
{
    return intern_pending(nesting, pending, STACK_KERNEL_ONLY);
}

/* Such a stack is [truncated] alone, without a reason. */
static bool is_lost(const struct nesting *nesting, uint32_t caller)
{
    struct frame outermost = outermost_frame(nesting, caller);
    return outermost.binary == BINARY_ID_TRUNCATED && outermost.address == 0 &&
           g_array_index(nesting->callers, struct caller_node, caller).parent == NO_REFERENCE;
}

uint32_t nesting_open(struct nesting *nesting, struct pending_context pending)
{
    if (pending.stack == NO_REFERENCE)
        return nesting_add(nesting, pending);
    struct frame outermost = outermost_frame(nesting, pending.stack);
    /* Any other obstacle stops the stacks inside too. */
    if ((outermost.binary == BINARY_ID_TRUNCATED && outermost.address == STACK_BEYOND_SNAPSHOT) ||
        (pending.kind == PENDING_FUNCTION && is_lost(nesting, pending.stack)))
        return append_pending(
            nesting, (struct known_pending){pending, .complete_inner = NO_REFERENCE, .lacks_callers = true});
    return nesting_add(nesting, pending);
}

uint32_t nesting_count_sample(struct nesting *nesting, uint32_t outer, uint32_t node,
                              enum stack_outcome outcome)
{
    uint32_t number =
        intern_pending(nesting, (struct pending_context){outer, node, NO_REFERENCE, PENDING_SAMPLE}, outcome);
    pending_at(nesting, number)->samples++;
    return number;
}

void nesting_number_frames(struct nesting *nesting, struct frames *frames)
{
    stop_growing(nesting);
    for (guint i = 0; i < nesting->frames->len; i++) {
        struct caller_frame *frame = &g_array_index(nesting->frames, struct caller_frame, i);
        frame->number = frames_number(frames, frame->frame);
    }
}

uint64_t nesting_count_contexts(const struct nesting *nesting, const struct frames *frames)
{
    uint64_t count = 0;
    for (guint i = 0; i < nesting->callers->len; i++) {
        uint32_t frame = g_array_index(nesting->callers, struct caller_node, i).frame;
        count +=
            frames_sites(frames, g_array_index(nesting->frames, struct caller_frame, frame).number).count;
    }
    return count;
}

static uint32_t region_at(const struct catalog *catalog, const struct context_trail *trail, uint32_t level)
{
    return catalog_site_at(catalog, catalog_context_at(catalog, trail->contexts[level])->site)->region;
}

static bool is_in_kernel(const struct catalog *catalog, uint32_t region)
{
    return binary_is_in_kernel(catalog->strings->pdata[catalog_region_at(catalog, region)->group]);
}

static uint32_t site_at(const struct graft *graft, const struct context_trail *trail, uint32_t level)
{
    return catalog_context_at(graft->catalog, trail->contexts[level])->site;
}

static bool is_mark(const struct graft *graft, uint32_t site)
{
    return site == stack_folding_mark(graft->folding, false) ||
           site == stack_folding_mark(graft->folding, true);
}

/* Whether folding has left a mark on one of the levels from `first` up to `end`. */
static bool has_mark(const struct graft *graft, const struct context_trail *trail, uint32_t first,
                     uint32_t end)
{
    for (uint32_t level = first; graft->folding && level < MIN(end, trail->depth); level++)
        if (is_mark(graft, site_at(graft, trail, level)))
            return true;
    return false;
}

static bool is_truncated(const struct graft *graft)
{
    const struct catalog *catalog = graft->catalog;
    return g_str_equal(
        catalog->strings->pdata[catalog_region_at(catalog, region_at(catalog, &graft->stack, 0))->name],
        "[truncated]");
}

/* The level after the entered function's own frame; 0 when the stack does not show it. */
static uint32_t level_below_function(const struct graft *graft)
{
    uint32_t function = region_at(graft->catalog, &graft->entered, graft->entered.depth - 1);
    uint32_t recursions = 0;
    for (uint32_t level = 0; level < graft->entered.depth; level++)
        recursions += region_at(graft->catalog, &graft->entered, level) == function;
    /* Where frames are missing there is no counting them, so the innermost one is taken. */
    if (is_truncated(graft) || graft->is_folded)
        recursions = UINT32_MAX;
    uint32_t below = 0;
    for (uint32_t level = 0; level < graft->stack.depth && recursions; level++) {
        if (region_at(graft->catalog, &graft->stack, level) == function) {
            below = level + 1;
            recursions--;
        }
    }
    return below;
}

/* Where the frames begin that are deeper than the entered region. */
static uint32_t first_deeper_level(const struct graft *graft, enum pending_kind kind)
{
    const struct catalog *catalog = graft->catalog;
    uint32_t common = 0;
    uint32_t passed = 0;
    for (; passed < graft->entered.depth; passed++) {
        uint32_t region = region_at(catalog, &graft->entered, passed);
        /* OpenMP's constructs are no frames. */
        if (catalog_region_at(catalog, region)->paradigm == OTF2_PARADIGM_OPENMP)
            continue;
        if (common == graft->stack.depth || region != region_at(catalog, &graft->stack, common))
            break;
        common++;
    }
    if (passed == graft->entered.depth)
        return common;
    uint32_t entered = region_at(catalog, &graft->entered, graft->entered.depth - 1);
    uint32_t below = kind == PENDING_FUNCTION ? level_below_function(graft) : 0;
    if (below)
        return below;
    /* A call that was recorded without its callers must not cost others theirs. */
    if (kind == PENDING_KERNEL && graft->entered.depth == 1)
        return 0;
    if (kind == PENDING_KERNEL || is_in_kernel(catalog, entered)) {
        for (uint32_t level = 0; level < graft->stack.depth; level++)
            if (is_in_kernel(catalog, region_at(catalog, &graft->stack, level)))
                return MAX(level, common);
    }
    return is_truncated(graft) ? 0 : common;
}

static enum reach reach_of(struct graft *graft, uint32_t stack)
{
    if (stack == NO_REFERENCE)
        return REACH_CALL;
    catalog_move(graft->catalog, &graft->stack, stack);
    return is_truncated(graft) ? REACH_TRUNCATED : REACH_ENTRY_POINT;
}

/*
 * A folded stack lists a recursion's functions in no order, so those before the level `first` may have been
 * called inside the entered one. Adds those that `entered` lacks, and after them that function once more.
 */
static uint32_t graft_skipped(struct graft *graft, uint32_t entered, uint32_t first)
{
    struct catalog *catalog = graft->catalog;
    uint64_t serial = ++graft->serial;
    for (uint32_t level = 0; level < graft->entered.depth; level++)
        graft->seen_in[region_at(catalog, &graft->entered, level)] = serial;
    uint32_t function = region_at(catalog, &graft->entered, graft->entered.depth - 1);
    uint32_t level = 0;
    while (level < first && region_at(catalog, &graft->stack, level) != function)
        level++;
    /* Back to where its recursion begins. */
    while (level >= 2 && level < first && is_mark(graft, site_at(graft, &graft->stack, level - 1)))
        level -= 2;
    uint32_t mark = stack_folding_mark(graft->folding, false);
    uint32_t last_mark = mark;
    bool lacks_any = false;
    for (; level + 1 < first; level++) {
        uint32_t region = region_at(catalog, &graft->stack, level);
        uint32_t site = site_at(graft, &graft->stack, level);
        if (graft->seen_in[region] == serial)
            continue;
        graft->seen_in[region] = serial;
        lacks_any = true;
        if (!is_mark(graft, site))
            entered = catalog_context(catalog, catalog_context(catalog, entered, mark),
                                      catalog_site(catalog, region, NO_REFERENCE, NO_OFFSET));
        else if (site != mark)
            last_mark = site;
    }
    if (!lacks_any)
        return entered;
    return catalog_context(catalog, catalog_context(catalog, entered, last_mark),
                           site_at(graft, &graft->stack, first - 1));
}

/* Changes `reach` from that of `entered` to that of the result. */
static uint32_t graft_below(struct graft *graft, uint32_t entered, enum pending_kind kind, uint32_t stack,
                            enum reach *reach)
{
    if (stack == NO_REFERENCE)
        return entered;
    catalog_move(graft->catalog, &graft->entered, entered);
    catalog_move(graft->catalog, &graft->stack, stack);
    graft->is_folded =
        has_mark(graft, &graft->entered, 0, UINT32_MAX) || has_mark(graft, &graft->stack, 0, UINT32_MAX);
    uint32_t first = first_deeper_level(graft, kind);
    if (graft->is_folded && kind == PENDING_FUNCTION)
        entered = graft_skipped(graft, entered, first);
    if (first == 0 && *reach != REACH_TRUNCATED)
        *reach = reach_of(graft, stack);
    for (uint32_t level = first; level < graft->stack.depth; level++)
        entered = catalog_context(graft->catalog, entered,
                                  catalog_context_at(graft->catalog, graft->stack.contexts[level])->site);
    return entered;
}

static bool is_same_place(const struct catalog *catalog, uint32_t one_context, uint32_t other_context)
{
    const struct catalog_site *one = catalog_site_at(catalog, catalog_context_at(catalog, one_context)->site);
    const struct catalog_site *other =
        catalog_site_at(catalog, catalog_context_at(catalog, other_context)->site);
    return one->region == other->region && one->line == other->line;
}

/* Whether the stack's frames before `end` are the callers in `entered`, which begin with [truncated]. */
static bool has_callers_before(const struct graft *graft, uint32_t end)
{
    for (uint32_t back = 1; back < graft->entered.depth; back++)
        if (!is_same_place(graft->catalog, graft->entered.contexts[graft->entered.depth - back],
                           graft->stack.contexts[end - back]))
            return false;
    return true;
}

/* Counts, up to two, the levels that follow those callers and have `region`, or any for NO_REFERENCE. */
static unsigned find_callers(const struct graft *graft, uint32_t region, uint32_t *end)
{
    unsigned found = 0;
    for (uint32_t level = graft->entered.depth; level <= graft->stack.depth && found < 2; level++) {
        bool has_region =
            region == NO_REFERENCE ||
            (level < graft->stack.depth && region_at(graft->catalog, &graft->stack, level) == region);
        if (has_region && has_callers_before(graft, level)) {
            *end = level;
            found++;
        }
    }
    return found;
}

/* The frames outside a call do not change while it runs. They are taken only where they fit in one way. */
static uint32_t complete_callers(struct graft *graft, uint32_t callers, uint32_t site,
                                 uint32_t complete_inner)
{
    if (callers == NO_REFERENCE || complete_inner == NO_REFERENCE)
        return callers;
    catalog_move(graft->catalog, &graft->entered, callers);
    catalog_move(graft->catalog, &graft->stack, complete_inner);
    uint32_t end = 0;
    unsigned found = find_callers(graft, catalog_site_at(graft->catalog, site)->region, &end);
    /* A system call is no frame, nor is a function that has jumped to another. */
    if (found == 0 && graft->entered.depth > 1)
        found = find_callers(graft, NO_REFERENCE, &end);
    /* Next to a mark, a function is part of a recursion, at a depth that the complete stack does not tell. */
    if (found != 1 || has_mark(graft, &graft->stack, end - 1, end + 2))
        return callers;
    /* The complete stack's last frame may be a leaf, with an offset that a caller does not have. */
    if (graft->entered.depth > 1)
        return catalog_context(graft->catalog, graft->stack.contexts[end - 2],
                               catalog_context_at(graft->catalog, callers)->site);
    return graft->stack.contexts[end - 1];
}

/* A kernel stack that a tracepoint took ends in the frames that ran our program. */
static bool is_tracing(const struct catalog *catalog, uint32_t context)
{
    uint32_t region = catalog_site_at(catalog, catalog_context_at(catalog, context)->site)->region;
    const char *name = catalog->strings->pdata[catalog_region_at(catalog, region)->name];
    return is_in_kernel(catalog, region) &&
           (g_str_has_prefix(name, "bpf_trace_run") || g_str_has_prefix(name, "__bpf_trace_") ||
            g_str_has_prefix(name, "__traceiter_"));
}

static uint32_t *resolve_callers(const struct nesting *nesting, const struct catalog *catalog,
                                 struct frames *frames)
{
    uint32_t *contexts = g_new(uint32_t, nesting->callers->len + 1);
    bool *hidden = g_new0(bool, nesting->callers->len + 1);
    for (guint i = 0; i < nesting->callers->len; i++) {
        const struct caller_node *caller = &g_array_index(nesting->callers, struct caller_node, i);
        uint32_t parent = caller->parent < i ? contexts[caller->parent] : NO_REFERENCE;
        hidden[i] = caller->parent < i && hidden[caller->parent];
        if (!hidden[i]) {
            contexts[i] = frames_context(
                frames, parent, g_array_index(nesting->frames, struct caller_frame, caller->frame).number,
                false);
            hidden[i] = is_tracing(catalog, contexts[i]);
        }
        if (hidden[i])
            contexts[i] = parent;
    }
    g_free(hidden);
    return contexts;
}

static uint32_t own_stack(const struct pending_context *pending, const struct stack_tree *samples,
                          const uint32_t *callers)
{
    if (pending->stack == NO_REFERENCE)
        return NO_REFERENCE;
    return pending->kind == PENDING_SAMPLE ? samples->contexts[pending->stack] : callers[pending->stack];
}

static void recount(const struct known_pending *known, enum reach reach, uint64_t *outcomes)
{
    enum stack_outcome outcome = known->outcome;
    if (outcome == STACK_COMPLETE && reach != REACH_ENTRY_POINT)
        outcome = STACK_IN_TRUNCATED_CALL;
    else if (stack_is_truncated(outcome) && reach == REACH_ENTRY_POINT)
        outcome = STACK_COMPLETE;
    outcomes[known->outcome] -= known->samples;
    outcomes[outcome] += known->samples;
}

void nesting_resolve(struct nesting *nesting, struct catalog *catalog, const struct stack_tree *samples,
                     uint64_t *outcomes)
{
    uint32_t *callers = resolve_callers(nesting, catalog, samples->frames);
    struct graft graft = {.catalog = catalog,
                          .folding = samples->folding,
                          .seen_in = samples->folding ? g_new0(uint64_t, catalog->regions->len) : NULL};
    uint8_t *reaches = g_new(uint8_t, nesting->pending_contexts->len + 1);
    nesting->contexts = g_new(uint32_t, nesting->pending_contexts->len + 1);
    for (guint i = 0; i < nesting->pending_contexts->len; i++) {
        const struct known_pending *known = pending_at(nesting, i);
        const struct pending_context *pending = &known->pending;
        uint32_t context = own_stack(pending, samples, callers);
        if (known->lacks_callers && known->complete_inner != NO_REFERENCE) {
            uint32_t complete_inner =
                own_stack(&pending_at(nesting, known->complete_inner)->pending, samples, callers);
            uint32_t completed = complete_callers(&graft, context, pending->site, complete_inner);
            nesting->lost_stacks_found += completed != context && is_lost(nesting, pending->stack);
            context = completed;
        }
        enum reach reach = pending->outer < i ? reaches[pending->outer] : reach_of(&graft, context);
        if (pending->outer < i)
            context = graft_below(&graft, nesting->contexts[pending->outer],
                                  pending_at(nesting, pending->outer)->pending.kind, context, &reach);
        reaches[i] = (uint8_t)reach;
        if (pending->kind == PENDING_SAMPLE)
            recount(known, reach, outcomes);
        nesting->contexts[i] =
            pending->kind == PENDING_SAMPLE ? context : catalog_context(catalog, context, pending->site);
    }
    g_free(graft.entered.contexts);
    g_free(graft.stack.contexts);
    g_free(graft.seen_in);
    g_free(reaches);
    g_free(callers);
}

struct folded_counts nesting_count_folded(const struct nesting *nesting, const struct catalog *catalog,
                                          const struct stack_tree *samples)
{
    uint8_t *folded = g_new0(uint8_t, catalog->contexts->len + 1);
    for (guint i = 0; i < catalog->contexts->len; i++) {
        const struct catalog_context *context = catalog_context_at(catalog, i);
        folded[i] = (context->parent == NO_REFERENCE ? 0 : folded[context->parent]) |
                    (context->site == stack_folding_mark(samples->folding, false) ? FOLDED_HAS_MARK : 0) |
                    (context->site == stack_folding_mark(samples->folding, true)
                         ? FOLDED_HAS_MARK | FOLDED_HAS_ESTIMATE
                         : 0);
    }
    struct folded_counts counts = {.calls_and_waits = nesting->folded_count};
    for (guint node = 0; node < samples->nodes->len; node++)
        if (samples->contexts[node] != NO_REFERENCE)
            folded_counts_add(&counts, folded[samples->contexts[node]],
                              stack_tree_node(samples, node)->samples);
    /* A sample inside a call has that call's outer frames in place of its own. */
    for (guint i = 0; i < nesting->pending_contexts->len; i++) {
        const struct known_pending *known = pending_at(nesting, i);
        if (known->pending.kind != PENDING_SAMPLE || !known->samples)
            continue;
        folded_counts_add(&counts, folded[samples->contexts[known->pending.stack]], -known->samples);
        folded_counts_add(&counts, folded[nesting->contexts[i]], known->samples);
    }
    g_free(folded);
    return counts;
}
