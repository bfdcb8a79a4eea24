/* The file of a journal that is being recorded. It ends up in its folder, whatever is removed meanwhile. */
#pragma once

#include "journal/store.h"
#include "record/output/folder.h"

struct journal_file {
    int descriptor;
    int storage; /* the folder that it is in */
    char *name;
    const struct account *owner;

    /* Where it belongs: */
    struct folder *output;
    char *interval;        /* a folder in the output; NULL for the output itself */
    const char *elsewhere; /* --journal-dir, or NULL */
};

#define NO_JOURNAL_FILE ((struct journal_file){.descriptor = -1, .storage = -1})

/* Empty and locked: in its folder, or in `elsewhere` behind a link. The output must outlast it. */
bool journal_file_create(struct journal_file *file, struct folder *output, const char *interval,
                         const char *elsewhere, GError **error);
/* Removes any spare. */
void journal_file_close(struct journal_file *file);

/* Takes room on the disk and stays empty: `most` bytes, or half of what is free, but no less than `least`. */
bool journal_file_reserve(const struct journal_file *file, uint64_t least, uint64_t most, GError **error);

/* An empty, locked file beside it; -1 on failure. Once promoted, that has the journal's name, unless it has
 * been removed. Both set errno. */
int journal_file_create_spare(const struct journal_file *file);
bool journal_file_promote_spare(const struct journal_file *file);

/* Sees to it that the journal's name leads to `content`, which may be in memory or in a file that has lost
 * that name. Returns 0, or an errno. */
int journal_file_finish(const struct journal_file *file, const struct journal_store *content);
