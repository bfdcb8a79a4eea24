#pragma once

#include "base/feature.h"

extern const struct feature threads_feature;

extern const struct view processes_view, threads_view, groups_view;
