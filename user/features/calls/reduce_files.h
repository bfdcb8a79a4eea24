/* The I/O handles of a journal that is being thinned. */
#pragma once

#include "journal/thinning/pass.h"

thinning_rule thin_handle;
void files_create(struct thinning *thinning);
void files_destroy(struct thinning *thinning);
void files_note(struct thinning *thinning, uint64_t number, uint64_t bytes, bool closes);
/* Sees to it that the handle is defined. */
void files_keep(struct thinning *thinning, uint64_t number);
/* The handle that all tallies of its file have. */
uint64_t files_tally_handle(struct thinning *thinning, uint64_t number);
void files_finish(struct thinning *thinning);
