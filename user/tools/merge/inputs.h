/* From the operands of merge to the folders of single recordings. */
#pragma once

#include "tools/merge/notes.h"

struct inputs {
    GPtrArray *folders; /* also those that turn out to hold nothing */
    GStrv absent;       /* what the jobs' folders expect and lack */
};

/* `output` is never among them. The order is the same for every task of a launcher. */
void inputs_list(struct inputs *inputs, char *const *operands, const char *output);
void inputs_clear(struct inputs *inputs);

/* Whether both folders are intervals that --rotate wrote side by side. */
bool inputs_are_of_one_series(const char *one, const char *other);

/* Recovers an unfinished recording. False, with a note, when the folder has no archive in the end. */
bool input_make_ready(const char *folder, struct notes *notes);
