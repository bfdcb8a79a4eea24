/* What a recording for --for-user may be asked to do. */
#pragma once

#include "cli/record_options.h"

/* By its long name. False also for an option that nobody has judged yet. */
bool for_user_permits(const char *option);

/* Before the options are acted on: refuses those that are not permitted. */
bool for_user_check_options(const struct record_arguments *arguments, GError **error);

/* After that: refuses what a permitted option's value, or the environment, has turned on. */
bool for_user_check_sources(const struct record_config *config, GError **error);
