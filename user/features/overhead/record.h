/* What the recording costs its target, source by source. */
#pragma once

#include "record/tracer.h"

/* A source that watches the tracer's others. Its state is this. */
extern const struct source overhead_source;

void *overhead_new(const struct tracer *tracer, const struct record_config *config);

/* Times a bare system call once more, as a busy sibling of the core may have slowed it the first time. */
void overhead_before_attaching(void *state);
