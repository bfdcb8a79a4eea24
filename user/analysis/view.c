#include "analysis/view.h"

const struct view *const views[] = {&functions_view, &processes_view, NULL};
