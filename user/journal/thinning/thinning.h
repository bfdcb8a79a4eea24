/*
 * Writes a journal anew with less detail, or without what lies before a window. The result is a journal like
 * any other: the recording can go on behind it, and it can be thinned again. docs/size.md has the rules.
 */
#pragma once

#include <stdatomic.h>

#include "format/thinned.h"
#include "journal/reader.h"
#include "journal/writer.h"

/* Once they take more than this in a journal, symbols that no frame has needed are left out. */
#define SYMBOLS_ALLOWANCE (16 * MIB)

struct size_budget {
    uint64_t bytes;
    uint64_t window_ns;
    bool is_pending; /* the journal cannot be converted as it is */
};

struct size_budget budget_read(struct journal_reader *reader);

struct thinning;

/*
 * Reads the journal once. Unless it `is_last`, whatever later entries may build on is kept. Setting `*stop`,
 * which may be NULL, makes this and the writing return early, with a worthless result.
 */
struct thinning *thinning_new(struct journal_reader *reader, bool is_last, const atomic_bool *stop);
void thinning_free(struct thinning *thinning);

struct thinning_result {
    uint64_t estimate;    /* of the archive's bytes */
    uint64_t event_bytes; /* of the journal, without its symbols */
};

/* Into an empty journal, at the present levels. */
struct thinning_result thinning_write(struct thinning *thinning, struct journal *out);

/* Raises levels, to bring the last estimate down to `target`. False when none is worth raising. */
bool thinning_tighten(struct thinning *thinning, uint64_t target);

unsigned thinning_level(const struct thinning *thinning, enum detail detail);
/* How often the kernel's sampling rate must still be halved to match. */
unsigned thinning_halvings_due(const struct thinning *thinning);
