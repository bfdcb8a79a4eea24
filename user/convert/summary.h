#pragma once

#include "convert/timeline.h"

/* What was recorded, what is missing from it and why, and what to type next. */
void summary_print(const struct timeline *timeline, const char *quoted_path, uint64_t archive_bytes);
