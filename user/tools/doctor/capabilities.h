/* What a recording on this machine would contain and what it would lack, beyond being possible at all. */
#pragma once

#include <glib.h>

/* Adds to `findings` (record/findings.h). */
void capabilities_examine(GArray *findings);
