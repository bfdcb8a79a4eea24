/* The ranks that a node's collector records: taking them in, and telling them when they may go. */
#pragma once

#include "record/cluster/part.h"
#include "record/loop/engine.h"

struct members;

/* Takes the listener over. */
struct members *members_new(int listener, struct part *part);

/* Readable when they need tending. */
int members_descriptor(const struct members *members);

/* Never waits. Returns the nanoseconds until it should be called again, or 0 once all ranks have gone. With
 * `hurry`, it does not hope for those that have yet to come. */
uint64_t members_tend(struct members *members, struct engine *engine, bool hurry);

/* Some had commands, and none of those could be started. */
bool members_all_failed(const struct members *members);

/* The recording has ended. A rank that comes later starts another collector. */
void members_close_door(struct members *members);

/* Tells those that still listen, and frees them. */
void members_dismiss(struct members *members, int status);
