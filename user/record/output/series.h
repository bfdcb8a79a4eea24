/* The folder of a rotating recording, with one numbered folder for each interval. Its contents are its only
 * state. */
#pragma once

#include <stdint.h>

#include "record/output/folder.h"

/* A folder that a recorder made for an interval, here or in an earlier run. */
struct interval {
    uint64_t number;
    char *name;
    bool has_archive;
};

/* Oldest first. Folders that are not ours are left out, and so are never touched. */
GArray *series_list(const struct folder *series);

/* For an interval that begins now. */
char *series_name(uint64_t number);
bool series_add(const struct folder *series, const char *name, struct folder *interval, GError **error);
bool series_open(const struct folder *series, const char *name, struct folder *interval);

/* Removes what we wrote there. Whatever else it holds stays, and so does the folder then. */
void series_remove(const struct folder *series, const char *name);
