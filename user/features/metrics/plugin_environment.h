/* Which plugins the environment asks for, in Score-P's variables or in lo2s's, which go first. */
#pragma once

#include "features/metrics/config.h"

/* Sets `plugins` to an array of plugin_request, which frees them, or leaves it NULL for none. */
bool plugins_from_environment(GArray **plugins, GError **error);
