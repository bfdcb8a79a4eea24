/* Who preempted whom: the thread whose turn began on a CPU at the moment when another's was cut short. */
#pragma once

#include "report/view.h"

/* Sorts the switches in a temporary file. */
struct table *preemptions_tabulate(struct reader *reader, struct time_range range, GError **error);
