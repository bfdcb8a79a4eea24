/*
 * A feature is one folder below features/, and the parts that it adds to each layer. A layer sees only its
 * own kind of part, and finds them all with FOR_FEATURE_PARTS.
 */
#pragma once

#include <stddef.h>

/* Any member may be NULL. Make the lists with PARTS(). */
struct feature {
    const struct option_group *options;      /* record/option_group.h */
    const struct source *const *sources;     /* record/source.h */
    const struct poller *const *pollers;     /* record/polling/polled.h */
    const struct probe_family *probe_family; /* record/probes/family.h */
    const struct reducer *reducer;           /* journal/thinning/reducer.h */
    const struct replayer *const *replayers; /* convert/replayer.h */
    const struct view *const *views;         /* report/view.h */
};

/* In cli/features.c. Ends with NULL. */
extern const struct feature *const features[];

#define PARTS(type, ...) ((const struct type *const[]){__VA_ARGS__, NULL})

#define FOR_FEATURES_WITH(member, each)                                     \
    for (const struct feature *const *(each) = features; *(each); (each)++) \
        if ((*(each))->member)

/* Declares `part` for each element of every feature's list `member`. Leave it with return, not with break. */
#define FOR_FEATURE_PARTS(type, part, member)                                            \
    FOR_FEATURES_WITH (member, part##_feature)                                           \
        for (const struct type *const *part##_next = (*part##_feature)->member, *(part); \
             ((part) = *part##_next); part##_next++)
