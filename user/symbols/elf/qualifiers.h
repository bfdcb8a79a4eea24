/* What tells different functions of one name apart: the "a.c" of "helper (a.c)". See docs/names.md. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* One of the functions that share a name. */
struct namesake {
    const char *host; /* the function that contains it, or "" */
    const char *file; /* or "" */
    uint64_t order;   /* among those of one host and one file; no two have the same */
};

/* As little as tells `all[own]` from the others. It has no line, so that it survives an edit of the file. */
char *qualifier_choose(const struct namesake *all, size_t count, size_t own);

/* A copy of the name, with the qualifier unless that is NULL or empty. */
char *qualified_name(const char *name, const char *qualifier);

/* The length of a name without its qualifier. */
size_t unqualified_length(const char *name);
