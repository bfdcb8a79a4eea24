/* The things that one table has shown, each with its series, as they come and go. */
#pragma once

#include "features/sysstat/tables.h"

struct roster;

struct roster *roster_new(const struct stat_table *table, struct series_log *log);
void roster_free(struct roster *roster);

/* Reads the table, and returns whether it shows anything. */
bool roster_read(struct roster *roster, struct stat_reading *reading, uint64_t now);
