/* The users that we act for: the one who called sudo, and the one that a command is to run as. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

struct account {
    uid_t uid;
    gid_t gid;
    char *name; /* NULL, as is `home`, for a number that the user database lacks */
    char *home;
};

void account_from_ids(uid_t uid, gid_t gid, struct account *account);
/* A name or a number. */
bool account_from_name(const char *name, struct account *account, GError **error);
/* False unless we are root through sudo. */
bool account_from_sudo(struct account *account);
void account_clear(struct account *account);

/* For good: ids, groups, and the variables that name the user. False with errno. */
bool account_become(const struct account *account);

/* This thread's file access is the account's, or again our own for NULL. A root-squashed home needs it. */
void account_borrow_for_files(const struct account *account);
