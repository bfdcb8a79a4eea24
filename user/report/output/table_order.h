/* --sort: rows in the order of the columns that the user names. */
#pragma once

#include "base/table.h"

/* `keys` is "COLUMN[:asc|:desc],...". By default numbers fall and texts rise; empty cells come last. */
bool table_order(struct table *table, const char *keys, GError **error);
