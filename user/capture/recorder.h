#pragma once

#include "sources/config.h"

/* One recording, from the first check to the finished archive. Returns our exit status. */
int recorder_run(const struct record_config *config);
