#include "tools/merge/moved_contexts.h"

#include "format/kernel_names.h"
#include "tools/merge/unifier.h"

enum region_kind {
    REGION_OF_PROGRAM,
    REGION_IN_KERNEL,
    REGION_MARK,
    REGION_ESTIMATED_MARK,
};

static uint64_t context_word(const struct reference_mapping *mapping, uint64_t index, uint32_t word)
{
    return source_word(mapping->source, OTF2_TYPE_CALLING_CONTEXT, index, word);
}

/* A context like the input's with that index, but below another parent. */
static uint64_t move_context(struct reference_mapping *mapping, uint64_t index, uint64_t parent)
{
    const GArray *all = mapping->source->definitions;
    const struct input_definition *context = source_at(mapping->source, OTF2_TYPE_CALLING_CONTEXT, index);
    uint64_t *words = mapping_words(mapping, context);
    words[CONTEXT_PARENT] = parent;
    uint64_t known = mapping->unifier->counts[OTF2_TYPE_CALLING_CONTEXT];
    uint64_t id = mapping_define_later(mapping, context, words);
    /* In our archives, a context's offset comes right after it. */
    const struct input_definition *offset = context + 1;
    if (id >= known && offset < &g_array_index(all, struct input_definition, all->len) &&
        offset->kind == DEFINE_CONTEXT_PROPERTY &&
        source_words(mapping->source, offset)[WORD_OWNER] == index) {
        words = mapping_words(mapping, offset);
        words[WORD_OWNER] = id;
        mapping_define_later(mapping, offset, words);
    }
    return id;
}

static uint64_t context_at_no_line(struct reference_mapping *mapping, uint64_t region, uint64_t parent)
{
    const uint64_t words[] = {
        [CONTEXT_REGION] = region, [CONTEXT_LINE] = UNDEFINED, [CONTEXT_PARENT] = parent};
    const struct input_definition like = {
        .kind = DEFINE_CONTEXT, .space = OTF2_TYPE_CALLING_CONTEXT, .word_count = G_N_ELEMENTS(words)};
    return mapping_define_later(mapping, &like, words);
}

/* As conversion defines it, so that it is one with an input's. */
static uint64_t mark_region(struct reference_mapping *mapping, const char *name)
{
    struct unifier *unifier = mapping->unifier;
    uint64_t text = unifier_string(unifier, name);
    const uint64_t words[] = {text,
                              text,
                              unifier_string(unifier, ""),
                              OTF2_REGION_ROLE_ARTIFICIAL,
                              OTF2_PARADIGM_SAMPLING,
                              OTF2_REGION_FLAG_NONE,
                              UNDEFINED,
                              0,
                              0};
    struct digest group = {0};
    digest_add_text(&group, FOLDED_NAME);
    const struct input_definition like = {.kind = DEFINE_REGION,
                                          .space = OTF2_TYPE_REGION,
                                          .word_count = G_N_ELEMENTS(words),
                                          .salt = digest_of_pair(group.wide, 0)};
    uint64_t known = unifier->counts[OTF2_TYPE_REGION];
    uint64_t id = mapping_define_later(mapping, &like, words);
    if (id >= known)
        groups_add_region(unifier, FOLDED_NAME, id);
    return id;
}

static uint8_t *find_region_kinds(const struct merge_source *source)
{
    uint8_t *kinds = g_new0(uint8_t, source_count(source, OTF2_TYPE_REGION) + 1);
    for (uint32_t i = 0; i < source_count(source, OTF2_TYPE_GROUP); i++) {
        const struct input_definition *group = source_at(source, OTF2_TYPE_GROUP, i);
        const uint64_t *words = source_words(source, group);
        const char *binary = source_string(source, words[WORD_NAME]);
        for (uint32_t at = GROUP_MEMBERS;
             words[GROUP_TYPE] == OTF2_GROUP_TYPE_REGIONS && at < group->word_count; at++) {
            if (words[at] == UNDEFINED)
                continue;
            if (binary_is_in_kernel(binary))
                kinds[words[at]] = REGION_IN_KERNEL;
            else if (g_str_equal(binary, FOLDED_NAME))
                kinds[words[at]] = g_str_equal(source_name(source, OTF2_TYPE_REGION, words[at]), FOLDED_NAME)
                                       ? REGION_MARK
                                       : REGION_ESTIMATED_MARK;
        }
    }
    return kinds;
}

static enum region_kind kind_of(const struct reference_mapping *mapping, uint64_t context)
{
    uint64_t region = context_word(mapping, context, CONTEXT_REGION);
    return region == UNDEFINED ? REGION_IN_KERNEL : mapping->moved.region_kinds[region];
}

static uint8_t find_marks(const struct reference_mapping *mapping, uint64_t context)
{
    uint8_t marks = 0;
    for (; context != UNDEFINED; context = context_word(mapping, context, CONTEXT_PARENT))
        marks |= kind_of(mapping, context) == REGION_MARK             ? FOLDED_HAS_MARK
                 : kind_of(mapping, context) == REGION_ESTIMATED_MARK ? FOLDED_HAS_MARK | FOLDED_HAS_ESTIMATE
                                                                      : 0;
    return marks;
}

static uint64_t context_at_level(const GArray *path, uint32_t level)
{
    return g_array_index(path, uint64_t, path->len - 1 - level);
}

/* Folds the frames before the kernel's, and sets `depth` to their number. NULL where they stay as they are.
 */
static const GArray *fold(struct reference_mapping *mapping, const GArray *path, uint64_t parent,
                          uint32_t *depth)
{
    struct recursion_level *levels = g_new(struct recursion_level, path->len);
    for (*depth = 0; *depth < path->len; ++*depth) {
        uint64_t context = context_at_level(path, *depth);
        if (kind_of(mapping, context) == REGION_IN_KERNEL)
            break;
        uint64_t region =
            mapping_id(mapping, OTF2_TYPE_REGION, context_word(mapping, context, CONTEXT_REGION));
        uint64_t line =
            mapping_id(mapping, OTF2_TYPE_SOURCE_CODE_LOCATION, context_word(mapping, context, CONTEXT_LINE));
        levels[*depth] = (struct recursion_level){
            .frame = (uint32_t)pair_hash(line, (uint32_t)region),
            .function = kind_of(mapping, context) == REGION_MARK ? NO_FUNCTION : (uint32_t)region};
    }
    struct recursions *recursions = mapping->unifier->folding.recursions;
    recursions_reserve(recursions, (uint32_t)mapping->unifier->counts[OTF2_TYPE_REGION]);
    recursions_scan(recursions, levels, *depth);
    const GArray *folded = recursions_fold(recursions, parent, levels, *depth);
    g_free(levels);
    return folded;
}

static struct moved_context place(struct reference_mapping *mapping, const GArray *path, uint64_t parent)
{
    struct moved_context moved = {0};
    uint32_t level = 0;
    const GArray *folded = mapping->moved.has_deferred ? fold(mapping, path, parent, &level) : NULL;
    for (; folded && moved.depth < folded->len; moved.depth++) {
        struct folded_frame frame = g_array_index(folded, struct folded_frame, moved.depth);
        if (frame.kind == FOLDED_KEPT) {
            parent = move_context(mapping, context_at_level(path, frame.value), parent);
        } else if (frame.kind == FOLDED_FUNCTION) {
            parent = context_at_no_line(mapping, frame.value, parent);
        } else {
            bool is_estimated = frame.kind == FOLDED_ESTIMATED;
            uint64_t region = mark_region(mapping, is_estimated ? ESTIMATED_NAME : FOLDED_NAME);
            parent = context_at_no_line(mapping, region, parent);
            moved.marks |= FOLDED_HAS_MARK | (is_estimated ? FOLDED_HAS_ESTIMATE : 0);
        }
    }
    mapping->unifier->folding.stacks += folded != NULL;
    for (level = folded ? level : 0; level < path->len; level++, moved.depth++)
        parent = move_context(mapping, context_at_level(path, level), parent);
    moved.id = (uint32_t)parent;
    return moved;
}

struct moved_context moved_contexts_place(struct reference_mapping *mapping, uint64_t leaf,
                                          const GArray *path, uint64_t parent)
{
    struct moved_contexts *moved = &mapping->moved;
    if (!moved->known) {
        moved->known = g_array_new(FALSE, FALSE, sizeof(struct moved_context));
        moved->region_kinds = find_region_kinds(mapping->source);
    }
    uint32_t *slot = pair_map_claim(&moved->index, leaf << 32 | path->len, (uint32_t)parent);
    if (!*slot) {
        struct moved_context context = place(mapping, path, parent);
        context.own_marks = find_marks(mapping, leaf);
        *slot = g_array_append_val(moved->known, context)->len;
    }
    return g_array_index(moved->known, struct moved_context, *slot - 1);
}

void moved_contexts_finish(struct reference_mapping *mapping)
{
    struct moved_contexts *moved = &mapping->moved;
    held_definitions_write(moved->held, mapping->unifier->sink, DEFINE_REGION, DEFINE_CONTEXT_PROPERTY);
    g_array_unref(moved->held);
    g_clear_pointer(&moved->known, g_array_unref);
    pair_map_clear(&moved->index);
    g_free(moved->region_kinds);
}

void merged_folding_report(const struct merged_folding *folding, struct notes *notes)
{
    if (!folding->stacks)
        return;
    notes_add_count(notes, PROPERTY("FOLDED_SAMPLES"), folding->counts.samples);
    notes_add_count(notes, PROPERTY("FOLDED_CALLS"), folding->counts.calls_and_waits);
    notes_add_count(notes, PROPERTY("ESTIMATED_SAMPLES"), folding->counts.estimated_samples);
    g_autoptr(GString) text =
        g_string_new("together the archives had too many distinct stacks, so merge folded recursion in ");
    folded_counts_describe(&folding->counts, text);
    notes_add(notes, NULL, "%s", text->str);
}
