/* From a journal to an archive. Needs no privileges and no live process. */
#pragma once

#include "convert/timeline.h"

struct conversion {
    struct journal_reader *reader;
    struct session session;
    struct catalog catalog;
    struct frames *frames;
    struct stack_folding *folding; /* NULL unless there were too many distinct stacks */
    struct track_store *store;
    struct timeline timeline;
    uint64_t entries_read;
    uint64_t written_until; /* by the last checkpoint */
    bool is_snapshot;
};

/* Reads the journal into a timeline; `scratch_folder` takes what does not fit in memory. Clear it even on
 * failure. */
bool conversion_read(struct conversion *conversion, int journal, const char *scratch_folder, GError **error);
/* Takes over the reader. NULL stands for one that has failed, and set the error. */
bool conversion_read_from(struct conversion *conversion, struct journal_reader *reader,
                          const char *scratch_folder, GError **error);
/* Of a journal that is still being written, as far as it is whole. */
bool conversion_read_so_far(struct conversion *conversion, int journal, const char *scratch_folder,
                            GError **error);
bool conversion_write(struct conversion *conversion, const char *folder, GError **error);
void conversion_clear(struct conversion *conversion);
