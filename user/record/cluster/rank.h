/* Recording as one of a launcher's tasks. */
#pragma once

#include "record/config.h"

/* Like recorder_run(), which it is without a launcher. Ranks with the same `options` share a collector.
 * Where the command dies of a signal, so do we: launchers tell that from an exit status. */
int rank_record(const struct record_config *config, const char *options);
