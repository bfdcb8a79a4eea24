/* The templates of -o. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "base/message.h"

#define DEFAULT_OUTPUT PROGRAM_NAME "_{DATE}"

/* Replaces {DATE}, {HOSTNAME} and {ENV=NAME}. NULL on failure. */
char *output_name_expand(const char *pattern, GError **error);
/* The same, with other text for {DATE}. */
char *output_name_expand_undated(const char *pattern, const char *date, GError **error);

struct output_fields {
    bool has_host;
    bool has_chosen_variable;
};

struct output_fields output_name_fields(const char *pattern, bool (*is_chosen)(const char *variable));
