/* For a feature whose entries turn into totals of its calls when they are thinned. */
#pragma once

#include "journal/thinning/pass.h"

/* Adds an ENTRY_CALL_TALLY to the sums of its thread and function. */
thinning_rule thin_call_tally;
