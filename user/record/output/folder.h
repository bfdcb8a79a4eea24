/* A new output folder, private to its owner. Nothing that exists is ever overwritten or followed. */
#pragma once

#include "base/account.h"

struct folder {
    char *path;
    int descriptor;
    const struct account *owner; /* NULL for ourselves */
    GPtrArray *made;             /* the paths that we created, outermost first */
    bool is_restored;
    bool is_locked;
};

enum if_taken {
    TAKEN_REFUSE,
    TAKEN_ADD_NUMBER,
    TAKEN_REUSE, /* a folder that we only add to, and that no other recorder is using */
    TAKEN_SHARE, /* one of the same owner, which other recorders add to as well */
};

/* Both leave nothing behind on failure. */
bool folder_create(struct folder *folder, const char *path, enum if_taken if_taken,
                   const struct account *owner, GError **error);
bool folder_create_in(struct folder *folder, const struct folder *parent, const char *name, GError **error);
/* Fails with what that errno means for an output. */
bool folder_refuse(const char *path, int error_number, GError **error);
void folder_close(struct folder *folder);
/* Closes it, and removes it with its journal if we created it. */
void folder_discard(struct folder *folder);

/* Corrects its path if it has been renamed. False when it has been removed. */
bool folder_follow_move(struct folder *folder);
/* The same, but one that has been removed is made again, with a warning: at its path, beside whatever has
 * taken that, or else among the temporary files. */
bool folder_restore(struct folder *folder, GError **error);

/* Points a symbolic link at the folder, replacing only another link. */
void folder_link(const struct folder *folder, const char *link);
