#pragma once

#include "base/feature.h"

extern const struct feature advice_feature;

extern const struct view advice_view;
