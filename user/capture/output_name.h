/* The templates of -o. */
#pragma once

#include <glib.h>

/* Replaces {DATE}, {HOSTNAME} and {ENV=NAME}. NULL on failure. */
char *output_name_expand(const char *pattern, GError **error);
