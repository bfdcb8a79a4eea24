/* The things that one table has shown, each with its series, as they come and go. */
#pragma once

#include "features/sysstat/tables.h"

struct table_series;

struct table_series *table_series_new(const struct stat_table *table, struct series_log *log);
void table_series_free(struct table_series *instances);

/* Reads the table, and returns whether it shows anything. */
bool table_series_read(struct table_series *instances, struct stat_reading *reading, uint64_t now);
