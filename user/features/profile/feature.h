#pragma once

#include "base/feature.h"

extern const struct feature profile_feature;

extern const struct view functions_view, callers_view, callees_view, tree_view, lines_view, source_view,
    addresses_view, binaries_view;
