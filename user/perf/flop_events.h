/*
 * The vendors' events that count SSE and AVX operations in single and double precision. They are encoded
 * here, because libpfm4 refuses to join some of their unit masks, and does not know the newest processors.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/processor.h"

/* The archive property that is "false" where a total needs no events of 512 bits. */
#define AVX512_PROPERTY "AVX512"

/* A range of processor models that count floating-point operations in the same way. */
struct flop_model;

/* NULL for a processor that cannot count all of them, and for one that is unknown. */
const struct flop_model *flop_model_find(struct processor processor);
/* This machine's, or the one that LIBPFM_FORCE_PMU names. */
const struct flop_model *flop_model_of_this_cpu(void);

bool flop_model_lacks_avx512(const struct flop_model *model);

/* The fewest events that cover every operation; none for NULL. */
GStrv flop_model_events(const struct flop_model *model);

/* Sets the type and config of `EVENT:UMASK...`. False for any other event than the model's. */
bool flop_model_encode(const struct flop_model *model, const char *name, struct perf_event_attr *attr);

/* What an event adds to a total of floating-point operations. */
struct flop_term {
    unsigned weight; /* operations for each count; 0 where it adds nothing */
    unsigned family; /* terms of one family make a total together; below FLOP_FAMILIES */
};

enum {
    FLOP_FAMILIES = 4
};

/*
 * Fills in a term for each name, such that no operation counts twice. A family with a part missing gets no
 * weights, and the unit masks that it lacks are appended to `missing`.
 */
void flop_terms_find(const char *const *names, guint count, bool has_avx512, struct flop_term *terms,
                     GString *missing);
