/* Floating-point exceptions. */
/* Builds on: calls. */
#include "features/fpe/feature.h"

const struct feature fpe_feature = {
    .options = &fpe_options,
    .sources = PARTS(source, &fpe_source),
    .views = PARTS(view, &fpe_view),
};
