/* What a binary tells the dynamic linker. It is read in a sandbox. For one thread at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct dynamic_info {
    char *path; /* without symbolic links */
    bool has_interpreter;
    bool has_runpath;   /* even an empty one */
    GPtrArray *rpath;   /* folders; none where there is a runpath, which overrides them */
    GPtrArray *runpath; /* folders */
    GPtrArray *needed;
    GPtrArray *imports; /* those that return_safety_depends_on() */
};

/*
 * NULL unless the file, which may be -1, is a program or library for this machine. Each is read once, and
 * what is returned is never freed.
 */
const struct dynamic_info *dynamic_info_read(int file);

/* Appends the folders of a list such as LD_LIBRARY_PATH, which may be NULL. */
void folders_split(GPtrArray *folders, const char *list);

/* The job. Its request is the packed path of the first of the files. */
GBytes *dynamic_info_answer(GBytes *request, const int *files);

/* False for an invalid answer. Otherwise *info is NULL, or the caller's to free. */
bool dynamic_info_unpack(GBytes *answer, struct dynamic_info **info);
void dynamic_info_free(struct dynamic_info *info);
