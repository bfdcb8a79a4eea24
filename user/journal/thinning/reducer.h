/* How one feature's entries are thinned. */
#pragma once

#include "base/feature.h"
#include "journal/thinning/pass.h"

/* What becomes of one kind of entry, and roughly what it costs in an archive. */
struct reduce_rule {
    enum entry_kind kind;
    thinning_rule *apply;
    enum detail detail; /* DETAILS for what cannot be thinned */
    uint8_t bytes;
    uint8_t bytes_per_field; /* that is not 0 */
};

/* A kind without a rule is kept as it is. All but the rules is optional. */
struct reducer {
    const struct reduce_rule *rules; /* a zero row ends */
    /* Before the first pass, and after the last. */
    void (*create)(struct thinning *thinning);
    void (*destroy)(struct thinning *thinning);

    /* These three come in each pass. */
    void (*enter_window)(struct thinning *thinning);
    void (*end_thread)(struct thinning *thinning, struct thin_thread *thread);
    void (*finish)(struct thinning *thinning);
};

#define REDUCERS_CALL(hook, ...)                        \
    do {                                                \
        FOR_FEATURES_WITH (reducer, feature)            \
            if ((*feature)->reducer->hook)              \
                (*feature)->reducer->hook(__VA_ARGS__); \
    } while (0)
