/* Where the sampled time went, by function, caller, line and binary. */
#include "features/profile/feature.h"

const struct feature profile_feature = {
    .views = PARTS(view, &functions_view, &callers_view, &callees_view, &tree_view, &lines_view, &source_view,
                   &addresses_view, &binaries_view),
};
