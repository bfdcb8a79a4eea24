/* Names regions from the symbols of the files that hold them, on a thread of its own. */
#pragma once

#include "openmp_records.h"
#include "symbols/processes.h"

struct region_names;

struct region_names *region_names_new(void);
void region_names_free(struct region_names *names);

/* While the process, which may be NULL, still knows what it had mapped at the time of the sighting. */
void region_names_ask(struct region_names *names, uint32_t region, const struct region_sighting *sighting,
                      const struct process *process);

/* NULL while it has none, unless `waits`. It lasts as long as `names`. */
const char *region_names_get(struct region_names *names, uint32_t region, bool waits);
