/* A new output folder, private to its owner. Nothing that exists is ever overwritten or followed. */
#pragma once

#include "base/account.h"

struct folder {
    char *path;
    int descriptor;
    const struct account *owner; /* NULL for ourselves */
    GPtrArray *made;             /* the paths that we created, outermost first */
};

/* With `may_number`, a name that is taken gets a suffix. Leaves nothing behind on failure. */
bool folder_create(struct folder *folder, const char *path, bool may_number, const struct account *owner,
                   GError **error);
void folder_close(struct folder *folder);
/* Closes it, and removes it with its journal. */
void folder_discard(struct folder *folder);

/* The empty, locked journal: in the folder, or in `elsewhere` behind a link. -1 on failure. */
int folder_create_journal(struct folder *folder, const char *elsewhere, GError **error);

/* Points a symbolic link at the folder, replacing only another link. */
void folder_link(const struct folder *folder, const char *link);
