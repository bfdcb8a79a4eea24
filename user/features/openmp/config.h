#pragma once

#include <stdbool.h>

struct openmp_config {
    bool enabled;
};
