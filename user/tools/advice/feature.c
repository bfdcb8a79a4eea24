/* The view that names the causes which cost most time. */
#include "tools/advice/feature.h"

const struct feature advice_feature = {
    .views = PARTS(view, &advice_view),
};
