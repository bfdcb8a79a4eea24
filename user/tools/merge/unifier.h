/* The merged archive's definitions. Equal ones become one, and are written when they are first seen. */
#pragma once

#include "tools/merge/digest.h"
#include "tools/merge/moved_contexts.h"
#include "tools/merge/rotation.h"
#include "trace/sink.h"

struct unifier {
    struct sink *sink;
    const struct input_scan *scan;
    struct pair_map known[SPACE_COUNT]; /* ids from 1, by digest */
    uint64_t counts[SPACE_COUNT];
    uint64_t root;
    GArray *words; /* of the definition at hand */
    struct merged_folding folding;

    /* Groups grow with every input, so they and all that refers to them are written last. */
    GPtrArray *groups; /* by id: arrays of words */
    GArray *held;
    bool holds_handles; /* ids must ascend, so after one handle with a communicator all others wait too */
    uint64_t global_ranks_group;
    uint64_t *global_rank_locations;
    uint32_t global_rank_count;
};

/* From one input's indexes to the merged archive's ids. */
struct reference_mapping {
    struct unifier *unifier;
    const struct input *input;
    const struct merge_source *source;
    const struct rotated_interval *interval; /* NULL unless the input is one of a rotation */
    struct rank_list rank_list;
    uint64_t *identities;
    uint64_t *ids[SPACE_COUNT]; /* UNDEFINED for what is dropped, and for a string that is not yet used */
    uint64_t first_new[SPACE_COUNT];
    uint8_t *fates;                       /* by the position of a definition */
    uint64_t first_member[UINT8_MAX + 1]; /* by paradigm: where its locations begin among all */
    struct moved_contexts moved;
};

void unifier_init(struct unifier *unifier, struct sink *sink, const struct input_scan *scan);
/* Writes what was held back, and frees all. */
void unifier_finish(struct unifier *unifier);

uint64_t unifier_string(struct unifier *unifier, const char *text);
/* Writes it unless it is known. `salt` tells it from others with the same words. */
uint64_t unifier_define(struct unifier *unifier, enum definition_kind kind, uint8_t space, uint64_t salt,
                        const uint64_t *words, uint32_t count);
#define UNIFIER_DEFINE(unifier, kind, space, ...)                      \
    unifier_define(unifier, kind, space, 0, (uint64_t[]){__VA_ARGS__}, \
                   G_N_ELEMENTS(((uint64_t[]){__VA_ARGS__})))
/* The id that the digest has in that space. */
uint64_t unifier_claim(struct unifier *unifier, uint8_t space, struct digest digest, bool *is_new);

/* Definitions that are written later than they are met. */
GArray *held_definitions_new(void);
void held_definitions_add(GArray *all, enum definition_kind kind, uint64_t id, const uint64_t *words,
                          uint32_t count);
/* Those of the kinds from `first` to `last`, in the order in which they were added. */
void held_definitions_write(const GArray *all, struct sink *sink, enum definition_kind first,
                            enum definition_kind last);

void mapping_init(struct reference_mapping *mapping, struct unifier *unifier, const struct input *input,
                  const struct merge_source *source, const struct rotated_interval *interval);
/* Writes its new definitions, with the numbers of events that its locations have by now. */
void mapping_write(struct reference_mapping *mapping);
void mapping_clear(struct reference_mapping *mapping);

/* Around the copying of its intervals. The second gives the number of their events. */
void rotation_begin(struct rotation *rotation, struct unifier *unifier);
uint64_t rotation_finish(struct rotation *rotation, struct unifier *unifier);
/*
 * For a definition of an interval, with its words mapped: its id, or UNDEFINED where its words and `salt`
 * decide as for any input. It may change both.
 */
uint64_t rotation_map(struct reference_mapping *mapping, const struct input_definition *definition,
                      uint64_t *words, uint64_t *salt);

static inline uint64_t mapping_id(struct reference_mapping *mapping, uint8_t space, uint64_t index)
{
    if (space == SPACE_PLAIN || index == UNDEFINED)
        return index;
    uint64_t *id = &mapping->ids[space][index];
    if (space == OTF2_TYPE_STRING && *id == UNDEFINED)
        *id = unifier_string(mapping->unifier, source_string(mapping->source, index));
    return *id;
}

/* The definition's words with merged ids, until the next call. */
uint64_t *mapping_words(struct reference_mapping *mapping, const struct input_definition *definition);
/* The id of one like `definition` with these words. If it is new, moved_contexts_finish() writes it. */
uint64_t mapping_define_later(struct reference_mapping *mapping, const struct input_definition *definition,
                              const uint64_t *words);

/* Both are given the definition's words, already mapped, and give its id. */
uint64_t groups_map_group(struct reference_mapping *mapping, const struct input_definition *group,
                          uint64_t *words);
uint64_t groups_map_mpi_comm(struct reference_mapping *mapping, const struct input_definition *comm,
                             uint64_t *words);
/* For a new region that no input has. */
void groups_add_region(struct unifier *unifier, const char *binary, uint64_t region);
/* Gives each rank without a recording its placeholder, and writes all groups. */
void groups_write(struct unifier *unifier);
