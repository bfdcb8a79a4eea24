/* What can be recorded without BPF. */
#pragma once

#include "record/config.h"

/* Refuses what was named and needs BPF, and takes out of `config` what was only a default. */
bool perf_feed_limit_config(struct record_config *config, GError **error);

/* One line: what such a recording lacks, and why. */
char *perf_feed_describe_limits(const struct record_config *config);

/* Whether perf events of our own processes may also count in the kernel. */
bool perf_feed_sees_kernel(void);
