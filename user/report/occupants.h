/* Who had a CPU while a thread queued for it. */
#pragma once

#include "report/activities.h"

struct occupants;

/* Is told of parts of the stretches. `task` lasts as long as the texts given to `occupants_find`. */
typedef void (*occupant_observer)(void *observer, uint32_t account, const char *task, uint64_t nanoseconds);

struct occupants *occupants_new(const struct trace *trace);
void occupants_free(struct occupants *occupants);

/* The stretch's own place is ignored. */
void occupants_ask(struct occupants *occupants, const char *host, uint32_t cpu, struct stretch stretch);

/* Says nothing of time in which the archive names no task on that CPU. */
bool occupants_find(struct occupants *occupants, struct reader *reader, GStringChunk *texts,
                    occupant_observer observe, void *observer, GError **error);
